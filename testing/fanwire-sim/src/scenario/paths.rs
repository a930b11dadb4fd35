//! A second network, in some scenarios.

use fanwire_proto::Transport;

use super::Scenario;
use super::setup::Climate;
use crate::dice::Dice;
use crate::machine::Machine;
use crate::network::Net;
use crate::sim::NodeKey;
use crate::{micros, millis};

/// What a seed picks for the second network. It has dice of its own.
#[derive(Debug)]
pub(super) struct SecondNetwork {
    dice: Dice,
    /// The share of the nodes that could be on it which are.
    share: f64,
}

impl SecondNetwork {
    pub fn draw(seed: u64) -> Self {
        let mut dice = Dice::new(!seed);
        Self { share: dice.pick(&[0.0, 0.0, 0.0, 0.0, 0.7, 1.0]), dice }
    }

    /// The settings that a second network is refused with keep a node off it.
    pub fn offer(&mut self, mut machine: Machine) -> Machine {
        let may_join = machine.place.is_some_and(|place| !place.host_only)
            && machine.config.transport != Some(Transport::Tcp)
            && machine.config.advertise.is_none();
        if may_join && self.dice.chance(self.share) {
            machine.redundant_net = Some(self.dice.pick(&[Net::Second, Net::Second, Net::First]));
        }
        machine
    }
}

impl Scenario {
    pub(super) fn set_second_weather(&mut self) {
        let SecondNetwork { dice, share } = &mut self.second;
        if *share > 0.0 {
            self.sim.totals.count("seeds: with two networks");
            let mut weather = self.setup.weather(dice);
            weather.delay = dice.pick(&[weather.delay, micros(5), weather.delay + millis(3)]);
            self.sim.set_second_weather(weather);
        }
    }

    /// Now and then cuts one network between a node and the others that have both.
    pub(super) fn upset_paths(&mut self) {
        let SecondNetwork { dice, share } = &mut self.second;
        if *share == 0.0 || self.setup.climate == Climate::Calm || !dice.chance(0.05) {
            return;
        }
        let on_both = self.sim.running().filter(|&node| self.sim.is_on_both_networks(node));
        let on_both: Vec<NodeKey> = on_both.collect();
        let Some(&node) = dice.pick_any(on_both.iter()) else { return };
        let (net, length) = (dice.pick(&Net::BOTH), millis(dice.pick(&[2, 30, 1000, 8000])));
        let wait = dice.up_to(length * 3 / 2);
        for other in on_both.into_iter().filter(|&other| other != node) {
            self.sim.cut_path(net, node, other, length);
        }
        (0..4).for_each(|_| self.work());
        self.sim.run_for(wait);
    }
}
