//! How long a closing publisher stays for the sake of its history.

use std::time::Duration;

use crate::base::config::Config;
use crate::base::time::Time;

#[derive(Debug)]
pub(super) struct HistoryLinger {
    linger: Duration,
    /// When the node stops taking late joiners, once that is known, and whether it still does.
    until: Option<Time>,
    pub takes_late_joiners: bool,
    /// A retained topic has the pace `slowest`, so a close waits for as long as a binding replay
    /// makes progress.
    pub waits_for_replays: bool,
    /// A replay has begun or made progress since the last call of `take_progress`.
    pub has_progress: bool,
    /// A replay that a close waits for is held up by the rate limit alone.
    pub is_rate_limited: bool,
}

impl HistoryLinger {
    pub fn new(config: &Config) -> Self {
        Self {
            linger: config.linger,
            until: None,
            takes_late_joiners: true,
            waits_for_replays: false,
            has_progress: false,
            is_rate_limited: false,
        }
    }

    /// Until when the node takes late joiners, if it still does. That is one `linger` from when its
    /// live lanes were first drained.
    pub fn stay(&mut self, now: Time, is_drained: bool) -> Option<Time> {
        if is_drained {
            self.until.get_or_insert(now + self.linger);
        }
        let until = self.until.unwrap_or(Time::NEVER);
        self.takes_late_joiners = now < until;
        self.takes_late_joiners.then_some(until)
    }

    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.has_progress) || self.is_rate_limited
    }
}
