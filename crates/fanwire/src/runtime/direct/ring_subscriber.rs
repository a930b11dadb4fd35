//! Reads a subscription's rings in place, whenever its queue is empty.

use fanwire_proto::wire::split_message;
use fanwire_proto::{NodeId, RingId, SubscriptionId};
use fanwire_sys::{BufferView, LockGuard};

use super::ring_watch::{Found, RingFrame, RingWatch, Verdict};
use crate::runtime::driver::reactor_lock::Leases;
use crate::runtime::driver::{Driver, handover};
use crate::runtime::queues::event::{Event, Loss, Message, SharedBuffer};
use crate::runtime::queues::event_queue::{EventQueueState, EventReader};

/// The messages that have been taken from a ring, and not yet given to the application.
#[derive(Debug, Default)]
struct TakenMessages {
    next_seq: u64,
    end_seq: u64,
    /// Where they lie in their record, unless the one message lies in `view`.
    start: usize,
    end: usize,
    view: Option<BufferView>,
    topic: String,
}

impl TakenMessages {
    #[inline(always)]
    fn set(&mut self, frame: &RingFrame, queue: &EventReader) {
        (self.next_seq, self.end_seq) = (frame.seq, frame.seq + frame.count);
        (self.start, self.end) = (frame.start, frame.end);
        queue.set_taken_elsewhere(frame.count);
    }
}

#[derive(Debug)]
pub(crate) struct RingSubscriber {
    subscription: SubscriptionId,
    taken: TakenMessages,
    watches: Vec<RingWatch>,
    /// The watch that `taken` is from. The others are looked at before it is again.
    current: usize,
    /// Whether every ring that the node has listed is watched. `None` before the first list.
    watches_all: Option<bool>,
    /// The rings' writers have been asked for a wake-up since messages were last taken.
    has_armed: bool,
    /// Scratch space for the node's list of rings.
    listed: Vec<RingId>,
}

impl RingSubscriber {
    pub fn new(subscription: SubscriptionId) -> Self {
        let (taken, watches, listed) = Default::default();
        Self {
            subscription,
            taken,
            watches,
            current: 0,
            watches_all: None,
            has_armed: false,
            listed,
        }
    }

    /// Whether the subscription needs no duty cycle to get what its rings have.
    #[inline(always)]
    pub fn watches_all(&self) -> bool {
        self.watches_all == Some(true)
    }

    /// Whether the subscription may go on in place once its queue has run empty.
    pub fn awaits_empty_queue(&self, driver: &Driver, state: &EventQueueState) -> bool {
        let may_have_ring = self.watches_all.is_none() && state.rings.news.is_raised();
        driver.allows_leases() && (may_have_ring || !self.watches.is_empty())
    }

    #[inline(always)]
    pub fn has_message(&self) -> bool {
        self.taken.next_seq < self.taken.end_seq
    }

    /// Lets go of the buffer of a message that has been read.
    #[inline(always)]
    pub fn release(&mut self) {
        if self.taken.view.is_some() {
            self.taken.view = None;
        }
    }

    /// Takes messages from a ring. If there are none and some thread waits for the subscription, it
    /// asks the rings' writers to wake the node. The queue may have events afterwards.
    #[inline(always)]
    pub fn fetch(&mut self, driver: &Driver, queue: &mut EventReader) -> bool {
        let is_taken = self.take_from_any(driver, queue) || {
            let may_sleep = !self.watches.is_empty() && is_awaited(driver, queue);
            (may_sleep || queue.state.rings.news.is_raised()) && self.review(driver, queue)
        };
        if is_taken && self.has_armed {
            self.disarm(driver, queue);
        }
        is_taken
    }

    /// Notifies as the node would have, had it delivered. Otherwise a wait that has timed out would
    /// have every later poll ask for a wake-up.
    #[inline(never)]
    fn disarm(&mut self, driver: &Driver, queue: &EventReader) {
        self.has_armed = false;
        self.watches.iter().for_each(|watch| watch.cursor.set_awaited(false));
        queue.state.arrived.notify();
        driver.delivered.notify();
    }

    #[inline(always)]
    fn take_from_any(&mut self, driver: &Driver, queue: &mut EventReader) -> bool {
        let count = if driver.allows_leases() { self.watches.len() } else { 0 };
        for _ in 0..count {
            self.current = if self.current + 1 < count { self.current + 1 } else { 0 };
            let watch = &mut self.watches[self.current];
            match watch.look() {
                Found::Nothing if !watch.cursor.is_orphaned() => continue,
                Found::Run(frame) => {
                    if driver.reactor.with_leases(
                        #[inline(always)]
                        |leases| watch.take_under_lease(&frame, leases),
                    ) {
                        self.taken.set(&frame, queue);
                        return true;
                    }
                }
                Found::Nothing | Found::Other => {}
            }
            return self.ask_node(driver, queue);
        }
        false
    }

    /// Takes what the current watch is at under a new lease, or leaves it to the node.
    #[inline(never)]
    fn ask_node(&mut self, driver: &Driver, queue: &mut EventReader) -> bool {
        if self.watches[self.current].cursor.is_orphaned() {
            self.watches.swap_remove(self.current);
            return self.take_from_others(driver, queue);
        }
        let Some(mut leases) = driver.reach_leases(true) else { return false };
        // Only the holder of the reactor writes the queue, and its events are older.
        if !queue.is_empty() {
            return false;
        }
        let watch = &mut self.watches[self.current];
        loop {
            let (frame, view) = match watch.look() {
                Found::Nothing => break,
                Found::Run(frame) => (Some(frame), None),
                Found::Other => watch.find_buffer().unzip(),
            };
            let name = &mut self.taken.topic;
            match watch.take(frame.as_ref(), self.subscription, &mut leases, name) {
                Verdict::Moved => {}
                Verdict::Taken { is_status_due } => {
                    frame.iter().for_each(|frame| self.taken.set(frame, queue));
                    self.taken.view = view;
                    if is_status_due {
                        run_node(driver, leases);
                    }
                    return true;
                }
                Verdict::Declined => {
                    self.watches.swap_remove(self.current);
                    self.watches_all = Some(false);
                    run_node(driver, leases);
                    return self.take_from_others(driver, queue);
                }
            }
        }
        drop(leases);
        self.take_from_others(driver, queue)
    }

