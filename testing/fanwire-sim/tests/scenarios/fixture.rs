//! The nodes that most scenarios start with, and helpers that pick and rewrite packets.

use std::time::Duration;

use fanwire_proto::wire::{Data, Frame, Frames, Packet, Status};
use fanwire_proto::{
    Config, Counters, FlowPolicy, Repair, Route, SubscriberStats, TopicPolicy, Transport,
};
use fanwire_sim::{Consumer, Datagram, Hop, NodeKey, Sim, StreamRecord, SubscriptionKey, TopicKey};
use fanwire_sim::{NetworkConditions, NodeSpec, Placement, millis};

/// A consumer whose queue fills as soon as it is left alone.
pub const SHORT_QUEUE: Consumer = Consumer { capacity: 4, ..Consumer::PROMPT };

/// A message of this length nearly fills a packet of the usual size.
pub const FULL: usize = 1400;

pub const MEGABIT: u64 = 1_000_000;

/// One publisher of the topic `t`, and subscribers on hosts of their own, all idle.
pub struct Fixture {
    pub sim: Sim,
    pub publisher: NodeKey,
    pub topic: TopicKey,
    pub nodes: Vec<NodeKey>,
    pub subscriptions: Vec<SubscriptionKey>,
}

impl Fixture {
    pub fn with_subscribers(count: usize) -> Self {
        Self::new(Config::default(), &vec![Consumer::default(); count])
    }

    pub fn new(config: Config, consumers: &[Consumer]) -> Self {
        Self::on(Sim::new(1), config, consumers)
    }

    pub fn on(sim: Sim, config: Config, consumers: &[Consumer]) -> Self {
        Self::with_specs(sim, |_| config.clone().into(), consumers)
    }

    /// With nodes that all have the transport of `config`, each where [`placed`] puts it.
    pub fn over(config: Config, consumers: &[Consumer]) -> Self {
        Self::with_specs(Sim::new(1), |index| placed(&config, index), consumers)
    }

    /// `spec` is given 0 for the publisher, and then counts the subscribers from 1.
    pub fn with_specs(
        mut sim: Sim,
        spec: impl Fn(u16) -> NodeSpec,
        consumers: &[Consumer],
    ) -> Self {
        let publisher = sim.start(spec(0));
        let topic = sim.topic(publisher, "t");
        let nodes: Vec<_> = (1..).zip(consumers).map(|(index, _)| sim.start(spec(index))).collect();
        let subscribe = |(&node, &consumer)| sim.subscribe_as(node, &["t"], consumer);
        let subscriptions = nodes.iter().zip(consumers).map(subscribe).collect();
        sim.wait_for_subscribers(topic, consumers.len());
        sim.run_for(millis(100));
        sim.record();
        Self { sim, publisher, topic, nodes, subscriptions }
    }

    pub fn publish(&mut self, count: usize, len: usize) {
        self.sim.publish(self.topic, vec![len; count]);
    }

    /// Publishes messages that nearly fill a packet, one in each `interval`.
    pub fn publish_steadily(&mut self, count: usize, interval: Duration) {
        for _ in 0..count {
            self.publish(1, FULL);
            self.sim.run_for(interval);
        }
    }

    /// Adds a topic of the publisher, and a subscription to it alone on a subscriber's node.
    pub fn add_stream(
        &mut self,
        name: &str,
        policy: &TopicPolicy,
        (subscriber, consumer): (usize, Consumer),
    ) -> (SubscriptionKey, TopicKey) {
        let topic = self.sim.topic_with(self.publisher, name, policy);
        let counted = self.sim.subscribers(topic);
        let subscription = self.sim.subscribe_as(self.nodes[subscriber], &[name], consumer);
        self.sim.wait_for_subscribers(topic, counted + 1);
        (subscription, topic)
    }

    /// One subscriber loses this share of all that is sent to it.
    pub fn set_loss(&mut self, subscriber: usize, share: f64) {
        self.sim
            .faults()
            .set_conditions_to(self.nodes[subscriber], NetworkConditions::with_loss(share));
    }

    /// The publisher's counters.
    pub fn sent(&self) -> &Counters {
        self.sim.counters(self.publisher)
    }

    pub fn stats(&self, subscriber: usize) -> SubscriberStats {
        let id = self.sim.node(self.nodes[subscriber]).id();
        let mut all = self.sim.node(self.publisher).stats().subscribers().into_iter();
        all.find(|stats| stats.id == id).expect("the publisher does not know the subscriber")
    }

    pub fn stream(&self, subscriber: usize) -> &StreamRecord {
        self.sim
            .stream(self.subscriptions[subscriber], self.topic)
            .expect("the stream has not started")
    }

