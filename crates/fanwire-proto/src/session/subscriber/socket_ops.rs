//! What the sockets are to be told on the next turn, and the count of lanes that share them.

use std::net::SocketAddr;

use crate::base::ids::LinkId;
use crate::transport::Wire;

#[derive(Debug)]
enum Change {
    Join(SocketAddr),
    Leave(SocketAddr),
    HangUp(LinkId),
}

#[derive(Debug, Default)]
pub(crate) struct Changes {
    lanes: usize,
    changes: Vec<Change>,
}

impl Changes {
    /// The shared lanes that are followed, from all publishers.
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
    pub fn apply(&mut self, wire: &mut dyn Wire) {
        for change in self.changes.drain(..) {
            match change {
                Change::Join(group) => wire.join(group),
                Change::Leave(group) => wire.leave(group),
                Change::HangUp(link) => wire.hang_up(link),
            }
        }
    }
}
