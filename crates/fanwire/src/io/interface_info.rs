//! A node's interface, as the application sees it.

use std::fmt;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use fanwire_sys::Interface;

/// The network interface that a node uses. It displays as `eth0 (10.77.0.1)`.
#[derive(Clone, Debug)]
pub struct InterfaceInfo(pub(crate) Interface);

impl InterfaceInfo {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The node's address on it, which is unspecified until it has had one.
    pub fn address(&self) -> IpAddr {
        self.0.address.into()
    }

    /// Whether it is loopback, so that nothing leaves this host.
    pub fn is_host_only(&self) -> bool {
        self.0.loopback
    }
}

impl fmt::Display for InterfaceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.has_address() {
            true => write!(f, "{} ({})", self.0.name, self.0.address),
            false => write!(f, "{} (no address yet)", self.0.name),
        }
    }
}

/// The interface that a node uses. Its earlier versions are kept, as the application may have
/// borrowed them.
#[derive(Debug)]
pub(crate) struct CurrentInterface {
    first: InterfaceVersion,
    current: AtomicUsize,
}

#[derive(Debug)]
struct InterfaceVersion {
    info: InterfaceInfo,
    next: OnceLock<Box<InterfaceVersion>>,
}

impl InterfaceVersion {
    fn new(interface: &Interface) -> Self {
        Self { info: InterfaceInfo(interface.clone()), next: OnceLock::new() }
    }
}

impl CurrentInterface {
    pub fn new(interface: &Interface) -> Self {
        Self { first: InterfaceVersion::new(interface), current: AtomicUsize::new(0) }
    }

    pub fn get(&self) -> &InterfaceInfo {
        let mut versions =
            std::iter::successors(Some(&self.first), |version| Some(version.next.get()?));
        &versions.nth(self.current.load(Ordering::Acquire)).unwrap_or(&self.first).info
    }

    /// Reuses an earlier version with the same name and address, so that only a new pair takes
    /// memory.
    pub fn set(&self, new: &Interface) {
        let (mut version, mut index) = (&self.first, 0);
        while (version.info.name(), version.info.0.address) != (&new.name, new.address) {
            (version, index) =
                (version.next.get_or_init(|| Box::new(InterfaceVersion::new(new))), index + 1);
        }
        self.current.store(index, Ordering::Release);
    }
}
