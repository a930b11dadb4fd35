//! What the applications have done and been told: the truth that the checkers go by.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use fanwire_proto::{
    Config, EndReason, NodeId, SubscriptionId, SubscriptionOptions, Time, TopicId,
};

use super::payload::Payload;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::base::totals::Totals;

/// What one subscription has been told of one publisher's topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamRecord {
    pub start: u64,
    /// The lowest number that it has not been told of.
    pub next: u64,
    /// The numbers beyond that which it has had, in arrival order.
    pub ahead: BTreeSet<u64>,
    /// The messages that came before an earlier one.
    pub early: u64,
    /// The longest time from a message's publication until it was delivered or reported lost.
    pub longest_delay: Duration,
    pub delivered: u64,
    pub losses: Vec<RangeInclusive<u64>>,
    /// The end that it was told last, if nothing has followed.
    pub ended: Option<EndReason>,
    pub timeouts: u64,
}

impl StreamRecord {
    pub fn lost(&self) -> u64 {
        self.losses.iter().map(|loss| loss.end() - loss.start() + 1).sum()
    }
}

#[derive(Debug)]
pub(crate) struct NodeRecord {
    pub id: NodeId,
    pub config: Config,
    /// Its own port, and each that a translator has given it.
    pub ports: BTreeSet<u16>,
    pub topics: BTreeMap<String, TopicKey>,
    pub closing_since: Option<Time>,
    /// How its application has ended its streams, or will.
    pub end_reason: EndReason,
    /// When it left live objects, each of which began a linger of its own.
    pub unbound_at: Vec<Time>,
    pub crashed: bool,
    /// Once it has stopped: the subscribers that it reported unconfirmed.
    pub unconfirmed: Option<Vec<NodeId>>,
    /// The subscribers that it reported left behind.
    pub gave_up_on: BTreeSet<NodeId>,
}

#[derive(Debug)]
pub(crate) struct TopicRecord {
    pub node: NodeKey,
    pub name: String,
    pub id: TopicId,
    /// The numbers that its publisher's head start has used up.
    skipped: u64,
    pub lengths: Vec<usize>,
    pub published_at: Vec<Time>,
    pub matching: Vec<SubscriptionKey>,
}

impl TopicRecord {
    /// The number of the last message.
    pub fn head(&self) -> u64 {
        self.skipped + self.lengths.len() as u64
    }

    /// Where a message is in `lengths` and `published_at`.
    pub fn index_of(&self, seq: u64) -> usize {
        (seq - self.skipped - 1) as usize
    }
}

#[derive(Debug)]
pub(crate) struct SubscriptionRecord {
    pub node: NodeKey,
    pub id: SubscriptionId,
    pub patterns: Vec<String>,
    /// A limit on delay makes it passive.
    pub options: SubscriptionOptions,
    pub removed: bool,
    pub matching: BTreeSet<TopicKey>,
    /// Each matching topic's next number when the subscription was made.
    pub earliest_starts: BTreeMap<TopicKey, u64>,
    pub streams: BTreeMap<TopicKey, StreamRecord>,
}

impl SubscriptionRecord {
    fn wants(&self, topic: &str) -> bool {
        let parts: Vec<_> = topic.split('.').collect();
        self.patterns.iter().any(|pattern| fits(&pattern.split('.').collect::<Vec<_>>(), &parts))
    }
}

/// Written apart from the protocol's own matching, so that it can disagree.
fn fits(pattern: &[&str], topic: &[&str]) -> bool {
    match (pattern, topic) {
        ([], []) | (["**"], [_, ..]) => true,
        ([wanted, pattern @ ..], [part, topic @ ..]) => {
            (*wanted == "*" || wanted == part) && fits(pattern, topic)
        }
        _ => false,
    }
}

#[derive(Debug, Default)]
pub(crate) struct Oracle {
    pub nodes: Vec<NodeRecord>,
    pub topics: Vec<TopicRecord>,
    pub subscriptions: Vec<SubscriptionRecord>,
    keys: BTreeMap<NodeId, NodeKey>,
}

impl Oracle {
    pub fn key(&self, id: NodeId) -> Option<NodeKey> {
        self.keys.get(&id).copied()
    }

    pub fn is_open(&self, node: NodeKey) -> bool {
        self.nodes[node.0].closing_since.is_none()
    }

    pub fn name(&self, key: SubscriptionKey, topic: TopicKey) -> String {
        let (node, topic) = (self.subscriptions[key.0].node, &self.topics[topic.0]);
        format!("{key:?} on {node:?}, in {} of {:?},", topic.name, topic.node)
    }

