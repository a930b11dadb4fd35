//! One subscription's history on its way, on a lane of its own.

use std::collections::VecDeque;

use super::store::Store;
use crate::base::ids::{NodeId, SubscriptionId, TopicId};
use crate::base::pool::Pool;
use crate::lane::tx::{Backlog, Lane};
use crate::wire::{Fetch, Fragment, Frame, Span};

/// A longer message is written in parts, as the lane drains.
const PART: usize = 32 << 10;

#[derive(Debug)]
pub(crate) struct Replay {
    pub node: NodeId,
    pub subscription: SubscriptionId,
    /// The subscription is not passive.
    pub binding: bool,
    pub lane: Lane,
    /// The topics that the store holds for it, in rising order, which is how they are asked for.
    held: VecDeque<TopicId>,
    /// The last page that it asked for, and whether it will ask for no other.
    page: u64,
    last: bool,
    /// What remains of that page; `None` once all of it is on the lane.
    spans: Option<VecDeque<Span>>,
    /// The bytes of the first of those messages that are.
    offset: usize,
}

impl Replay {
    pub fn new(node: NodeId, subscription: SubscriptionId, binding: bool, lane: Lane) -> Self {
        let held = VecDeque::new();
        let (page, last, spans, offset) = (0, false, None, 0);
        Self { node, subscription, binding, lane, held, page, last, spans, offset }
    }

    /// Returns false if the topic is held already, as several patterns may match it.
    pub fn hold(&mut self, topic: TopicId, store: &mut Store) -> bool {
        let is_new = self.held.back() != Some(&topic);
        if is_new {
            store.hold(topic);
            self.held.push_back(topic);
        }
        is_new
    }

    fn release_below(&mut self, end: TopicId, store: &mut Store) {
        let passed = self.held.iter().take_while(|&&topic| topic < end).count();
        self.held.drain(..passed).for_each(|topic| store.release(topic));
    }

    pub fn on_fetch(&mut self, fetch: &Fetch<'_>) {
        if fetch.page == self.page + 1 && self.spans.is_none() {
            (self.page, self.last) = (fetch.page, fetch.last);
            self.spans = Some(fetch.spans.iter().collect());
        }
    }

    /// It has something that has not been sent once.
    pub fn has_unsent(&self) -> bool {
        self.spans.is_some() || !self.lane.is_drained()
    }

    /// All that the subscription wants has reached its node.
    pub fn has_arrived(&self) -> bool {
        let is_owed = |seat| self.lane.owes(seat);
        self.last && self.spans.is_none() && !self.lane.seats().iter().any(is_owed)
    }

    /// Copies messages to the lane until a batch is waiting there. Those that have been evicted
    /// are left out, which the member sees from their numbers.
    pub fn fill(&mut self, store: &mut Store, pool: &mut Pool, scratch: &mut Vec<u8>) {
        // An empty lane may always have a packet, or stuck members could take all of the memory.
        let has_room = |lane: &Lane, pool: &Pool| {
            lane.backlog() < Backlog::Batch
                && (pool.room() > 0 || lane.window.low() == lane.window.end())
        };
        while let Some(spans) = self.spans.as_mut().filter(|_| has_room(&self.lane, pool)) {
            let Some(Span { topic, numbers }) = spans.front_mut() else {
                self.spans = None;
                self.lane.push_frame(Frame::Served, pool);
                if self.last {
                    self.release_below(TopicId(u32::MAX), store);
                }
                return;
            };
            let (topic, messages) = (*topic, store.messages(*topic));
            if let Some(messages) =
                messages.filter(|messages| numbers.start < messages.numbers().start)
            {
                (numbers.start, self.offset) = (messages.numbers().start, 0);
            }
            let seq = numbers.start;
            let Some(messages) =
                messages.filter(|messages| seq < numbers.end.min(messages.numbers().end))
            else {
                spans.pop_front();
                self.release_below(topic, store);
                continue;
            };
            let (total, offset) = (messages.len_of(seq), self.offset);
            let bytes = messages.read(seq, offset..total.min(offset + PART), scratch);
            if total > PART {
                self.lane.append_part(Fragment { topic, seq, total, offset, bytes }, pool);
            } else if !self.lane.extend_run(topic, seq, bytes) {
                self.lane.append(topic, seq, bytes, pool);
            }
            self.offset += bytes.len();
            if self.offset == total {
                (numbers.start, self.offset) = (seq + 1, 0);
            }
        }
    }

    pub fn discard(mut self, store: &mut Store, pool: &mut Pool) {
        self.release_below(TopicId(u32::MAX), store);
        self.lane.discard(pool);
    }
}
