//! Sends one subscription its history, page by page, on a lane of its own.

use std::collections::VecDeque;

use super::store::Store;
use crate::base::ids::{NodeId, SubscriptionId, TopicId};
use crate::base::pool::Pool;
use crate::lane::tx::{Backlog, Lane};
use crate::wire::{Fetch, Fragment, Frame, Span};

/// A longer message is written in parts, as the lane drains.
const MAX_PART: usize = 32 << 10;

#[derive(Debug)]
pub(crate) struct Replay {
    pub node: NodeId,
    pub subscription: SubscriptionId,
    /// The subscription is not passive.
    pub binding: bool,
    pub lane: Lane,
    /// The topics that this replay pins in the store, in rising order, which is the order of fetches.
    pinned: VecDeque<TopicId>,
    /// The page that was last fetched, and whether it is the final page.
    page: u64,
    last: bool,
    /// What remains of that page; `None` once all of it is on the lane.
    spans: Option<VecDeque<Span>>,
    /// The bytes of the first remaining message that are on the lane already.
    offset: usize,
}

impl Replay {
    pub fn new(node: NodeId, subscription: SubscriptionId, binding: bool, lane: Lane) -> Self {
        let pinned = VecDeque::new();
        let (page, last, spans, offset) = (0, false, None, 0);
        Self { node, subscription, binding, lane, pinned, page, last, spans, offset }
    }

    /// Returns false if the topic is pinned already, as several patterns may match it.
    pub fn hold(&mut self, topic: TopicId, store: &mut Store) -> bool {
        let is_new = self.pinned.back() != Some(&topic);
        if is_new {
            store.pin(topic);
            self.pinned.push_back(topic);
        }
        is_new
    }

    fn unpin_below(&mut self, end: TopicId, store: &mut Store) {
        let passed = self.pinned.iter().take_while(|&&topic| topic < end).count();
        self.pinned.drain(..passed).for_each(|topic| store.unpin(topic));
    }

    pub fn on_fetch(&mut self, fetch: &Fetch<'_>) {
        if fetch.page == self.page + 1 && self.spans.is_none() {
            (self.page, self.last) = (fetch.page, fetch.last);
            self.spans = Some(fetch.spans.iter().collect());
        }
    }

    /// Whether any fetched message has yet to be sent for the first time.
    pub fn has_unsent(&self) -> bool {
        self.spans.is_some() || !self.lane.is_drained()
    }

    /// Whether all that the subscription wants has reached its node.
    pub fn has_arrived(&self) -> bool {
        let is_owed = |seat| self.lane.owes(seat);
        self.last && self.spans.is_none() && !self.lane.seats().iter().any(is_owed)
    }

    /// Copies messages to the lane until a batch is waiting there. Evicted messages are left out,
    /// which the subscriber sees from the sequence numbers.
    pub fn fill(&mut self, store: &mut Store, pool: &mut Pool, scratch: &mut Vec<u8>) {
        // An empty lane may always have a packet, or stuck subscribers could take all of the memory.
        let has_room = |lane: &Lane, pool: &Pool| {
            lane.backlog() < Backlog::Batch
                && (pool.room() > 0 || lane.window.low() == lane.window.end())
        };
        while let Some(spans) = self.spans.as_mut().filter(|_| has_room(&self.lane, pool)) {
            let Some(Span { topic, numbers }) = spans.front_mut() else {
                self.spans = None;
                self.lane.push_frame(Frame::Served, pool);
                if self.last {
                    self.unpin_below(TopicId(u32::MAX), store);
                }
                return;
            };
            let (topic, messages) = (*topic, store.messages(*topic));
            if let Some(messages) =
                messages.filter(|messages| numbers.start < messages.seqs().start)
            {
                (numbers.start, self.offset) = (messages.seqs().start, 0);
            }
            let seq = numbers.start;
            let Some(messages) =
                messages.filter(|messages| seq < numbers.end.min(messages.seqs().end))
            else {
                spans.pop_front();
                self.unpin_below(topic, store);
                continue;
            };
            let (total, offset) = (messages.len_of(seq), self.offset);
            let bytes = messages.read(seq, offset..total.min(offset + MAX_PART), scratch);
            if total > MAX_PART {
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
        self.unpin_below(TopicId(u32::MAX), store);
        self.lane.discard(pool);
    }
}
