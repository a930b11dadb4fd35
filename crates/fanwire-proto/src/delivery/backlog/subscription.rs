//! One subscription's backlog: a queue for each publisher, and whose turn it is.

use std::collections::{BTreeMap, VecDeque};

use super::fifo::EventFifo;
use crate::base::allowance::Allowance;
use crate::base::budget::Budget;
use crate::base::ids::{NodeId, SubscriptionId};
use crate::delivery::sink::{Delivery, Sink, StreamName};

/// The bytes that a publisher delivers in its turn. What a long message takes beyond this comes out
/// of its next turns.
const TURN_BYTES: isize = 64 << 10;

#[derive(Debug)]
struct PublisherBacklog {
    events: EventFifo,
    /// What is left of its turn.
    deficit: isize,
}

#[derive(Debug, Default)]
pub(super) struct SubscriptionBacklog {
    pub allowance: Allowance,
    publishers: BTreeMap<NodeId, PublisherBacklog>,
    /// The same publishers. It is the first one's turn.
    turns: VecDeque<NodeId>,
    bytes: usize,
}

impl SubscriptionBacklog {
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn bytes_of(&self, publisher: NodeId) -> usize {
        self.publishers.get(&publisher).map_or(0, |backlog| backlog.events.bytes())
    }

    /// Returns false if there is no memory.
    pub fn push(
        &mut self,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
        budget: &Budget,
    ) -> bool {
        let new = || PublisherBacklog { events: EventFifo::new(budget), deficit: TURN_BYTES };
        let events = &mut self.publishers.entry(stream.source).or_insert_with(new).events;
        let (before, is_taken) = (events.bytes(), events.push(stream.topic, delivery));
        self.bytes += events.bytes() - before;
        match (before, is_taken) {
            (0, true) => self.turns.push_back(stream.source),
            (0, false) => _ = self.publishers.remove(&stream.source),
            _ => {}
        }
        is_taken
    }

    /// Fills the subscription's queue, by deficit round robin over the publishers.
    pub fn drain(&mut self, subscription: SubscriptionId, sink: &mut dyn Sink) {
        while let Some(&source) = self.turns.front()
            && let Some(backlog) = self.publishers.get_mut(&source)
        {
            while backlog.deficit > 0
                && let Some((topic, delivery)) = backlog.events.front()
            {
                if !sink.offer(StreamName { subscription, source, topic }, delivery) {
                    return;
                }
                let bytes = backlog.events.pop();
                (self.bytes, backlog.deficit) =
                    (self.bytes - bytes, backlog.deficit - bytes as isize);
                self.allowance.on_read(bytes);
            }
            if backlog.events.bytes() == 0 {
                self.publishers.remove(&source);
                self.turns.pop_front();
            } else {
                backlog.deficit += TURN_BYTES;
                self.turns.rotate_left(1);
            }
        }
    }
}
