//! Choosing a network interface by name, address or subnet, and following it through changes.
//!
//! An interface is *awaited* if it has been chosen but has no address yet. This module uses only
//! `syscall`.

mod events;
mod kernel;
pub mod nic;

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

pub use self::events::InterfaceEvents;
use self::kernel::{Address, Device, DeviceState};

/// An interface, as it was when it was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The interface's name, such as `eth0`.
    pub name: String,
    /// The kernel's index for the interface.
    pub index: u32,
    /// The address that was asked for, or else the primary address. It is unspecified while the
    /// interface is awaited.
    pub address: Ipv4Addr,
    /// The length of that address's network prefix, in bits.
    pub prefix: u8,
    /// The largest IP packet that the interface carries, headers included.
    pub mtu: u32,
    /// Whether the interface's traffic stays on this host.
    pub loopback: bool,
    /// Whether multicast is turned on.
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

    /// As [`select`](Self::select), but the interface need not be able to multicast.
    pub fn select_any(spec: &str) -> Result<Self, InterfaceError> {
        let devices = kernel::devices().map_err(InterfaceError::Query)?;
        let mut matches: Vec<_> =
            addresses(&devices).filter(|found| is_named(spec, *found)).collect();
        matches.dedup_by_key(|(device, _)| &device.name);
        let (named, spec) = (devices.iter().find(|device| device.name == spec), spec.to_owned());
        match (&matches[..], named) {
            ([], Some(device)) => Self::check(device, None),
            ([], None) => Err(InterfaceError::NoMatch { spec, existing: describe(devices.iter()) }),
            (&[(device, address)], _) => Self::check(device, Some(address)),
            _ => {
                let matches = describe(matches.iter().map(|&(device, _)| device));
                Err(InterfaceError::Ambiguous { spec, matches })
            }
        }
    }

    /// As [`select_any`](Self::select_any), but an interface that may get an address later is
    /// chosen too, and awaited. A name must exist. An address or a network that matches nothing is
    /// awaited only if some interface has no address.
    pub fn select_or_await(spec: &str) -> Result<Self, InterfaceError> {
        match Self::select_any(spec) {
            Err(InterfaceError::Down { name } | InterfaceError::NoAddress { name }) => {
                let state = kernel::state(&name).map_err(InterfaceError::Query)?;
                Ok(Self::new(name, &state, None))
            }
            Err(InterfaceError::NoMatch { .. })
                if Cidr::parse(spec).is_some() && Self::any_awaits_an_address() =>
            {
                Ok(Self::awaited(spec))
            }
            found => found,
        }
    }

    /// Stands in for an interface that is not known yet.
    pub fn awaited(name: &str) -> Self {
        let (index, mtu) = (0, u16::MAX.into());
        let state = DeviceState { index, mtu, up: false, loopback: false, multicast: true };
        Self::new(name.into(), &state, None)
    }

    /// Whether some interface has no address yet and may be given one. Ports of bridges and bonds
    /// never get an address.
    pub fn any_awaits_an_address() -> bool {
        let may_get_one = |device: &Device| {
            let state = kernel::state(&device.name).ok().filter(|state| !state.loopback);
            state.is_some_and(|state| match device.addresses.is_empty() {
                true => (state.up || state.multicast) && !kernel::has_master(state.index),
                false => !state.up,
            })
        };
        kernel::devices().is_ok_and(|devices| devices.iter().any(may_get_one))
    }

    /// Each address of each interface that is up.
    pub fn all() -> Result<Vec<Self>, InterfaceError> {
        let devices = kernel::devices().map_err(InterfaceError::Query)?;
        Self::usable(addresses(&devices))
    }

    /// The present state of this interface, which `spec` selected, or `None` while the interface is
    /// gone or has no address. The old address is preferred. If `spec` is a bare address that has
    /// gone, another address of the same interface is taken.
    pub fn reselect(&self, spec: &str) -> Result<Option<Self>, InterfaceError> {
        let devices = kernel::devices().map_err(InterfaceError::Query)?;
        let mut found = Self::usable(addresses(&devices).filter(|found| is_named(spec, *found)))?;
        if found.is_empty() {
            let is_successor = |(device, address): &(&Device, &Address)| match Cidr::parse(spec) {
                // The interface has been created again under another name.
                None => address.ip == self.address,
                Some(network) => network.mask == u32::MAX && device.name == self.name,
            };
            found = Self::usable(addresses(&devices).filter(is_successor))?;
        }
        Ok(found.into_iter().min_by_key(|new| (new.address != self.address, new.name != self.name)))
    }

    /// False while the interface is awaited.
    pub fn has_address(&self) -> bool {
        !self.address.is_unspecified()
    }

    /// Whether an address lies in this interface's subnet.
    pub fn is_on_link(&self, address: Ipv4Addr) -> bool {
        self.shares_network_with(&Self { name: String::new(), address, prefix: 32, ..*self })
    }

    /// Whether the subnets of the two interfaces overlap.
    pub fn shares_network_with(&self, other: &Self) -> bool {
        let differing = self.address.to_bits() ^ other.address.to_bits();
        differing.leading_zeros() >= u32::from(self.prefix.min(other.prefix))
    }

    fn new(name: String, state: &DeviceState, address: Option<&Address>) -> Self {
        let (address, prefix) = address.map_or((Ipv4Addr::UNSPECIFIED, 32), |a| (a.ip, a.prefix));
        // Loopback carries multicast without the flag.
        let multicast = state.multicast || state.loopback;
        let (index, mtu, loopback) = (state.index, state.mtu, state.loopback);
        Self { name, index, address, prefix, mtu, loopback, multicast }
    }

    fn check(device: &Device, address: Option<&Address>) -> Result<Self, InterfaceError> {
        let state = kernel::state(&device.name).map_err(InterfaceError::Query)?;
        let name = device.name.clone();
        // Carrier is not demanded: it may follow in a moment, and sockets work without it.
        match address {
            _ if !state.up => Err(InterfaceError::Down { name }),
            None => Err(InterfaceError::NoAddress { name }),
            Some(_) => Ok(Self::new(name, &state, address)),
        }
    }

    fn usable<'a>(
        found: impl Iterator<Item = (&'a Device, &'a Address)>,
    ) -> Result<Vec<Self>, InterfaceError> {
        let checked = found.map(|(device, address)| Self::check(device, Some(address)));
        checked.filter(|result| !matches!(result, Err(InterfaceError::Down { .. }))).collect()
    }
}

fn addresses(devices: &[Device]) -> impl Iterator<Item = (&Device, &Address)> {
    devices.iter().flat_map(|device| device.addresses.iter().map(move |address| (device, address)))
}

fn is_named(spec: &str, (device, address): (&Device, &Address)) -> bool {
    device.name == spec
        || address.label == spec
        || Cidr::parse(spec).is_some_and(|network| network.contains(address.ip))
}

/// A range of addresses; a bare address is a range of one.
struct Cidr {
    address: u32,
    mask: u32,
}

impl Cidr {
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

fn describe<'a>(devices: impl Iterator<Item = &'a Device>) -> String {
    let describe_one = |Device { name, addresses }: &Device| {
        if addresses.is_empty() {
            return format!("{name} (no IPv4 address)");
        }
        let addresses: Vec<_> =
            addresses.iter().map(|a| format!("{}/{}", a.ip, a.prefix)).collect();
        format!("{name} ({})", addresses.join(", "))
    };
    devices.map(describe_one).collect::<Vec<_>>().join(", ")
}
