//! A publisher's topics, grouped into audiences: those that the same members want.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::data_lanes::Slot;
use crate::base::ids::{NodeId, TopicId};

#[derive(Debug)]
pub(crate) struct Topic {
    pub name: Arc<str>,
    /// The number of the next message.
    pub next: u64,
    pub audience: usize,
}

/// A topic has a lane of each kind for which it has listeners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LaneKind {
    Network,
    Ring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopicSubscriber {
    pub node: NodeId,
    pub medium: LaneKind,
    /// One of its subscriptions to these topics is not passive.
    pub binding: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SubscriberSet {
    /// In order of node.
    pub listeners: Vec<TopicSubscriber>,
    pub topics: usize,
    /// The lanes of its topics, by medium; `None` where nobody listens.
    pub lanes: [Option<Slot>; 2],
    /// With regions, the lanes of all but the first that it spans.
    regions: Vec<Slot>,
    /// The lanes that its topics were on before the change that is being planned.
    pub previous: [Vec<Slot>; 2],
}

impl SubscriberSet {
    /// Each of its lanes, in the form that looks one up.
    #[inline]
    pub fn slots(&self) -> impl Iterator<Item = Option<Slot>> {
        self.lanes.iter().flatten().chain(&self.regions).copied().map(Some)
    }

    pub fn leave_network(&mut self) {
        self.lanes[LaneKind::Network as usize] = None;
        self.previous[LaneKind::Network as usize].clear();
        self.regions.clear();
    }

    pub fn add_region(&mut self, slot: Slot) {
        match &mut self.lanes[LaneKind::Network as usize] {
            None => self.lanes[LaneKind::Network as usize] = Some(slot),
            Some(_) => self.regions.push(slot),
        }
    }

    pub fn listeners_on(&self, medium: LaneKind) -> impl Iterator<Item = &TopicSubscriber> {
        self.listeners.iter().filter(move |listener| listener.medium == medium)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Topics {
    list: Vec<Topic>,
    by_name: BTreeMap<Arc<str>, TopicId>,
    audiences: Vec<SubscriberSet>,
    /// The audience last published to, and its only lane. It saves each message two dependent loads.
    recent: Option<(usize, Option<Slot>)>,
    /// Grows whenever the audiences may have been numbered anew.
    pub grouping: u64,
}

impl Topics {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn find(&self, name: &str) -> Option<TopicId> {
        self.by_name.get(name).copied()
    }

    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = (TopicId, &Topic)> {
        let topics = self.list.iter().enumerate().skip(first);
        topics.map(|(index, topic)| (TopicId(index as u32), topic))
    }

    #[inline]
    pub fn get(&self, id: TopicId) -> (&Topic, &SubscriberSet) {
        let topic = &self.list[id.0 as usize];
        (topic, &self.audiences[topic.audience])
    }

    /// A topic's next number, and its lanes.
    #[inline]
    pub fn route(&mut self, id: TopicId) -> (&mut u64, &SubscriberSet) {
        let topic = &mut self.list[id.0 as usize];
        (&mut topic.next, &self.audiences[topic.audience])
    }

    /// A topic's next number, and its lane if it has exactly one.
    #[inline]
    pub fn only_route(&mut self, id: TopicId) -> (&mut u64, Option<Slot>) {
        let topic = &mut self.list[id.0 as usize];
        let slot = match self.recent {
            Some((audience, slot)) if audience == topic.audience => slot,
            _ => {
                let SubscriberSet { lanes: [network, ring], regions, .. } =
                    &self.audiences[topic.audience];
                let only = network.xor(*ring).filter(|_| regions.is_empty());
                self.recent.insert((topic.audience, only)).1
            }
        };
        (&mut topic.next, slot)
    }

    pub fn audiences(&self) -> &[SubscriberSet] {
        &self.audiences
    }

    pub fn audiences_mut(&mut self) -> &mut Vec<SubscriberSet> {
        (self.recent, self.grouping) = (None, self.grouping + 1);
        &mut self.audiences
    }

    /// Adds a topic. A new audience has no lane until the next plan.
    pub fn add(&mut self, name: &str, next: u64, listeners: Vec<TopicSubscriber>) -> TopicId {
        let known = self.audiences.iter().position(|audience| audience.listeners == listeners);
        let audience = known.unwrap_or_else(|| {
            self.audiences.push(SubscriberSet { listeners, ..SubscriberSet::default() });
            self.audiences.len() - 1
        });
        self.audiences[audience].topics += 1;
        let (id, name) = (TopicId(self.list.len() as u32), Arc::<str>::from(name));
        self.by_name.insert(name.clone(), id);
        self.list.push(Topic { name, next, audience });
        id
    }

    /// Groups the topics again after one member's patterns have changed. `listener` says whether
    /// and how it wants a topic. No audience then has a lane.
    pub fn regroup(&mut self, node: NodeId, listener: impl Fn(&str) -> Option<TopicSubscriber>) {
        let old = std::mem::take(self.audiences_mut());
        let mut by_listeners = BTreeMap::new();
        let mut successors = BTreeMap::new();
        for topic in &mut self.list {
            let (before, listener) = (&old[topic.audience], listener(&topic.name));
            topic.audience = *successors.entry((topic.audience, listener)).or_insert_with(|| {
                let mut listeners = before.listeners.clone();
                listeners.retain(|listener| listener.node != node);
                listeners.extend(listener);
                listeners.sort_unstable();
                let index = *by_listeners.entry(listeners.clone()).or_insert_with(|| {
                    self.audiences.push(SubscriberSet { listeners, ..SubscriberSet::default() });
                    self.audiences.len() - 1
                });
                for (previous, lane) in self.audiences[index].previous.iter_mut().zip(before.lanes)
                {
                    previous.extend(lane);
                }
                index
            });
            self.audiences[topic.audience].topics += 1;
        }
    }
}
