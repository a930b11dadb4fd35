//! The routes that packets take, and the trait through which a node uses its sockets.

use std::net::SocketAddr;

use super::ring::{RingOffer, RingSize, RingWriter};
use crate::base::ids::{LinkId, NodeId};
use crate::wire::Beacon;

/// Where packets go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Another node's own socket. Such packets must leave from this node's own socket.
    Unicast(SocketAddr),
    /// A lane's group.
    Group(SocketAddr),
    /// The beacon group, which every node has joined, this one included.
    Beacon,
    /// The node at the other end of a connection. Packets arrive whole and in order, or the link
    /// breaks.
    Link(LinkId),
}

/// How a packet reached this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Unicast,
    Multicast,
    Tcp(LinkId),
    /// A connection to a process of the same user on this host.
    Local(LinkId),
}

impl Via {
    pub fn link(self) -> Option<LinkId> {
        if let Self::Tcp(link) | Self::Local(link) = self { Some(link) } else { None }
    }
}

/// The kind of socket over which a subscriber talks to a publisher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransportKind {
    Udp,
    Tcp,
    /// A Unix socket, with rings in shared memory for the data.
    Local,
}

/// Where a packet came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PacketSource {
    pub address: SocketAddr,
    pub via: Via,
}

impl PacketSource {
    /// Where a beacon's sender is to be answered. Only a unicast beacon is sure to come from that
    /// port.
    pub fn own_socket(self, beacon: &Beacon<'_>) -> SocketAddr {
        let port = if self.via == Via::Unicast { self.address.port() } else { beacon.port };
        SocketAddr::new(self.address.ip(), port)
    }

    pub fn route(self) -> Route {
        self.via.link().map_or(Route::Unicast(self.address), Route::Link)
    }
}

/// What path MTU discovery has found.
pub(crate) trait PathLimits {
    /// The largest datagram to send to a node or a group, if the path to it is narrow.
    fn limit(&self, address: SocketAddr) -> Option<usize>;
}

/// The other end of a new link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dial {
    Tcp(SocketAddr),
    Local(NodeId),
}

/// Why there is no link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DialError {
    /// No process on this host is that node.
    NotHere,
    /// Try again soon.
    Busy,
    Failed(String),
}

/// The sockets, links and rings of a node. The runtime and the simulator each implement it.
pub trait TransportIo {
    /// Sends a prefix of `packets` and returns its length. A short count means that the socket
    /// is full, and that the node should be run again when it is not.
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize;
    /// As `send`, on network B. Only a node that has two networks calls it.
    fn send_redundant(&mut self, _route: Route, packets: &[&[u8]]) -> usize {
        packets.len()
    }
    /// Starts to receive a group, on each network. Joins are counted: each is undone by one
    /// `leave`.
    fn join(&mut self, group: SocketAddr);
    fn leave(&mut self, group: SocketAddr);
    /// A TCP link may be used at once. If it then fails to connect, it is hung up like any other.
    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError>;
    /// Closes a link, which the node is not told of again.
    fn hang_up(&mut self, link: LinkId);
    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String>;
    /// Gives the node at the other end a reader of a ring that `open_ring` made, from record
    /// `first` on. The reader arrives before any packet that is sent on the link later.
    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String>;
}
