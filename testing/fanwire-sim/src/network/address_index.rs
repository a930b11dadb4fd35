//! Narrows down whom a packet may reach, so that a unicast costs no more among a thousand nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fanwire_proto::Route;

use super::datagram::Lan;
use super::node_spec::NodeSpec;
use crate::base::keys::NodeKey;

/// Each list of nodes is sorted.
#[derive(Debug, Default)]
pub(super) struct AddressIndex {
    all: Vec<NodeKey>,
    by_address: BTreeMap<IpAddr, Vec<NodeKey>>,
}

fn insert_sorted(nodes: &mut Vec<NodeKey>, node: NodeKey) {
    if let Err(index) = nodes.binary_search(&node) {
        nodes.insert(index, node);
    }
}

impl AddressIndex {
    /// Lists a node under its present addresses. It stays a candidate for its earlier addresses,
    /// which routing then rejects.
    pub fn add(&mut self, node: NodeKey, spec: &NodeSpec) {
        insert_sorted(&mut self.all, node);
        let advertised = spec.config.advertise.map(|address| address.ip());
        for ip in Lan::BOTH.map(|lan| spec.host_address(lan)).into_iter().chain(advertised) {
            insert_sorted(self.by_address.entry(ip).or_default(), node);
        }
    }

    pub fn candidates(&self, route: Route) -> &[NodeKey] {
        match route {
            Route::Unicast(to) if !to.ip().is_loopback() => {
                self.by_address.get(&to.ip()).map_or(&[], Vec::as_slice)
            }
            _ => &self.all,
        }
    }
}
