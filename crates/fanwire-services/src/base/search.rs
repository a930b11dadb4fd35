//! How long to wait for discovery before deciding that there is no responder, or no member.

use std::time::Duration;

use fanwire_proto::{Node, Time};

/// Enough for eight beacons, so that loss alone does not hide a running node.
const SHORTEST: Duration = Duration::from_millis(250);

/// How long a discovered node may take to complete its handshake.
const LONGEST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub(crate) struct PeerSearch {
    pub began: Time,
}

impl PeerSearch {
    /// Whether every running node can be expected to have been found.
    pub fn is_over(self, now: Time, node: &Node) -> bool {
        now - self.began >= SHORTEST
            && !node.publications().is_holding()
            && !node.peers().is_searching()
            && (self.has_timed_out(now) || !node.peers().awaits_patterns())
    }

    /// Whether nodes that have yet to complete their handshake are no longer waited for.
    pub fn has_timed_out(self, now: Time) -> bool {
        now - self.began >= LONGEST
    }

    /// Whether the search is young, and a handshake is under way that may add to its results.
    pub fn expects_more(self, now: Time, node: &Node) -> bool {
        now - self.began < SHORTEST && node.peers().awaits_patterns()
    }
}