    pub fn started(&mut self, id: NodeId, config: &Config, nat_port: Option<u16>) {
        self.keys.insert(id, NodeKey(self.nodes.len()));
        self.nodes.push(NodeRecord {
            id,
            config: config.clone(),
            ports: nat_port.into_iter().chain([config.port]).collect(),
            topics: BTreeMap::new(),
            closing_since: None,
            end_reason: EndReason::Closed,
            unbound_at: Vec::new(),
            crashed: false,
            unconfirmed: None,
            gave_up_on: BTreeSet::new(),
        });
    }

    pub fn created(&mut self, node: NodeKey, name: &str, id: TopicId) -> TopicKey {
        let new = TopicKey(self.topics.len());
        let key = *self.nodes[node.0].topics.entry(name.into()).or_insert(new);
        if key == new {
            let mut matching = Vec::new();
            for (index, subscription) in self.subscriptions.iter_mut().enumerate() {
                if subscription.wants(name) {
                    subscription.matching.insert(key);
                    matching.push(SubscriptionKey(index));
                }
            }
            self.topics.push(TopicRecord {
                node,
                name: name.into(),
                id,
                skipped: self.nodes[node.0].config.initial_sequence.messages,
                lengths: vec![],
                published_at: vec![],
                matching,
            });
        }
        assert_eq!(self.topics[key.0].id, id, "the name {name} gave two topics");
        key
    }

    pub fn subscribed(
        &mut self,
        node: NodeKey,
        id: SubscriptionId,
        patterns: &[&str],
        options: SubscriptionOptions,
    ) -> SubscriptionKey {
        let key = SubscriptionKey(self.subscriptions.len());
        let mut subscription = SubscriptionRecord {
            node,
            id,
            patterns: patterns.iter().map(|&pattern| pattern.into()).collect(),
            options: SubscriptionOptions {
                passive: options.passive || options.max_delay.is_some(),
                ..options
            },
            removed: false,
            matching: BTreeSet::new(),
            earliest_starts: BTreeMap::new(),
            streams: BTreeMap::new(),
        };
        for (index, topic) in self.topics.iter_mut().enumerate() {
            if subscription.wants(&topic.name) {
                topic.matching.push(key);
                subscription.matching.insert(TopicKey(index));
                subscription.earliest_starts.insert(TopicKey(index), topic.head() + 1);
            }
        }
        self.subscriptions.push(subscription);
        key
    }

    pub fn payload(&self, topic: TopicKey, seq: u64) -> Payload {
        Payload::of(self.nodes[self.topics[topic.0].node.0].id, topic, seq)
    }

    pub fn next_message(&self, key: TopicKey) -> (TopicId, Payload) {
        let topic = &self.topics[key.0];
        (topic.id, self.payload(key, topic.head() + 1))
    }

    pub fn published(&mut self, now: Time, topic: TopicKey, len: usize) {
        self.topics[topic.0].lengths.push(len);
        self.topics[topic.0].published_at.push(now);
    }

    pub fn add_to(&self, totals: &mut Totals) {
        totals.add("topics", self.topics.len() as u64);
        for topic in &self.topics {
            let datagram = self.nodes[topic.node.0].config.datagram;
            let count =
                |is: &dyn Fn(usize) -> bool| topic.lengths.iter().filter(|l| is(**l)).count();
            totals.add("messages: empty", count(&|len| len == 0) as u64);
            totals.add("messages: longer than a datagram", count(&|len| len > datagram) as u64);
        }
        for subscription in &self.subscriptions {
            totals.count("subscriptions: made");
            totals.add("subscriptions: passive", subscription.options.passive.into());
            totals.add("subscriptions: in arrival order", subscription.options.arrival.into());
            totals.add(
                "subscriptions: with a max-delay",
                subscription.options.max_delay.is_some().into(),
            );
            totals.add("subscriptions: removed", subscription.removed.into());
            totals.add("subscriptions: with history", (subscription.options.history > 0).into());
            for (topic, stream) in &subscription.streams {
                let earliest = subscription.earliest_starts.get(topic).copied().unwrap_or(1);
                let lost_early = stream.losses.iter().any(|loss| *loss.start() < earliest);
                totals.add("history: messages owed", earliest.saturating_sub(stream.start));
                totals.add("history: streams that lost some", lost_early.into());
                let closed = stream.ended == Some(EndReason::Closed);
                totals.count("streams: started");
                totals.add("streams: messages ahead of their turn", stream.early);
                totals.add("streams: loss events", stream.losses.len() as u64);
                totals.add("streams: ended as closed", closed.into());
                let aborted = stream.ended == Some(EndReason::Aborted);
                totals.add("streams: ended as aborted", aborted.into());
                totals.add("streams: timed out", stream.timeouts);
                totals.add(
                    "streams: went on after a time-out",
                    (closed && stream.timeouts > 0).into(),
                );
            }
        }
    }
}
