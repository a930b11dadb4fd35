//! Sends one subscription its history, page by page, on a lane of its own.

use std::collections::VecDeque;

use super::replay_lane::ReplayLane;
use super::store::Store;
use crate::base::ids::{NodeId, SubscriptionId, TopicId};
use crate::base::pool::Pool;
use crate::wire::{Fetch, Fragment, Frame, Span};

/// A longer message is written in parts, as the lane drains.
const MAX_PART: usize = 32 << 10;

#[derive(Debug)]
pub(super) struct TxReplay {
    pub node: NodeId,
    pub subscription: SubscriptionId,
    /// The subscription is not passive.
    pub binding: bool,
    pub lane: ReplayLane,
    /// The topics that this replay pins in the store, in the rising order in which they are
    /// fetched.
    pinned: VecDeque<TopicId>,
    /// The page that was last fetched, and whether it is the final page.
    page: u64,
    last: bool,
    /// What remains of that page; `None` once all of it is on the lane.
    spans: Option<VecDeque<Span>>,
    /// The bytes of the first remaining message that are on the lane already.
    offset: usize,
}

impl TxReplay {
    pub fn new(
        node: NodeId,
        subscription: SubscriptionId,
        binding: bool,
        lane: ReplayLane,
    ) -> Self {
        let pinned = VecDeque::new();
        let (page, last, spans, offset) = (0, false, None, 0);
        Self { node, subscription, binding, lane, pinned, page, last, spans, offset }
    }

    /// Returns false if the topic is pinned already, as several patterns may match it.
    pub fn pin(&mut self, topic: TopicId, store: &mut Store) -> bool {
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
        self.spans.is_some() || !self.lane.socket.core.is_drained()
    }

    /// Whether all that the subscription wants has reached its node.
    pub fn has_arrived(&self) -> bool {
        self.last && self.spans.is_none() && self.lane.socket.core.is_acknowledged()
    }

    /// Copies messages to the lane until a batch is waiting there. Evicted messages are left out,
    /// which the subscriber sees from the sequence numbers.
    pub fn fill(&mut self, store: &mut Store, pool: &mut Pool, scratch: &mut Vec<u8>) {
        while let Some(spans) = self.spans.as_mut().filter(|_| self.lane.has_room(pool)) {
            let Some(Span { topic, numbers }) = spans.front_mut() else {
                self.spans = None;
                self.lane.socket.core.push_frame(Frame::Served, pool);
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
            let lane = &mut self.lane.socket.core;
            if total > MAX_PART {
                lane.append_part(Fragment { topic, seq, total, offset, bytes }, pool);
            } else if !lane.extend_run(topic, seq, bytes) {
                lane.append(topic, seq, bytes, pool);
            }
            self.offset += bytes.len();
            if self.offset == total {
                (numbers.start, self.offset) = (seq + 1, 0);
            }
        }
    }

    pub fn discard(mut self, store: &mut Store, pool: &mut Pool) {
        self.unpin_below(TopicId(u32::MAX), store);
        self.lane.socket.core.release_all(pool);
    }
}
