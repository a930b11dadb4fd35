//! The writing ends of a node's subscriptions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{
    Counters, Delivery, Node, NodeId, Sink, Stage, StreamName, SubscriptionId, Time,
};
use fanwire_sys::lock;

use super::queues::conflation::ConflationBuffer;
use super::queues::event_queue::{EventQueueState, EventWriter, extent};
use super::queues::record_queue::ReserveError;
use super::services::ServiceHost;
use crate::io::clock::now;

/// Where a subscription's events wait.
#[derive(Debug)]
pub(crate) enum EventStore {
    Queue(EventWriter),
    Conflated(Arc<Mutex<ConflationBuffer>>, Arc<EventQueueState>),
}

impl EventStore {
    fn state(&self) -> &EventQueueState {
        match self {
            Self::Queue(writer) => &writer.state,
            Self::Conflated(_, state) => state,
        }
    }

    fn is_empty(&self) -> bool {
        self.state().is_empty()
            && !matches!(self, Self::Conflated(buffer, _) if !lock(buffer).is_empty())
    }

    /// Gives the node what the subscriber has measured of the time that events wait here.
    fn report_delays(&self, node: &mut Node) {
        let (longest, breaches) = self.state().take_delays();
        node.telemetry_writer().delays(now(), Stage::ApplicationQueue, longest, breaches);
    }
}

#[derive(Debug)]
struct SubscriptionEntry {
    store: EventStore,
    /// The subscription is listed in `SubscriptionSink::written`.
    is_written: bool,
    is_passive: bool,
}

impl SubscriptionEntry {
    #[inline]
    fn note_written(&mut self, id: SubscriptionId, written: &mut Vec<SubscriptionId>) {
        if !std::mem::replace(&mut self.is_written, true) {
            written.push(id);
        }
    }
}

/// A message for which a subscription's store had no memory.
#[derive(Debug)]
struct Unallocated {
    source: NodeId,
    size: usize,
    /// The subscription is not passive, so it was owed the message.
    was_owed: bool,
}

#[derive(Debug)]
pub(crate) struct SubscriptionSink {
    /// The services have subscriptions of their own, and take whatever is for no entry here.
    pub services: ServiceHost,
    entries: BTreeMap<SubscriptionId, SubscriptionEntry>,
    /// The subscriptions with events that their readers have not been woken for.
    written: Vec<SubscriptionId>,
    /// The time of the duty cycle.
    pub now: Time,
    /// Messages that the node has counted as delivered, and that a newer message has replaced.
    conflated: u64,
    /// Messages that the node has counted as delivered, and that a queue could not allocate.
    unallocated: u64,
    /// The shortages that the node has yet to be told of.
    shortages: Vec<Unallocated>,
}

impl SubscriptionSink {
    pub fn new(services: ServiceHost) -> Self {
        let (entries, written, shortages) = Default::default();
        Self {
            services,
            entries,
            written,
            now: Time::ZERO,
            conflated: 0,
            unallocated: 0,
            shortages,
        }
    }

    pub fn insert(&mut self, subscription: SubscriptionId, store: EventStore, is_passive: bool) {
        self.entries
            .insert(subscription, SubscriptionEntry { store, is_written: false, is_passive });
    }

    pub fn remove(&mut self, subscription: SubscriptionId, node: &mut Node) {
        self.written.retain(|written| *written != subscription);
        if let Some(entry) = self.entries.remove(&subscription) {
            entry.store.report_delays(node);
        }
    }

    pub fn contains(&self, subscription: SubscriptionId) -> bool {
        self.entries.contains_key(&subscription)
    }

    pub fn on_patterns_removed(&self, subscription: SubscriptionId) {
        let store = self.entries.get(&subscription).map(|entry| &entry.store);
        if let Some(EventStore::Conflated(buffer, _)) = store {
            lock(buffer).has_stopped_streams = true;
        }
    }

    fn stores(&self) -> impl Iterator<Item = &EventStore> {
        self.entries.values().map(|entry| &entry.store)
    }

