//! The writing ends of a node's subscription queues.

use std::collections::BTreeMap;

use fanwire_proto::{Delivery, Sink, StreamName, SubscriptionId};

use crate::inbox::InboxWriter;

#[derive(Debug)]
struct Entry {
    writer: InboxWriter,
    /// It is listed in `written`.
    written: bool,
}

#[derive(Debug, Default)]
pub(super) struct Inboxes {
    entries: BTreeMap<SubscriptionId, Entry>,
    /// Those with events that their readers have not been told of.
    written: Vec<SubscriptionId>,
}

impl Inboxes {
    pub fn insert(&mut self, subscription: SubscriptionId, writer: InboxWriter) {
        self.entries.insert(subscription, Entry { writer, written: false });
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        self.entries.remove(&subscription);
    }

    pub fn iter(&self) -> impl Iterator<Item = (SubscriptionId, &InboxWriter)> {
        self.entries.iter().map(|(subscription, entry)| (*subscription, &entry.writer))
    }

    /// Wakes the readers that have new events, and returns whether there were any.
    pub fn notify_written(&mut self) -> bool {
        let any = !self.written.is_empty();
        for subscription in self.written.drain(..) {
            if let Some(entry) = self.entries.get_mut(&subscription) {
                entry.written = false;
                entry.writer.state.arrived.notify();
            }
        }
        any
    }
}

impl Sink for Inboxes {
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        let Some(entry) = self.entries.get_mut(&stream.subscription) else { return true };
        if !entry.writer.offer(stream, delivery) {
            // A dropped subscriber that is not yet unsubscribed holds nobody back.
            return entry.writer.is_abandoned();
        }
        if !std::mem::replace(&mut entry.written, true) {
            self.written.push(stream.subscription);
        }
        true
    }

    fn consumed(&self, subscription: SubscriptionId) -> u64 {
        self.entries.get(&subscription).map_or(0, |entry| entry.writer.consumed())
    }
}
