//! Names each descriptor that a node reads.

use fanwire_proto::Network;

/// Sockets that are ready together are read in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SocketId {
    /// The socket at this index in a network's pool for lanes' groups.
    Group(u32, Network),
    Unicast(Network),
    /// The one descriptor behind which all TCP and Unix connections wait.
    Links,
    /// The socket that sends to lanes' groups.
    Multicast(Network),
    Beacons(Network),
}

impl SocketId {
    #[inline]
    pub fn network(self) -> Network {
        match self {
            Self::Group(_, network)
            | Self::Unicast(network)
            | Self::Multicast(network)
            | Self::Beacons(network) => network,
            Self::Links => Network::A,
        }
    }
}