    #[cold]
    fn take_from_others(&mut self, driver: &Driver, queue: &mut EventReader) -> bool {
        self.take_from_any(driver, queue)
    }

    #[inline(never)]
    fn review(&mut self, driver: &Driver, queue: &mut EventReader) -> bool {
        let (has_news, is_allowed) = (queue.state.rings.news.take(), driver.allows_leases());
        if has_news && is_allowed {
            self.watch_rings(driver);
        }
        let is_awaited = is_awaited(driver, queue);
        self.has_armed |= is_awaited;
        let arm = |all: bool, RingWatch { cursor, .. }: &mut RingWatch| {
            cursor.set_awaited(true);
            cursor.prepare_sleep() & all
        };
        if self.watches.is_empty()
            || (is_allowed && is_awaited && self.watches.iter_mut().fold(true, arm))
        {
            return false;
        }
        let is_taken = self.take_from_others(driver, queue);
        if !is_allowed {
            self.watches.clear();
        }
        if !is_taken && (is_awaited || !is_allowed) {
            queue.state.rings.refusal.raise();
            driver.waker.wake();
        }
        is_taken
    }

    /// Watches every ring that the node can leave to the subscription.
    fn watch_rings(&mut self, driver: &Driver) {
        let Some(mut leases) = driver.reach_leases(true) else { return };
        self.listed.clear();
        leases.rings().0.list(self.subscription, &mut self.listed);
        self.listed.sort_unstable();
        self.watches.retain_mut(|watch| {
            let ring = leases.rings().0.ring(watch.id, self.subscription);
            ring.is_some_and(|mut ring| watch.catch_up(&mut ring))
        });
        self.watches.sort_unstable_by_key(|watch| watch.id);
        let known = self.watches.len();
        for &id in &self.listed {
            if self.watches[..known].binary_search_by_key(&id, |watch| watch.id).is_err()
                && let Some(mut ring) = leases.rings().0.ring(id, self.subscription)
            {
                self.watches.extend(RingWatch::new(id, &mut ring));
            }
        }
        self.watches_all = Some(self.watches.len() == self.listed.len());
    }

    /// Takes the message that [`has_message`](Self::has_message) found.
    #[inline(always)]
    pub fn take(&mut self, queue: &mut EventReader) -> Event<'_> {
        self.messages().next(queue)
    }

    /// Gives `handler` the messages that have been taken, up to `limit`, and returns how many.
    #[inline(always)]
    pub fn take_some(
        &mut self,
        limit: usize,
        queue: &mut EventReader,
        handler: &mut impl FnMut(Event<'_>),
    ) -> usize {
        let (mut messages, mut count) = (self.messages(), 0);
        while count < limit && *messages.next_seq < messages.end_seq {
            count += 1;
            handler(messages.next(queue));
        }
        count
    }

    #[inline(always)]
    fn messages(&mut self) -> Messages<'_> {
        let TakenMessages { next_seq, end_seq, start, end, view, topic } = &mut self.taken;
        let watch = &self.watches[self.current];
        let rest = watch.cursor.current().get(*start..*end).unwrap_or_default();
        let (source, view) = (watch.id.publisher, view.as_ref());
        Messages { topic, source, next_seq, end_seq: *end_seq, start, end: *end, rest, view }
    }
}

/// [`TakenMessages`] with their bytes, in a form that a loop keeps in registers.
struct Messages<'a> {
    topic: &'a str,
    source: NodeId,
    next_seq: &'a mut u64,
    end_seq: u64,
    start: &'a mut usize,
    end: usize,
    rest: &'a [u8],
    view: Option<&'a BufferView>,
}

impl<'a> Messages<'a> {
    #[inline(always)]
    fn next(&mut self, queue: &mut EventReader) -> Event<'a> {
        let (topic, source, seq) = (self.topic, self.source, *self.next_seq);
        *self.next_seq = seq + 1;
        queue.count_consumed(1);
        if let Some((data, rest)) = split_message(self.rest) {
            (self.rest, *self.start) = (rest, self.end - rest.len());
            return Event::Message(Message {
                topic,
                source,
                seq,
                data,
                buffer: SharedBuffer(None),
            });
        }
        if let Some(data) = self.view {
            let buffer = SharedBuffer(self.view);
            return Event::Message(Message { topic, source, seq, data, buffer });
        }
        // The run is shorter than it says, so the ring has been damaged.
        queue.count_consumed(self.end_seq - seq - 1);
        *self.next_seq = self.end_seq;
        Event::Loss(Loss { topic, source, first: seq, last: self.end_seq - 1 })
    }
}

/// Whether a thread or a task may go to sleep if the subscription has no event.
#[inline(always)]
fn is_awaited(driver: &Driver, queue: &EventReader) -> bool {
    queue.state.arrived.is_awaited() || driver.delivered.is_awaited()
}

/// Has the node send what is due, and read what a subscription has declined.
#[cold]
fn run_node(driver: &Driver, leases: LockGuard<'_, Leases>) {
    let mut reactor = driver.reactor.end_leases(leases);
    match &driver.threaded {
        Some(threaded) => handover::send(driver, threaded, reactor),
        None => _ = reactor.do_work(None, true),
    }
}