    /// What one subscriber's node has delivered by multicast, unicast, TCP and shared memory.
    pub fn by_transport(&self, subscriber: usize) -> [u64; 4] {
        let got = self.sim.counters(self.nodes[subscriber]);
        [got.delivered_multicast, got.delivered_unicast, got.delivered_tcp, got.delivered_shm]
    }

    pub fn naks_sent(&self, subscriber: usize) -> u64 {
        self.sim.counters(self.nodes[subscriber]).naks_sent
    }
}

pub fn using(transport: Transport) -> Config {
    Config { transport: Some(transport), ..Config::default() }
}

/// Runs a scenario on each transport, and under repair by peers where the transport allows it.
pub fn on_every_path(scenario: impl Fn(Config)) {
    use Transport::{Multicast, Shm, Tcp, Unicast};
    let all = [None, Some(Multicast), Some(Unicast), Some(Tcp), Some(Shm)];
    let by_sender = all.map(|transport| (transport, Repair::Sender));
    let by_peers = [None, Some(Multicast)].map(|transport| (transport, Repair::Peers));
    for (transport, repair) in by_sender.into_iter().chain(by_peers) {
        println!("{transport:?}, repair by {repair:?}");
        scenario(Config { transport, repair, ..Config::default() });
    }
}

/// The default policy, with changes to the part that makes an order group.
pub fn with_flow(change: impl FnOnce(&mut FlowPolicy)) -> TopicPolicy {
    let mut policy = Config::default().topic_policy();
    change(&mut policy.flow);
    policy
}

/// Shared memory has all nodes on one host. `auto` has the publisher and the first subscriber
/// there.
pub fn placed(config: &Config, index: u16) -> NodeSpec {
    let is_local = config.transport.map_or(index == 1, |transport| transport == Transport::Shm);
    let place =
        Placement { host: if is_local { 1 } else { 1 + index }, port: 1 + index, host_only: false };
    NodeSpec { place: Some(place), caller_driven: index.is_multiple_of(2), ..config.clone().into() }
}

/// The messages delivered and lost.
pub fn delivered_and_lost(sim: &Sim, subscription: SubscriptionKey, topic: TopicKey) -> (u64, u64) {
    let stream = sim.stream(subscription, topic).expect("the stream has not started");
    (stream.delivered, stream.lost())
}

pub fn data(datagram: &Datagram) -> Option<Data<'_>> {
    if let Some(Packet::Data(data)) = datagram.packet() { Some(data) } else { None }
}

/// A packet sent to a lane's group.
pub fn multicast_data(datagram: &Datagram) -> Option<Data<'_>> {
    data(datagram).filter(|_| matches!(datagram.route, Route::Group(_)))
}

pub fn carries(hop: &Hop, is_wanted: impl Fn(Frame<'_>) -> bool) -> bool {
    data(&hop.datagram).into_iter().flat_map(|data| data.frames).any(is_wanted)
}

pub fn carries_message(hop: &Hop, seq: u64) -> bool {
    carries(hop, |frame| match frame {
        Frame::Run(run) => (run.seq..run.end()).contains(&seq),
        Frame::Fragment(fragment) => fragment.seq == seq,
        _ => false,
    })
}

/// Replaces each frame of a data packet by what `rewrite` returns. Other packets are left alone.
pub fn rewrite_frames(hop: &mut Hop, rewrite: impl Fn(Frame<'_>) -> Option<Frame<'_>>) {
    let Ok((header, Packet::Data(data))) = Packet::decode(&hop.datagram.bytes) else { return };
    let (mut frames, mut bytes) = (Vec::new(), Vec::new());
    data.frames.filter_map(rewrite).for_each(|frame| frame.encode(&mut frames));
    Packet::Data(Data { frames: Frames(&frames), ..data }).encode(header, &mut bytes);
    hop.datagram.bytes = bytes.into();
}

/// Replaces a status by what `rewrite` returns. Other packets are left alone.
pub fn rewrite_status(hop: &mut Hop, rewrite: impl Fn(Status) -> Status) {
    let Ok((header, Packet::Status(status))) = Packet::decode(&hop.datagram.bytes) else { return };
    let mut bytes = Vec::new();
    Packet::Status(rewrite(status)).encode(header, &mut bytes);
    hop.datagram.bytes = bytes.into();
}

/// Counts a node's notices that fit a pattern.
macro_rules! reported {
    ($sim:expr, $node:expr, $notice:pat $(if $guard:expr)?) => {
        $sim.notices($node).iter().filter(|notice| matches!(notice, $notice $(if $guard)?)).count()
    };
}
pub(crate) use reported;

/// Tells whether a hop's packet fits a pattern.
macro_rules! is {
    ($hop:expr, $packet:pat) => {
        matches!($hop.datagram.packet(), Some($packet))
    };
}
pub(crate) use is;
