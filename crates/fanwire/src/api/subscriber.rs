//! The handle for receiving what matches a subscription.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanwire_proto::SubscriptionId;
use fanwire_sys::lock;

use super::patterns::Patterns;
use crate::error::{Error, Result};
use crate::runtime::direct::RingSubscriber;
use crate::runtime::driver::Driver;
use crate::runtime::queues::conflation::ConflationBuffer;
use crate::runtime::queues::event::Event;
use crate::runtime::queues::event_queue::{EventReader, EventWriter};
use crate::runtime::reactor::Reactor;

/// One poll takes no more frames from rings than a default queue would hold of the longest.
const MAX_FRAMES: usize = 128;

/// Receives the [`Event`]s of one subscription. From [`Node::subscribe`](crate::Node::subscribe).
/// Dropping it unsubscribes.
///
/// It has a bounded queue of its own, and a share of the node's `backlog` for when it is not read.
/// While those are full, its topics with the pace `slowest` wait; if nothing is taken for their
/// `max-stall`, they go on, and loss events cover what it missed. While it reads shared memory in
/// place, the ring takes the place of the queue.
#[derive(Debug)]
pub struct Subscriber {
    pub(crate) driver: Arc<Driver>,
    pub(crate) events: SubscriptionReader,
}

/// The reading end of a subscription.
#[derive(Debug)]
pub(crate) struct SubscriptionReader {
    pub id: SubscriptionId,
    pub queue: EventReader,
    /// A conflating subscription's reader fills its own queue from the buffer, one stream at a
    /// time.
    pub conflation: Option<(Arc<Mutex<ConflationBuffer>>, EventWriter)>,
    pub rings: RingSubscriber,
    /// The subscription needs its queue neither to conflate nor to time its messages' wait.
    pub reads_in_place: bool,
    /// For `Node::wait_any`.
    pub last_turn: u64,
}

impl SubscriptionReader {
    /// Whether an event is waiting. A conflating subscription's messages stay in the buffer, where
    /// newer messages can still replace them.
    #[inline(always)]
    pub fn has_event(&mut self, driver: &Driver) -> bool {
        if self.rings.has_message() {
            return true;
        }
        self.rings.release();
        let mut has_room = false;
        let refills_early =
            |state: &_| !(self.reads_in_place && self.rings.awaits_empty_queue(driver, state));
        let has_event = self.queue.advance(refills_early, || has_room = true)
            || (self.reads_in_place && self.rings.fetch(driver, &mut self.queue));
        // Woken sooner, the node would refill the queue from a ring that can now be read in place.
        if has_room && driver.threaded.is_some() {
            driver.waker.wake();
        }
        has_event
            || self.queue.has_event()
            || self.conflation.as_ref().is_some_and(|(conflation, _)| !lock(conflation).is_empty())
            || (driver.is_stopped() && self.refill(driver))
    }

    /// Caller-driven: runs the duty cycle that a poll needs, if any.
    #[inline(always)]
    fn drive(&mut self, driver: &Driver) -> Result<()> {
        if self.rings.watches_all() && driver.reactor.gate.has_only_rings_to_read() {
            Ok(())
        } else {
            self.drive_now(driver)
        }
    }

    #[inline(never)]
    fn drive_now(&mut self, driver: &Driver) -> Result<()> {
        if self.has_event(driver) { driver.maintain() } else { driver.do_work(None).map(drop) }
    }

    /// A node that has stopped no longer fills the queue from the subscription's backlog by itself.
    #[cold]
    fn refill(&mut self, driver: &Driver) -> bool {
        if let Ok(mut reactor) = driver.lock() {
            let Reactor { node, sink, .. } = &mut *reactor;
            node.drain_backlogs(sink);
        }
        self.queue.has_event()
    }

