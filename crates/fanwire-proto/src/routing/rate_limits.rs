//! A node's bandwidth budgets, which all its data lanes draw on.

use std::time::Duration;

use super::data_lanes::Slot;
use crate::base::config::Config;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;

/// A request that will be served within this is not worth a refusal.
const PROMPT: Duration = Duration::from_millis(2);

/// The longest pause: this, or this much for each requester, which bounds all their requests
/// together to about a thousand a second, and more as refusals are lost.
const PAUSE: Duration = Duration::from_millis(20);
const PAUSE_PER_REQUESTER: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(crate) struct Limits {
    pub data: Limiter,
    /// The same rate again, so that readers on this host take none of the network's.
    pub rings: Limiter,
    pub repair: Limiter,
    /// The lanes that drew on each last.
    pub data_turn: Slot,
    pub ring_turn: Slot,
    pub repair_turn: Slot,
}

impl Limits {
    pub fn new(config: &Config) -> Self {
        let (data, repair) =
            (Limiter::new(config.data_limit), Limiter::new(Some(config.repair_limit)));
        let rings = Limiter::new(config.data_limit);
        Self { data, rings, repair, data_turn: 0, ring_turn: 0, repair_turn: 0 }
    }

    #[inline]
    pub fn take_deadline(&mut self, now: Time) -> Time {
        let data = self.data.take_deadline(now).min(self.rings.take_deadline(now));
        data.min(self.repair.take_deadline(now))
    }

    /// How long a member with this much queued is to ask for nothing more: half the time that its
    /// share of the budget will take to serve it, so that its queue never runs empty.
    pub fn pause_for(&self, now: Time, queued: u64, requesters: impl FnOnce() -> u64) -> Duration {
        if self.repair.allowance(now) >= queued {
            return Duration::ZERO;
        }
        let requesters = requesters();
        match self.repair.time_for(queued * requesters) {
            wait if wait <= PROMPT => Duration::ZERO,
            wait => (wait / 2).min(PAUSE.max(PAUSE_PER_REQUESTER * requesters as u32)),
        }
    }
}
