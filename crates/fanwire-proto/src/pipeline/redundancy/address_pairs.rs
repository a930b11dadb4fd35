//! The two addresses of each node that is on both networks.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::network::Network;
use crate::transport::{PacketSource, Via};
use crate::wire::Beacon;

/// A node's addresses on this node's networks A and B.
pub(crate) type Addresses = [SocketAddr; 2];

/// Each pair is listed under both of its addresses. A pair outlasts its node's silence, as a
/// partition may heal on either network.
#[derive(Debug, Default)]
pub(crate) struct AddressPairs {
    pairs: BTreeMap<SocketAddr, (NodeId, Addresses)>,
}

fn is_a_host(address: &SocketAddr) -> bool {
    let ip = address.ip();
    !(ip.is_multicast() || ip.is_loopback() || ip.is_unspecified())
}

impl AddressPairs {
    pub fn find(&self, address: SocketAddr) -> Option<Addresses> {
        self.pairs.get(&address).map(|&(_, addresses)| addresses)
    }

    pub fn canonical(&self, address: SocketAddr) -> SocketAddr {
        self.find(address).map_or(address, |[first, _]| first)
    }

    /// Returns the sender's addresses, if it has two. The addresses in a beacon are of no
    /// use if the beacon comes from neither, as through address translation.
    pub fn learn(
        &mut self,
        node: NodeId,
        from: PacketSource,
        network: Network,
        beacon: &Beacon<'_>,
        is_present: impl Fn(NodeId) -> bool,
    ) -> Option<Addresses> {
        let given = beacon.redundant.map(|second| [beacon.address, second]);
        let given = given.filter(|given| {
            given[0] != given[1] && given.contains(&from.address) && given.iter().all(is_a_host)
        });
        let Some(mut addresses) = given else {
            self.remove(from.address);
            return None;
        };
        if addresses[network as usize] != from.address {
            addresses.reverse();
        }
        // While an interface is down, a host may route its unicast through the other one.
        if let Some(&(listed, known)) = self.pairs.get(&from.address)
            && listed == node
            && (known == addresses
                || (from.via == Via::Unicast && known == [addresses[1], addresses[0]]))
        {
            return Some(known);
        }
        addresses.into_iter().for_each(|address| self.remove(address));
        if self.pairs.len() >= 2 * MAX_PEERS {
            self.pairs.retain(|_, (node, _)| is_present(*node));
        }
        (self.pairs.len() < 2 * MAX_PEERS).then(|| {
            self.pairs.extend(addresses.map(|address| (address, (node, addresses))));
            addresses
        })
    }

    fn remove(&mut self, address: SocketAddr) {
        for address in self.find(address).into_iter().flatten() {
            self.pairs.remove(&address);
        }
    }
}
