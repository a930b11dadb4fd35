//! The rate limits that all of a node's data lanes share.

use std::time::Duration;

use super::data_lanes::LaneSlot;
use crate::base::config::Config;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::lane::tx::LaneKind;

/// A NAK that will be served within this is not worth a Refused.
const NEGLIGIBLE_WAIT: Duration = Duration::from_millis(2);

/// A pause is at most this long, or `MAX_PAUSE_PER_REQUESTER` for each requester if that is more.
/// That bounds all their NAKs together to about a thousand a second, unless refusals are lost.
const MAX_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE_PER_REQUESTER: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct SharedLimit {
    pub limiter: Limiter,
    /// The lane that drew on the limit last.
    pub last_lane: LaneSlot,
}

#[derive(Debug)]
pub(crate) struct RateLimits {
    pub(super) network: SharedLimit,
    /// The data limit again, so that readers on this host take none of the network's.
    pub(super) rings: SharedLimit,
    pub(super) repair: SharedLimit,
}

impl RateLimits {
    pub(super) fn new(config: &Config) -> Self {
        let limit = |rate| SharedLimit { limiter: Limiter::new(rate), last_lane: 0 };
        Self {
            network: limit(config.data_limit),
            rings: limit(config.data_limit),
            repair: limit(Some(config.repair_limit)),
        }
    }

    /// The limiter for new packets on lanes of this kind.
    pub fn data(&mut self, kind: LaneKind) -> &mut Limiter {
        match kind {
            LaneKind::Network => &mut self.network.limiter,
            LaneKind::Ring => &mut self.rings.limiter,
        }
    }

    #[inline]
    pub(super) fn take_deadline(&mut self, now: Time) -> Time {
        let data =
            self.network.limiter.take_deadline(now).min(self.rings.limiter.take_deadline(now));
        data.min(self.repair.limiter.take_deadline(now))
    }

    /// How long a receiver with this many bytes of repairs queued is to send no NAK: half the time
    /// that its share of the repair limit needs for them, so that its queue never runs empty.
    pub(super) fn nak_pause(
        &self,
        now: Time,
        queued_bytes: u64,
        requesters: impl FnOnce() -> u64,
    ) -> Duration {
        if self.repair.limiter.available_bytes(now) >= queued_bytes {
            return Duration::ZERO;
        }
        let requesters = requesters();
        match self.repair.limiter.time_for(queued_bytes * requesters) {
            wait if wait <= NEGLIGIBLE_WAIT => Duration::ZERO,
            wait => (wait / 2).min(MAX_PAUSE.max(MAX_PAUSE_PER_REQUESTER * requesters as u32)),
        }
    }
}
