//! Scenarios in which many subscribers share regions, and repair each other.

use fanwire_proto::{Repair, Transport};

use super::RandomScenario;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::network::node_spec::NodeSpec;

/// Few patterns, which overlap, so that there are several regions and each has several subscribers.
const INTERESTS: [&str; 8] = ["**", "**", "**", "a.**", "a.**", "b.**", "*.a", "*.c"];

/// Makes a node repair through its peers, if its transport allows.
pub(super) fn use_peers(spec: &mut NodeSpec, rng: &mut Rng) {
    if matches!(spec.config.transport, None | Some(Transport::Multicast)) {
        spec.config.repair = Repair::Peers;
        spec.config.replicas = rng.pick(&[1, 1, 2, 3, 5]);
        spec.config.token_interval = crate::millis(rng.pick(&[1, 10, 10, 50]));
    }
}

impl RandomScenario {
    pub(super) fn join_a_region(&mut self, node: NodeKey) {
        let (pattern, consumer) = (self.rng.pick(&INTERESTS), self.setup.consumer(&mut self.rng));
        self.subscriptions.push((node, self.sim.subscribe_as(node, &[pattern], consumer)));
    }

    /// The subscriber with the lowest id leads every token ring that it is in.
    pub(super) fn leader(&self) -> Option<NodeKey> {
        let subscribers = self.subscriptions.iter().map(|(node, _)| *node);
        let running = subscribers.filter(|&node| self.sim.running().any(|other| other == node));
        running.min_by_key(|&node| self.sim.node(node).id())
    }
}
