//! Delays a new publisher's first messages, so that subscribers that are already running can join
//! (wire format, "Discovery"). Its length is the setting `discovery-hold`.

use std::time::Duration;

use crate::base::time::Time;

/// The most that a search through seeds adds to the delay.
const MAX_SEARCH: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
struct RunningDelay {
    until: Time,
    /// Handshakes do not extend the delay beyond this.
    latest: Time,
}

#[derive(Debug)]
pub(crate) struct JoinDelay {
    length: Duration,
    running: Option<RunningDelay>,
}

impl JoinDelay {
    pub(super) fn new(length: Duration) -> Self {
        Self { length, running: None }
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn start(&mut self, now: Time) {
        let running = RunningDelay { until: now + self.length, latest: now + self.length * 2 };
        self.running = (!self.length.is_zero()).then_some(running);
    }

    pub(super) fn stop(&mut self) {
        self.running = None;
    }

    /// A subscriber has begun its handshake. It gets time to finish, even if this node was slow to
    /// hear it.
    pub fn extend(&mut self, now: Time) {
        if let Some(RunningDelay { until, latest }) = &mut self.running {
            *until = (*until).max(now + self.length / 2).min(*latest);
        }
    }

    /// When the delay ends, if discovery goes on searching for nodes until `search_end`.
    #[inline]
    pub(super) fn deadline(&self, search_end: Time) -> Time {
        let end = |delay: RunningDelay| delay.until.max(search_end.min(delay.latest + MAX_SEARCH));
        self.running.map_or(Time::NEVER, end)
    }

    #[inline]
    pub(super) fn expire(&mut self, now: Time, search_end: Time) {
        if now >= self.deadline(search_end) {
            self.stop();
        }
    }
}
