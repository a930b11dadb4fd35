//! History: a subscription starts as far back as it asked and its publisher retains, and loses of
//! that only what a bound on memory may have taken.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fanwire_proto::wire::{Data, Frame, Retained};
use fanwire_proto::{LaneId, SubscriptionId, Time};

use super::oracle::Oracle;
use super::subscription_record::SubscriptionRecord;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};

/// What a publisher counts for a retained message beside its bytes.
const RETAINED_OVERHEAD: usize = 8;

/// The most that a subscriber counts for a live message that waits behind a history.
const SET_ASIDE_OVERHEAD: usize = 64;

#[derive(Debug, Default)]
pub(super) struct HistoryOffers {
    /// Each publisher's lanes that carry history.
    lanes: BTreeSet<(NodeKey, LaneId)>,
    /// One past the last sequence number that each subscription was offered of a topic.
    ends: BTreeMap<(NodeKey, SubscriptionId, TopicKey), u64>,
}

fn offers<'a>(data: &Data<'a>) -> impl Iterator<Item = Retained<'a>> {
    data.frames
        .filter_map(|frame| if let Frame::Retained(offer) = frame { Some(offer) } else { None })
}

/// Whether a publisher has published more bytes than it may retain.
fn is_store_full(node: NodeKey, oracle: &Oracle) -> bool {
    let retained = oracle.topics_of(node).filter(|topic| topic.policy.retain > 0);
    let bytes = retained.map(|topic| topic.bytes_since(Time::ZERO, RETAINED_OVERHEAD));
    bytes.sum::<usize>() > oracle.nodes[node.0].config.retain_bytes
}

/// Whether a publisher's full store has had to make room since `since`.
fn has_evicted(node: NodeKey, since: Time, oracle: &Oracle) -> bool {
    is_store_full(node, oracle)
        && oracle.topics_of(node).any(|topic| topic.published_at.last() >= Some(&since))
}

/// Whether the live messages behind a node's histories could fill the memory that holds them.
fn may_lack_room(node: NodeKey, oracle: &Oracle) -> bool {
    let own = oracle.subscriptions.iter().filter(|s| s.node == node && s.options.history > 0);
    let bytes = own.flat_map(|subscription| {
        let topics = subscription.ever_matched.iter().map(|topic| &oracle.topics[topic.0]);
        topics.map(|topic| topic.bytes_since(subscription.made_at, SET_ASIDE_OVERHEAD))
    });
    bytes.sum::<usize>() >= oracle.nodes[node.0].config.memory / 4
}

/// The least and the most messages by which a stream starts before the live messages.
pub(super) fn depth(key: SubscriptionKey, topic: TopicKey, oracle: &Oracle) -> Range<u64> {
    let (subscription, publisher) = (&oracle.subscriptions[key.0], oracle.topics[topic.0].node);
    let most = subscription.options.history.min(oracle.topics[topic.0].policy.retain);
    // A publisher whose linger is over offers no history, and a closing subscriber asks for none.
    let is_sure = most > 0
        && oracle.is_open(publisher)
        && oracle.is_open(subscription.node)
        && !is_store_full(publisher, oracle);
    (if is_sure { most } else { 0 })..most
}

impl HistoryOffers {
    pub fn carries_history(&self, publisher: NodeKey, lane: LaneId) -> bool {
        self.lanes.contains(&(publisher, lane))
    }

    /// Whether the subscription has been offered any history.
    pub fn has_offered(&self, subscription: &SubscriptionRecord) -> bool {
        let of = |topic| (subscription.node, subscription.id, TopicKey(topic));
        subscription.options.history > 0 && self.ends.range(of(0)..of(usize::MAX)).next().is_some()
    }

    /// Whether a message has been offered to the subscription as history.
    pub fn is_history(&self, subscription: &SubscriptionRecord, topic: TopicKey, seq: u64) -> bool {
        self.ends.get(&(subscription.node, subscription.id, topic)).is_some_and(|&end| seq < end)
    }

    pub fn on_send(&mut self, publisher: NodeKey, data: &Data<'_>, oracle: &Oracle) {
        for Retained { lane, first, next, name, .. } in offers(data) {
            let node = &oracle.nodes[publisher.0];
            let topic = node.topics.get(name).map(|topic| &oracle.topics[topic.0]);
            let most = topic.map_or(node.config.retain, |topic| topic.policy.retain);
            assert!(next - first <= most, "{publisher:?} retains too many of {name}");
            self.lanes.insert((publisher, lane));
        }
    }

    pub fn on_arrival(
        &mut self,
        publisher: NodeKey,
        to: NodeKey,
        data: &Data<'_>,
        oracle: &Oracle,
    ) {
        for Retained { subscription, next, name, .. } in offers(data) {
            if let Some(&topic) = oracle.nodes[publisher.0].topics.get(name) {
                let end = self.ends.entry((to, subscription, topic)).or_default();
                *end = next.max(*end);
            }
        }
    }

    /// Whether the messages up to `last` were history that either node may have lacked memory for.
    pub fn excuses_loss(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        last: u64,
        oracle: &Oracle,
    ) -> bool {
        let subscription = &oracle.subscriptions[key.0];
        self.is_history(subscription, topic, last)
            && (has_evicted(oracle.topics[topic.0].node, subscription.made_at, oracle)
                || may_lack_room(subscription.node, oracle))
    }
}
