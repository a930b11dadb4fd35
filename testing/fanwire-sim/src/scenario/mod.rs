//! Random scenarios: whole runs whose nodes, workload and faults follow from one seed.
//!
//! An optional feature, such as a second LAN or lower MTUs, draws from a generator of its own. So a
//! change to that feature changes only the seeds that have it. This folder drives a [`Sim`].

mod addresses;
pub(crate) mod campaign;
mod faults;
mod keys;
mod mtu;
mod patterns;
mod policies;
mod regions;
mod second_lan;
mod services;
mod setup;
mod stops;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::addresses::AddressChanges;
use self::campaign::Failure;
use self::patterns::PatternChanges;
use self::policies::Policies;
use self::second_lan::SecondLan;
use self::setup::{FaultProfile, Setup};
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::base::rng::Rng;
use crate::base::totals::Totals;
use crate::network::node_spec::NodeSpec;
use crate::sim::Sim;
use crate::{micros, millis};

#[derive(Debug)]
pub struct RandomScenario {
    /// A test may sabotage this before the run.
    pub sim: Sim,
    seed: u64,
    rng: Rng,
    setup: Setup,
    second_lan: SecondLan,
    addresses: AddressChanges,
    policies: Policies,
    patterns: PatternChanges,
    /// Present in the seeds that use requests and live objects.
    service_rng: Option<Rng>,
    /// Present in the seeds that lower MTUs.
    mtu_rng: Option<Rng>,
    publishers: Vec<NodeKey>,
    topics: Vec<(NodeKey, TopicKey)>,
    subscriptions: Vec<(NodeKey, SubscriptionKey)>,
    /// What may still be published, which keeps a run short.
    bytes_left: usize,
    /// How many more stopped subscribers may be sent enough to hold their publisher back.
    bulk_left: usize,
}

impl RandomScenario {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let (sim, setup) = (Sim::new(rng.bits()), Setup::draw(&mut rng, seed));
        Self {
            sim,
            seed,
            addresses: AddressChanges::draw(seed, setup.profile),
            policies: Policies::draw(seed, setup.profile),
            patterns: PatternChanges::draw(seed),
            setup,
            bulk_left: 2,
            second_lan: SecondLan::draw(seed),
            service_rng: services::draw(seed),
            mtu_rng: mtu::draw(seed),
            bytes_left: rng.pick(&[50_000, 300_000, 300_000, 2_000_000]),
            rng,
            publishers: Vec::new(),
            topics: Vec::new(),
            subscriptions: Vec::new(),
        }
    }

    /// The `index`th of the scenarios with regions, which every fifth seed gives.
    pub fn regional(index: u64) -> Self {
        Self::new(index.saturating_mul(5).saturating_add(4))
    }

    /// A broken rule, or a panic in the protocol, is a failure.
    pub fn run(mut self) -> Result<Totals, Failure> {
        match catch_unwind(AssertUnwindSafe(|| self.run_steps())) {
            Ok(()) => Ok(self.sim.totals()),
            Err(panic) => Err(Failure::new(self.seed, self.sim.elapsed(), &*panic)),
        }
    }

    fn run_steps(&mut self) {
        self.set_up_network();
        let seed_node = self.start_nodes();
        self.change_mtu(0.7);
        for _ in 0..self.rng.within(20..=150) {
            self.step();
        }
        if self.setup.profile != FaultProfile::Calm {
            self.flood();
            self.wait();
        }
        seed_node.into_iter().for_each(|spec| self.restore_seed_node(spec));
        self.sim.finish();
    }

    fn set_up_network(&mut self) {
        let profile = self.setup.profile;
        self.sim.totals.count(match profile {
            FaultProfile::Calm => "seeds: calm",
            FaultProfile::Clean => "seeds: clean",
            FaultProfile::Mild => "seeds: mild",
            FaultProfile::Rough => "seeds: rough",
        });
        if profile == FaultProfile::Calm {
            self.sim.faults().forbid_overflow();
        }
        self.sim.faults().set_conditions(self.setup.conditions(&mut self.rng));
        if let Some(share) =
            self.setup.keys.attacked_share().filter(|_| profile.has_network_faults())
        {
            self.sim.faults().start_attacker(share);
        }
        self.set_up_second_lan();
    }

    /// Returns the seed node, if the scenario has one.
    fn start_nodes(&mut self) -> Option<NodeSpec> {
        let seed = self.setup.seed(&mut self.rng).map(|spec| self.second_lan.offer(spec));
        let seed = seed.map(|spec| self.policies.offer(spec));
        if let Some(spec) = seed.clone() {
            self.sim.totals.count("seeds: with a seed node");
            let node = self.sim.start(spec);
            self.assign_workload(node);
        }
        self.sim.totals.add("seeds: with regions", self.setup.regional.into());
        let nodes = match self.setup.regional {
            true => 5..=self.rng.pick(&[8, 12, 24]),
            false => 2..=self.rng.pick(&[3, 5, 9]),
        };
        for _ in 0..self.rng.within(nodes) {
            self.start_node();
        }
        seed
    }

    fn step(&mut self) {
        let profile = self.setup.profile;
        if profile == FaultProfile::Rough && self.rng.chance(0.1) {
            self.inject_fault();
        } else if profile == FaultProfile::Clean && self.rng.chance(0.06) {
            self.stop_subscriber();
        } else if profile.has_network_faults() && self.rng.chance(0.04) {
            self.disrupt_transport();
        } else {
            self.act_as_application();
        }
        self.change_patterns();
        self.disrupt_lan();
        self.change_addresses();
        self.change_mtu(0.05);
        self.use_services();
        self.wait();
    }

    /// Nodes that started while the seed node was gone can be found only once it is back.
    fn restore_seed_node(&mut self, seed: NodeSpec) {
        let at_seed =
            self.sim.running().find(|&node| Some(self.sim.spec(node).place()) == seed.place);
        match at_seed {
            Some(node) if self.sim.checkers.oracle.is_open(node) => return,
            Some(closing) => self.sim.faults().crash(closing),
            None => {}
        }
        self.sim.start(NodeSpec { seeds: vec![self.setup.seed_address], ..seed });
    }

    fn wait(&mut self) {
        let longest = match self.rng.below(40) {
            0 if self.setup.profile == FaultProfile::Rough => self.setup.timeout * 2,
            0..3 => millis(100),
            3..15 => millis(5),
            15..30 => micros(300),
            _ => return,
        };
        self.sim.run_for(self.rng.up_to(longest));
    }

    fn start_node(&mut self) {
        let spec = self.second_lan.offer(self.setup.spec(&mut self.rng));
        let node = self.sim.start(self.policies.offer(self.addresses.offer(spec)));
        self.assign_workload(node);
    }

    /// Gives a new node its first topics and subscriptions.
    fn assign_workload(&mut self, node: NodeKey) {
        let may_publish = self.setup.profile != FaultProfile::Calm
            && self.rng.chance(if self.setup.regional { 0.1 } else { 0.35 });
        if self.publishers.is_empty() || may_publish {
            self.publishers.push(node);
            (0..self.rng.below(4)).for_each(|_| self.create_topic(node));
        }
        if self.setup.regional {
            return self.join_a_region(node);
        }
        (0..self.rng.below(3)).for_each(|_| self.subscribe(node));
    }

    fn any_node(&mut self) -> Option<NodeKey> {
        self.rng.pick_any(self.sim.running().filter(|&node| self.sim.is_callable(node)))
    }
}
