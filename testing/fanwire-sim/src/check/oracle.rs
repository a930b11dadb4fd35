//! What the applications have done and been told: the truth that the checkers go by.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use fanwire_proto::{
    Config, EndReason, NodeId, SubscriptionId, SubscriptionOptions, Time, TopicId,
};

use super::payload::Payload;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::base::spans::Span;
use crate::base::totals::Totals;
use crate::network::node_spec::{Multicast, NodeSpec, Placement};
use crate::seconds;

/// A node beacons this often in its `node-timeout`, and at least once a second.
const BEACONS_PER_TIMEOUT: u32 = 5;

/// The most that a search through seeds adds to a discovery hold.
const LONGEST_SEARCH: Duration = seconds(3);

/// What one subscription has been told of one publisher's topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamRecord {
    pub start: u64,
    /// The lowest sequence number that the subscription has not been told of.
    pub next: u64,
    /// The sequence numbers beyond `next` that a subscription in arrival order has had.
    pub ahead: BTreeSet<u64>,
    /// How many messages came before an earlier message.
    pub early: u64,
    /// The longest time from a message's publication until it was delivered or reported lost.
    pub longest_delay: Duration,
    pub delivered: u64,
    pub losses: Vec<RangeInclusive<u64>>,
    /// The last end, if no other event has followed it.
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
    pub place: Placement,
    pub has_seeds: bool,
    pub multicast: Multicast,
    /// The node's own port, and each port that a NAT has given it.
    pub ports: BTreeSet<u16>,
    pub topics: BTreeMap<String, TopicKey>,
    subscriptions: Vec<SubscriptionKey>,
    pub closing_since: Option<Time>,
    /// How the node's application has ended its streams, or will.
    pub end_reason: EndReason,
    /// When it left live objects, each of which began a linger of its own.
    pub unbound_at: Vec<Time>,
    pub crashed: bool,
    /// When the node crashed or stopped.
    pub gone_at: Option<Time>,
    /// Once the node has stopped: the subscribers that it reported unconfirmed.
    pub unconfirmed: Option<Vec<NodeId>>,
    /// The subscribers that the node reported left behind.
    pub left_behind: BTreeSet<NodeId>,
    /// The node may hold its messages back until then, to let subscribers join.
    pub may_hold_until: Time,
    /// The end of the node's last pause.
    resumed_at: Time,
    /// When the node last got a packet from each node that was gone by then.
    heard_from_gone: BTreeMap<NodeKey, Time>,
}

impl NodeRecord {
    pub fn beacon_interval(&self) -> Duration {
        (self.config.node_timeout / BEACONS_PER_TIMEOUT).min(seconds(1))
    }

    /// A discovery hold may begin at `start`: for a first topic, a new address, or after a pause.
    pub fn may_hold_from(&mut self, start: Time) {
        let hold = self.config.discovery_hold;
        let search =
            if self.has_seeds && !hold.is_zero() { LONGEST_SEARCH } else { Duration::ZERO };
        self.may_hold_until = self.may_hold_until.max(start + hold * 2 + search);
    }

    pub fn paused_until(&mut self, end: Time) {
        self.resumed_at = self.resumed_at.max(end);
        self.may_hold_from(end);
    }
}

#[derive(Debug)]
pub(crate) struct TopicRecord {
    pub node: NodeKey,
    pub name: String,
    pub id: TopicId,
    /// The sequence numbers that its publisher's initial sequence has skipped.
    skipped: u64,
    pub lengths: Vec<usize>,
    pub published_at: Vec<Time>,
    pub matching: Vec<SubscriptionKey>,
}

impl TopicRecord {
    /// The sequence number of the last message.
    pub fn head(&self) -> u64 {
        self.skipped + self.lengths.len() as u64
    }

    fn index_of(&self, seq: u64) -> usize {
        (seq - self.skipped - 1) as usize
    }

    pub fn len_of(&self, seq: u64) -> usize {
        self.lengths[self.index_of(seq)]
    }

    pub fn time_of(&self, seq: u64) -> Time {
        self.published_at[self.index_of(seq)]
    }
}

#[derive(Debug)]
pub(crate) struct SubscriptionRecord {
    pub node: NodeKey,
    pub id: SubscriptionId,
    pub made_at: Time,
    patterns: Vec<String>,
    /// A subscription with a `max-delay` counts as passive.
    pub options: SubscriptionOptions,
    pub removed: bool,
    pub matching: BTreeSet<TopicKey>,
    /// Each matching topic's next sequence number when the subscription was made.
    pub earliest_starts: BTreeMap<TopicKey, u64>,
    pub streams: BTreeMap<TopicKey, StreamRecord>,
}

impl SubscriptionRecord {
    fn wants(&self, topic: &str) -> bool {
        let parts: Vec<_> = topic.split('.').collect();
        self.patterns.iter().any(|pattern| fits(&pattern.split('.').collect::<Vec<_>>(), &parts))
    }
}

