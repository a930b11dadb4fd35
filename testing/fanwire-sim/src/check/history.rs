//! History: a subscription starts as far back as it asked and its publisher retains, and loses of
//! that only what a bound on memory may have taken.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fanwire_proto::wire::{Data, Frame, Retained};
use fanwire_proto::{LaneId, SubscriptionId};

use super::oracle::{Oracle, TopicRecord};
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};

/// What a publisher counts for a message beside its bytes, and at most what a subscriber does.
const RETAINED_OVERHEAD: usize = 8;
const SET_ASIDE_OVERHEAD: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct History {
    lanes: BTreeSet<(NodeKey, LaneId)>,
    /// The end of the last offer of a topic to a subscription with this id, on any node.
    offered: BTreeMap<(TopicKey, SubscriptionId), u64>,
}

fn cost(topic: &TopicRecord, overhead: usize) -> usize {
    topic.lengths.iter().map(|len| len + overhead).sum()
}

/// Whether a publisher has published more than it may retain.
fn is_short_of_bytes(node: NodeKey, oracle: &Oracle) -> bool {
    let topics = oracle.topics.iter().filter(|topic| topic.node == node);
    let bytes: usize = topics.map(|topic| cost(topic, RETAINED_OVERHEAD)).sum();
    bytes > oracle.nodes[node.0].config.retain_bytes
}

/// Whether the live messages of a node's subscriptions could fill the room for setting them aside.
fn is_short_of_room(node: NodeKey, oracle: &Oracle) -> bool {
    let own = oracle.subscriptions.iter().filter(|s| s.node == node && s.options.history > 0);
    let topics = own.flat_map(|subscription| &subscription.matching);
    let bytes: usize = topics.map(|topic| cost(&oracle.topics[topic.0], SET_ASIDE_OVERHEAD)).sum();
    bytes >= oracle.nodes[node.0].config.memory / 4
}

impl History {
    pub fn carries(&self, from: NodeKey, data: &Data<'_>) -> bool {
        self.lanes.contains(&(from, data.lane))
    }

    pub(super) fn watch(&mut self, from: NodeKey, data: &Data<'_>, oracle: &Oracle) {
        for frame in data.frames {
            let Frame::Retained(Retained { lane, subscription, first, next, name, .. }) = frame
            else {
                continue;
            };
            let publisher = &oracle.nodes[from.0];
            assert!(next - first <= publisher.config.retain, "{from:?} retains too many of {name}");
            self.lanes.insert((from, lane));
            let end = self.offered.entry((publisher.topics[name], subscription)).or_default();
            *end = next.max(*end);
        }
    }

    /// How many messages before the live ones a stream must start, and may.
    pub(super) fn reach(key: SubscriptionKey, topic: TopicKey, oracle: &Oracle) -> Range<u64> {
        let node = oracle.topics[topic.0].node;
        let most =
            oracle.subscriptions[key.0].options.history.min(oracle.nodes[node.0].config.retain);
        // A publisher whose linger is over offers nothing more, and nor does a closing node ask.
        let is_sure = most > 0
            && oracle.is_open(node)
            && oracle.is_open(oracle.subscriptions[key.0].node)
            && !is_short_of_bytes(node, oracle);
        (if is_sure { most } else { 0 })..most
    }

    /// Whether messages up to `last` were history that either side may have lacked the memory for.
    pub(super) fn excuses_loss(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        last: u64,
        oracle: &Oracle,
    ) -> bool {
        let subscription = &oracle.subscriptions[key.0];
        subscription.options.history > 0
            && self.offered.get(&(topic, subscription.id)).is_some_and(|&end| last < end)
            && (is_short_of_bytes(oracle.topics[topic.0].node, oracle)
                || is_short_of_room(subscription.node, oracle))
    }
}
