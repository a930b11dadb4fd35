//! The simulated hosts of a case, on one switch.

use std::time::Duration;

use fanwire_proto::{Config, Counters, Repair, Route};
use fanwire_sim::{
    Bottleneck, NetworkConditions, NodeKey, NodeSpec, Sim, SubscriptionKey, TopicKey,
};
use fanwire_sim::{micros, millis};

use super::{Fault, ScaleCase};

/// The packets that the switch holds for each port.
const PORT_QUEUE: usize = 256;
const LONGEST_WAKE_UP: Duration = micros(50);
const BETWEEN_JOINS: Duration = micros(500);

/// How long the view gets to reach every node after the last join.
const SETTLE_TIME: Duration = millis(300);

pub(super) struct SimSender {
    pub node: NodeKey,
    pub topics: Vec<TopicKey>,
}

pub(super) struct Cluster {
    pub sim: Sim,
    pub senders: Vec<SimSender>,
    pub receivers: Vec<NodeKey>,
    subscriptions: Vec<SubscriptionKey>,
    conditions: NetworkConditions,
}

impl Cluster {
    /// Starts the senders, lets the receivers join one by one, and waits until all is quiet.
    pub fn start(case: &ScaleCase) -> Cluster {
        let mut sim = Sim::new(1);
        let port = Bottleneck { bits_per_second: case.link, queue: PORT_QUEUE };
        let conditions =
            NetworkConditions { bottleneck: Some(port), ..NetworkConditions::default() };
        sim.faults().set_conditions(conditions);
        let start_sender = |_| {
            let node = sim.start(spec(case));
            let topics = (0..case.topics).map(|index| sim.topic(node, &format!("group.{index}")));
            SimSender { node, topics: topics.collect() }
        };
        let senders: Vec<_> = (0..case.senders).map(start_sender).collect();
        // Receivers learn of each other from views. Their beacons to each other would change no
        // result, and would cost the simulator the square of their number.
        let last_sender = senders[case.senders - 1].node;
        sim.faults().intercept(move |hop| {
            hop.datagram.route != Route::Beacon || hop.to.min(hop.datagram.from) <= last_sender
        });
        let join = |_| {
            sim.run_for(BETWEEN_JOINS);
            let node = sim.start(spec(case));
            (node, sim.subscribe(node, &["group.*"]))
        };
        let (receivers, subscriptions) = (0..case.receivers).map(join).unzip();
        for sender in &senders {
            sim.wait_for_subscribers(sender.topics[0], case.receivers);
        }
        sim.run_until_caught_up();
        sim.run_for(SETTLE_TIME);
        Cluster { sim, senders, receivers, subscriptions, conditions }
    }

    /// Starts the fault, for one period of its cycle if it has a cycle.
    pub fn inject(&mut self, fault: Fault) {
        let victim = self.receivers[0];
        let length = fault.cycle().map(|(length, _)| length).unwrap_or_default();
        match fault {
            Fault::Sleep => self.sim.faults().pause(victim, length),
            Fault::Drop => {
                let end = self.sim.now() + length;
                self.sim
                    .faults()
                    .intercept(move |hop| hop.to != victim || hop.datagram.sent_at >= end);
            }
            Fault::Loss => {
                for &node in &self.receivers {
                    self.sim.faults().set_conditions_to(
                        node,
                        NetworkConditions { loss: 0.01, ..self.conditions },
                    );
                }
            }
        }
    }

    pub fn sum_of_senders(&self, counter: fn(&Counters) -> u64) -> u64 {
        self.senders.iter().map(|sender| counter(self.sim.counters(sender.node))).sum()
    }

    pub fn of_receivers(&self, counter: fn(&Counters) -> u64) -> impl Iterator<Item = u64> {
        self.receivers.iter().map(move |&node| counter(self.sim.counters(node)))
    }

    /// The packets that the senders hold until some receiver confirms them.
    pub fn unacknowledged(&self) -> u64 {
        let held = |sender: &SimSender| {
            self.sim.node(sender.node).stats().subscribers().iter().map(|it| it.lag_packets).max()
        };
        self.senders.iter().filter_map(held).sum()
    }

    /// Runs until nothing is under way. The simulator has checked each message's order and bytes.
    pub fn assert_all_delivered(&mut self) {
        self.sim.run_until_caught_up();
        for &topic in self.senders.iter().flat_map(|sender| &sender.topics) {
            for &key in &self.subscriptions {
                let delivered = self.sim.stream(key, topic).map_or(0, |stream| stream.delivered);
                let published = self.sim.published(topic);
                assert!(delivered == published, "{key:?} got {delivered} messages of {published}");
            }
        }
    }
}

fn spec(case: &ScaleCase) -> NodeSpec {
    let config = Config {
        repair: if case.by_peers { Repair::Peers } else { Repair::Sender },
        data_limit: Some(case.data_limit()),
        socket_buffer: case.socket_buffer,
        replicas: case.replicas,
        token_interval: case.token_interval,
        ..Config::default()
    };
    NodeSpec {
        uplink: Some(case.link),
        wake_latency: LONGEST_WAKE_UP,
        caller_driven: true,
        ..config.into()
    }
}
