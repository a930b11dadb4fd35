//! What the applications have done and been told: the truth that the checkers go by.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::wire::{Fragment, Frame, Frames, Run};
use fanwire_proto::{
    Config, EndReason, FlowPolicy, NodeId, Pace, SubscriptionId, SubscriptionOptions, Time,
    TopicId, TopicPolicy,
};

use super::payload::Payload;
use super::subscription_record::SubscriptionRecord;
use super::topic_record::{Position, TopicRecord};
use crate::base::keys::{GroupKey, NodeKey, SubscriptionKey, TopicKey};
use crate::base::spans::Span;
use crate::base::totals::Totals;
use crate::network::node_spec::{Multicast, NodeSpec, Placement};
use crate::seconds;

/// A node beacons this often in its `node-timeout`, and at least once a second.
const BEACONS_PER_TIMEOUT: u32 = 5;

/// The most that a search through seeds adds to a discovery hold.
const LONGEST_SEARCH: Duration = seconds(3);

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
    topics_by_id: BTreeMap<TopicId, TopicKey>,
    /// The least `max-stall` of the node and of its topics.
    shortest_stall: Duration,
    subscriptions: Vec<SubscriptionKey>,
    pub wake_latency: Duration,
    pub ring_memory: usize,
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

#[derive(Debug, Default)]
pub(crate) struct Oracle {
    pub nodes: Vec<NodeRecord>,
    pub topics: Vec<TopicRecord>,
    pub subscriptions: Vec<SubscriptionRecord>,
    /// Each order group's publisher and policy.
    pub groups: Vec<(NodeKey, FlowPolicy)>,
    /// That of the latest topic, pattern or message.
    pub position: Position,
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

    /// `None` for a reserved topic.
    pub fn topic_by_id(&self, publisher: NodeKey, id: TopicId) -> Option<&TopicRecord> {
        self.nodes[publisher.0].topics_by_id.get(&id).map(|topic| &self.topics[topic.0])
    }

    /// The order group of the first message or topic that the frames carry.
    pub fn group_of(&self, publisher: NodeKey, mut frames: Frames<'_>) -> Option<GroupKey> {
        let topic = frames.find_map(|frame| match frame {
            Frame::Run(Run { topic, .. })
            | Frame::Fragment(Fragment { topic, .. })
            | Frame::Bind { topic, .. } => Some(topic),
            _ => None,
        });
        Some(self.topic_by_id(publisher, topic?)?.group)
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

    /// Includes what the subscription wanted earlier.
    pub fn wants_from(&self, key: SubscriptionKey, publisher: NodeKey) -> bool {
        self.subscriptions[key.0].publishers.contains(&publisher)
    }

    /// The topic's pace as it applies to a subscription. That is `source` for a passive one.
    pub fn pace(&self, key: SubscriptionKey, topic: TopicKey) -> Pace {
        let subscription = &self.subscriptions[key.0];
        match subscription.options.passive {
            true => Pace::Source,
            false => self.topics[topic.0].pace_for(&self.nodes[subscription.node.0].config.name),
        }
    }

    /// No silence or stall that is shorter ends the session of these two nodes.
    pub fn shortest_timeout(&self, publisher: NodeKey, subscriber: NodeKey) -> Duration {
        self.node_timeout(publisher, subscriber).min(self.nodes[publisher.0].shortest_stall)
    }

    pub fn node_timeout(&self, one: NodeKey, other: NodeKey) -> Duration {
        self.nodes[one.0].config.node_timeout.min(self.nodes[other.0].config.node_timeout)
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
            topics_by_id: BTreeMap::new(),
            shortest_stall: spec.config.max_stall.unwrap_or(Duration::MAX),
            wake_latency: spec.wake_latency,
            ring_memory: spec.ring_memory,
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

    /// A topic that exists keeps its policy.
    pub fn created(
        &mut self,
        node: NodeKey,
        name: &str,
        (id, wire_group): (TopicId, usize),
        policy: &TopicPolicy,
    ) -> TopicKey {
        let new = TopicKey(self.topics.len());
        let key = *self.nodes[node.0].topics.entry(name.into()).or_insert(new);
        if key == new {
            self.position.0 += 1;
            let mut topic = TopicRecord {
                node,
                name: name.into(),
                id,
                policy: policy.clone(),
                group: self.group(node, &policy.flow),
                wire_group,
                created: self.position,
                skipped: self.nodes[node.0].config.initial_sequence.messages,
                lengths: vec![],
                published_at: vec![],
                positions: vec![],
                wanted_by: vec![],
            };
            self.subscriptions.iter_mut().for_each(|it| it.rematch(key, &mut topic, 1));
            let record = &mut self.nodes[node.0];
            record.topics_by_id.insert(id, key);
            record.shortest_stall = record.shortest_stall.min(topic.max_stall());
            self.topics.push(topic);
        }
        assert_eq!(self.topics[key.0].id, id, "the name {name} gave two topics");
        key
    }

    fn group(&mut self, node: NodeKey, flow: &FlowPolicy) -> GroupKey {
        let known = self.groups.iter().position(|(owner, known)| (*owner, known) == (node, flow));
        GroupKey(known.unwrap_or_else(|| {
            self.groups.push((node, flow.clone()));
            self.groups.len() - 1
        }))
    }

    /// Changes the policy that the checkers hold a topic to.
    pub fn set_policy(&mut self, key: TopicKey, policy: TopicPolicy) {
        let node = self.topics[key.0].node;
        let (group, topic) = (self.group(node, &policy.flow), &mut self.topics[key.0]);
        (topic.group, topic.policy) = (group, policy);
        for (subscription, _) in &topic.wanted_by {
            self.subscriptions[subscription.0].groups.insert(group);
        }
        let own = self.nodes[node.0].config.max_stall.unwrap_or(Duration::MAX);
        let stalls = self.topics_of(node).map(TopicRecord::max_stall);
        self.nodes[node.0].shortest_stall = stalls.fold(own, Duration::min);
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
        self.subscriptions.push(SubscriptionRecord::new(now, key, (node, id), options));
        self.nodes[node.0].subscriptions.push(key);
        self.add_patterns(key, patterns);
        key
    }

    pub fn add_patterns(&mut self, key: SubscriptionKey, patterns: &[&str]) {
        self.position.0 += 1;
        self.subscriptions[key.0].add_patterns(patterns, self.position);
        self.rematch(key);
    }

    /// Returns how many of the patterns the subscription had.
    pub fn remove_patterns(&mut self, key: SubscriptionKey, patterns: &[&str]) -> usize {
        let count = self.subscriptions[key.0].remove_patterns(patterns);
        self.rematch(key);
        count
    }

    fn rematch(&mut self, key: SubscriptionKey) {
        for (index, topic) in self.topics.iter_mut().enumerate() {
            let next = topic.head() + 1;
            self.subscriptions[key.0].rematch(TopicKey(index), topic, next);
        }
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
        self.position.0 += 1;
        self.topics[topic.0].positions.push(self.position);
    }

    pub fn add_to(&self, totals: &mut Totals) {
        totals.add("topics", self.topics.len() as u64);
        totals.add("topics: order groups", self.groups.len() as u64);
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
                let earliest = subscription.matching[topic].earliest_start;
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
