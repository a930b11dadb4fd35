//! How busy each subscriber set is, which tells the planner what a merge of lanes would cost.

use std::time::Duration;

use super::subscriber_sets::SubscriberSets;
use crate::base::time::Time;

const REVIEW_INTERVAL: Duration = Duration::from_millis(100);

/// Less traffic than this says too little about the sets' shares.
const MIN_SAMPLE_BYTES: u64 = 64 << 10;

/// The lanes are planned again when this much of the traffic has shifted to other sets.
const MIN_SHIFT: f64 = 0.25;

#[derive(Debug, Default)]
pub(super) struct LoadReview {
    due: Time,
}

impl LoadReview {
    /// Returns whether the traffic has shifted so far that the lanes should be planned again. It
    /// needs no deadline, since a node that publishes is run anyway.
    #[inline]
    pub fn poll(&mut self, now: Time, sets: &mut SubscriberSets) -> bool {
        now >= self.due && self.review(now, sets)
    }

    #[cold]
    fn review(&mut self, now: Time, sets: &mut SubscriberSets) -> bool {
        let has_been_idle = now - self.due > REVIEW_INTERVAL;
        self.due = now + REVIEW_INTERVAL;
        let sample: u64 = sets.iter().map(|(_, set)| set.load.recent).sum();
        if has_been_idle || sample < MIN_SAMPLE_BYTES {
            return false;
        }
        let (mut total, mut planned) = (0.0, 0.0);
        for set in sets.iter_mut() {
            let load = &mut set.load;
            load.average = load.average - load.average / 4 + std::mem::take(&mut load.recent);
            total += set.weight() as f64;
            planned += set.load.planned as f64;
        }
        let gains = sets.iter().map(|(_, set)| {
            (set.weight() as f64 / total - set.load.planned as f64 / planned).max(0.0)
        });
        gains.sum::<f64>() >= MIN_SHIFT
    }
}
