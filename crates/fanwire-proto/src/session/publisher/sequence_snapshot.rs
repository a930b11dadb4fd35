//! When a subscriber that has skipped packets is sent a sequence snapshot: the next sequence number
//! of each topic that it wants, from which it learns what it lost (wire format, "Giving up").

use std::time::Duration;

use crate::base::time::Time;

/// The least time between two snapshots for one subscriber, and what each topic adds to that.
/// Snapshots are outside the repair limit, so this keeps them to a few megabits a second.
const INTERVAL: Duration = Duration::from_millis(20);
const INTERVAL_PER_TOPIC: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
pub(super) struct SnapshotTimer {
    /// The subscriber's count of skips, and how many of them a snapshot has covered.
    skips: u64,
    skips_covered: u64,
    not_before: Time,
}

impl SnapshotTimer {
    pub fn on_status(&mut self, skips: u64) {
        self.skips = self.skips.max(skips);
    }

    pub fn due(&self) -> Time {
        if self.skips > self.skips_covered { self.not_before } else { Time::NEVER }
    }

    pub fn fire(&mut self, now: Time, topics: usize) {
        self.skips_covered = self.skips;
        self.not_before = now + INTERVAL + INTERVAL_PER_TOPIC * topics as u32;
    }
}
