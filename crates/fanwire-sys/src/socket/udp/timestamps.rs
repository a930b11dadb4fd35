//! The age of a receive time stamp. The kernel stamps packets with the wall clock, which may step.

use std::time::{Duration, UNIX_EPOCH};

use crate::process::monotonic_ns;

/// A smaller change in the clocks' offset may only be the time between reading the two.
const LEAST_STEP_NS: u128 = 100_000;

#[derive(Debug)]
pub(crate) struct RxTimestamps {
    /// How far the wall clock was last ahead of the monotonic one, in nanoseconds.
    lead: i128,
    /// When a step was last noticed. An earlier stamp may have been taken before the step.
    trusted_since: Duration,
}

fn wall_clock_and_lead() -> (Duration, i128) {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    (now, now.as_nanos() as i128 - i128::from(monotonic_ns()))
}

impl RxTimestamps {
    pub fn new() -> Self {
        Self { lead: wall_clock_and_lead().1, trusted_since: Duration::ZERO }
    }

    /// `None` if the wall clock may have stepped since the stamp was taken.
    pub fn age_of(&mut self, stamp: Duration) -> Option<Duration> {
        let (now, lead) = wall_clock_and_lead();
        if std::mem::replace(&mut self.lead, lead).abs_diff(lead) >= LEAST_STEP_NS {
            self.trusted_since = now;
        }
        now.checked_sub(stamp).filter(|_| stamp >= self.trusted_since)
    }
}
