//! Packets in flight.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use fanwire_proto::wire::Packet;
use fanwire_proto::{Route, Time, Via};

use crate::base::keys::NodeKey;

/// One of the two simulated networks. A node may use either as its network A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lan {
    /// Every node that is not bound to loopback is on this LAN.
    First,
    Second,
}

impl Lan {
    pub const BOTH: [Self; 2] = [Self::First, Self::Second];

    pub(super) fn of(address: IpAddr) -> Self {
        let is_second =
            matches!(address, IpAddr::V4(ip) if matches!(ip.octets(), [10, n, ..] if n % 2 == 1));
        if is_second { Self::Second } else { Self::First }
    }

    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::First { Self::Second } else { Self::First }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendReason {
    Original,
    /// A retransmission by the lane's publisher.
    Repair,
    /// A retransmission by another subscriber of the lane.
    PeerRepair,
    /// A stale duplicate that the network makes, and no node sent.
    Replay,
    /// The copy for the sender's network B.
    RedundantCopy,
}

/// A packet as it left a node.
#[derive(Clone, Debug)]
pub struct Datagram {
    pub sent_at: Time,
    pub from: NodeKey,
    pub route: Route,
    pub bytes: Rc<[u8]>,
    /// The decrypted form of `reassembled` or `bytes`, if the sender has a key.
    pub plaintext: Option<Rc<[u8]>>,
    /// On the last segment of a larger datagram: that whole datagram.
    pub reassembled: Option<Rc<[u8]>>,
    pub reason: SendReason,
}

impl Datagram {
    /// The bytes that the protocol sees, after reassembly and decryption.
    pub fn plain(&self) -> &[u8] {
        self.plaintext.as_ref().or(self.reassembled.as_ref()).unwrap_or(&self.bytes)
    }

    pub fn packet(&self) -> Option<Packet<'_>> {
        Packet::decode(self.plain()).ok().map(|(_, packet)| packet)
    }

    /// How a UDP datagram reaches its receivers.
    pub(crate) fn via(&self) -> Via {
        if matches!(self.route, Route::Unicast(_)) { Via::Unicast } else { Via::Multicast }
    }
}

/// One copy of a datagram, on its way to one node.
#[derive(Clone, Debug)]
pub struct Hop {
    pub datagram: Datagram,
    pub to: NodeKey,
    pub(crate) source: SocketAddr,
}

impl Hop {
    pub fn lan(&self) -> Lan {
        Lan::of(self.source.ip())
    }
}
