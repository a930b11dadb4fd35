//! Addresses and ports that change under running nodes. Neither excuses anything.

use fanwire_proto::Via;

use super::Sim;
use crate::base::keys::NodeKey;
use crate::network::Lan;
use crate::seconds;

impl Sim {
    /// The node's host gets a new address on one network, and its old one reaches nobody.
    pub fn renumber(&mut self, node: NodeKey, net: Lan) {
        let host = self.place(node).host;
        let leases = self.leases.entry(host).or_default();
        leases[net as usize] += 1;
        let (leases, now) = (*leases, self.now);
        self.totals.count("faults: new addresses");
        let is_affected = |&node: &NodeKey| {
            let place = self.place(node);
            place.host == host && !place.host_only
        };
        for node in self.running().filter(is_affected).collect::<Vec<_>>() {
            let spec = &mut self.processes[node.0].spec;
            let before = (spec.config.interface, spec.config.redundant);
            spec.leases = leases;
            spec.plug_in();
            self.network.readdress(node, spec);
            let (interface, redundant) = (spec.config.interface, spec.config.redundant);
            if (interface, redundant) != before {
                self.trace(|| format!("{node:?} is now at {interface} and {redundant:?}"));
                self.processes[node.0].has_new_address = true;
                self.wake(node, now);
            }
            if net == Lan::First {
                self.silence_connections(node);
            }
        }
    }

    pub fn is_translated(&self, node: NodeKey) -> bool {
        self.processes[node.0].spec.rewritten_port.is_some()
    }

    /// A translator gives the node's UDP another port, and the node is not told.
    pub fn rewrite_port(&mut self, node: NodeKey, port: u16) {
        self.trace(|| format!("{node:?} is now seen at port {port}"));
        self.totals.count("faults: new ports");
        self.checkers.oracle.nodes[node.0].ports.insert(port);
        let spec = &mut self.processes[node.0].spec;
        spec.rewritten_port = Some(port);
        self.network.readdress(node, spec);
    }

    /// The node's TCP connections carry nothing more. Its kernel and the others' notice only when
    /// they time out.
    fn silence_connections(&mut self, node: NodeKey) {
        let tcp = self.links.of(node).filter(|(_, end)| matches!(end.via, Via::Tcp(_)));
        let broken = tcp.filter(|(_, end)| !end.source.ip().is_loopback());
        for end in broken.flat_map(|(id, end)| [(node, id), end.far]).collect::<Vec<_>>() {
            let timeout = self.config(end.0).node_timeout.max(seconds(1));
            self.links.sever(self.now, end, self.now + timeout);
        }
    }
}
