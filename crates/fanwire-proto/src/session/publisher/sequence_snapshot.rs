//! When a subscriber that has skipped packets is sent a sequence snapshot: the next sequence number
//! of each topic that it wants, from which it learns what it lost (wire format, "Giving up").

use std::time::Duration;

use super::topic_scan::TopicScan;
use crate::base::ids::TopicId;
use crate::base::time::Time;
use crate::routing::Topics;

/// The least time between two snapshots for one subscriber, and what each topic adds to that.
/// Snapshots are outside the repair limit, so this keeps them to a few megabits a second.
const INTERVAL: Duration = Duration::from_millis(20);
const INTERVAL_PER_TOPIC: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
pub(super) struct SnapshotSchedule {
    /// The subscriber's count of skips.
    skips: u64,
    /// Something has been skipped since the last snapshot began.
    is_wanted: bool,
    /// The count of skips when the last slice was written, even an empty one.
    skips_answered: u64,
    /// The last slice of any kind was an empty one.
    was_empty: bool,
    not_before: Time,
    /// What remains of the snapshot that is under way.
    scan: TopicScan,
}

impl SnapshotSchedule {
    pub fn on_status(&mut self, skips: u64) {
        self.is_wanted |= skips > self.skips;
        self.skips = self.skips.max(skips);
    }

    pub fn request(&mut self) {
        self.is_wanted = true;
    }

    /// When the next slice of a snapshot is due.
    pub fn due(&self) -> Time {
        match self.scan.is_done() {
            false => Time::ZERO,
            true if self.is_wanted => self.not_before,
            true => Time::NEVER,
        }
    }

    /// Whether an empty slice is to go before the next slice of a scan. No topic can be listed until
    /// the scan ends, but a subscription that has skipped a barrier gets nothing until some slice.
    pub fn owes_empty_slice(&self) -> bool {
        !self.was_empty && self.skips > self.skips_answered
    }

    pub fn take_empty_slice(&mut self) -> bool {
        self.was_empty = self.owes_empty_slice();
        if self.was_empty {
            self.skips_answered = self.skips;
        }
        self.was_empty
    }

    pub fn next_slice(&mut self, now: Time, topics: &Topics, limit: usize) -> Vec<TopicId> {
        self.skips_answered = self.skips;
        if self.scan.is_done() {
            (self.scan, self.is_wanted) = (TopicScan::everything(), false);
            self.not_before = now + INTERVAL + INTERVAL_PER_TOPIC * topics.len() as u32;
        }
        self.scan.next_slice(topics, limit)
    }
}
