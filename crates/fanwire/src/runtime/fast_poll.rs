//! Between duty cycles, a node that spins on rings reads nothing else, not even the clock.
//!
//! Reading the time costs as much as the rest of an empty duty cycle, and a message that comes
//! meanwhile waits. So a cycle that finds the node idle is followed by a few polls of the rings
//! alone, which reuse the cycle's time.

use std::time::Duration;

use fanwire_proto::Time;

/// The fast polls after one duty cycle, which take about a microsecond in all.
const MAX_POLLS: u8 = 32;

/// If idle duty cycles are further apart than this, the application is not spinning.
const SPINNING: Duration = Duration::from_micros(10);

#[derive(Debug, Default)]
pub(crate) struct FastPoll {
    left: u8,
    /// The polls that are left lapse with this tick of the coarse clock, in case the application
    /// stops spinning.
    tick: u32,
    last_idle: Time,
}

impl FastPoll {
    /// Grants fast polls after a duty cycle that found the node idle.
    #[inline]
    pub fn allow(&mut self, now: Time, tick: u32) {
        let left = if now < self.last_idle + SPINNING { MAX_POLLS } else { 0 };
        *self = Self { left, tick, last_idle: now };
    }

    #[inline]
    pub fn end(&mut self) {
        self.left = 0;
    }

    #[inline]
    pub fn take(&mut self, tick: impl FnOnce() -> u32) -> bool {
        let allowed = self.left > 0 && self.tick == tick();
        self.left = if allowed { self.left - 1 } else { 0 };
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_cycles_apart(apart: Duration) -> FastPoll {
        let (mut fast_poll, first) = (FastPoll::default(), Time::ZERO + Duration::from_secs(1));
        fast_poll.allow(first, 7);
        fast_poll.allow(first + apart, 7);
        fast_poll
    }

    #[test]
    fn only_a_spinning_application_polls_fast_and_not_for_long() {
        let count = |mut fast_poll: FastPoll| (0..1000).filter(|_| fast_poll.take(|| 7)).count();
        assert_eq!(count(after_cycles_apart(SPINNING / 10)), usize::from(MAX_POLLS));
        assert_eq!(count(after_cycles_apart(SPINNING * 10)), 0);
    }

    #[test]
    fn a_poll_after_a_pause_gets_a_whole_duty_cycle() {
        assert!(!after_cycles_apart(SPINNING / 10).take(|| 8));
    }
}
