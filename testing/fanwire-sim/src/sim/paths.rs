//! The faults of a second network.

use std::time::Duration;

use fanwire_proto::Network as Side;

use super::Sim;
use crate::base::keys::NodeKey;
use crate::network::Lan;
use crate::network::conditions::NetworkConditions;

impl Sim {
    /// [`Sim::set_conditions`] and [`Sim::set_conditions_to`] are for the first network alone.
    pub fn set_second_lan_conditions(&mut self, conditions: NetworkConditions) {
        self.trace(|| format!("the second network has {conditions:?}"));
        self.checkers.fault_history.lossy |= conditions.loses_packets();
        self.network.second.conditions = conditions;
    }

    pub fn is_on_both_networks(&self, node: NodeKey) -> bool {
        self.config(node).redundant.is_some()
    }

    /// One network carries no UDP between two nodes for a while. That excuses nothing, except for
    /// as long as they have no other.
    pub fn fail_lan(&mut self, net: Lan, one: NodeKey, other: NodeKey, length: Duration) {
        self.trace(|| {
            format!("the {net:?} network is cut between {one:?} and {other:?} for {length:?}")
        });
        self.totals.count("faults: paths cut");
        let has_two = self.is_on_both_networks(one) && self.is_on_both_networks(other);
        for (from, to) in [(one, other), (other, one)] {
            let apart = match (has_two, net) {
                (true, _) => self.network.second.cut_until(net.other(), (from, to)) - self.now,
                (false, Lan::First) => length,
                (false, Lan::Second) => Duration::ZERO,
            };
            self.checkers.fault_history.parted(from, to, apart.min(length));
            self.network.second.cut(net, (from, to), self.now + length);
        }
    }

    /// The sockets of one of a node's interfaces take nothing for a while.
    pub fn fill_sockets(&mut self, node: NodeKey, side: Side, length: Duration) {
        self.trace(|| format!("{node:?} cannot send on {side:?} for {length:?}"));
        self.processes[node.0].sockets.full_until[side as usize] = self.now + length;
    }
}
