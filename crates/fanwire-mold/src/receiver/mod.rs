//! The public receiver: it drives the protocol's receiving side (`machine`) on sockets, from the
//! caller's thread or, while the caller is away, from a background thread.

mod background;
mod builder;
mod poller;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use builder::ReceiverBuilder;
use poller::SocketPoller;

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
    shared: Arc<ReceiverState>,
    monitor: Monitor,
    background: Worker,
}

/// Shared with the background thread.
#[derive(Debug)]
struct ReceiverState {
    poller: Mutex<SocketPoller>,
    /// Counts the application's polls. While the count grows, the background thread stays idle.
    app_polls: AtomicU64,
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
        let mut poller = lock(&self.shared.poller);
        let mut began = None;
        while !poller.deliver(&mut self.delivery) {
            if poller.has_ended() {
                return Err(Error::Ended);
            }
            let waited = began.as_ref().map(Instant::elapsed);
            if waited.is_some_and(|waited| waited >= timeout) {
                return Err(Error::TimedOut);
            }
            began.get_or_insert_with(Instant::now);
            self.shared.app_polls.fetch_add(1, Relaxed);
            let left = timeout.saturating_sub(waited.unwrap_or_default());
            poller.poll_once(left).map_err(Error::io("receive"))?;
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
        self.background.stop();
        let counters = self.counters();
        *self.monitor.edit() = counters;
    }
}
