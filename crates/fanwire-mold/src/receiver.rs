//! A receiver on sockets.

mod builder;
mod intake;
mod stand_in;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use builder::ReceiverBuilder;
use intake::Intake;

use crate::machine::Delivery;
use crate::worker::{Worker, lock};
use crate::{Counters, Error, Event, Feed, Monitor, Result};

/// Receives one session in order, and asks for what is missing.
///
/// The calling thread reads the sockets, so a message crosses no queue between threads. When the
/// application stays away for some milliseconds, a thread of the receiver's own stands in, and
/// keeps what arrives within the [memory](ReceiverBuilder::memory) allowed.
#[derive(Debug)]
pub struct Receiver {
    delivery: Delivery,
    shared: Arc<Shared>,
    monitor: Monitor,
    stand_in: Worker,
}

#[derive(Debug)]
struct Shared {
    intake: Mutex<Intake>,
    /// Counts the application's turns, by which the stand-in knows that it is not needed.
    visits: AtomicU64,
}

impl Receiver {
    /// Begins to set up a receiver.
    pub fn builder(feed: Feed) -> ReceiverBuilder {
        ReceiverBuilder::new(feed)
    }

    /// Waits for the next event.
    ///
    /// # Errors
    ///
    /// [`Error::Ended`] after the end of the session, or [`Error::Io`].
    #[inline]
    pub fn recv(&mut self) -> Result<Event<'_>> {
        self.recv_timeout(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but waits no longer than `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`recv`](Self::recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Event<'_>> {
        if self.delivery.is_empty() {
            self.refill(timeout)?;
        }
        self.delivery.next_event().ok_or(Error::TimedOut)
    }

    fn refill(&mut self, timeout: Duration) -> Result<()> {
        let mut intake = lock(&self.shared.intake);
        let mut began = None;
        while !intake.deliver(&mut self.delivery) {
            if intake.has_ended() {
                return Err(Error::Ended);
            }
            let waited = began.as_ref().map(Instant::elapsed);
            if waited.is_some_and(|waited| waited >= timeout) {
                return Err(Error::TimedOut);
            }
            began.get_or_insert_with(Instant::now);
            self.shared.visits.fetch_add(1, Relaxed);
            let left = timeout.saturating_sub(waited.unwrap_or_default());
            intake.turn(left).map_err(Error::io("receive"))?;
        }
        Ok(())
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        let mut counters = self.monitor.counters();
        counters.messages_delivered -= self.delivery.unread_messages();
        counters
    }

    /// The totals, for another thread.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.stand_in.stop();
        let counters = self.counters();
        *self.monitor.edit() = counters;
    }
}
