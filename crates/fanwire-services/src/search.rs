//! How long to look before deciding that nobody is there.

use std::time::Duration;

use fanwire_proto::Node;
use fanwire_proto::Time;

/// Enough for eight beacons, so that loss alone does not hide a running node.
const SHORTEST: Duration = Duration::from_millis(250);

/// A node that has been heard gets this long to say what it wants.
const LONGEST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Search {
    pub began: Time,
}

impl Search {
    pub fn is_over(self, now: Time, node: &Node) -> bool {
        let has_met_all = || self.is_exhausted(now) || !node.is_meeting();
        now - self.began >= SHORTEST && !node.is_holding() && !node.is_searching() && has_met_all()
    }

    /// Whether a node that has not been met by now is no longer waited for.
    pub fn is_exhausted(self, now: Time) -> bool {
        now - self.began >= LONGEST
    }

    /// Whether a few have been found, and others are a moment behind them.
    pub fn expects_more(self, now: Time, node: &Node) -> bool {
        now - self.began < SHORTEST && node.is_meeting()
    }
}
