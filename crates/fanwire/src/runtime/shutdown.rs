//! How far a node has got with closing, and how the close went.

use fanwire_proto::{Node, NodeId};

/// What a closed node knows of how its messages fared. Passive subscribers are not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The times that a subscriber was left behind.
    pub left_behind: u64,
    /// The subscribing nodes that had not confirmed everything when the node stopped.
    pub unconfirmed: Vec<NodeId>,
    /// Messages that were accepted but still had no number when their feed was dropped, or when
    /// the time for closing ran out. In the second case the streams ended as aborted.
    /// Messages that the node's thread could not allocate count too.
    pub discarded: u64,
}

impl Outcome {
    /// Whether every subscriber has everything that it was owed.
    pub fn is_complete(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    Open,
    /// The streams end once the publish queue is empty, each ready feed has had its last call, and
    /// the discovery hold is over.
    Draining,
    /// The streams have ended.
    Closing,
}

#[derive(Debug, Default)]
pub(super) struct Shutdown {
    pub phase: Phase,
    /// The application has aborted the node, rather than closed it.
    pub aborted: bool,
    /// Messages that were accepted, and never got a sequence number.
    pub discarded: u64,
}

impl Shutdown {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// The first call decides whether the application has aborted.
    pub fn begin(&mut self, aborted: bool) {
        self.aborted |= aborted && self.is_open();
        self.phase = self.phase.max(Phase::Draining);
    }

    pub fn outcome(&self, node: &Node) -> Outcome {
        Outcome {
            left_behind: node.counters().subscribers_left_behind,
            unconfirmed: node.closed().unwrap_or_default().to_vec(),
            discarded: self.discarded,
        }
    }
}
