//! The rig: nodes, their applications and the network between them, on one simulated clock.

mod addresses;
mod application;
mod attacker;
mod duty_cycle;
mod events;
mod faults;
mod leftovers;
mod mtu;
mod paths;
mod recovery;
mod services;
mod silence;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::{Config, Counters, Delivery, Identity, InitialSequence, Node, Notice, Time};

use self::attacker::Attacker;
use self::events::Event;
use crate::base::event_queue::EventQueue;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::base::rng::{Rng, mix};
use crate::base::totals::Totals;
use crate::check::{Checkers, StreamRecord};
use crate::network::links::Links;
use crate::network::mtu::Mtus;
use crate::network::node_spec::{NodeSpec, Placement};
use crate::network::rings::Rings;
use crate::network::{Datagram, Hop, Network};
use crate::process::Process;

type Interceptor = Box<dyn FnMut(&mut Hop) -> bool>;
type Tamperer = Box<dyn FnMut(&Delivery<'_>) -> usize>;

/// Time passes only in the methods that run it. Each panics if a checker finds a rule broken.
pub struct Sim {
    now: Time,
    rng: Rng,
    events: EventQueue<Event>,
    network: Network,
    /// How often each host has been given a new address, on each network.
    leases: BTreeMap<u16, [u8; 2]>,
    mtus: Mtus,
    links: Links,
    rings: Rings,
    processes: Vec<Process>,
    pub(crate) checkers: Checkers,
    pub(crate) totals: Totals,
    interceptors: Vec<Interceptor>,
    attacker: Option<Attacker>,
    tamperer: Option<Tamperer>,
    recording: Option<Vec<Datagram>>,
    initial_sequence: InitialSequence,
    tracing: bool,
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
            network: Network::new(rng.fork()),
            leases: BTreeMap::new(),
            mtus: Mtus::default(),
            links: Links::default(),
            rings: Rings::default(),
            rng,
            events: EventQueue::new(),
            processes: Vec::new(),
            checkers: Checkers::default(),
            totals: Totals::default(),
            interceptors: Vec::new(),
            attacker: None,
            tamperer: None,
            recording: None,
            initial_sequence: InitialSequence::default(),
            tracing: std::env::var_os("SIM_TRACE").is_some_and(|value| !value.is_empty()),
        }
    }

    /// For every node that starts from now on. A subscription that is older than a topic is told
    /// that it has lost the messages that were skipped.
    pub fn set_head_start(&mut self, initial_sequence: InitialSequence) {
        self.initial_sequence = initial_sequence;
    }

    pub fn start(&mut self, spec: impl Into<NodeSpec>) -> NodeKey {
        let (key, mut spec) = (NodeKey(self.processes.len()), spec.into());
        let own_host = Placement { host: 1000 + key.0 as u16, port: 40_000, host_only: false };
        let place = *spec.place.get_or_insert(own_host);
        (spec.config.port, spec.config.initial_sequence) = (place.port, self.initial_sequence);
        spec.leases = self.leases.get(&place.host).copied().unwrap_or_default();
        spec.plug_in();
        let (id, secret, seed) = (self.rng.bits().into(), self.rng.bits(), self.rng.bits());
        self.trace(|| format!("{key:?} starts as {id:?}: {spec:?}"));
        self.network.attach(spec.clone());
        self.checkers.oracle.started(id, &spec.config, spec.rewritten_port);
        let identity = Identity { id, salt: mix(seed), secret, seed };
        self.processes.push(Process::start(spec, identity, self.now));
        self.totals.count("nodes: started");
        self.wake(key, self.now);
        key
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
        &self.processes[node.0].spec.config
    }

    pub fn place(&self, node: NodeKey) -> Placement {
        self.processes[node.0].spec.place()
    }

    /// Where the node is now, on the first network or on loopback.
    pub fn address(&self, node: NodeKey) -> SocketAddr {
        self.processes[node.0].spec.address()
    }

    pub fn counters(&self, node: NodeKey) -> &Counters {
        self.node(node).counters()
    }

    pub fn notices(&self, node: NodeKey) -> &[Notice] {
        &self.processes[node.0].notices
    }

    pub fn groups_joined(&self, node: NodeKey) -> usize {
        self.processes[node.0].sockets.group_count()
    }

    /// The nodes that have neither crashed nor stopped.
    pub fn running(&self) -> impl Iterator<Item = NodeKey> {
        (0..self.processes.len()).map(NodeKey).filter(|node| self.processes[node.0].running)
    }

    /// Whether the node's application can call it: it is running, and not paused or closing.
    pub fn is_callable(&self, node: NodeKey) -> bool {
        let process = &self.processes[node.0];
        process.running && process.paused_until <= self.now && self.checkers.oracle.is_open(node)
    }

    /// What a subscription has been told of a topic; `None` before its start.
    pub fn stream(&self, subscription: SubscriptionKey, topic: TopicKey) -> Option<&StreamRecord> {
        self.checkers.oracle.subscriptions[subscription.0].streams.get(&topic)
    }

    /// Keeps every datagram that is sent from now on, for [`Sim::recorded`].
    pub fn record(&mut self) {
        self.recording = Some(Vec::new());
    }

    pub fn recorded(&self) -> &[Datagram] {
        self.recording.as_deref().unwrap_or_default()
    }

    /// How long each delivery since the last call took, from the publication of its first message.
    /// None is kept before the first call.
    pub fn take_delays(&mut self) -> impl Iterator<Item = Duration> {
        self.checkers.delays.get_or_insert_default().drain(..)
    }

    /// What the rig has done and seen, with the sums of the nodes' own counters.
    pub fn totals(&self) -> Totals {
        let mut totals = self.totals.clone();
        let counters = self.processes.iter().flat_map(|process| process.node.all_counters().iter());
        for (name, count) in counters.filter(|(name, _)| !name.starts_with("longest_")) {
            totals.add(name, count);
        }
        totals.add("simulated milliseconds", self.elapsed().as_millis() as u64);
        totals.add("nonces: checked", self.checkers.nonces.count());
        totals.add("nonces: met again, same bytes", self.checkers.nonces.repeats);
        self.checkers.oracle.add_to(&mut totals);
        totals
    }

    fn trace(&self, line: impl FnOnce() -> String) {
        if self.tracing {
            println!("{:>12.6} {}", self.elapsed().as_secs_f64(), line());
        }
    }
}
