//! The lanes that a node follows, as the sockets need to know of them.

use std::net::SocketAddr;

use crate::io::Wire;

#[derive(Debug)]
enum Change {
    Join(SocketAddr),
    Leave(SocketAddr),
}

#[derive(Debug, Default)]
pub(super) struct Groups {
    lanes: usize,
    changes: Vec<Change>,
}

impl Groups {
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
            }
        }
    }
}
