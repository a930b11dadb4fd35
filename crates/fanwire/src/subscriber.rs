//! The handle for receiving what matches a subscription.

use std::sync::Arc;
use std::time::Duration;

use fanwire_proto::SubscriptionId;

use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::inbox::InboxReader;

/// What to subscribe to, and how. For [`Node::subscribe_with`](crate::Node::subscribe_with).
#[derive(Clone, Debug)]
pub struct Subscription {
    pub(crate) patterns: Vec<String>,
    pub(crate) passive: bool,
}

impl Subscription {
    /// The topics that match any of these patterns. A message that matches several comes once.
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { patterns: patterns.into_iter().map(Into::into).collect(), passive: false }
    }

    /// A passive subscription never holds a publisher back: when it falls behind, it gets loss
    /// events instead.
    #[must_use]
    pub fn passive(mut self, passive: bool) -> Self {
        self.passive = passive;
        self
    }
}

/// Receives the [`Event`]s of one subscription. From [`Node::subscribe`](crate::Node::subscribe).
/// Dropping it unsubscribes.
///
/// It has a bounded queue of its own. While that is full, publishers with the pace `slowest`
/// wait; if nothing is taken from it for their `max-stall`, they go on, and loss events cover
/// what it missed.
///
/// # Errors
///
/// Once the node has closed and the queue is empty, every call fails with [`Error::Closed`].
#[derive(Debug)]
pub struct Subscriber {
    driver: Arc<Driver>,
    id: SubscriptionId,
    inbox: InboxReader,
}

#[inline]
fn has_event(inbox: &mut InboxReader, driver: &Driver) -> bool {
    inbox.has_event(|| driver.threaded.iter().for_each(|_| driver.waker.wake()))
}

impl Subscriber {
    pub(crate) fn new(driver: Arc<Driver>, id: SubscriptionId, inbox: InboxReader) -> Self {
        Self { driver, id, inbox }
    }

    /// Waits for the next event.
    #[inline]
    pub fn recv(&mut self) -> Result<Event<'_>> {
        self.recv_timeout(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but fails with [`Error::TimedOut`] after `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Event<'_>> {
        self.wait(timeout)?;
        Ok(self.inbox.take())
    }

    /// Waits until there is an event, without taking it. Fails with [`Error::TimedOut`] after
    /// `timeout`.
    #[inline]
    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        let Self { driver, inbox, .. } = self;
        if has_event(inbox, driver) {
            return if driver.threaded.is_some() { Ok(()) } else { driver.keep_up() };
        }
        let state = inbox.state.clone();
        driver.wait_for(&state.arrived, timeout, || match has_event(inbox, driver) {
            true => Ok(()),
            false => Err(Error::WouldBlock),
        })
    }

    /// Gives `handler` the events that are waiting, at most `limit` of them, and returns how
    /// many. It never blocks. The handler may publish.
    #[inline]
    pub fn poll(&mut self, limit: usize, mut handler: impl FnMut(Event<'_>)) -> Result<usize> {
        let Self { driver, inbox, .. } = self;
        if driver.threaded.is_none() {
            if has_event(inbox, driver) {
                driver.keep_up()?;
            } else {
                driver.turn(None)?;
            }
        }
        let stopped = driver.is_stopped();
        let mut count = 0;
        // The test comes first, so that a record that has been read is given back at once.
        while has_event(inbox, driver) {
            if count == limit {
                return Ok(count);
            }
            count += inbox.take_some(limit - count, &mut handler);
        }
        if stopped && count == 0 { Err(Error::Closed) } else { Ok(count) }
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        // This fails only under a claim, and the reactor then finds the queue abandoned.
        drop(self.driver.change(|reactor| {
            reactor.unsubscribe(self.id);
            Ok(())
        }));
    }
}
