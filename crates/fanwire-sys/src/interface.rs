//! Choosing a network interface by name, address or network.

mod kernel;

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsFd;

use kernel::Link;

/// An interface that was up when it was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// Its name, such as `eth0`.
    pub name: String,
    /// The kernel's number for it.
    pub index: u32,
    /// The address that was asked for, or else its primary one.
    pub address: Ipv4Addr,
    /// The length of that address's network prefix, in bits.
    pub prefix: u8,
    /// The largest IP packet that it carries, headers included.
    pub mtu: u32,
    /// Whether its traffic stays on this host.
    pub loopback: bool,
    /// Whether it has multicast turned on.
    pub multicast: bool,
}

/// Why no interface could be chosen.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum InterfaceError {
    #[error(
        "no interface matches `{spec}`; give the name, IPv4 address or network (CIDR) of one of \
         these: {existing}"
    )]
    NoMatch { spec: String, existing: String },
    #[error("`{spec}` matches several interfaces; give the name of one of these: {matches}")]
    Ambiguous { spec: String, matches: String },
    #[error("interface {name} is down; run `ip link set {name} up` or choose another")]
    Down { name: String },
    #[error(
        "interface {name} has no IPv4 address; run `ip address add ADDRESS/PREFIX dev {name}` or \
         choose another"
    )]
    NoAddress { name: String },
    #[error(
        "interface {name} has multicast turned off; run `ip link set {name} multicast on` or \
         choose another"
    )]
    NoMulticast { name: String },
    #[error("this host has no route to {address}; correct the address, or name an interface")]
    NoRoute { address: Ipv4Addr },
    #[error(
        "cannot ask the kernel about interfaces: {0}; check the limit on open files, and that any \
         sandbox allows AF_NETLINK and AF_INET sockets"
    )]
    Query(io::Error),
}

impl Interface {
    /// The interface that reaches this host only.
    pub fn loopback() -> Result<Self, InterfaceError> {
        Self::select("lo")
    }

    /// The interface with this name (`eth0`), with this address (`10.1.2.3`), or with an address
    /// in this network (`10.1.0.0/16`).
    /// It must be able to multicast.
    pub fn select(spec: &str) -> Result<Self, InterfaceError> {
        match Self::select_any(spec)? {
            Self { multicast: false, name, .. } => Err(InterfaceError::NoMulticast { name }),
            interface => Ok(interface),
        }
    }

    /// The interface by which the kernel would reach an address. Nothing is sent.
    pub fn towards(address: Ipv4Addr) -> Result<Self, InterfaceError> {
        let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).map_err(InterfaceError::Query)?;
        // Connecting only looks up the route, so any port will do.
        let source = probe.connect((address, 1)).and_then(|()| probe.local_addr());
        Self::select_any(&source.map_err(|_| InterfaceError::NoRoute { address })?.ip().to_string())
    }

    /// As [`select`](Self::select), whether or not it can multicast.
    pub fn select_any(spec: &str) -> Result<Self, InterfaceError> {
        let links = kernel::links().map_err(InterfaceError::Query)?;
        if let Some(link) = links.iter().find(|link| link.name == spec) {
            return Self::check(link, link.addresses.first());
        }
        let network = Network::parse(spec);
        let matches: Vec<_> = links
            .iter()
            .filter_map(|link| Some((link, network.as_ref()?.first_in(&link.addresses)?)))
            .collect();
        let spec = spec.to_owned();
        match matches[..] {
            [] => Err(InterfaceError::NoMatch { spec, existing: describe(links.iter()) }),
            [(link, address)] => Self::check(link, Some(address)),
            _ => {
                let matches = describe(matches.iter().map(|&(link, _)| link));
                Err(InterfaceError::Ambiguous { spec, matches })
            }
        }
    }

    /// Whether it is up, and has not been made anew. It asks through any open `socket`, and so
    /// needs neither memory nor a descriptor.
    pub fn is_still_up(&self, socket: impl AsFd) -> bool {
        let state = kernel::state_beside(socket.as_fd(), &self.name);
        state.is_ok_and(|state| state.up && state.index == self.index)
    }

    /// Whether the networks of the two overlap.
    pub fn shares_network_with(&self, other: &Self) -> bool {
        let differing = self.address.to_bits() ^ other.address.to_bits();
        differing.leading_zeros() >= u32::from(self.prefix.min(other.prefix))
    }

    fn check(link: &Link, address: Option<&(Ipv4Addr, u8)>) -> Result<Self, InterfaceError> {
        let state = kernel::state(&link.name).map_err(InterfaceError::Query)?;
        let name = link.name.clone();
        // Carrier is not demanded: it may follow in a moment, and sockets work without it.
        if !state.up {
            return Err(InterfaceError::Down { name });
        }
        let Some(&(address, prefix)) = address else {
            return Err(InterfaceError::NoAddress { name });
        };
        // Loopback carries multicast without the flag.
        let multicast = state.multicast || state.loopback;
        let (index, mtu, loopback) = (state.index, state.mtu, state.loopback);
        Ok(Self { name, index, address, prefix, mtu, loopback, multicast })
    }
}

/// A range of addresses; a bare address is a range of one.
struct Network {
    address: u32,
    mask: u32,
}

impl Network {
    fn parse(spec: &str) -> Option<Self> {
        let (address, prefix) = spec.split_once('/').unwrap_or((spec, "32"));
        let host_bits = 32_u32.checked_sub(prefix.parse().ok()?)?;
        let mask = u32::MAX.checked_shl(host_bits).unwrap_or(0);
        Some(Self { address: address.parse::<Ipv4Addr>().ok()?.to_bits(), mask })
    }

    fn first_in<'a>(&self, addresses: &'a [(Ipv4Addr, u8)]) -> Option<&'a (Ipv4Addr, u8)> {
        addresses.iter().find(|(address, _)| (address.to_bits() ^ self.address) & self.mask == 0)
    }
}

fn describe<'a>(links: impl Iterator<Item = &'a Link>) -> String {
    let describe_one = |Link { name, addresses }: &Link| {
        if addresses.is_empty() {
            return format!("{name} (no IPv4 address)");
        }
        let addresses: Vec<_> = addresses.iter().map(|(ip, bits)| format!("{ip}/{bits}")).collect();
        format!("{name} ({})", addresses.join(", "))
    };
    links.map(describe_one).collect::<Vec<_>>().join(", ")
}
