//! Choosing a network interface by name, address or network.

mod events;
mod kernel;

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

pub use self::events::InterfaceEvents;
use self::kernel::{Address, Link, LinkState};

/// An interface, as it was when it was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// Its name, such as `eth0`.
    pub name: String,
    /// The kernel's number for it.
    pub index: u32,
    /// The address that was asked for, or else its primary one; unspecified while it is awaited.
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
        let mut matches: Vec<_> =
            addresses(&links).filter(|found| is_named(spec, *found)).collect();
        matches.dedup_by_key(|(link, _)| &link.name);
        let (named, spec) = (links.iter().find(|link| link.name == spec), spec.to_owned());
        match (&matches[..], named) {
            ([], Some(link)) => Self::check(link, None),
            ([], None) => Err(InterfaceError::NoMatch { spec, existing: describe(links.iter()) }),
            (&[(link, address)], _) => Self::check(link, Some(address)),
            _ => {
                let matches = describe(matches.iter().map(|&(link, _)| link));
                Err(InterfaceError::Ambiguous { spec, matches })
            }
        }
    }

    /// As [`select_any`](Self::select_any), but an interface that may yet get an address is chosen
    /// with the unspecified one. A name must exist. An address or a network that matches nothing
    /// is awaited only if some interface is without an address.
    pub fn select_or_await(spec: &str) -> Result<Self, InterfaceError> {
        match Self::select_any(spec) {
            Err(InterfaceError::Down { name } | InterfaceError::NoAddress { name }) => {
                let state = kernel::state(&name).map_err(InterfaceError::Query)?;
                Ok(Self::new(name, &state, None))
            }
            Err(InterfaceError::NoMatch { .. })
                if Network::parse(spec).is_some() && Self::any_awaits_an_address() =>
            {
                Ok(Self::awaited(spec))
            }
            found => found,
        }
    }

    /// Stands in for an interface that is not known yet.
    pub fn awaited(name: &str) -> Self {
        let (index, mtu) = (0, u16::MAX.into());
        let state = LinkState { index, mtu, up: false, loopback: false, multicast: true };
        Self::new(name.into(), &state, None)
    }

    /// Whether some interface has no address and may be given one, as a port of a bridge or a bond
    /// is not.
    pub fn any_awaits_an_address() -> bool {
        let may_get_one = |link: &Link| {
            let state = kernel::state(&link.name).ok().filter(|state| !state.loopback);
            state.is_some_and(|state| match link.addresses.is_empty() {
                true => (state.up || state.multicast) && !kernel::has_master(state.index),
                false => !state.up,
            })
        };
        kernel::links().is_ok_and(|links| links.iter().any(may_get_one))
    }

    /// Each address of each interface that is up.
    pub fn all() -> Result<Vec<Self>, InterfaceError> {
        let links = kernel::links().map_err(InterfaceError::Query)?;
        Self::usable(addresses(&links))
    }

    /// What has become of this interface, which `spec` chose; `None` while it is gone or has no
    /// address. It keeps its address if it can, and one that was chosen by a bare address takes
    /// another of the same interface while it lacks that one.
    pub fn reselect(&self, spec: &str) -> Result<Option<Self>, InterfaceError> {
        let links = kernel::links().map_err(InterfaceError::Query)?;
        let mut found = Self::usable(addresses(&links).filter(|found| is_named(spec, *found)))?;
        if found.is_empty() {
            let is_successor = |(link, address): &(&Link, &Address)| match Network::parse(spec) {
                // It has been made anew under another name.
                None => address.ip == self.address,
                Some(network) => network.mask == u32::MAX && link.name == self.name,
            };
            found = Self::usable(addresses(&links).filter(is_successor))?;
        }
        Ok(found.into_iter().min_by_key(|new| (new.address != self.address, new.name != self.name)))
    }

    /// False while it is awaited.
    pub fn has_address(&self) -> bool {
        !self.address.is_unspecified()
    }

    /// Whether an address lies in its network.
    pub fn is_on_link(&self, address: Ipv4Addr) -> bool {
        self.shares_network_with(&Self { name: String::new(), address, prefix: 32, ..*self })
    }

    /// Whether the networks of the two overlap.
    pub fn shares_network_with(&self, other: &Self) -> bool {
        let differing = self.address.to_bits() ^ other.address.to_bits();
        differing.leading_zeros() >= u32::from(self.prefix.min(other.prefix))
    }

    fn new(name: String, state: &LinkState, address: Option<&Address>) -> Self {
        let (address, prefix) = address.map_or((Ipv4Addr::UNSPECIFIED, 32), |a| (a.ip, a.prefix));
        // Loopback carries multicast without the flag.
        let multicast = state.multicast || state.loopback;
        let (index, mtu, loopback) = (state.index, state.mtu, state.loopback);
        Self { name, index, address, prefix, mtu, loopback, multicast }
    }

    fn check(link: &Link, address: Option<&Address>) -> Result<Self, InterfaceError> {
        let state = kernel::state(&link.name).map_err(InterfaceError::Query)?;
        let name = link.name.clone();
        // Carrier is not demanded: it may follow in a moment, and sockets work without it.
        match address {
            _ if !state.up => Err(InterfaceError::Down { name }),
            None => Err(InterfaceError::NoAddress { name }),
            Some(_) => Ok(Self::new(name, &state, address)),
        }
    }

    fn usable<'a>(
        found: impl Iterator<Item = (&'a Link, &'a Address)>,
    ) -> Result<Vec<Self>, InterfaceError> {
        let checked = found.map(|(link, address)| Self::check(link, Some(address)));
        checked.filter(|result| !matches!(result, Err(InterfaceError::Down { .. }))).collect()
    }
}

fn addresses(links: &[Link]) -> impl Iterator<Item = (&Link, &Address)> {
    links.iter().flat_map(|link| link.addresses.iter().map(move |address| (link, address)))
}

fn is_named(spec: &str, (link, address): (&Link, &Address)) -> bool {
    link.name == spec
        || address.label == spec
        || Network::parse(spec).is_some_and(|network| network.contains(address.ip))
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

    fn contains(&self, address: Ipv4Addr) -> bool {
        (address.to_bits() ^ self.address) & self.mask == 0
    }
}

fn describe<'a>(links: impl Iterator<Item = &'a Link>) -> String {
    let describe_one = |Link { name, addresses }: &Link| {
        if addresses.is_empty() {
            return format!("{name} (no IPv4 address)");
        }
        let addresses: Vec<_> =
            addresses.iter().map(|a| format!("{}/{}", a.ip, a.prefix)).collect();
        format!("{name} ({})", addresses.join(", "))
    };
    links.map(describe_one).collect::<Vec<_>>().join(", ")
}
