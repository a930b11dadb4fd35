//! Joins, leaves and hang-ups that are decided while reading packets, when the transport is not at
//! hand. They are applied in the next duty cycle.

use std::net::SocketAddr;

use crate::base::ids::LinkId;
use crate::transport::TransportIo;

#[derive(Debug)]
enum SocketOp {
    Join(SocketAddr),
    Leave(SocketAddr),
    HangUp(LinkId),
}

#[derive(Debug, Default)]
pub(super) struct PendingSocketOps {
    lanes: usize,
    ops: Vec<SocketOp>,
}

impl PendingSocketOps {
    /// How many data lanes of all publishers share the sockets' buffers.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// A data lane has been joined. It has no group if it comes by unicast or over a link.
    pub fn join(&mut self, group: Option<SocketAddr>) {
        self.lanes += 1;
        self.ops.extend(group.map(SocketOp::Join));
    }

    pub fn leave(&mut self, group: Option<SocketAddr>) {
        self.lanes -= 1;
        self.ops.extend(group.map(SocketOp::Leave));
    }

    pub fn hang_up(&mut self, link: Option<LinkId>) {
        self.ops.extend(link.map(SocketOp::HangUp));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    #[inline]
    pub fn apply(&mut self, io: &mut dyn TransportIo) {
        for op in self.ops.drain(..) {
            match op {
                SocketOp::Join(group) => io.join(group),
                SocketOp::Leave(group) => io.leave(group),
                SocketOp::HangUp(link) => io.hang_up(link),
            }
        }
    }
}
