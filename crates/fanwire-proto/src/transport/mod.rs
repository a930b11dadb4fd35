//! The two edges of a node: the transports and the application's queues.

pub(crate) mod amplification;
mod line_progress;
pub(crate) mod ring;

use std::net::SocketAddr;

pub(crate) use self::line_progress::{HighWater, LineProgress};
use self::ring::{RingOffer, RingSize, RingWriter};
use crate::base::ids::{LinkId, NodeId};
use crate::base::limits::BASE_PACKET;
use crate::discovery::AmplificationLimit;
use crate::telemetry::Telemetry;
use crate::wire::{Beacon, Header, Packet};

/// Where packets go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// One node's own socket. These must leave from this node's own socket.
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
#[derive(Clone, Copy, Debug)]
pub(crate) struct PacketSource {
    pub address: SocketAddr,
    pub via: Via,
}

impl PacketSource {
    /// Where a beacon's sender is to be answered. Only unicast is sure to leave from there.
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

/// The network, as a node's machines see it.
pub trait TransportIo {
    /// Sends a prefix of `packets` and returns its length. A short count means that the socket
    /// is full, and that the node should be run again when it is not.
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize;
    /// As `send`, on network B. Only a node that has two networks calls it.
    fn send_redundant(&mut self, _route: Route, packets: &[&[u8]]) -> usize {
        packets.len()
    }
    /// Starts to receive a group, on each network. Joins are counted: each is undone by one `leave`.
    fn join(&mut self, group: SocketAddr);
    fn leave(&mut self, group: SocketAddr);
    /// A TCP link may be used at once. If it then fails to connect, it is hung up like any other.
    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError>;
    /// Closes a link, which the node is not told of again.
    fn hang_up(&mut self, link: LinkId);
    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String>;
    /// Gives the node at the other end a reader of a ring that this wire opened, from record
    /// `first` on. That arrives before any packet that is sent on the link later.
    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String>;
}

/// The wire, with what is needed to write a control packet on it.
pub(crate) struct TxContext<'a> {
    pub io: &'a mut dyn TransportIo,
    pub header: Header,
    pub scratch: &'a mut Vec<u8>,
    pub telemetry: &'a mut Telemetry,
    pub amplification: &'a mut AmplificationLimit,
}

impl TxContext<'_> {
    /// Control packets are all repeated by timers, so one that meets a full socket is let go.
    pub fn send(&mut self, route: Route, packet: &Packet<'_>) {
        self.try_send(route, packet);
    }

    /// Returns whether the wire took the packet.
    pub fn try_send(&mut self, route: Route, packet: &Packet<'_>) -> bool {
        self.encode(packet);
        self.transmit(route, packet)
    }

    /// For a packet that neither answers another nor belongs to a session, and so may go to an
    /// address that a forger has named.
    pub fn send_unasked(&mut self, route: Route, packet: &Packet<'_>) {
        self.encode(packet);
        if !matches!(route, Route::Unicast(to) if !self.can_send(to, self.scratch.len())) {
            self.transmit(route, packet);
        }
    }

    /// Returns whether the address may be sent this many bytes. If not, it is asked for proof.
    pub fn can_send(&mut self, to: SocketAddr, bytes: usize) -> bool {
        let is_allowed = self.amplification.spend(to, bytes);
        if !is_allowed && let Some(trial) = self.amplification.begin_validation(to) {
            self.send(Route::Unicast(to), &Packet::Query(trial));
        }
        is_allowed
    }

    /// As `send`, for a packet that may be too large for its path, and that nobody asks for again.
    pub fn send_checking_mtu(&mut self, route: Route, packet: &Packet<'_>) {
        self.send(route, packet);
        if let (Route::Unicast(to), true) = (route, self.scratch.len() > BASE_PACKET) {
            self.telemetry.mtu_checks.routine(to);
        }
    }

    /// As `try_send`, with zeros up to `size`.
    pub fn send_padded(&mut self, route: Route, packet: &Packet<'_>, size: usize) -> bool {
        self.encode(packet);
        self.scratch.resize(size.max(self.scratch.len()), 0);
        self.transmit(route, packet)
    }

    #[inline]
    fn encode(&mut self, packet: &Packet<'_>) {
        self.scratch.clear();
        packet.encode(self.header, self.scratch);
    }

    #[inline]
    fn transmit(&mut self, route: Route, packet: &Packet<'_>) -> bool {
        let sent = self.io.send(route, &[self.scratch]) as u64;
        if packet.is_discovery() {
            self.telemetry.counters.discovery_packets_sent += sent;
        } else {
            self.telemetry.counters.control_packets_sent += sent;
        }
        sent > 0
    }
}
