//! When an idle publisher sends heartbeats.

use std::time::{Duration, Instant};

use crate::Session;
use crate::wire::{END_OF_SESSION, HEADER_LEN, Header};

/// Only a heartbeat shows that the last packets were lost, so the first follows them closely.
const FIRST_INTERVAL: Duration = Duration::from_millis(20);
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// Some receivers retry a request only when a packet arrives, so the end is repeated often.
const END_INTERVAL: Duration = Duration::from_millis(100);

/// The timer for heartbeats, and for the end of session that replaces them.
///
/// The first heartbeat is due at once. After data the intervals are 20, 80 and 320 ms, and from
/// then on a second. The end of session is due at once, and is repeated every 100 ms.
#[derive(Debug)]
pub struct HeartbeatTimer {
    header: Header,
    due: Instant,
    interval: Duration,
}

impl HeartbeatTimer {
    /// The timer of a session that has sent nothing yet.
    pub fn new(now: Instant, session: Session, first_seq: u64) -> Self {
        Self {
            header: Header { session, seq: first_seq, count: 0 },
            due: now,
            interval: FIRST_INTERVAL,
        }
    }

    /// Notes that the messages before `next_seq` have been sent.
    pub fn data_sent(&mut self, now: Instant, next_seq: u64) {
        self.header.seq = next_seq;
        (self.due, self.interval) = (now + FIRST_INTERVAL, FIRST_INTERVAL);
    }

    /// Ends the session. No more data may be sent.
    pub fn end(&mut self, now: Instant) {
        self.header.count = END_OF_SESSION;
        self.due = now;
    }

    /// The packet to multicast now, if one is due.
    pub fn poll(&mut self, now: Instant) -> Option<[u8; HEADER_LEN]> {
        if now < self.due {
            return None;
        }
        let has_ended = self.header.count == END_OF_SESSION;
        self.interval = if has_ended { END_INTERVAL } else { IDLE_INTERVAL.min(self.interval * 4) };
        self.due = now + self.interval;
        Some(self.header.to_bytes())
    }

    /// When the next packet is due.
    pub fn deadline(&self) -> Instant {
        self.due
    }
}