    /// A subscription whose handle was dropped by a thread that could not lock the reactor.
    pub fn any_abandoned(&self) -> Option<SubscriptionId> {
        self.entries.iter().find(|(_, entry)| entry.store.state().is_abandoned()).map(|(&id, _)| id)
    }

    pub fn has_events(&self) -> bool {
        self.stores().any(|store| !store.is_empty() && !store.state().is_abandoned())
            || self.services.has_events()
    }

    #[inline]
    pub fn report_shortages(&mut self, node: &mut Node) {
        while let Some(Unallocated { source, size, was_owed }) = self.shortages.pop() {
            node.telemetry_writer().unallocated_message(self.now, source, size, was_owed);
        }
    }

    pub fn report_delays(&self, node: &mut Node) {
        self.stores().for_each(|store| store.report_delays(node));
    }

    /// Wakes the readers that have new events, and returns whether there were any.
    pub fn notify_waiters(&mut self) -> bool {
        let any = !self.written.is_empty();
        for subscription in self.written.drain(..) {
            if let Some(entry) = self.entries.get_mut(&subscription) {
                entry.is_written = false;
                entry.store.state().arrived.notify();
            }
        }
        self.services.notify_waiters() || any
    }

    pub fn wake_all(&self) {
        self.stores().for_each(|store| store.state().arrived.notify());
        self.services.wake_all();
    }

    pub fn reclaim(&mut self, now: Time, node: &mut Node) {
        for store in self.stores() {
            match store {
                EventStore::Queue(writer) => writer.reclaim(),
                EventStore::Conflated(buffer, _) => lock(buffer).reclaim(),
            }
        }
        self.services.reclaim(now, node);
    }
}

impl Sink for SubscriptionSink {
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        let Some(entry) = self.entries.get_mut(&stream.subscription) else {
            return self.services.offer(stream, delivery);
        };
        let shortage = |size, was_owed| Unallocated { source: stream.source, size, was_owed };
        match &mut entry.store {
            EventStore::Conflated(buffer, _) => {
                let Some(replaced) = lock(buffer).put(self.now, stream, delivery) else {
                    self.shortages.extend(extent(delivery).map(|(.., size)| shortage(size, false)));
                    return false;
                };
                self.conflated += replaced;
            }
            EventStore::Queue(writer) => {
                if let Err(error) = writer.offer(self.now, stream, delivery) {
                    // A message that cannot be allocated becomes a loss event, if that fits.
                    let lost = extent(delivery).filter(|&(first, last, _)| {
                        error == ReserveError::NoMemory
                            && writer
                                .offer(self.now, stream, Delivery::Loss { first, last })
                                .is_ok()
                    });
                    // A dropped subscriber that is not yet unsubscribed holds nobody back.
                    let Some((first, last, size)) = lost else {
                        return writer.state.is_abandoned();
                    };
                    self.unallocated += last + 1 - first;
                    self.shortages.push(shortage(size, !entry.is_passive));
                }
            }
        }
        entry.note_written(stream.subscription, &mut self.written);
        true
    }

    fn on_ring_ready(&mut self, subscription: SubscriptionId) {
        if let Some(entry) = self.entries.get_mut(&subscription) {
            entry.store.state().rings.news.raise();
            entry.note_written(subscription, &mut self.written);
        }
    }

    fn take_ring_refusal(&mut self, subscription: SubscriptionId) -> bool {
        self.entries.get(&subscription).is_some_and(|it| it.store.state().rings.refusal.take())
    }

    fn consumed(&self, subscription: SubscriptionId) -> u64 {
        match self.entries.get(&subscription) {
            Some(entry) => entry.store.state().consumed(),
            None => self.services.consumed(subscription),
        }
    }

    fn take_direct(&mut self, source: NodeId, fragment: DirectFragment<'_>) {
        self.services.take_direct(source, fragment);
    }

    /// Counts replaced and unallocated messages as their readers see them, which is as lost.
    fn correct(&self, counters: &mut Counters) {
        counters.messages_conflated = self.conflated;
        let lost = self.conflated + self.unallocated;
        counters.messages_delivered -= lost;
        counters.messages_lost = counters.messages_lost.saturating_add(lost);
    }
}
