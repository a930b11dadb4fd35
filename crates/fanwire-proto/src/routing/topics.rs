//! A publisher's topics, each in the subscriber set that it belongs to.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Unbounded};
use std::sync::Arc;

use super::data_lanes::LaneSlot;
use super::policies::{Policies, PolicyId};
use super::subscriber_sets::{SetId, SetKey, SubscriberSet, SubscriberSets, TopicSubscriber};
use crate::base::ids::{NodeId, TopicId};
use crate::base::policy::TopicPolicy;
use crate::base::topic_name::{has_wildcard, stem};
use crate::wire::Frame;

/// What a message costs beside its bytes, in a set's load.
const MESSAGE_OVERHEAD: u64 = 8;

#[derive(Debug)]
pub(crate) struct TxTopic {
    pub name: Arc<str>,
    /// The sequence number of the next message.
    pub next_seq: u64,
    pub set: SetId,
    /// The messages below this have been counted in the load of a set.
    weighed_seq: u64,
}

impl TxTopic {
    /// The sequence number of the last message.
    pub fn published(&self) -> u64 {
        self.next_seq - 1
    }
}

#[derive(Debug)]
pub(crate) struct Topics {
    pub policies: Policies,
    pub sets: SubscriberSets,
    /// Indexed by [`TopicId`].
    list: Vec<TxTopic>,
    by_name: BTreeMap<Arc<str>, TopicId>,
    /// The set that was last published to, and its lane if it has only one. This saves each message
    /// two dependent loads.
    recent: Option<(SetId, Option<LaneSlot>)>,
    generation: u64,
}

impl Topics {
    pub(super) fn new(node_policy: TopicPolicy) -> Self {
        let (sets, list, by_name) = Default::default();
        Self {
            policies: Policies::new(node_policy),
            sets,
            list,
            by_name,
            recent: None,
            generation: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn find(&self, name: &str) -> Option<TopicId> {
        self.by_name.get(name).copied()
    }

    /// The topics in order of creation.
    pub fn iter(&self) -> impl Iterator<Item = (TopicId, &TxTopic)> {
        self.list.iter().enumerate().map(|(index, topic)| (TopicId(index as u32), topic))
    }

    /// The topics that a pattern could match, in order of name, and after the name `last` if given.
    pub fn candidates<'a>(
        &'a self,
        pattern: &'a str,
        last: Option<&str>,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a TopicId)> + use<'a> {
        let (stem, is_wild) = (stem(pattern), has_wildcard(pattern));
        let start = last.map_or(Bound::Included(stem), Bound::Excluded);
        let named = self.by_name.range::<str, _>((start, Unbounded));
        named.take_while(
            move |(name, _)| if is_wild { name.starts_with(stem) } else { ***name == *stem },
        )
    }

    #[inline]
    pub fn get(&self, id: TopicId) -> &TxTopic {
        &self.list[id.0 as usize]
    }

    #[inline]
    pub fn set_of(&self, id: TopicId) -> &SubscriberSet {
        self.sets.get(self.get(id).set)
    }

    pub fn policy_of(&self, id: TopicId) -> &TopicPolicy {
        self.policies.get(self.set_of(id).policy)
    }

    pub fn order_group_of(&self, id: TopicId) -> usize {
        self.policies.order_group(self.set_of(id).policy)
    }

