//! A publisher's topics, grouped by the subscribers that want them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::data_lanes::LaneSlot;
use crate::base::ids::{NodeId, TopicId};
use crate::lane::tx::LaneKind;

#[derive(Debug)]
pub(crate) struct TxTopic {
    pub name: Arc<str>,
    /// The sequence number of the next message.
    pub next_seq: u64,
    /// The index of its subscriber set.
    pub set: usize,
}

impl TxTopic {
    /// The sequence number of the last message.
    pub fn published(&self) -> u64 {
        self.next_seq - 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopicSubscriber {
    pub node: NodeId,
    pub lane_kind: LaneKind,
    /// One of its subscriptions to the topic is not passive.
    pub binding: bool,
}

/// The subscribers that some topics have in common, and the lanes that carry those topics.
#[derive(Clone, Debug, Default)]
pub(crate) struct SubscriberSet {
    /// In order of node.
    pub subscribers: Vec<TopicSubscriber>,
    /// Indexed by [`LaneKind`]; `None` for a kind that no subscriber uses.
    pub lanes: [Option<LaneSlot>; 2],
    pub(super) topic_count: usize,
    /// Under `repair = peers`, the lanes of the regions that the set spans beyond the first.
    more_regions: Vec<LaneSlot>,
    /// The lanes, by kind, that its topics were on before the change that is being planned.
    pub(super) previous: [Vec<LaneSlot>; 2],
}

impl SubscriberSet {
    /// All of its lanes.
    #[inline]
    pub fn slots(&self) -> impl Iterator<Item = LaneSlot> {
        self.lanes.iter().flatten().chain(&self.more_regions).copied()
    }

    pub fn has_lanes(&self) -> bool {
        self.lanes != [None; 2]
    }

    pub(super) fn clear_network_lanes(&mut self) {
        self.lanes[LaneKind::Network as usize] = None;
        self.previous[LaneKind::Network as usize].clear();
        self.more_regions.clear();
    }

    pub(super) fn add_region(&mut self, slot: LaneSlot) {
        match &mut self.lanes[LaneKind::Network as usize] {
            first @ None => *first = Some(slot),
            Some(_) => self.more_regions.push(slot),
        }
    }

    pub(super) fn subscribers_on(&self, kind: LaneKind) -> impl Iterator<Item = &TopicSubscriber> {
        self.subscribers.iter().filter(move |subscriber| subscriber.lane_kind == kind)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Topics {
    /// Indexed by [`TopicId`].
    list: Vec<TxTopic>,
    by_name: BTreeMap<Arc<str>, TopicId>,
    sets: Vec<SubscriberSet>,
    /// The set that was last published to, and its lane if it has only one. This saves each message
    /// two dependent loads.
    recent: Option<(usize, Option<LaneSlot>)>,
    generation: u64,
}

impl Topics {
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

    #[inline]
    pub fn get(&self, id: TopicId) -> &TxTopic {
        &self.list[id.0 as usize]
    }

    #[inline]
    pub fn set_of(&self, id: TopicId) -> &SubscriberSet {
        &self.sets[self.get(id).set]
    }

    /// A topic's next sequence number, and its subscriber set.
    #[inline]
    pub fn route(&mut self, id: TopicId) -> (&mut u64, &SubscriberSet) {
        let topic = &mut self.list[id.0 as usize];
        (&mut topic.next_seq, &self.sets[topic.set])
    }

    /// A topic's next sequence number, and its lane if it has exactly one.
    #[inline]
    pub fn single_route(&mut self, id: TopicId) -> (&mut u64, Option<LaneSlot>) {
        let topic = &mut self.list[id.0 as usize];
        let slot = match self.recent {
            Some((set, slot)) if set == topic.set => slot,
            _ => {
                let SubscriberSet { lanes: [network, ring], more_regions, .. } =
                    &self.sets[topic.set];
                let single = network.xor(*ring).filter(|_| more_regions.is_empty());
                self.recent.insert((topic.set, single)).1
            }
        };
        (&mut topic.next_seq, slot)
    }

    /// Grows whenever the subscriber sets may have been given new indices.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub(super) fn sets(&self) -> &[SubscriberSet] {
        &self.sets
    }

    pub(super) fn sets_mut(&mut self) -> &mut Vec<SubscriberSet> {
        (self.recent, self.generation) = (None, self.generation + 1);
        &mut self.sets
    }

    /// Whether a node wants some topic for a subscription that is not passive.
    pub fn has_binding_subscriber(&self, node: NodeId) -> bool {
        let mut subscribers = self.sets.iter().flat_map(|set| &set.subscribers);
        subscribers.any(|subscriber| subscriber.node == node && subscriber.binding)
    }

    /// Adds a topic. If its subscribers are a new set, it has no lane until the next plan.
    pub fn add(&mut self, name: &str, next_seq: u64, subscribers: Vec<TopicSubscriber>) -> TopicId {
        let known = self.sets.iter().position(|set| set.subscribers == subscribers);
        let set = known.unwrap_or_else(|| {
            self.sets.push(SubscriberSet { subscribers, ..SubscriberSet::default() });
            self.sets.len() - 1
        });
        self.sets[set].topic_count += 1;
        let (id, name) = (TopicId(self.list.len() as u32), Arc::<str>::from(name));
        self.by_name.insert(name.clone(), id);
        self.list.push(TxTopic { name, next_seq, set });
        id
    }

    /// Groups the topics again after one node's patterns have changed. `subscribes_to` says whether
    /// and how the node now wants a topic. No set has a lane until the next plan.
    pub fn regroup(
        &mut self,
        node: NodeId,
        subscribes_to: impl Fn(&str) -> Option<TopicSubscriber>,
    ) {
        let old_sets = std::mem::take(self.sets_mut());
        let mut by_subscribers = BTreeMap::new();
        let mut successors = BTreeMap::new();
        for topic in &mut self.list {
            let (old, subscriber) = (&old_sets[topic.set], subscribes_to(&topic.name));
            topic.set = *successors.entry((topic.set, subscriber)).or_insert_with(|| {
                let mut subscribers = old.subscribers.clone();
                subscribers.retain(|other| other.node != node);
                subscribers.extend(subscriber);
                subscribers.sort_unstable();
                let index = *by_subscribers.entry(subscribers.clone()).or_insert_with(|| {
                    self.sets.push(SubscriberSet { subscribers, ..SubscriberSet::default() });
                    self.sets.len() - 1
                });
                for (previous, lane) in self.sets[index].previous.iter_mut().zip(old.lanes) {
                    previous.extend(lane);
                }
                index
            });
            self.sets[topic.set].topic_count += 1;
        }
    }
}
