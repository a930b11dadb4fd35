//! The path test between two hosts.
//!
//! In each round the [`Probe`] sends one request by unicast and one by multicast. The [`Listener`]
//! answers the first to arrive, by unicast and by multicast, and says which requests of the last
//! rounds it got. So each of the four legs is measured apart, as long as one leg works in each
//! direction.

mod checks;
mod codec;
mod listener;
mod loss_bursts;
mod probe;
mod responder;
mod rounds;
mod wire;

use std::io;
use std::net::{SocketAddr, SocketAddrV4, ToSocketAddrs};

use fanwire_sys::{Interface, InterfaceError};

pub use listener::Listener;
pub use loss_bursts::LossSummary;
pub use probe::{Probe, ProbeResult};

use crate::Setup;

/// The listener's UDP port, unless the setting `port` gives another.
pub const DEFAULT_PORT: u16 = 7642;

#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error(transparent)]
    Interface(#[from] InterfaceError),
    #[error(
        "cannot probe {host}: {reason}; give the name or IPv4 address of one host, and :PORT if \
         the listener's is not the usual one"
    )]
    Host { host: String, reason: String },
    #[error(
        "there is no route to {0} through an interface that can multicast; check the address, \
         and `ip route`"
    )]
    NoRoute(SocketAddrV4),
    #[error(
        "cannot listen on UDP port {port}: {cause}; choose another with --port, and probe HOST:PORT"
    )]
    Port { port: u16, cause: io::Error },
    #[error("cannot join {group} on {interface}: {cause}; run `fanwire doctor` on this host")]
    Join { group: SocketAddrV4, interface: String, cause: io::Error },
    #[error("cannot use a UDP socket: {0}; check the limit on open files, and any sandbox")]
    Socket(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Via {
    Unicast,
    Multicast,
}

/// One of the four ways that a packet of the test can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Leg {
    via: Via,
    /// Whether the leg runs from the probe to the listener.
    is_out: bool,
}

const LEGS: [Leg; 4] = [
    Leg { via: Via::Unicast, is_out: true },
    Leg { via: Via::Multicast, is_out: true },
    Leg { via: Via::Unicast, is_out: false },
    Leg { via: Via::Multicast, is_out: false },
];

impl Leg {
    fn index(self) -> usize {
        self.via as usize + if self.is_out { 0 } else { 2 }
    }

    fn id(self) -> &'static str {
        ["unicast-out", "multicast-out", "unicast-back", "multicast-back"][self.index()]
    }

    /// The leg in words, such as "multicast from 10.0.0.2".
    fn describe(self, host: SocketAddrV4) -> String {
        let via = ["unicast", "multicast"][self.via as usize];
        format!("{via} {} {}", if self.is_out { "to" } else { "from" }, host.ip())
    }
}

/// A group and port such as a lane might use, so that the same rules of the network apply to it.
fn test_group(setup: &Setup) -> SocketAddrV4 {
    SocketAddrV4::new(setup.groups.lane(DEFAULT_PORT.into()), setup.data_port)
}

fn join(group: SocketAddrV4, interface: &Interface) -> Result<fanwire_sys::UdpSocket, PathError> {
    let refused = |cause| PathError::Join { group, interface: interface.name.clone(), cause };
    crate::net::open(group, interface, 1).map_err(refused)
}

fn port(setup: &Setup) -> u16 {
    if setup.port == 0 { DEFAULT_PORT } else { setup.port }
}

fn resolve(host: &str, default_port: u16) -> Result<SocketAddrV4, PathError> {
    let refuse = |reason: String| PathError::Host { host: host.into(), reason };
    let found = match host.split(':').count() {
        2 => host.to_socket_addrs(),
        _ => (host, default_port).to_socket_addrs(),
    };
    let ipv4 = found.map_err(|error| refuse(error.to_string()))?.find_map(|one| match one {
        SocketAddr::V4(address) => Some(address),
        SocketAddr::V6(_) => None,
    });
    let address = ipv4.ok_or_else(|| refuse("it has no IPv4 address".into()))?;
    if is_one_host(address) { Ok(address) } else { Err(refuse("that is no host and port".into())) }
}

fn is_one_host(address: SocketAddrV4) -> bool {
    let ip = address.ip();
    !(ip.is_multicast() || ip.is_broadcast() || ip.is_unspecified() || address.port() == 0)
}
