//! Addresses and ports that change, in half of the scenarios with network faults.

use super::RandomScenario;
use super::setup::{FaultProfile, SEED};
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::network::datagram::Lan;
use crate::network::node_spec::NodeSpec;

/// Whether and how often a scenario changes addresses.
#[derive(Debug)]
pub(super) struct AddressChanges {
    rng: Rng,
    /// The chance of a change at each step.
    chance: f64,
    next_port: u16,
}

impl AddressChanges {
    pub fn draw(seed: u64, profile: FaultProfile) -> Self {
        let mut rng = Rng::new(seed ^ 0xADD2_E55E);
        let chance =
            if profile.has_network_faults() { rng.pick(&[0.0, 0.0, 0.02, 0.05]) } else { 0.0 };
        Self { rng, chance, next_port: 50_000 }
    }

    fn new_port(&mut self) -> u16 {
        self.next_port += 1;
        self.next_port
    }

    /// Puts some nodes behind a NAT. A node on both LANs would lose its redundancy there.
    pub fn offer(&mut self, mut spec: NodeSpec) -> NodeSpec {
        let may_be_translated =
            spec.redundant_lan.is_none() && spec.place.is_some_and(|place| !place.host_only);
        if self.chance > 0.0 && may_be_translated && self.rng.chance(0.4) {
            spec.nat_port = Some(self.new_port());
        }
        spec
    }
}

impl RandomScenario {
    pub(super) fn change_addresses(&mut self) {
        let AddressChanges { rng, chance, .. } = &mut self.addresses;
        if !rng.chance(*chance) {
            return;
        }
        let networked = self.sim.running().filter(|&node| !self.sim.spec(node).place().host_only);
        let Some(node) = rng.pick_any(networked) else { return };
        let (lan, wait) = (rng.pick(&[Lan::First, Lan::First, Lan::Second]), rng.chance(0.5));
        let length = rng.up_to(self.setup.timeout);
        if self.sim.spec(node).nat_port.is_some() && rng.chance(0.7) {
            self.sim.faults().rebind_nat(node, self.addresses.new_port());
        } else {
            let is_on_both = self.sim.spec(node).redundant_lan.is_some();
            self.sim.faults().renumber(node, if is_on_both { lan } else { Lan::First });
            if self.setup.needs_seed() && self.sim.spec(node).place().host == SEED.host {
                self.follow_seed_host(node);
            }
        }
        let has_key = self.sim.config(node).keys.is_some();
        self.sim.totals.add("faults: new addresses or ports under a key", has_key.into());
        (0..4).for_each(|_| self.act_as_application());
        if wait {
            self.sim.run_for(length);
        }
    }

    /// The settings name the seed node by a name, which follows its host at once. `node` is on
    /// that host.
    fn follow_seed_host(&mut self, node: NodeKey) {
        self.sim.totals.count("faults: new addresses of the seed node");
        self.setup.seed_address.set_ip(self.sim.spec(node).address().ip());
        self.sim.faults().resolve_seed(self.setup.seed_address);
    }
}
