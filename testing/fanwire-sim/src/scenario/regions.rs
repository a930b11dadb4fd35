//! Scenarios in which many subscribers share regions, and repair each other.

use fanwire_proto::{Repair, Transport};

use super::Scenario;
use crate::dice::Dice;
use crate::machine::Machine;
use crate::sim::NodeKey;

/// Few patterns, which overlap, so that there are several regions and each has several members.
const INTERESTS: [&str; 8] = ["**", "**", "**", "a.**", "a.**", "b.**", "*.a", "*.c"];

/// Makes a node repair through its peers, if its transport allows.
pub(super) fn use_peers(machine: &mut Machine, dice: &mut Dice) {
    if matches!(machine.config.transport, None | Some(Transport::Multicast)) {
        machine.config.repair = Repair::Peers;
        machine.config.replicas = dice.pick(&[1, 1, 2, 3, 5]);
        machine.config.token_interval = crate::millis(dice.pick(&[1, 10, 10, 50]));
    }
}

impl Scenario {
    pub(super) fn join_a_region(&mut self, node: NodeKey) {
        let (pattern, reader) = (self.dice.pick(&INTERESTS), self.setup.reader(&mut self.dice));
        self.subscriptions.push((node, self.sim.subscribe_as(node, &[pattern], reader)));
    }

    /// The subscriber with the lowest id leads every ring that it is in.
    pub(super) fn leader(&self) -> Option<NodeKey> {
        let subscribers = self.subscriptions.iter().map(|(node, _)| *node);
        let running = subscribers.filter(|&node| self.sim.running().any(|other| other == node));
        running.min_by_key(|&node| self.sim.node(node).id())
    }
}