    /// Takes the event that `has_event` found.
    #[inline]
    pub fn take(&mut self) -> Event<'_> {
        if self.rings.has_message() {
            return self.rings.take(&mut self.queue);
        }
        self.load();
        self.queue.take()
    }

    /// Takes the event that `has_event` found and those that came with it, up to `limit`, and
    /// returns how many.
    #[inline(always)]
    fn take_some(&mut self, limit: usize, mut handler: impl FnMut(Event<'_>)) -> usize {
        if self.rings.has_message() {
            return self.rings.take_some(limit, &mut self.queue, &mut handler);
        }
        self.load();
        self.queue.take_some(limit, &mut handler)
    }

    /// Makes sure that the event which `has_event` found is in the queue.
    #[inline]
    fn load(&mut self) {
        if let Some((conflation, writer)) = &mut self.conflation
            && !self.queue.has_event()
        {
            lock(conflation).take(self.id, writer);
            self.queue.has_event();
        }
    }
}

impl Subscriber {
    pub(crate) fn new(driver: Arc<Driver>, events: SubscriptionReader) -> Self {
        Self { driver, events }
    }

    /// A handle that adds patterns to this subscription and removes them.
    pub fn patterns(&self) -> Patterns {
        Patterns::new(self.driver.clone(), self.events.id)
    }

    /// Waits for the next event.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`], once the node has closed and the queue is empty.
    #[inline]
    pub fn recv(&mut self) -> Result<Event<'_>> {
        self.recv_timeout(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`recv`](Self::recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Event<'_>> {
        self.wait(timeout)?;
        Ok(self.events.take())
    }

    /// Waits until there is an event, without taking it.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`recv`](Self::recv).
    #[inline]
    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        let Self { driver, events } = self;
        driver.check_process()?;
        if events.has_event(driver) {
            return if driver.threaded.is_some() { Ok(()) } else { driver.maintain() };
        }
        self.wait_for_event(timeout)
    }

    fn wait_for_event(&mut self, timeout: Duration) -> Result<()> {
        let Self { driver, events } = self;
        let state = events.queue.state.clone();
        driver.wait_for(&state.arrived, timeout, || match events.has_event(driver) {
            true => Ok(()),
            false => Err(Error::WouldBlock),
        })
    }

    /// Gives `handler` the events that are waiting, at most `limit` of them, and returns how
    /// many. It never blocks. The handler may publish.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`], once the node has closed and the queue is empty.
    #[inline]
    pub fn poll(&mut self, limit: usize, mut handler: impl FnMut(Event<'_>)) -> Result<usize> {
        self.poll_runs(
            limit,
            #[inline(always)]
            |event, _| handler(event),
        )
    }

    /// For the bindings: as [`poll`](Self::poll), and says whether each event begins a run. The
    /// events of a run have the same source and topic.
    #[doc(hidden)]
    #[inline]
    pub fn poll_runs(
        &mut self,
        limit: usize,
        mut handler: impl FnMut(Event<'_>, bool),
    ) -> Result<usize> {
        let Self { driver, events } = self;
        driver.check_process()?;
        if driver.threaded.is_none() {
            events.drive(driver)?;
        }
        let stopped = driver.is_stopped();
        // Nothing runs a caller-driven node meanwhile, and a ring need never run empty.
        let mut frames_left = if driver.threaded.is_none() { MAX_FRAMES } else { usize::MAX };
        let mut count = 0;
        // `has_event` releases the record that was read last, so it is called before the limit is
        // tested.
        while events.has_event(driver) {
            if count == limit || frames_left == 0 {
                return Ok(count);
            }
            frames_left -= usize::from(events.rings.has_message());
            let mut begins_run = true;
            count += events.take_some(
                limit - count,
                #[inline(always)]
                |event| handler(event, std::mem::take(&mut begins_run)),
            );
        }
        if stopped && count == 0 { Err(Error::Closed) } else { Ok(count) }
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        // This fails only if this thread holds the reactor, which later finds the queue abandoned.
        drop(self.driver.change(|reactor| {
            reactor.unsubscribe(self.events.id);
            Ok(())
        }));
    }
}
