//! What the sockets are to be told on the next turn, and the count of lanes that share them.

use std::net::SocketAddr;

use crate::base::ids::LinkId;
use crate::transport::TransportIo;

#[derive(Debug)]
enum Change {
    Join(SocketAddr),
    Leave(SocketAddr),
    HangUp(LinkId),
}

#[derive(Debug, Default)]
pub(crate) struct PendingSocketOps {
    lanes: usize,
    changes: Vec<Change>,
}

impl PendingSocketOps {
    /// The data lanes that are followed, from all publishers.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    pub fn join(&mut self, group: Option<SocketAddr>) {
        self.lanes += 1;
        self.changes.extend(group.map(Change::Join));
    }

    pub fn leave(&mut self, group: Option<SocketAddr>) {
        self.lanes -= 1;
        self.changes.extend(group.map(Change::Leave));
    }

    pub fn hang_up(&mut self, link: Option<LinkId>) {
        self.changes.extend(link.map(Change::HangUp));
    }

    #[inline]
    pub fn is_applied(&self) -> bool {
        self.changes.is_empty()
    }

    #[inline]
    pub fn apply(&mut self, io: &mut dyn TransportIo) {
        for change in self.changes.drain(..) {
            match change {
                Change::Join(group) => io.join(group),
                Change::Leave(group) => io.leave(group),
                Change::HangUp(link) => io.hang_up(link),
            }
        }
    }
}
