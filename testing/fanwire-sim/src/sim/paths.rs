//! The faults of a second network.

use std::time::Duration;

use fanwire_proto::Network as Side;

use super::{NodeKey, Sim};
use crate::network::Net;
use crate::weather::Weather;

impl Sim {
    /// [`Sim::set_weather`] and [`Sim::set_link`] are for the first network alone.
    pub fn set_second_weather(&mut self, weather: Weather) {
        self.note(|| format!("the second network has {weather:?}"));
        self.checker.excuses.lossy |= weather.loses_packets();
        self.network.second.weather = weather;
    }

    pub fn is_on_both_networks(&self, node: NodeKey) -> bool {
        self.config(node).redundant.is_some()
    }

    /// One network carries no UDP between two nodes for a while. That excuses nothing, except for
    /// as long as they have no other.
    pub fn cut_path(&mut self, net: Net, one: NodeKey, other: NodeKey, length: Duration) {
        self.note(|| {
            format!("the {net:?} network is cut between {one:?} and {other:?} for {length:?}")
        });
        self.totals.count("faults: paths cut");
        let has_two = self.is_on_both_networks(one) && self.is_on_both_networks(other);
        for (from, to) in [(one, other), (other, one)] {
            let apart = match (has_two, net) {
                (true, _) => self.network.second.cut_until(net.other(), (from, to)) - self.now,
                (false, Net::First) => length,
                (false, Net::Second) => Duration::ZERO,
            };
            self.checker.excuses.parted(from, to, apart.min(length));
            self.network.second.cut(net, (from, to), self.now + length);
        }
    }

    /// The sockets of one of a node's interfaces take nothing for a while.
    pub fn fill_sockets(&mut self, node: NodeKey, side: Side, length: Duration) {
        self.note(|| format!("{node:?} cannot send on {side:?} for {length:?}"));
        self.processes[node.0].sockets.full_until[side as usize] = self.now + length;
    }
}
