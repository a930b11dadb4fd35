//! The sets into which a publisher's topics fall by their policies, subscriptions and sizes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::data_lanes::LaneSlot;
use super::policies::PolicyId;
use crate::base::ids::{NodeId, SubscriptionId};
use crate::lane::tx::LaneKind;

/// A set's index, which it keeps for as long as it has a topic.
pub(crate) type SetId = usize;

/// One subscription that wants a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopicSubscriber {
    pub node: NodeId,
    pub subscription: SubscriptionId,
    pub lane_kind: LaneKind,
    /// The subscription may hold the topic back.
    pub binding: bool,
    /// A closing publisher waits for any other subscription, even one that `paced-by` leaves out.
    pub passive: bool,
    /// Its node is sent a copy of its own whatever lane it is on, so a merge saves nothing.
    pub is_unicast: bool,
}

/// The traffic of one subscriber set, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    /// Since the last review.
    pub recent: u64,
    /// A moving sum of the earlier traffic.
    pub(super) average: u64,
    /// The set's weight in the present plan.
    pub(super) planned: u64,
}

/// What sets one subscriber set apart from the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SetKey {
    pub policy: PolicyId,
    pub subscribers: Arc<[TopicSubscriber]>,
    pub has_large_messages: bool,
}

/// What some topics have in common, and the lanes that carry them.
#[derive(Debug, Default)]
pub(crate) struct SubscriberSet {
    pub policy: PolicyId,
    /// In rising order.
    pub subscribers: Arc<[TopicSubscriber]>,
    pub lanes: Vec<LaneSlot>,
    /// A subscription has asked that these topics take no new message for now.
    pub is_held: bool,
    /// Each of the topics has had a message that would hold a lane up for long.
    pub has_large_messages: bool,
    pub load: Load,
    topic_count: usize,
}

impl SubscriberSet {
    /// Until traffic has been measured, all topics count as equally busy.
    pub(super) fn weight(&self) -> u64 {
        self.load.average + self.topic_count as u64
    }

    /// Each subscribing node once.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.by_node().map(|subscribers| subscribers[0].node)
    }

    pub fn by_node(&self) -> impl Iterator<Item = &[TopicSubscriber]> {
        self.subscribers.chunk_by(|one, other| one.node == other.node)
    }

    pub(super) fn key(&self) -> SetKey {
        let Self { policy, has_large_messages, .. } = *self;
        SetKey { policy, subscribers: self.subscribers.clone(), has_large_messages }
    }

    /// Its key, with the subscribers of one node replaced.
    pub(super) fn replacing(&self, node: NodeId, new: &[TopicSubscriber]) -> SetKey {
        let start = self.subscribers.partition_point(|other| other.node < node);
        let end = self.subscribers.partition_point(|other| other.node <= node);
        let subscribers = [&self.subscribers[..start], new, &self.subscribers[end..]].concat();
        SetKey { subscribers: subscribers.into(), ..self.key() }
    }
}

#[derive(Debug, Default)]
pub(crate) struct SubscriberSets {
    /// A slot with no topic is free.
    slots: Vec<SubscriberSet>,
    free: Vec<SetId>,
    index: BTreeMap<SetKey, SetId>,
}

impl SubscriberSets {
    #[inline]
    pub fn get(&self, id: SetId) -> &SubscriberSet {
        &self.slots[id]
    }

    #[inline]
    pub fn get_mut(&mut self, id: SetId) -> &mut SubscriberSet {
        &mut self.slots[id]
    }

    /// What the lists of subscribers take.
    pub fn bytes(&self) -> usize {
        self.slots.iter().map(|set| size_of_val(&*set.subscribers)).sum()
    }

    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    /// No set has an id as high as this.
    pub(super) fn id_limit(&self) -> usize {
        self.slots.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SetId, &SubscriberSet)> {
        self.slots.iter().enumerate().filter(|(_, set)| set.topic_count > 0)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut SubscriberSet> {
        self.slots.iter_mut().filter(|set| set.topic_count > 0)
    }

    /// Finds or makes a set, which must then be given a topic. A new set has no lane.
    pub(super) fn intern(&mut self, key: SetKey) -> SetId {
        *self.index.entry(key).or_insert_with_key(|key| {
            let SetKey { policy, subscribers, has_large_messages } = key.clone();
            let id = self.free.pop().unwrap_or(self.slots.len());
            self.slots.resize_with(self.slots.len().max(id + 1), SubscriberSet::default);
            self.slots[id] = SubscriberSet {
                policy,
                subscribers,
                has_large_messages,
                ..SubscriberSet::default()
            };
            id
        })
    }

    pub(super) fn add_topic(&mut self, id: SetId) {
        self.slots[id].topic_count += 1;
    }

    /// Moves topics to another set, with their share of the load. Call `free_if_empty` afterwards.
    pub(super) fn move_topics(&mut self, count: usize, from: SetId, to: SetId) {
        let Ok([from, to]) = self.slots.get_disjoint_mut([from, to]) else { return };
        let load = from.load.average / from.topic_count as u64 * count as u64;
        (from.topic_count, to.topic_count) = (from.topic_count - count, to.topic_count + count);
        (from.load.average, to.load.average) = (from.load.average - load, to.load.average + load);
    }

    pub(super) fn free_if_empty(&mut self, id: SetId) {
        if self.slots[id].topic_count > 0 {
            return;
        }
        let key = self.slots[id].key();
        // A slot that is free already looks like the set that nobody wants.
        if self.index.get(&key) == Some(&id) {
            self.index.remove(&key);
            self.slots[id] = SubscriberSet::default();
            self.free.push(id);
        }
    }

    /// Takes a node out of every set. Returns each set that thereby became equal to another, and has
    /// been merged into it.
    pub(super) fn remove_node(&mut self, node: NodeId) -> BTreeMap<SetId, SetId> {
        let mut merged = BTreeMap::new();
        for id in 0..self.slots.len() {
            let set = &mut self.slots[id];
            if set.subscribers.binary_search_by_key(&node, |other| other.node).is_err() {
                continue;
            }
            let (rest, count) = (set.replacing(node, &[]), set.topic_count);
            if let Some(&other) = self.index.get(&rest) {
                self.move_topics(count, id, other);
                self.free_if_empty(id);
                merged.insert(id, other);
            } else {
                self.index.remove(&set.key());
                set.subscribers = rest.subscribers.clone();
                self.index.insert(rest, id);
            }
        }
        merged
    }
}
