//! A second LAN, in a third of the scenarios.

use fanwire_proto::Transport;

use super::RandomScenario;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::network::datagram::Lan;
use crate::network::node_spec::NodeSpec;
use crate::{micros, millis};

#[derive(Debug)]
pub(super) struct SecondLan {
    rng: Rng,
    /// The share of the eligible nodes that are on the second LAN too.
    share: f64,
}

impl SecondLan {
    pub fn draw(seed: u64) -> Self {
        let mut rng = Rng::new(!seed);
        Self { share: rng.pick(&[0.0, 0.0, 0.0, 0.0, 0.7, 1.0]), rng }
    }

    /// Puts some nodes on both LANs, unless their settings rule a redundant network out.
    pub fn offer(&mut self, mut spec: NodeSpec) -> NodeSpec {
        let may_join = spec.place.is_some_and(|place| !place.host_only)
            && spec.config.transport != Some(Transport::Tcp)
            && spec.config.advertise.is_none();
        if may_join && self.rng.chance(self.share) {
            spec.redundant_lan = Some(self.rng.pick(&[Lan::Second, Lan::Second, Lan::First]));
        }
        spec
    }
}

impl RandomScenario {
    pub(super) fn set_up_second_lan(&mut self) {
        let SecondLan { rng, share } = &mut self.second_lan;
        if *share > 0.0 {
            self.sim.totals.count("seeds: with two networks");
            let mut conditions = self.setup.conditions(rng);
            conditions.delay =
                rng.pick(&[conditions.delay, micros(5), conditions.delay + millis(3)]);
            self.sim.faults().set_lan_conditions(Lan::Second, conditions);
        }
    }

    /// Now and then fails one LAN between a node and the others that have both.
    pub(super) fn disrupt_lan(&mut self) {
        let SecondLan { rng, share } = &mut self.second_lan;
        if *share == 0.0 || !self.setup.profile.has_network_faults() || !rng.chance(0.05) {
            return;
        }
        let on_both =
            self.sim.running().filter(|&node| self.sim.spec(node).redundant_lan.is_some());
        let on_both: Vec<NodeKey> = on_both.collect();
        let Some(&node) = rng.pick_any(on_both.iter()) else { return };
        let (lan, length) = (rng.pick(&Lan::BOTH), millis(rng.pick(&[2, 30, 1000, 8000])));
        let wait = rng.up_to(length * 3 / 2);
        for other in on_both.into_iter().filter(|&other| other != node) {
            self.sim.faults().fail_lan(lan, node, other, length);
        }
        (0..4).for_each(|_| self.act_as_application());
        self.sim.run_for(wait);
    }
}
