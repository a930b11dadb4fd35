//! The writing ends of a node's subscriptions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{Counters, Delivery, Node, NodeId, Sink, StreamName, SubscriptionId, Time};
use fanwire_services::Services;
use fanwire_sys::suspended_ns;

use super::conflation::ConflationBuffer;
use super::event_queue::{EventQueueState, EventWriter, extent};
use super::record_queue::ReserveError;
use crate::sync::lock;

/// Where a subscription's events wait.
#[derive(Debug)]
pub(crate) enum EventStore {
    Queue(EventWriter),
    Conflated(Arc<Mutex<ConflationBuffer>>, Arc<EventQueueState>),
}

impl EventStore {
    pub fn state(&self) -> &EventQueueState {
        match self {
            Self::Queue(writer) => &writer.state,
            Self::Conflated(_, state) => state,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.state().is_empty()
            && !matches!(self, Self::Conflated(latest, _) if !lock(latest).is_empty())
    }

    pub fn tidy(&self) {
        if let Self::Queue(writer) = self {
            writer.queue.tidy();
        }
    }
}

#[derive(Debug)]
struct Entry {
    store: EventStore,
    /// It is listed in `written`.
    written: bool,
    is_passive: bool,
}

#[derive(Debug)]
pub(crate) struct SubscriptionSink {
    /// They take what is for no entry.
    pub services: Box<Services>,
    entries: BTreeMap<SubscriptionId, Entry>,
    /// Those with events that their readers have not been told of.
    written: Vec<SubscriptionId>,
    /// The time of the turn.
    pub now: Time,
    /// Messages that the node has counted as delivered, and that a newer one has replaced.
    conflated: u64,
    /// Messages that it has counted as delivered, and that a queue could not allocate.
    unallocated: u64,
    /// The publishers and sizes of messages that had no memory, and whether they were owed.
    shortages: Vec<(NodeId, usize, bool)>,
}

impl SubscriptionSink {
    pub fn new(services: Services) -> Self {
        let (entries, written, shortages) = Default::default();
        Self {
            services: services.into(),
            entries,
            written,
            now: Time::ZERO,
            conflated: 0,
            unallocated: 0,
            shortages,
        }
    }

    pub fn insert(&mut self, subscription: SubscriptionId, store: EventStore, is_passive: bool) {
        self.entries.insert(subscription, Entry { store, written: false, is_passive });
    }

    pub fn remove(&mut self, subscription: SubscriptionId) -> Option<EventStore> {
        self.written.retain(|written| *written != subscription);
        self.entries.remove(&subscription).map(|entry| entry.store)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SubscriptionId, &EventStore)> {
        self.entries.iter().map(|(subscription, entry)| (*subscription, &entry.store))
    }

    #[inline]
    pub fn report_shortages(&mut self, node: &mut Node) {
        while let Some((source, size, is_binding)) = self.shortages.pop() {
            node.reporter().unallocated_message(self.now, source, size, is_binding);
        }
    }

    /// Wakes the readers that have new events, and returns whether there were any.
    pub fn notify_written(&mut self) -> bool {
        let any = !self.written.is_empty();
        for subscription in self.written.drain(..) {
            if let Some(entry) = self.entries.get_mut(&subscription) {
                entry.written = false;
                entry.store.state().arrived.notify();
            }
        }
        any
    }
}

impl Sink for SubscriptionSink {
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        let Some(entry) = self.entries.get_mut(&stream.subscription) else {
            self.services.check_suspend(suspended_ns);
            // The time of the turn may be from before a pause, and the services compare clocks.
            return self.services.offer(super::reactor::now(), stream, delivery);
        };
        match &mut entry.store {
            EventStore::Conflated(latest, _) => {
                let Some(replaced) = lock(latest).put(self.now, stream, delivery) else {
                    self.shortages
                        .extend(extent(delivery).map(|(.., size)| (stream.source, size, false)));
                    return false;
                };
                self.conflated += replaced;
            }
            EventStore::Queue(writer) => {
                if let Err(refusal) = writer.offer(self.now, stream, delivery) {
                    let lost = extent(delivery).filter(|&(first, last, _)| {
                        refusal == ReserveError::NoMemory
                            && writer
                                .offer(self.now, stream, Delivery::Loss { first, last })
                                .is_ok()
                    });
                    // A dropped subscriber that is not yet unsubscribed holds nobody back.
                    let Some((first, last, size)) = lost else {
                        return writer.state.is_abandoned();
                    };
                    self.unallocated += last + 1 - first;
                    self.shortages.push((stream.source, size, !entry.is_passive));
                }
            }
        }
        if !std::mem::replace(&mut entry.written, true) {
            self.written.push(stream.subscription);
        }
        true
    }

    fn consumed(&self, subscription: SubscriptionId) -> u64 {
        match self.entries.get(&subscription) {
            Some(entry) => entry.store.state().consumed(),
            None => self.services.consumed(subscription),
        }
    }

    fn take_direct(&mut self, source: NodeId, piece: DirectFragment<'_>) {
        self.services.check_suspend(suspended_ns);
        self.services.take_direct(super::reactor::now(), source, piece);
    }

    /// Counts replaced messages as their readers see them: lost.
    fn correct(&self, counters: &mut Counters) {
        counters.messages_conflated = self.conflated;
        let lost = self.conflated + self.unallocated;
        counters.messages_delivered -= lost;
        counters.messages_lost = counters.messages_lost.saturating_add(lost);
    }
}