    /// The frame that must follow any that names the topic, if the topic needs one.
    pub fn max_stall_frame(&self, topic: TopicId) -> Option<Frame<'static>> {
        let max_stall = self.policy_of(topic).max_stall;
        let is_own = max_stall != self.policies.get(Policies::NODE).max_stall;
        is_own.then_some(Frame::MaxStall { topic, max_stall })
    }

    /// A topic's next sequence number, and its subscriber set.
    #[inline]
    pub fn route(&mut self, id: TopicId) -> (&mut u64, &SubscriberSet) {
        let topic = &mut self.list[id.0 as usize];
        (&mut topic.next_seq, self.sets.get(topic.set))
    }

    /// A topic's next sequence number, and its lane if it has exactly one.
    #[inline(always)]
    pub fn single_route(&mut self, id: TopicId) -> (&mut u64, Option<LaneSlot>) {
        let topic = &mut self.list[id.0 as usize];
        let slot = match self.recent {
            Some((set, slot)) if set == topic.set => slot,
            _ => self.recent.insert((topic.set, sole_lane(&self.sets, topic.set))).1,
        };
        (&mut topic.next_seq, slot)
    }

    /// Adds the topic's messages since the last call to its set's load, as if each had this length.
    /// So the messages that only extend a run need not be counted one by one.
    #[inline]
    pub fn weigh(&mut self, id: TopicId, len: usize) {
        let topic = &mut self.list[id.0 as usize];
        let count = topic.next_seq - std::mem::replace(&mut topic.weighed_seq, topic.next_seq);
        let load = &mut self.sets.get_mut(topic.set).load;
        load.recent = load.recent.saturating_add(count * (len as u64 + MESSAGE_OVERHEAD));
    }

    /// Grows whenever topics may have moved to other sets.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The sets are about to be given other lanes.
    pub(super) fn forget_routes(&mut self) {
        self.recent = None;
    }

    /// Whether a node wants some topic for a subscription that is not passive.
    pub fn has_active_subscriber(&self, node: NodeId) -> bool {
        let mut subscribers = self.sets.iter().flat_map(|(_, set)| &*set.subscribers);
        subscribers.any(|subscriber| subscriber.node == node && !subscriber.passive)
    }

    /// Adds a topic. If it is the first of its set, it has no lane until the next plan.
    pub fn add(
        &mut self,
        name: &str,
        next_seq: u64,
        policy: PolicyId,
        subscribers: Vec<TopicSubscriber>,
    ) -> TopicId {
        let key = SetKey { policy, subscribers: subscribers.into(), has_large_messages: false };
        let set = self.sets.intern(key);
        self.sets.add_topic(set);
        let (id, name) = (TopicId(self.list.len() as u32), Arc::<str>::from(name));
        self.by_name.insert(name.clone(), id);
        self.list.push(TxTopic { name, next_seq, set, weighed_seq: next_seq });
        id
    }

    /// Moves some topics to the sets that they belong in after one node's patterns have changed.
    /// `subscribers_of` gives the node's subscriptions to a topic. A plan must follow.
    pub fn regroup(
        &mut self,
        node: NodeId,
        topics: &[TopicId],
        subscribers_of: impl Fn(&str, &TopicPolicy) -> Vec<TopicSubscriber>,
    ) {
        let mut successors = BTreeMap::new();
        for id in topics {
            let topic = &mut self.list[id.0 as usize];
            let (old, policy) = (topic.set, self.sets.get(topic.set).policy);
            let wanted_by = subscribers_of(&topic.name, self.policies.get(policy));
            topic.set = *successors.entry((old, wanted_by)).or_insert_with_key(|(_, wanted_by)| {
                self.sets.intern(self.sets.get(old).replacing(node, wanted_by))
            });
            self.sets.move_topics(1, old, topic.set);
            self.generation += u64::from(topic.set != old);
        }
        successors.into_keys().for_each(|(old, _)| self.sets.free_if_empty(old));
    }

    /// Moves a topic to the set that has the same subscribers and large messages, on the same lanes.
    /// Returns whether that set is new.
    pub(super) fn mark_large(&mut self, id: TopicId) -> bool {
        let old = self.get(id).set;
        let from = self.sets.get(old);
        let (lanes, is_held, count) = (from.lanes.clone(), from.is_held, self.sets.len());
        let new = self.sets.intern(SetKey { has_large_messages: true, ..from.key() });
        let is_new = self.sets.len() > count;
        let to = self.sets.get_mut(new);
        (to.lanes, to.is_held, self.list[id.0 as usize].set) = (lanes, is_held, new);
        self.sets.move_topics(1, old, new);
        self.sets.free_if_empty(old);
        (self.generation, self.recent) = (self.generation + 1, None);
        is_new
    }

    /// Takes all of a node's subscriptions off every topic. A plan must follow.
    pub fn remove_node(&mut self, node: NodeId) {
        let merged = self.sets.remove_node(node);
        if !merged.is_empty() {
            self.generation += 1;
            for topic in &mut self.list {
                topic.set = merged.get(&topic.set).copied().unwrap_or(topic.set);
            }
        }
    }
}

#[inline(never)]
fn sole_lane(sets: &SubscriberSets, set: SetId) -> Option<LaneSlot> {
    if let [only] = sets.get(set).lanes[..] { Some(only) } else { None }
}
