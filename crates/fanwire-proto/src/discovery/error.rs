//! Why finding no other node does not show that there is none.

use std::fmt;
use std::net::SocketAddr;

/// The most addresses that a message names.
const SHOWN: usize = 8;

/// Why a node has not been able to look for other nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiscoveryError {
    /// The node's interface has never had an address, or there has never been a route to a peer.
    NoAddress,
    /// No name in the setting `peer`, other than this node's own, has been resolved.
    PeersUnresolved,
    /// No node of this domain has ever answered at these addresses of the setting `peer`.
    PeersSilent(Vec<SocketAddr>),
    /// etcd has never answered.
    EtcdSilent,
    /// etcd lists other nodes at these addresses, and none of them has ever answered.
    RegisteredSilent(Vec<SocketAddr>),
}

impl fmt::Display for DiscoveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |addresses: &[SocketAddr]| {
            addresses.iter().take(SHOWN).map(SocketAddr::to_string).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::NoAddress => f.write_str(
                "it has had no address on its network; bring the interface up with one, or correct \
                 the setting `interface`",
            ),
            Self::PeersUnresolved => f.write_str(
                "a name in the setting `peer` has not been resolved; correct it, or check DNS",
            ),
            Self::PeersSilent(seeds) => write!(
                f,
                "no peer has answered at {}; check that a node runs there with that `port`, an \
                 `interface`, this domain and this key, and that UDP reaches it",
                list(seeds)
            ),
            Self::EtcdSilent => {
                f.write_str("etcd has not answered; check the cluster and the `etcd` settings")
            }
            Self::RegisteredSilent(nodes) => write!(
                f,
                "the nodes that etcd lists have not answered at {}; check that UDP reaches them",
                list(nodes)
            ),
        }
    }
}

impl std::error::Error for DiscoveryError {}
