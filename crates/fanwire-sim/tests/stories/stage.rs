//! The cast that most stories share, and ways to pick packets.

use std::time::Duration;

use fanwire_proto::wire::{Data, Frame, Packet};
use fanwire_proto::{Config, Counters, Route, SubscriberStats};
use fanwire_sim::{Datagram, Hop, NodeKey, Reader, Sim, Stream, SubscriptionKey, TopicKey};
use fanwire_sim::{Weather, millis};

/// A reader whose queue fills as soon as it is left alone.
pub const SHORT_QUEUE: Reader = Reader { capacity: 4, ..Reader::PROMPT };

/// A message of this length nearly fills a packet of the usual size.
pub const FULL: usize = 1400;

pub const MEGABIT: u64 = 1_000_000;

/// One publisher of the topic `t`, and subscribers on hosts of their own, at rest.
pub struct Stage {
    pub sim: Sim,
    pub publisher: NodeKey,
    pub topic: TopicKey,
    pub nodes: Vec<NodeKey>,
    pub subscriptions: Vec<SubscriptionKey>,
}

impl Stage {
    pub fn with_subscribers(count: usize) -> Self {
        Self::new(Config::default(), &vec![Reader::default(); count])
    }

    pub fn new(config: Config, readers: &[Reader]) -> Self {
        Self::on(Sim::new(1), config, readers)
    }

    pub fn on(mut sim: Sim, config: Config, readers: &[Reader]) -> Self {
        let publisher = sim.start(config.clone());
        let topic = sim.topic(publisher, "t");
        let nodes: Vec<_> = readers.iter().map(|_| sim.start(config.clone())).collect();
        let subscribe = |(&node, &reader)| sim.subscribe_as(node, &["t"], reader);
        let subscriptions = nodes.iter().zip(readers).map(subscribe).collect();
        sim.wait_for_subscribers(topic, readers.len());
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

    /// One subscriber loses this share of all that is sent to it.
    pub fn set_loss(&mut self, subscriber: usize, share: f64) {
        self.sim.set_link(self.nodes[subscriber], Weather::losing(share));
    }

    /// The publisher's counters.
    pub fn sent(&self) -> &Counters {
        self.sim.counters(self.publisher)
    }

    pub fn stats(&self, subscriber: usize) -> SubscriberStats {
        let id = self.sim.node(self.nodes[subscriber]).id();
        let mut all = self.sim.node(self.publisher).subscriber_stats().into_iter();
        all.find(|stats| stats.id == id).expect("the publisher does not know it")
    }

    pub fn stream(&self, subscriber: usize) -> &Stream {
        self.sim.stream(self.subscriptions[subscriber], self.topic).expect("it has not started")
    }

    pub fn naks_sent(&self, subscriber: usize) -> u64 {
        self.sim.counters(self.nodes[subscriber]).naks_sent
    }
}

/// The messages delivered and lost.
pub fn tally(sim: &Sim, subscription: SubscriptionKey, topic: TopicKey) -> (u64, u64) {
    let stream = sim.stream(subscription, topic).expect("it has not started");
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

/// Tells whether a hop's packet fits a pattern.
macro_rules! is {
    ($hop:expr, $packet:pat) => {
        matches!($hop.datagram.packet(), Some($packet))
    };
}
pub(crate) use is;
