//! A second network, in some scenarios.

use fanwire_proto::Transport;

use super::RandomScenario;
use super::setup::FaultProfile;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::network::Lan;
use crate::network::node_spec::NodeSpec;
use crate::{micros, millis};

/// What a seed picks for the second network. It has dice of its own.
#[derive(Debug)]
pub(super) struct SecondNetwork {
    rng: Rng,
    /// The share of the nodes that could be on it which are.
    share: f64,
}

impl SecondNetwork {
    pub fn draw(seed: u64) -> Self {
        let mut rng = Rng::new(!seed);
        Self { share: rng.pick(&[0.0, 0.0, 0.0, 0.0, 0.7, 1.0]), rng }
    }

    /// The settings that a second network is refused with keep a node off it.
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
    pub(super) fn set_second_lan_conditions(&mut self) {
        let SecondNetwork { rng, share } = &mut self.second;
        if *share > 0.0 {
            self.sim.totals.count("seeds: with two networks");
            let mut conditions = self.setup.conditions(rng);
            conditions.delay =
                rng.pick(&[conditions.delay, micros(5), conditions.delay + millis(3)]);
            self.sim.set_second_lan_conditions(conditions);
        }
    }

    /// Now and then cuts one network between a node and the others that have both.
    pub(super) fn upset_paths(&mut self) {
        let SecondNetwork { rng, share } = &mut self.second;
        if *share == 0.0 || self.setup.profile == FaultProfile::Calm || !rng.chance(0.05) {
            return;
        }
        let on_both = self.sim.running().filter(|&node| self.sim.is_on_both_networks(node));
        let on_both: Vec<NodeKey> = on_both.collect();
        let Some(&node) = rng.pick_any(on_both.iter()) else { return };
        let (net, length) = (rng.pick(&Lan::BOTH), millis(rng.pick(&[2, 30, 1000, 8000])));
        let wait = rng.up_to(length * 3 / 2);
        for other in on_both.into_iter().filter(|&other| other != node) {
            self.sim.fail_lan(net, node, other, length);
        }
        (0..4).for_each(|_| self.work());
        self.sim.run_for(wait);
    }
}
