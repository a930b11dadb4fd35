//! The messages that a publisher retains, within its bounds.
//!
//! A message that newer messages have displaced is *retired*. It is offered to no new subscription,
//! but stays while its topic is *pinned* by a replay that may already have been offered it.

use std::ops::Range;

use super::eviction_order::EvictionOrder;
use super::topic_history::{OVERHEAD, TopicHistory};
use crate::base::ids::TopicId;

#[derive(Debug)]
struct StoredTopic {
    messages: TopicHistory,
    /// The messages below this are retired.
    first: u64,
    /// The replays that pin the topic.
    pins: u32,
    /// The most messages to retain.
    depth: u64,
}

impl StoredTopic {
    fn new() -> Self {
        Self { messages: TopicHistory::starting_at(1), first: 1, pins: 0, depth: 0 }
    }

    fn retained(&self) -> Range<u64> {
        self.first..self.messages.seqs().end
    }

    /// Skips a sequence number. A history has no holes, so all earlier messages are dropped.
    fn skip(&mut self) {
        self.first = self.retained().end + 1;
        self.messages = TopicHistory::starting_at(self.first);
    }

    fn retire_one(&mut self) {
        self.first += 1;
        if self.pins == 0 {
            self.messages.drop_below(self.first);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Store {
    /// The most bytes of retained messages. Retired messages may take as much again.
    budget: usize,
    topics: Vec<StoredTopic>,
    retained: EvictionOrder,
    retired: EvictionOrder,
}

impl Store {
    pub fn new(budget: usize) -> Self {
        let (retained, retired) = (EvictionOrder::new(), EvictionOrder::new());
        Self { budget, topics: Vec::new(), retained, retired }
    }

    pub fn is_empty(&self) -> bool {
        self.retained.total() == 0
    }

    /// The messages that a new subscription can have.
    pub fn retained(&self, topic: TopicId) -> Range<u64> {
        self.topics.get(topic.0 as usize).map_or(1..1, StoredTopic::retained)
    }

    /// Whether the topic has never dropped a message, and both bounds allow another. `None` if it
    /// retains nothing.
    pub fn has_room(&self, topic: TopicId) -> Option<bool> {
        let topic = self.topics.get(topic.0 as usize).filter(|topic| topic.depth > 0)?;
        let Range { start, end } = topic.retained();
        Some(start == 1 && end <= topic.depth && self.retained.total() < self.budget)
    }

    /// A topic's stored messages, retired or not.
    pub(super) fn messages(&self, topic: TopicId) -> Option<&TopicHistory> {
        self.topics.get(topic.0 as usize).map(|topic| &topic.messages)
    }

    fn index_of(&mut self, topic: TopicId) -> usize {
        let index = topic.0 as usize;
        if index >= self.topics.len() {
            self.topics.resize_with(index + 1, StoredTopic::new);
        }
        index
    }

    /// Retains up to `depth` messages of a topic. Call it before the topic has any.
    pub fn add_topic(&mut self, topic: TopicId, depth: u64) {
        let index = self.index_of(topic);
        self.topics[index].depth = depth;
    }

    /// Adds the topic's next message. The store numbers messages by counting them, so every
    /// sequence number must go through `push` or `skip`.
    #[inline(never)]
    pub fn push(&mut self, topic: TopicId, data: &[u8]) {
        let index = topic.0 as usize;
        let Some(topic) = self.topics.get_mut(index).filter(|topic| topic.depth > 0) else {
            return;
        };
        let Range { start, end } = topic.retained();
        let fits = data.len() + OVERHEAD <= self.budget;
        if fits && end - start >= topic.depth {
            topic.retire_one();
        }
        if !(fits && topic.messages.try_push(data)) {
            topic.skip();
        }
        self.update_costs(index);
        while self.retained.total() > self.budget
            && let Some(largest) = self.retained.largest()
        {
            self.topics[largest].retire_one();
            self.update_costs(largest);
        }
        while self.retired.total() > self.budget
            && let Some(largest) = self.retired.largest()
        {
            let messages = &mut self.topics[largest].messages;
            messages.drop_below(messages.seqs().start + 1);
            self.update_costs(largest);
        }
    }

    /// In place of `push`, for a sequence number that has no message.
    pub fn skip(&mut self, topic: TopicId) {
        let index = self.index_of(topic);
        self.topics[index].skip();
        self.update_costs(index);
    }

    /// Keeps a topic's retired messages until `unpin`. The topic must have retained messages.
    pub fn pin(&mut self, topic: TopicId) {
        self.topics[topic.0 as usize].pins += 1;
    }

    pub fn unpin(&mut self, id: TopicId) {
        let topic = &mut self.topics[id.0 as usize];
        topic.pins -= 1;
        if topic.pins == 0 {
            topic.messages.drop_below(topic.first);
            self.update_costs(id.0 as usize);
        }
    }

    fn update_costs(&mut self, index: usize) {
        let StoredTopic { messages, first, .. } = &mut self.topics[index];
        let Range { start, end } = messages.seqs();
        self.retained.set(index, end - *first, messages.cost(*first..end));
        self.retired.set(index, *first - start, messages.cost(start..*first));
        messages.shrink();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const QUIET: TopicId = TopicId(0);
    const BUSY: TopicId = TopicId(1);

    /// A store of three topics.
    fn retaining(depth: u64, budget: usize) -> Store {
        let mut store = Store::new(budget);
        (0..3).for_each(|topic| store.add_topic(TopicId(topic), depth));
        store
    }

    #[test]
    fn a_busy_topic_is_evicted_from_before_a_quiet_one() {
        let mut store = retaining(1000, 10_000);
        store.push(QUIET, &[0; 8000]);
        (0..500).for_each(|_| store.push(BUSY, &[0; 92]));
        assert_eq!((store.retained(QUIET), store.retained(BUSY)), (1..2, 482..501));
    }

    #[test]
    fn a_topic_that_retains_nothing_takes_no_room() {
        let mut store = Store::new(1000);
        store.add_topic(QUIET, 5);
        store.push(BUSY, b"a request");
        assert!(store.is_empty() && store.retained(BUSY).is_empty());
    }

    #[test]
    fn a_pinned_topic_keeps_what_it_has_retired_up_to_the_budget() {
        let mut store = retaining(2, 1000);
        (0..3).for_each(|_| store.push(BUSY, &[0; 92]));
        store.pin(BUSY);
        let mut publish = |count| {
            (0..count).for_each(|_| store.push(BUSY, &[0; 92]));
            (store.messages(BUSY).unwrap().seqs(), store.retained(BUSY))
        };
        assert_eq!(publish(10), (2..14, 12..14));
        assert_eq!(publish(1), (3..15, 13..15));
        store.unpin(BUSY);
        assert_eq!(store.messages(BUSY).unwrap().seqs(), 13..15);
    }

    #[test]
    fn a_message_over_the_budget_empties_only_its_own_topic() {
        let mut store = retaining(5, 1000);
        [QUIET, BUSY].into_iter().for_each(|topic| store.push(topic, b"small"));
        store.push(BUSY, &[0; 1000]);
        store.push(BUSY, b"small");
        assert_eq!((store.retained(QUIET), store.retained(BUSY)), (1..2, 3..4));
    }

    proptest! {
        #[test]
        fn it_holds_the_right_bytes_within_its_bounds(steps: Vec<(u8, u8, bool)>) {
            let (mut store, mut all) = (retaining(6, 700), vec![Vec::<Vec<u8>>::new(); 3]);
            for (step, (topic, len, toggle)) in steps.into_iter().enumerate() {
                let (id, index) = (TopicId(u32::from(topic % 3)), usize::from(topic % 3));
                let data: Vec<u8> = (0..len).map(|at| at ^ step as u8).collect();
                store.push(id, &data);
                all[index].push(data);
                match store.topics[index].pins {
                    0 if toggle => store.pin(id),
                    _ if toggle && len % 4 == 0 => store.unpin(id),
                    _ => {}
                }
                let mut costs = [0, 0];
                for (topic, published) in store.topics.iter().zip(&all) {
                    prop_assert_eq!(topic.retained().end, published.len() as u64 + 1);
                    prop_assert!(topic.retained().count() <= 6);
                    for seq in topic.messages.seqs() {
                        let (part, scratch) = (0..topic.messages.len_of(seq), &mut Vec::new());
                        let data = topic.messages.read(seq, part, scratch);
                        prop_assert_eq!(data, &published[seq as usize - 1]);
                        costs[usize::from(seq < topic.first)] += data.len() + OVERHEAD;
                    }
                }
                prop_assert_eq!(costs, [store.retained.total(), store.retired.total()]);
                prop_assert!(costs.iter().all(|&cost| cost <= 700));
            }
        }
    }
}
