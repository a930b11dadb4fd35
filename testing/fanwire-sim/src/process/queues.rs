//! The subscribing side of an application: bounded queues, and how fast they are read.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{
    Delivery, NodeId, Sink, StreamName, SubscriptionId, SubscriptionOptions, Time, is_reserved,
};
use fanwire_services::Services;

use crate::base::keys::SubscriptionKey;

/// How an application treats one subscription.
#[derive(Clone, Copy, Debug)]
pub struct Consumer {
    pub passive: bool,
    pub arrival: bool,
    pub max_delay: Option<Duration>,
    pub history: u64,
    /// The deliveries that the subscription's queue holds.
    pub capacity: usize,
    /// The time that the application spends on each delivery.
    pub time_per_delivery: Duration,
}

impl Consumer {
    /// A consumer that takes everything in order, and always keeps up.
    pub const PROMPT: Self = Self {
        passive: false,
        arrival: false,
        max_delay: None,
        history: 0,
        capacity: usize::MAX,
        time_per_delivery: Duration::ZERO,
    };

    pub(crate) fn options(&self) -> SubscriptionOptions {
        SubscriptionOptions {
            passive: self.passive,
            arrival: self.arrival,
            max_delay: self.max_delay,
            history: self.history,
        }
    }
}

impl Default for Consumer {
    fn default() -> Self {
        Self::PROMPT
    }
}

/// Deliveries are checked as they enter, so only their number is kept.
#[derive(Debug)]
pub(crate) struct Queue {
    pub key: SubscriptionKey,
    consumer: Consumer,
    len: usize,
    consumed: u64,
    /// When the application takes the next delivery.
    next_read: Time,
    /// The queue refused a delivery, and the application has read nothing since.
    refused: bool,
}

impl Queue {
    pub fn new(key: SubscriptionKey, consumer: Consumer) -> Self {
        Self { key, consumer, len: 0, consumed: 0, next_read: Time::ZERO, refused: false }
    }

    pub fn stop_until(&mut self, until: Time) {
        self.next_read = self.next_read.max(until);
    }

    pub fn heal(&mut self) {
        self.consumer =
            Consumer { capacity: usize::MAX, time_per_delivery: Duration::ZERO, ..self.consumer };
        self.next_read = Time::ZERO;
    }

    /// Lets the application read what it has had time for.
    pub fn read_until(&mut self, now: Time) {
        while self.len > 0 && self.next_read <= now {
            (self.len, self.consumed) = (self.len - 1, self.consumed + 1);
            self.next_read = self.next_read + self.consumer.time_per_delivery;
            self.refused = false;
        }
        self.next_read = self.next_read.max(now);
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// When the node must be told that this queue, which it found full, has room.
    pub fn room_at(&self) -> Time {
        if self.refused { self.next_read } else { Time::NEVER }
    }
}

/// One node's queues, as the node sees them during one call.
pub(super) struct QueueSink<'a, F> {
    pub queues: &'a mut BTreeMap<SubscriptionId, Queue>,
    /// With the time of the call.
    pub services: Option<(&'a mut Services, Time)>,
    /// Sees each delivery that a queue takes.
    pub observe: F,
    pub times_full: u64,
}

impl<F: FnMut(SubscriptionKey, StreamName<'_>, Delivery<'_>)> Sink for QueueSink<'_, F> {
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        let queue = self.queues.get_mut(&stream.subscription);
        if is_reserved(stream.topic) {
            assert!(queue.is_none(), "a subscription was given a reserved topic: {stream:?}");
            let (services, now) =
                self.services.as_mut().expect("a reserved topic was not asked for");
            return services.offer(*now, stream, delivery);
        }
        let queue = queue.unwrap_or_else(|| panic!("a delivery after unsubscribing: {stream:?}"));
        if queue.len >= queue.consumer.capacity {
            queue.refused = true;
            self.times_full += 1;
            return false;
        }
        queue.len += 1;
        (self.observe)(queue.key, stream, delivery);
        true
    }

    fn consumed(&self, subscription: SubscriptionId) -> u64 {
        match (self.queues.get(&subscription), &self.services) {
            (None, Some((services, _))) => services.consumed(subscription),
            _ => self.queues[&subscription].consumed,
        }
    }

    fn take_direct(&mut self, source: NodeId, piece: DirectFragment<'_>) {
        if let Some((services, now)) = &mut self.services {
            services.take_direct(*now, source, piece);
        }
    }
}
