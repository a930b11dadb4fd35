//! What to run, and how each half waits.

use std::time::Duration;

use crate::payload::{NUMBERED_SIZE, TIMED_SIZE};
use crate::{Error, Result};

/// One message a nanosecond, the resolution of the schedule.
pub(crate) const MAX_RATE: u64 = 1_000_000_000;
pub(crate) const MAX_TOPICS: usize = 1_000_000;
pub(crate) const MAX_IN_FLIGHT: usize = 1_000_000;

/// What the leading half sends.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Bytes in each message.
    pub size: usize,
    /// The topics that take turns. Only [`send`](crate::send) uses more than one.
    pub topics: usize,
    /// Messages a second; `None` is flat out.
    pub rate: Option<u64>,
    /// How long the workload runs before it is measured.
    pub warmup: Duration,
    /// When the measurement ends.
    pub limit: Limit,
}

impl Workload {
    /// Checks that [`ping`](crate::ping) can run this.
    pub fn check(&self) -> Result<()> {
        if self.size > fanwire::MAX_MESSAGE {
            return Err(Error::TooLarge(self.size));
        }
        if self.limit.count == Some(0) || self.limit.duration == Some(Duration::ZERO) {
            return Err(Error::NothingToMeasure);
        }
        match self.rate {
            Some(rate) if !(1..=MAX_RATE).contains(&rate) => Err(Error::Rate(rate)),
            _ => Ok(()),
        }
    }

    /// Checks that [`send`](crate::send) can run this.
    pub fn check_stream(&self) -> Result<()> {
        if !(1..=MAX_TOPICS).contains(&self.topics) {
            return Err(Error::Topics(self.topics));
        }
        if self.rate.is_some() && self.size < TIMED_SIZE {
            return Err(Error::TooSmallToTime(self.size));
        }
        self.check()
    }

    /// Checks that [`ping_overlapped`](crate::ping_overlapped) can run this.
    pub fn check_overlapped(&self, in_flight: usize) -> Result<()> {
        if !(1..=MAX_IN_FLIGHT).contains(&in_flight) {
            return Err(Error::InFlight(in_flight));
        }
        self.check_numbered()
    }

    /// Checks that a message can be known by its content alone.
    pub(crate) fn check_numbered(&self) -> Result<()> {
        if self.size < NUMBERED_SIZE {
            return Err(Error::TooSmallToNumber(self.size));
        }
        self.check()
    }
}

/// A round ends at whichever bound comes first; with neither it runs until it is stopped.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

impl Limit {
    pub const fn count(count: u64) -> Limit {
        Limit { count: Some(count), duration: None }
    }

    pub const fn duration(duration: Duration) -> Limit {
        Limit { count: None, duration: Some(duration) }
    }
}

/// What a half does while it has nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    /// Polls without pause. Meant for a caller-driven node.
    Spin,
    /// Sleeps in the library's blocking calls.
    Block,
}

/// How one half behaves.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The prefix of the run's topics. Both halves need the same.
    pub topic: &'a str,
    pub idle: Idle,
    /// The longest wait for the other half, to appear or to make progress.
    pub timeout: Option<Duration>,
    /// Says whether to end the run early. A leader still reports what it has measured.
    pub stop: fn() -> bool,
}

impl Options<'_> {
    pub(crate) fn stopped(&self) -> bool {
        (self.stop)()
    }

    pub(crate) fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.topic)
    }
}

/// The names that tie two halves together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing {
    pub leader: &'static str,
    pub follower: &'static str,
    pub outward_topic: &'static str,
    pub reply_topic: &'static str,
}

impl Pairing {
    pub const ROUND_TRIP: Pairing = Pairing {
        leader: "bench ping",
        follower: "bench pong",
        outward_topic: "ping",
        reply_topic: "pong",
    };
    pub const STREAM: Pairing = Pairing {
        leader: "bench send",
        follower: "bench recv",
        outward_topic: "stream",
        reply_topic: "results",
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: Workload =
        Workload { size: 0, topics: 1, rate: None, warmup: Duration::ZERO, limit: Limit::count(1) };

    #[test]
    fn only_a_paced_stream_needs_room_for_a_time() {
        let paced = |size| Workload { size, rate: Some(10), ..VALID };
        assert!(VALID.check_stream().is_ok());
        assert!(paced(0).check().is_ok());
        assert!(matches!(paced(15).check_stream(), Err(Error::TooSmallToTime(15))));
        assert!(paced(16).check_stream().is_ok());
    }

    #[test]
    fn impossible_workloads_are_refused() {
        let size = fanwire::MAX_MESSAGE + 1;
        assert!(matches!(Workload { size, ..VALID }.check(), Err(Error::TooLarge(_))));
        assert!(matches!(Workload { rate: Some(0), ..VALID }.check(), Err(Error::Rate(0))));
        for limit in [Limit::count(0), Limit::duration(Duration::ZERO)] {
            assert!(matches!(Workload { limit, ..VALID }.check(), Err(Error::NothingToMeasure)));
        }
    }
}
