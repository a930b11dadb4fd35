//! The description of a simulated node: its settings, its host and its place on the network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use fanwire_proto::{Config, Network, Transport};

use super::datagram::{Hop, Lan};
use crate::micros;

pub(super) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Where a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub host: u16,
    pub port: u16,
    /// The node is bound to loopback, so only nodes of its own host can find it.
    pub host_only: bool,
}

impl Placement {
    /// The host's address on a LAN, after it has been renumbered there this many times.
    fn host_address(&self, lan: Lan, renumberings: u8) -> IpAddr {
        let [high, low] = self.host.to_be_bytes();
        Ipv4Addr::new(10, renumberings.wrapping_mul(2) + lan as u8, high, low).into()
    }

    /// The host that has or had an address, on either LAN or forwarded; `None` for loopback.
    pub(crate) fn host_of(address: IpAddr) -> Option<u16> {
        let IpAddr::V4(ip) = address else { return None };
        let [.., high, low] = ip.octets();
        (!ip.is_loopback()).then_some(u16::from_be_bytes([high, low]))
    }

    /// The node's address on the first LAN or on loopback, until its host is renumbered.
    pub fn address(&self) -> SocketAddr {
        let ip = if self.host_only { LOOPBACK } else { self.host_address(Lan::First, 0) };
        SocketAddr::new(ip, self.port)
    }

    /// The node's address on the second LAN, until its host is renumbered.
    pub fn second_address(&self) -> SocketAddr {
        (self.host_address(Lan::Second, 0), self.port).into()
    }

    /// An address for the node to advertise, from which both UDP and TCP are forwarded to it.
    pub fn forwarded_address(&self) -> SocketAddr {
        let [high, low] = self.host.to_be_bytes();
        (Ipv4Addr::new(172, 16, high, low), self.port).into()
    }
}

/// Which ways multicast passes between a node and other hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Multicast {
    BothWays,
    Outward,
    Inward,
    NoWay,
}

impl Multicast {
    /// Whether this node's multicast passes to a node on another host.
    pub(crate) fn reaches(self, receiver: Self) -> bool {
        matches!(self, Self::BothWays | Self::Outward)
            && matches!(receiver, Self::BothWays | Self::Inward)
    }
}

#[derive(Clone, Debug)]
pub struct NodeSpec {
    /// The interface and port are taken from `place`. If the node advertises an address, other
    /// hosts can connect to it only there.
    pub config: Config,
    /// `None` puts the node on the first LAN, on a host of its own.
    pub place: Option<Placement>,
    pub multicast: Multicast,
    /// For a node on both LANs: the LAN that is its network B.
    pub redundant_lan: Option<Lan>,
    /// How often the host has been given a new address, on each LAN. The simulator sets this.
    pub renumberings: [u8; 2],
    pub seeds: Vec<SocketAddr>,
    /// For a node behind a NAT: the port at which other hosts see and answer its UDP.
    pub nat_port: Option<u16>,
    /// Only processes of one user share memory.
    pub user: u32,
    /// The longest that the process takes to wake.
    pub wake_latency: Duration,
    /// The duty cycle skips `Node::run` whenever the node says that it is idle.
    pub caller_driven: bool,
    /// The bytes that each direction of a link to the node holds.
    pub link_buffer: usize,
    /// The most bytes that one of the node's rings gets.
    pub ring_memory: usize,
    /// In bits a second. Datagrams leave one after another, from a queue that drops none.
    pub uplink: Option<u64>,
}

impl From<Config> for NodeSpec {
    fn from(config: Config) -> Self {
        Self {
            config,
            place: None,
            multicast: Multicast::BothWays,
            redundant_lan: None,
            renumberings: [0; 2],
            seeds: Vec::new(),
            nat_port: None,
            user: 0,
            wake_latency: micros(10),
            caller_driven: false,
            link_buffer: 256 << 10,
            ring_memory: usize::MAX,
            uplink: None,
        }
    }
}

impl NodeSpec {
    /// Panics unless the node has been started.
    pub fn place(&self) -> Placement {
        self.place.expect("a started node has a place")
    }

    pub(super) fn host_address(&self, lan: Lan) -> IpAddr {
        self.place().host_address(lan, self.renumberings[lan as usize])
    }

    /// The node's present address, on the first LAN or on loopback.
    pub fn address(&self) -> SocketAddr {
        let place = self.place();
        let ip = if place.host_only { LOOPBACK } else { self.host_address(Lan::First) };
        SocketAddr::new(ip, place.port)
    }

    /// Sets the node's interfaces to the addresses of a host that was renumbered this often.
    pub(super) fn assign_addresses(&mut self, renumberings: [u8; 2]) {
        self.renumberings = renumberings;
        let (first, second) = (self.address().ip(), self.host_address(Lan::Second));
        (self.config.interface, self.config.redundant) = match self.redundant_lan {
            None => (first, None),
            Some(Lan::Second) => (first, Some(second)),
            Some(Lan::First) => (second, Some(first)),
        };
    }

    /// Whether a hop reaches the node's sockets on its network A or on its network B.
    pub(crate) fn network_of(&self, hop: &Hop) -> Network {
        let is_redundant = self.redundant_lan == Some(hop.lan()) && !hop.source.ip().is_loopback();
        if is_redundant { Network::B } else { Network::A }
    }

    pub(crate) fn shares_host_with(&self, other: &Self) -> bool {
        self.place().host == other.place().host
    }

    pub(crate) fn listens_locally(&self) -> bool {
        self.config.transport.map_or(self.config.shares_memory, |own| own == Transport::Shm)
    }

    pub(super) fn listens_on_tcp(&self) -> bool {
        self.config.transport.is_none_or(|own| own == Transport::Tcp)
    }

    fn can_decrypt(&self, sender: &Self) -> bool {
        let key_id = sender.config.key_id();
        self.config.keys.as_ref().map_or(key_id == 0, |keys| keys.ids().any(|id| id == key_id))
    }

    /// Whether this node's messages are owed to the subscriptions of `subscriber`.
    pub(crate) fn serves(&self, subscriber: &Self) -> bool {
        let local = self.shares_host_with(subscriber);
        let transports_agree = match (self.config.transport, subscriber.config.transport) {
            (Some(own), Some(asked)) if own != asked => false,
            (Some(Transport::Shm), _) | (_, Some(Transport::Shm)) => {
                local && self.listens_locally() && self.user == subscriber.user
            }
            _ => true,
        };
        transports_agree
            && self.can_decrypt(subscriber)
            && subscriber.can_decrypt(self)
            && self.config.domain == subscriber.config.domain
            && (local || !(self.place().host_only || subscriber.place().host_only))
    }
}
