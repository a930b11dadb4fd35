//! Monotonic time, which the caller supplies.

use std::ops::{Add, Sub};
use std::time::Duration;

/// An instant on the caller's monotonic clock. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    /// Before every other instant: a deadline that is always due.
    pub const ZERO: Self = Self(0);
    /// A deadline that never comes.
    pub const NEVER: Self = Self(u64::MAX);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    pub fn earlier_by(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A clock that leaves out the time for which its node was not running, so that a node that
/// wakes from a pause listens before it declares anyone dead.
#[derive(Debug)]
pub struct RunningClock {
    paused: u64,
    expected: Time,
    lateness: u64,
    last: Time,
}

/// One instant, on both of a node's clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockReading {
    /// On the caller's clock, which goes on while the node is paused.
    pub real: Time,
    /// On the node's [`RunningClock`].
    pub now: Time,
}

/// Lateness up to this is ordinary scheduling, and counts as time that passed.
const PAUSE: u64 = 20_000_000;

impl RunningClock {
    pub fn new(now: Time) -> Self {
        Self { paused: 0, expected: now, lateness: 0, last: now }
    }

    #[inline]
    pub fn read(&mut self, real: Time) -> Time {
        let lateness = real.0.saturating_sub(self.expected().0);
        self.lateness = self.lateness.max(lateness);
        self.paused += lateness.saturating_sub(PAUSE);
        self.last = Time(real.0.saturating_sub(self.paused));
        self.last
    }

    /// The last reading.
    pub fn last(&self) -> Time {
        self.last
    }

    /// The last reading, on the caller's clock.
    pub fn last_real(&self) -> Time {
        Time(self.last.0.saturating_add(self.paused))
    }

    /// The time, without counting this as the node being run.
    pub fn peek(&self, real: Time) -> Time {
        Time(real.0.saturating_sub(self.paused)).min(Time(self.expected.0.saturating_add(PAUSE)))
    }

    /// Notes that the node asked to be run at `deadline`.
    #[inline]
    pub fn expect(&mut self, now: Time, deadline: Time) {
        self.expected = deadline.max(now);
    }

    /// Brings the deadline of `expect` forward, and returns it.
    #[inline]
    pub fn expect_by(&mut self, now: Time, deadline: Time) -> Time {
        self.expected = self.expected.min(deadline.max(now));
        self.expected
    }

    /// The deadline of `expect`, on the caller's clock.
    #[inline]
    pub fn expected(&self) -> Time {
        Time(self.expected.0.saturating_add(self.paused))
    }

    /// What `take_lateness` would give, in nanoseconds.
    #[inline]
    pub fn lateness(&self) -> u64 {
        self.lateness
    }

    /// How far past its deadline the node has been run since the last call, pauses included.
    #[inline]
    pub fn take_lateness(&mut self) -> Option<Duration> {
        (self.lateness > 0).then(|| Duration::from_nanos(std::mem::take(&mut self.lateness)))
    }
}

/// A retry timer with exponential backoff: its interval doubles up to a ceiling.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    due: Time,
    interval: Duration,
}

impl Backoff {
    pub const STOPPED: Self = Self { due: Time::NEVER, interval: Duration::ZERO };

    /// Due at once, and then after `interval`.
    pub fn starting_now(interval: Duration) -> Self {
        Self { due: Time::ZERO, interval }
    }

    pub fn due(&self) -> Time {
        self.due
    }

    pub fn bring_forward(&mut self, due: Time) {
        self.due = self.due.min(due);
    }

    pub fn is_running(&self) -> bool {
        self.due != Time::NEVER
    }

    /// Whether the timer is due; if so, it is set again.
    pub fn fire(&mut self, now: Time, ceiling: Duration) -> bool {
        if now < self.due {
            return false;
        }
        self.due = now + self.interval.min(ceiling);
        self.interval = (self.interval * 2).min(ceiling);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_left_out_and_deadlines_move_with_it() {
        let second = Duration::from_secs(1);
        let mut clock = RunningClock::new(Time::ZERO);
        clock.expect(Time::ZERO, Time::ZERO + second);
        let woke = Time::ZERO + second * 60;
        let now = clock.read(woke);
        assert_eq!(now, Time(PAUSE) + second);
        clock.expect(now, now + second);
        assert_eq!(clock.expected(), woke + second);
    }
}