/// Written apart from the protocol's own matching, so that the two can disagree.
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
    /// From then on the faults are over, and nothing excuses a loss.
    pub lossless_since: Option<Time>,
    keys: BTreeMap<NodeId, NodeKey>,
    by_host: BTreeMap<u16, Vec<NodeKey>>,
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

    pub fn topic(&self, publisher: NodeId, name: &str) -> Option<TopicKey> {
        self.nodes[self.key(publisher)?.0].topics.get(name).copied()
    }

    pub fn topics_of(&self, node: NodeKey) -> impl Iterator<Item = &TopicRecord> {
        self.nodes[node.0].topics.values().map(|topic| &self.topics[topic.0])
    }

    /// Includes the subscriptions that have been removed.
    pub fn subscriptions_of(&self, node: NodeKey) -> impl Iterator<Item = SubscriptionKey> {
        self.nodes[node.0].subscriptions.iter().copied()
    }

    /// The subscriptions that have not been removed, on nodes that are running and not closing.
    pub fn open_subscriptions(
        &self,
    ) -> impl Iterator<Item = (SubscriptionKey, &SubscriptionRecord)> {
        let all = (0..).map(SubscriptionKey).zip(&self.subscriptions);
        all.filter(|(_, it)| !it.removed && !self.nodes[it.node.0].crashed && self.is_open(it.node))
    }

    pub fn wants_from(&self, key: SubscriptionKey, publisher: NodeKey) -> bool {
        self.subscriptions[key.0]
            .matching
            .iter()
            .any(|topic| self.topics[topic.0].node == publisher)
    }

    /// The subscriptions whose full queue can hold up what `key` gets from `publisher`: `key`
    /// itself, and the others on its node that want a topic of that publisher and are not passive.
    pub fn sharing_lanes(
        &self,
        key: SubscriptionKey,
        publisher: NodeKey,
    ) -> impl Iterator<Item = SubscriptionKey> {
        self.subscriptions_of(self.subscriptions[key.0].node).filter(move |&other| {
            other == key
                || (!self.subscriptions[other.0].options.passive
                    && self.wants_from(other, publisher))
        })
    }

    /// The shortest silence or stall after which either node ends their session.
    pub fn shortest_timeout(&self, publisher: NodeKey, subscriber: NodeKey) -> Duration {
        let [publisher, subscriber] =
            [publisher, subscriber].map(|node| &self.nodes[node.0].config);
        let silence = publisher.node_timeout.min(subscriber.node_timeout);
        publisher.max_stall.map_or(silence, |stall| stall.min(silence))
    }

    /// The nodes that have had the port and the host which `sender` means by `address`.
    pub fn nodes_at(&self, address: SocketAddr, sender: NodeKey) -> impl Iterator<Item = NodeKey> {
        let host = Placement::host_of(address.ip()).unwrap_or(self.nodes[sender.0].place.host);
        let nodes = self.by_host.get(&host).into_iter().flatten().copied();
        nodes.filter(move |node| self.nodes[node.0].ports.contains(&address.port()))
    }

    /// A packet of a node that is gone reaches `observer`. Returns the time in which the sender
    /// then seems alive there.
    pub fn heard_from_gone(&mut self, now: Time, sender: NodeKey, observer: NodeKey) -> Span {
        let observer = &mut self.nodes[observer.0];
        observer.heard_from_gone.insert(sender, now);
        Span::lasting(now, observer.config.node_timeout)
    }

    /// Whether `node` is running, or `observer` may not have timed it out yet. A pause of the
    /// observer stops its clock.
    pub fn may_seem_alive(&self, now: Time, node: NodeKey, observer: NodeKey) -> bool {
        let Some(gone_at) = self.nodes[node.0].gone_at else { return true };
        let observer = &self.nodes[observer.0];
        let last_heard = observer.heard_from_gone.get(&node).copied().unwrap_or(gone_at);
        now <= last_heard.max(observer.resumed_at) + observer.config.node_timeout * 2
    }

    pub fn started(&mut self, id: NodeId, spec: &NodeSpec) {
        let (key, place) = (NodeKey(self.nodes.len()), spec.place());
        self.keys.insert(id, key);
        self.by_host.entry(place.host).or_default().push(key);
        self.nodes.push(NodeRecord {
            id,
            config: spec.config.clone(),
            place,
            has_seeds: !spec.seeds.is_empty(),
            multicast: spec.multicast,
            ports: spec.nat_port.into_iter().chain([place.port]).collect(),
            subscriptions: Vec::new(),
            topics: BTreeMap::new(),
            closing_since: None,
            end_reason: EndReason::Closed,
            unbound_at: Vec::new(),
            crashed: false,
            unconfirmed: None,
            gone_at: None,
            left_behind: BTreeSet::new(),
            may_hold_until: Time::ZERO,
            resumed_at: Time::ZERO,
            heard_from_gone: BTreeMap::new(),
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
        now: Time,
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
            made_at: now,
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
        self.nodes[node.0].subscriptions.push(key);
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
                totals.add("streams: messages out of order", stream.early);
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
