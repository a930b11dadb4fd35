//! The messages that a publisher retains, within its bounds.
//!
//! A message that newer ones have displaced is *retired*: it is offered to nobody, but stays while
//! its topic is held for a subscription that it may already have been offered to.

use std::ops::Range;

use super::eviction_order::EvictionOrder;
use super::topic_history::{OVERHEAD, TopicHistory};
use crate::base::ids::TopicId;

#[derive(Debug)]
struct Topic {
    messages: TopicHistory,
    /// The messages below this are retired.
    first: u64,
    holds: u32,
    /// None of its messages is retained.
    exempt: bool,
}

impl Topic {
    fn new() -> Self {
        Self { messages: TopicHistory::starting_at(1), first: 1, holds: 0, exempt: false }
    }

    fn retained(&self) -> Range<u64> {
        self.first..self.messages.numbers().end
    }

    /// Passes over a message. A history has no hole, so what came before it goes too.
    fn skip(&mut self) {
        self.first = self.retained().end + 1;
        self.messages = TopicHistory::starting_at(self.first);
    }

    fn retire_one(&mut self) {
        self.first += 1;
        if self.holds == 0 {
            self.messages.drop_below(self.first);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Store {
    /// The most messages of one topic.
    depth: u64,
    /// The most bytes that are retained, and again the most that are retired.
    budget: usize,
    topics: Vec<Topic>,
    retained: EvictionOrder,
    retired: EvictionOrder,
}

impl Store {
    pub fn new(depth: u64, budget: usize) -> Self {
        let (retained, retired) = (EvictionOrder::new(), EvictionOrder::new());
        Self { depth, budget, topics: Vec::new(), retained, retired }
    }

    pub fn is_empty(&self) -> bool {
        self.retained.total() == 0
    }

    /// The messages that a new subscription can have.
    pub fn retained(&self, topic: TopicId) -> Range<u64> {
        self.topics.get(topic.0 as usize).map_or(1..1, Topic::retained)
    }

    /// The topic has never had to give up a message, and has fewer than it may.
    pub fn has_room(&self, topic: TopicId) -> bool {
        let retained = self.retained(topic);
        retained.start == 1 && retained.end <= self.depth && self.retained.total() < self.budget
    }

    /// All that there is of a topic, retired or not.
    pub fn messages(&self, topic: TopicId) -> Option<&TopicHistory> {
        self.topics.get(topic.0 as usize).map(|topic| &topic.messages)
    }

    fn index_of(&mut self, topic: TopicId) -> usize {
        let index = topic.0 as usize;
        if index >= self.topics.len() {
            self.topics.resize_with(index + 1, Topic::new);
        }
        index
    }

    /// For a new topic.
    pub fn exempt(&mut self, topic: TopicId) {
        let index = self.index_of(topic);
        self.topics[index].exempt = true;
    }

    /// Takes the topic's next message. Every one must come here, as that is how they are numbered.
    #[inline(never)]
    pub fn push(&mut self, topic: TopicId, data: &[u8]) {
        let index = self.index_of(topic);
        let topic = &mut self.topics[index];
        if topic.exempt {
            return;
        }
        let Range { start, end } = topic.retained();
        let fits = data.len() + OVERHEAD <= self.budget;
        if fits && end - start >= self.depth {
            topic.retire_one();
        }
        if !(fits && topic.messages.try_push(data)) {
            topic.skip();
        }
        self.weigh(index);
        while self.retained.total() > self.budget
            && let Some(largest) = self.retained.largest()
        {
            self.topics[largest].retire_one();
            self.weigh(largest);
        }
        while self.retired.total() > self.budget
            && let Some(largest) = self.retired.largest()
        {
            let messages = &mut self.topics[largest].messages;
            messages.drop_below(messages.numbers().start + 1);
            self.weigh(largest);
        }
    }

    /// In place of `push`, for a number that has no message.
    pub fn skip(&mut self, topic: TopicId) {
        let index = self.index_of(topic);
        self.topics[index].skip();
        self.weigh(index);
    }

    /// For a topic that has retained messages.
    pub fn hold(&mut self, topic: TopicId) {
        self.topics[topic.0 as usize].holds += 1;
    }

    pub fn release(&mut self, id: TopicId) {
        let topic = &mut self.topics[id.0 as usize];
        topic.holds -= 1;
        if topic.holds == 0 {
            topic.messages.drop_below(topic.first);
            self.weigh(id.0 as usize);
        }
    }

    fn weigh(&mut self, index: usize) {
        let Topic { messages, first, .. } = &mut self.topics[index];
        let Range { start, end } = messages.numbers();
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

    #[test]
    fn a_busy_topic_gives_way_before_a_quiet_one() {
        let mut store = Store::new(1000, 10_000);
        store.push(QUIET, &[0; 8000]);
        (0..500).for_each(|_| store.push(BUSY, &[0; 92]));
        assert_eq!((store.retained(QUIET), store.retained(BUSY)), (1..2, 482..501));
    }

    #[test]
    fn an_exempt_topic_takes_no_room() {
        let mut store = Store::new(5, 1000);
        store.exempt(BUSY);
        store.push(BUSY, b"a request");
        assert!(store.is_empty() && store.retained(BUSY).is_empty());
    }

    #[test]
    fn a_held_topic_keeps_what_it_has_retired_up_to_the_budget() {
        let mut store = Store::new(2, 1000);
        (0..3).for_each(|_| store.push(BUSY, &[0; 92]));
        store.hold(BUSY);
        let mut publish = |count| {
            (0..count).for_each(|_| store.push(BUSY, &[0; 92]));
            (store.messages(BUSY).unwrap().numbers(), store.retained(BUSY))
        };
        assert_eq!(publish(10), (2..14, 12..14));
        assert_eq!(publish(1), (3..15, 13..15));
        store.release(BUSY);
        assert_eq!(store.messages(BUSY).unwrap().numbers(), 13..15);
    }

    #[test]
    fn a_message_over_the_budget_empties_only_its_own_topic() {
        let mut store = Store::new(5, 1000);
        [QUIET, BUSY].into_iter().for_each(|topic| store.push(topic, b"small"));
        store.push(BUSY, &[0; 1000]);
        store.push(BUSY, b"small");
        assert_eq!((store.retained(QUIET), store.retained(BUSY)), (1..2, 3..4));
    }

    proptest! {
        #[test]
        fn it_holds_the_right_bytes_within_its_bounds(steps: Vec<(u8, u8, bool)>) {
            let (mut store, mut all) = (Store::new(6, 700), vec![Vec::<Vec<u8>>::new(); 3]);
            for (step, (topic, len, toggle)) in steps.into_iter().enumerate() {
                let (id, index) = (TopicId(u32::from(topic % 3)), usize::from(topic % 3));
                let data: Vec<u8> = (0..len).map(|at| at ^ step as u8).collect();
                store.push(id, &data);
                all[index].push(data);
                match store.topics[index].holds {
                    0 if toggle => store.hold(id),
                    _ if toggle && len % 4 == 0 => store.release(id),
                    _ => {}
                }
                let mut costs = [0, 0];
                for (topic, published) in store.topics.iter().zip(&all) {
                    prop_assert_eq!(topic.retained().end, published.len() as u64 + 1);
                    prop_assert!(topic.retained().count() <= 6);
                    for seq in topic.messages.numbers() {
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
