//! Addresses and ports that change, in half of the scenarios that are not calm.

use super::Scenario;
use super::setup::{Climate, SEED};
use crate::dice::Dice;
use crate::machine::Machine;
use crate::network::Net;

/// What a seed picks for its addresses. It has dice of its own.
#[derive(Debug)]
pub(super) struct AddressChanges {
    dice: Dice,
    /// The chance of a change at each step.
    chance: f64,
    next_port: u16,
}

impl AddressChanges {
    pub fn draw(seed: u64, climate: Climate) -> Self {
        let mut dice = Dice::new(seed ^ 0xADD2_E55E);
        let chance =
            if climate == Climate::Calm { 0.0 } else { dice.pick(&[0.0, 0.0, 0.02, 0.05]) };
        Self { dice, chance, next_port: 50_000 }
    }

    fn new_port(&mut self) -> u16 {
        self.next_port += 1;
        self.next_port
    }

    /// Puts some nodes behind a translator. One on two networks would lose its redundancy there.
    pub fn offer(&mut self, mut machine: Machine) -> Machine {
        let may_be_translated =
            machine.redundant_net.is_none() && machine.place.is_some_and(|place| !place.host_only);
        if self.chance > 0.0 && may_be_translated && self.dice.chance(0.4) {
            machine.rewritten_port = Some(self.new_port());
        }
        machine
    }
}

impl Scenario {
    pub(super) fn upset_addresses(&mut self) {
        let AddressChanges { dice, chance, .. } = &mut self.addresses;
        if !dice.chance(*chance) {
            return;
        }
        let networked = self.sim.running().filter(|&node| !self.sim.place(node).host_only);
        let Some(node) = dice.pick_any(networked) else { return };
        // The settings name the seed by its address.
        let is_fixed = self.setup.needs_seed() && self.sim.place(node).host == SEED.host;
        let (net, wait) = (dice.pick(&[Net::First, Net::First, Net::Second]), dice.chance(0.5));
        let length = dice.up_to(self.setup.patience);
        if self.sim.is_translated(node) && (is_fixed || dice.chance(0.7)) {
            self.sim.rewrite_port(node, self.addresses.new_port());
        } else if !is_fixed {
            self.sim
                .renumber(node, if self.sim.is_on_both_networks(node) { net } else { Net::First });
        }
        let has_key = self.sim.config(node).keys.is_some();
        self.sim.totals.add("faults: new addresses or ports under a key", has_key.into());
        (0..4).for_each(|_| self.work());
        if wait {
            self.sim.run_for(length);
        }
    }
}
