//! A node to be started, where it runs, and whom that lets it reach.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use fanwire_proto::{Config, Route, Transport};

use super::Lan;
use crate::micros;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Where a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub host: u16,
    pub port: u16,
    /// It is bound to loopback, so only nodes of its own host can find it.
    pub host_only: bool,
}

impl Placement {
    /// The host's address on a network, after this many new leases there.
    pub(crate) fn host_address(&self, net: Lan, leases: u8) -> IpAddr {
        let [high, low] = self.host.to_be_bytes();
        Ipv4Addr::new(10, leases.wrapping_mul(2) + net as u8, high, low).into()
    }

    /// Where a node here is until its host gets a new lease.
    pub fn address(&self) -> SocketAddr {
        let ip = if self.host_only { LOOPBACK } else { self.host_address(Lan::First, 0) };
        SocketAddr::new(ip, self.port)
    }

    /// An address for a node here to advertise, from which both UDP and TCP are forwarded to it.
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

#[derive(Clone, Debug)]
pub struct NodeSpec {
    /// Its interface and port are taken from `place`. If it advertises an address, other hosts
    /// can connect to it only there.
    pub config: Config,
    /// `None` for a networked host of its own.
    pub place: Option<Placement>,
    pub multicast: Multicast,
    /// If it is on both networks: the one that it names as redundant.
    pub redundant_lan: Option<Lan>,
    /// How often its host has been given a new address, on each network.
    pub leases: [u8; 2],
    pub seeds: Vec<SocketAddr>,
    /// Its UDP reaches other hosts from this port, and is answered there.
    pub rewritten_port: Option<u16>,
    /// Only processes of one user share memory.
    pub user: u32,
    /// The longest that it takes to wake.
    pub wake_latency: Duration,
    /// Its turns end early when the node says that it is at rest.
    pub caller_driven: bool,
    /// The bytes that each direction of a link to it holds.
    pub link_buffer: usize,
    /// The most bytes that one of its rings gets.
    pub ring_memory: usize,
    /// In bits a second. Its datagrams leave one after another, from a queue that drops none.
    pub uplink: Option<u64>,
}

impl From<Config> for NodeSpec {
    fn from(config: Config) -> Self {
        Self {
            config,
            place: None,
            multicast: Multicast::BothWays,
            redundant_lan: None,
            leases: [0; 2],
            seeds: Vec::new(),
            rewritten_port: None,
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
    pub(crate) fn place(&self) -> Placement {
        self.place.expect("a started node has a place")
    }

    pub(crate) fn host_address(&self, net: Lan) -> IpAddr {
        self.place().host_address(net, self.leases[net as usize])
    }

    /// Where it is now, on the first network or on loopback.
    pub fn address(&self) -> SocketAddr {
        let place = self.place();
        let ip = if place.host_only { LOOPBACK } else { self.host_address(Lan::First) };
        SocketAddr::new(ip, place.port)
    }

    pub(crate) fn shares_host_with(&self, other: &Self) -> bool {
        self.place().host == other.place().host
    }

    pub(crate) fn listens_locally(&self) -> bool {
        self.config.transport.map_or(self.config.shares_memory, |own| own == Transport::Shm)
    }

    pub(crate) fn listens_on_tcp(&self) -> bool {
        self.config.transport.is_none_or(|own| own == Transport::Tcp)
    }

    fn reads(&self, other: &Self) -> bool {
        let sealed_with = other.config.key_id();
        self.config
            .keys
            .as_ref()
            .map_or(sealed_with == 0, |keys| keys.ids().any(|id| id == sealed_with))
    }

    /// Whether its messages are owed to the other's subscriptions.
    pub(crate) fn serves(&self, other: &Self) -> bool {
        let local = self.shares_host_with(other);
        let agree = match (self.config.transport, other.config.transport) {
            (Some(own), Some(asked)) if own != asked => false,
            (Some(Transport::Shm), _) | (_, Some(Transport::Shm)) => {
                local && self.listens_locally() && self.user == other.user
            }
            _ => true,
        };
        agree
            && self.reads(other)
            && other.reads(self)
            && self.config.domain == other.config.domain
            && (local || !(self.place().host_only || other.place().host_only))
    }

    pub(crate) fn source_port(&self, other: &Self) -> u16 {
        self.rewritten_port.filter(|_| !self.shares_host_with(other)).unwrap_or(self.place().port)
    }

    /// The source addresses under which a packet from here reaches `other`. A node on a network
    /// beacons on loopback too, so its own host hears it twice.
    pub(crate) fn sources(&self, route: Route, other: &Self) -> [Option<IpAddr>; 2] {
        let (from, to) = (self.place(), other.place());
        let (local, networked) = (from.host == to.host, !from.host_only && !to.host_only);
        let multicasts = matches!(self.multicast, Multicast::BothWays | Multicast::Outward)
            && matches!(other.multicast, Multicast::BothWays | Multicast::Inward);
        let (by_network, by_loopback) = match route {
            Route::Beacon => (networked && (local || multicasts), local),
            Route::Group(_) => {
                (networked && (local || multicasts), local && from.host_only && to.host_only)
            }
            Route::Unicast(address) if address.port() == to.port => {
                let is_its_own = address == other.address();
                let on_loopback = address.ip() == LOOPBACK || (from.host_only && is_its_own);
                let is_forwarded = Some(address) == other.config.advertise;
                (networked && (is_its_own || is_forwarded), local && on_loopback)
            }
            Route::Unicast(address) if Some(address.port()) == other.rewritten_port => {
                (networked && address.ip() == other.host_address(Lan::First), false)
            }
            Route::Unicast(_) | Route::Link(_) => (false, false),
        };
        [by_network.then(|| self.host_address(Lan::First)), by_loopback.then_some(LOOPBACK)]
    }
}
