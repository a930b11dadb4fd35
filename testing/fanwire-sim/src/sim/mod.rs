//! The simulator itself: processes and the network between them, on one simulated clock.
//!
//! [`Sim`] owns all the state, and runs the event loop. A scenario acts through it as an
//! application would, through [`Faults`] as the world would, and through [`Sabotage`] as a bug
//! would. This folder uses every other but `scenario`.

mod access;
mod application;
mod attacker;
mod event_loop;
mod faults;
mod notice_labels;
mod packet_path;
mod recovery;
mod sabotage;
mod services;
mod subscription;

use std::fmt;
use std::time::Duration;

use fanwire_proto::{Config, Counters, Identity, InitialSequence, Node, Notice, Time};

use self::access::{trace, wake};
use self::attacker::Attacker;
pub use self::faults::Faults;
use self::packet_path::Taps;
pub use self::sabotage::Sabotage;
pub use self::services::{ServiceApp, ServiceState};
pub use self::subscription::SubscriptionHandle;
use crate::base::event_queue::EventQueue;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::base::rng::{Rng, mix};
use crate::base::totals::Totals;
use crate::check::{Checkers, StreamRecord};
use crate::network::SimNetwork;
use crate::network::datagram::{Datagram, Hop};
use crate::network::links::Links;
use crate::network::node_spec::{NodeSpec, Placement};
use crate::network::rings::Rings;
use crate::process::Process;
use crate::process::defects::CommonDefect;
use crate::trace::Tracer;

#[derive(Debug)]
enum Event {
    /// A datagram has passed its sender's uplink. Only then does it queue at the switch.
    Departure(Datagram),
    Arrival(Hop),
    DutyCycle(NodeKey),
}

/// Time passes only in the methods that run the simulation. Each of those panics if a checker finds
/// a rule broken.
pub struct Sim {
    /// Applies to each node as it starts. A subscription that is older than a topic is told that it
    /// has lost the sequence numbers that were skipped.
    pub initial_sequence: InitialSequence,
    /// Set it before any node starts, to test the checkers.
    pub common_defect: Option<CommonDefect>,
    now: Time,
    rng: Rng,
    events: EventQueue<Event>,
    network: SimNetwork,
    links: Links,
    rings: Rings,
    processes: Vec<Process>,
    pub(crate) checkers: Checkers,
    pub(crate) totals: Totals,
    taps: Taps,
    attacker: Option<Attacker>,
    tracer: Tracer,
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sim of {} nodes at {:?}", self.processes.len(), self.elapsed())
    }
}

impl Sim {
    /// An empty, perfect network. The variable `SIM_TRACE` makes it print all that happens.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        Self {
            now: Time::ZERO,
            network: SimNetwork::new(rng.fork()),
            rng,
            events: EventQueue::new(),
            links: Links::default(),
            rings: Rings::default(),
            processes: Vec::new(),
            checkers: Checkers::default(),
            totals: Totals::default(),
            taps: Taps::default(),
            attacker: None,
            common_defect: None,
            initial_sequence: InitialSequence::default(),
            tracer: Tracer::from_environment(),
        }
    }

    pub fn start(&mut self, spec: impl Into<NodeSpec>) -> NodeKey {
        let (key, mut spec) = (NodeKey(self.processes.len()), spec.into());
        let own_host = Placement { host: 1000 + key.0 as u16, port: 40_000, host_only: false };
        spec.config.port = spec.place.get_or_insert(own_host).port;
        spec.config.initial_sequence = self.initial_sequence;
        self.network.attach(&mut spec);
        let (id, secret, seed) = (self.rng.bits().into(), self.rng.bits(), self.rng.bits());
        trace(self, || format!("{key:?} starts as {id:?}: {spec:?}"));
        self.checkers.oracle.started(id, &spec);
        let mut config = spec.config.clone();
        if self.common_defect == Some(CommonDefect::KeepsNoBacklog) {
            config.backlog = 0;
        }
        let identity = Identity { id, salt: mix(seed), secret, seed };
        self.processes.push(Process::start(Node::new(&config, identity, self.now), spec));
        self.totals.count("nodes: started");
        wake(self, key, self.now);
        key
    }

    pub fn faults(&mut self) -> Faults<'_> {
        Faults::new(self)
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn elapsed(&self) -> Duration {
        self.now - Time::ZERO
    }

    pub fn node(&self, node: NodeKey) -> &Node {
        &self.processes[node.0].node
    }

    pub fn config(&self, node: NodeKey) -> &Config {
        &self.spec(node).config
    }

    pub fn spec(&self, node: NodeKey) -> &NodeSpec {
        &self.processes[node.0].spec
    }

    pub fn counters(&self, node: NodeKey) -> &Counters {
        self.node(node).counters()
    }

    pub fn notices(&self, node: NodeKey) -> &[Notice] {
        &self.processes[node.0].notices
    }

    pub fn groups_joined(&self, node: NodeKey) -> usize {
        self.processes[node.0].io.sockets.group_count()
    }

    /// The nodes that have neither crashed nor stopped.
    pub fn running(&self) -> impl Iterator<Item = NodeKey> {
        (0..self.processes.len()).map(NodeKey).filter(|node| self.processes[node.0].running)
    }

    /// Whether the node's application can call it: the node is running, and not paused or closing.
    pub fn is_callable(&self, node: NodeKey) -> bool {
        let process = &self.processes[node.0];
        process.running && process.paused_until <= self.now && self.checkers.oracle.is_open(node)
    }

    /// What a subscription has been told of a topic; `None` before the stream's start.
    pub fn stream(&self, subscription: SubscriptionKey, topic: TopicKey) -> Option<&StreamRecord> {
        self.checkers.oracle.subscriptions[subscription.0].streams.get(&topic)
    }

    /// Starts a new recording of every datagram that is sent, for [`Sim::recorded`].
    pub fn record(&mut self) {
        self.taps.recording = Some(Vec::new());
    }

    pub fn recorded(&self) -> &[Datagram] {
        self.taps.recording.as_deref().unwrap_or_default()
    }

    /// How long each delivery since the last call took, from the publication of its first message.
    /// No delay is kept before the first call.
    pub fn take_delays(&mut self) -> impl Iterator<Item = Duration> {
        self.checkers.delays.get_or_insert_default().drain(..)
    }

    /// What the simulator has done and seen, with the sums of the nodes' own counters.
    pub fn totals(&self) -> Totals {
        let mut totals = self.totals.clone();
        let counters =
            self.processes.iter().flat_map(|process| process.node.stats().all_counters().iter());
        for (name, count) in counters.filter(|(name, _)| !name.starts_with("longest_")) {
            totals.add(name, count);
        }
        totals.add("simulated milliseconds", self.elapsed().as_millis() as u64);
        self.checkers.add_to(&mut totals);
        totals
    }
}
