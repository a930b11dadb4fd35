//! What a client sends, and the topics on which it meets its servers.

use std::time::Duration;

use crate::limits::{
    MAX_IN_FLIGHT, MAX_RATE, MAX_TOPICS, NUMBERED_SIZE, TIMED_SIZE, max_audiences,
};
use crate::{Error, Limit, Result};

/// What the client sends.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Bytes in each message.
    pub size: usize,
    /// How many topics the stream rotates over. Only [`send`](crate::send) uses more than one.
    pub topics: usize,
    /// How many different sets of receivers the topics are for. With one, all get every topic.
    pub audiences: usize,
    /// Messages a second; `None` is flat out.
    pub rate: Option<u64>,
    /// How long the workload runs before it is measured.
    pub warmup: Duration,
    /// When the measurement ends.
    pub limit: Limit,
}

impl Workload {
    /// Checks that [`ping`](crate::ping) can run this workload.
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

    /// Checks that [`send`](crate::send) can run this workload.
    pub fn check_stream(&self) -> Result<()> {
        if !(1..=MAX_TOPICS).contains(&self.topics) {
            return Err(Error::Topics(self.topics));
        }
        if self.rate.is_some() && self.size < TIMED_SIZE {
            return Err(Error::TooSmallToTime(self.size));
        }
        self.check()
    }

    /// Checks that the topics and this many receivers can make the audiences.
    pub fn check_audiences(&self, receivers: usize) -> Result<()> {
        let (wanted, most) = (self.audiences, max_audiences(receivers).min(self.topics));
        if (1..=most).contains(&wanted) { Ok(()) } else { Err(Error::Audiences { wanted, most }) }
    }

    /// Checks that [`ping_overlapped`](crate::ping_overlapped) can run this workload.
    pub fn check_overlapped(&self, in_flight: usize) -> Result<()> {
        if !(1..=MAX_IN_FLIGHT).contains(&in_flight) {
            return Err(Error::InFlight(in_flight));
        }
        self.check_numbered()
    }

    /// Checks that each message has room for its sequence number.
    pub(crate) fn check_numbered(&self) -> Result<()> {
        if self.size < NUMBERED_SIZE {
            return Err(Error::TooSmallToNumber(self.size));
        }
        self.check()
    }
}

/// The names that tie a client to its servers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing {
    pub client: &'static str,
    pub server: &'static str,
    pub outward_topic: &'static str,
    pub reply_topic: &'static str,
}

impl Pairing {
    pub const ROUND_TRIP: Pairing = Pairing {
        client: "bench ping",
        server: "bench pong",
        outward_topic: "ping",
        reply_topic: "pong",
    };
    pub const STREAM: Pairing = Pairing {
        client: "bench send",
        server: "bench recv",
        outward_topic: "stream",
        reply_topic: "results",
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: Workload = Workload {
        size: 0,
        topics: 1,
        audiences: 1,
        rate: None,
        warmup: Duration::ZERO,
        limit: Limit::count(1),
    };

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
