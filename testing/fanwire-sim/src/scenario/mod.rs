//! A whole run that follows from one seed: its nodes, their work and their faults.

mod addresses;
mod faults;
mod keys;
mod mtu;
mod paths;
mod regions;
mod services;
mod setup;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::addresses::AddressChanges;
use self::paths::SecondNetwork;
use self::setup::{Climate, Setup};
use crate::campaign::Failure;
use crate::dice::Dice;
use crate::machine::Machine;
use crate::sim::{NodeKey, Sim, SubscriptionKey, TopicKey};
use crate::totals::Totals;
use crate::{micros, millis};

#[derive(Debug)]
pub struct Scenario {
    /// A test may sabotage this before the run.
    pub sim: Sim,
    seed: u64,
    dice: Dice,
    setup: Setup,
    second: SecondNetwork,
    addresses: AddressChanges,
    /// Of its own, so that requests and objects change only the seeds that have them.
    service_dice: Option<Dice>,
    /// For narrow paths, in the seeds that have them.
    mtu_dice: Option<Dice>,
    publishers: Vec<NodeKey>,
    topics: Vec<(NodeKey, TopicKey)>,
    subscriptions: Vec<(NodeKey, SubscriptionKey)>,
    /// What may still be published, which keeps a run short.
    bytes_left: usize,
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        Self::of_kind(seed, seed % 5 == 4)
    }

    /// One of those that every fifth seed gives: with regions, whose leaders the faults pick on.
    pub fn regional(index: u64) -> Self {
        Self::new(index.saturating_mul(5).saturating_add(4))
    }

    fn of_kind(seed: u64, regional: bool) -> Self {
        let mut dice = Dice::new(seed);
        let (sim, setup) = (Sim::new(dice.bits()), Setup::draw(&mut dice, regional));
        Self {
            sim,
            seed,
            addresses: AddressChanges::draw(seed, setup.climate),
            setup,
            second: SecondNetwork::draw(seed),
            service_dice: services::draw(seed),
            mtu_dice: mtu::draw(seed),
            bytes_left: dice.pick(&[50_000, 300_000, 300_000, 2_000_000]),
            dice,
            publishers: Vec::new(),
            topics: Vec::new(),
            subscriptions: Vec::new(),
        }
    }

    /// A broken rule, or a panic in the protocol, is a failure.
    pub fn run(mut self) -> Result<Totals, Failure> {
        match catch_unwind(AssertUnwindSafe(|| self.play())) {
            Ok(()) => Ok(self.sim.totals()),
            Err(panic) => Err(Failure::new(self.seed, self.sim.elapsed(), &*panic)),
        }
    }

    fn play(&mut self) {
        let climate = self.setup.climate;
        self.sim.totals.count(match climate {
            Climate::Calm => "seeds: calm",
            Climate::Mild => "seeds: mild",
            Climate::Rough => "seeds: rough",
        });
        self.sim.checker.overflow = (climate == Climate::Calm).then(Default::default);
        self.sim.set_weather(self.setup.weather(&mut self.dice));
        if let Some(share) = self.setup.keying.intrusion().filter(|_| climate != Climate::Calm) {
            self.sim.intrude(share);
        }
        self.set_second_weather();
        let seed = self.setup.seed(&mut self.dice).map(|machine| self.second.offer(machine));
        if let Some(machine) = seed.clone() {
            self.sim.totals.count("seeds: with a seed node");
            let node = self.sim.start(machine);
            self.employ(node);
        }
        self.sim.totals.add("seeds: with regions", self.setup.regional.into());
        let nodes = match self.setup.regional {
            true => 5..=self.dice.pick(&[8, 12, 24]),
            false => 2..=self.dice.pick(&[3, 5, 9]),
        };
        for _ in 0..self.dice.within(nodes) {
            self.start_node();
        }
        self.change_mtu(0.7);
        for _ in 0..self.dice.within(20..=150) {
            if climate == Climate::Rough && self.dice.chance(0.1) {
                self.strike();
            } else if climate != Climate::Calm && self.dice.chance(0.04) {
                self.upset_transport();
            } else {
                self.work();
            }
            self.upset_paths();
            self.upset_addresses();
            self.change_mtu(0.05);
            self.use_services();
            self.wait();
        }
        if climate != Climate::Calm {
            self.flood();
            self.wait();
        }
        seed.into_iter().for_each(|machine| self.restore(machine));
        self.sim.finish();
    }

    /// Nodes that came while the seed was gone can be found only once it is back.
    fn restore(&mut self, seed: Machine) {
        let at_seed = self.sim.running().find(|&node| Some(self.sim.place(node)) == seed.place);
        match at_seed {
            Some(node) if self.sim.checker.ledger.is_open(node) => return,
            Some(closing) => self.sim.crash(closing),
            None => {}
        }
        self.sim.start(seed);
    }

    fn wait(&mut self) {
        let longest = match self.dice.below(40) {
            0 if self.setup.climate == Climate::Rough => self.setup.patience * 2,
            0..3 => millis(100),
            3..15 => millis(5),
            15..30 => micros(300),
            _ => return,
        };
        self.sim.run_for(self.dice.up_to(longest));
    }

    fn start_node(&mut self) {
        let machine = self.second.offer(self.setup.machine(&mut self.dice));
        let node = self.sim.start(self.addresses.offer(machine));
        self.employ(node);
    }

    /// Gives a new node its first topics and subscriptions.
    fn employ(&mut self, node: NodeKey) {
        let may_publish = self.setup.climate != Climate::Calm
            && self.dice.chance(if self.setup.regional { 0.1 } else { 0.35 });
        if self.publishers.is_empty() || may_publish {
            self.publishers.push(node);
            (0..self.dice.below(4)).for_each(|_| self.create_topic(node));
        }
        if self.setup.regional {
            return self.join_a_region(node);
        }
        (0..self.dice.below(3)).for_each(|_| self.subscribe(node));
    }

    fn any_node(&mut self) -> Option<NodeKey> {
        self.dice.pick_any(self.sim.running().filter(|&node| self.sim.is_callable(node)))
    }
}
