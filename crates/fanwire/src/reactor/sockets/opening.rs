//! Opens a node's sockets.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire_proto::{NodeId, RingSize};
use fanwire_sys::{
    Batching, GroupSockets, Interface, JoinError, Listener, SocketOptions, TcpOptions, UdpSocket,
};

use super::attachment::Attachments;
use super::redundant::Redundant;
use super::{Favourite, Sockets};
use crate::error::{Error, Result};
use crate::reactor::links::{Links, local_name, rings};
use crate::{Settings, Transport};

/// A few segmented sends. More would only add delay in front of the interface.
const SEND_BUFFER: usize = 512 << 10;

/// A free UDP port may be taken for TCP, and then another is tried.
const PORT_TRIES: usize = 32;

fn batching(settings: &Settings) -> Batching {
    match settings.batching {
        crate::Batching::Offload => Batching::Offload,
        crate::Batching::Mmsg => Batching::Mmsg,
        crate::Batching::None => Batching::None,
    }
}

fn port_failure(protocol: &str, port: u16, setting: &str, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied => {
            let remedy = format!("{cause}; choose another with the setting `{setting}`");
            Error::io(format!("use {protocol} port {port}"))(io::Error::new(cause.kind(), remedy))
        }
        _ => Error::io(format!("open a {protocol} socket"))(cause),
    }
}

fn open(options: SocketOptions<'_>, setting: &str) -> Result<UdpSocket> {
    UdpSocket::open(&options)
        .map_err(|cause| port_failure("UDP", options.bind.port(), setting, cause))
}

/// The node's own socket, and a listener on the same port.
fn open_with_listener(
    options: SocketOptions<'_>,
    tcp: &TcpOptions,
) -> Result<(UdpSocket, Listener)> {
    let mut tries = if options.bind.port() == 0 { PORT_TRIES } else { 1 };
    loop {
        let own = open(options, "port")?;
        tries -= 1;
        match Listener::tcp(SocketAddrV4::new(*options.bind.ip(), own.local_port()), tcp) {
            Ok(listener) => return Ok((own, listener)),
            Err(cause) if tries > 0 && cause.kind() == io::ErrorKind::AddrInUse => {}
            Err(cause) => return Err(port_failure("TCP", own.local_port(), "port", cause)),
        }
    }
}

/// With `auto`, a host that cannot share memory just does not.
fn local_listener(settings: &Settings, id: NodeId) -> Result<Option<Listener>> {
    match settings.transport {
        Transport::Auto if settings.shares_memory() => Ok(Listener::local(&local_name(id)).ok()),
        Transport::Shm => {
            let trial = rings::open(RingSize::within(settings.memory), 0);
            let listener = trial.and_then(|_| Listener::local(&local_name(id)));
            listener.map(Some).map_err(Error::io("set up shared memory"))
        }
        _ => Ok(None),
    }
}

fn join(socket: &UdpSocket, group: Ipv4Addr, interface: &Interface) -> Result<()> {
    socket.join(group, interface).map_err(|error| {
        Error::io(format!("join the beacon group {group} on {}", interface.name))(match error {
            JoinError::Io(cause) => cause,
            JoinError::Full => {
                io::Error::other("too many groups; raise net.ipv4.igmp_max_memberships")
            }
        })
    })
}

fn options<'a>(
    settings: &Settings,
    interface: &'a Interface,
    address: Ipv4Addr,
    port: u16,
) -> SocketOptions<'a> {
    SocketOptions {
        bind: SocketAddrV4::new(address, port),
        shared: false,
        interface,
        ttl: settings.ttl,
        receive_buffer: Some(settings.receive_buffer),
        send_buffer: Some(SEND_BUFFER),
        batching: batching(settings),
    }
}

fn open_beacons(settings: &Settings, interface: &Interface) -> Result<UdpSocket> {
    let group = settings.groups.beacon();
    let at_group = options(settings, interface, group, settings.beacon_port);
    let beacons = open(SocketOptions { shared: true, ..at_group }, "beacon-port")?;
    if interface.multicast {
        join(&beacons, group, interface)?;
    }
    Ok(beacons)
}

/// `first` is the node's own socket on its first network.
fn open_redundant(
    settings: &Settings,
    interface: &Interface,
    first: &UdpSocket,
) -> Result<Redundant> {
    let at_address = options(settings, interface, interface.address, 0);
    let own = first.open_beside(&at_address);
    let own = own.and_then(|own| own.send_unicast_on(interface).map(|()| own));
    Ok(Redundant {
        own: own.map_err(|cause| port_failure("UDP", first.local_port(), "port", cause))?,
        beacons: open_beacons(settings, interface)?,
        lanes_out: open(at_address, "port")?,
        favourite: Favourite::default(),
        groups: GroupSockets::new(interface.clone(), settings.receive_buffer, batching(settings)),
        multicasts: interface.multicast,
        pooled: Vec::new(),
    })
}

impl Sockets {
    pub fn open(
        settings: &Settings,
        interface: &Interface,
        second: Option<&Interface>,
        id: NodeId,
    ) -> Result<Self> {
        let at = |address, port| options(settings, interface, address, port);
        // A node on a network answers on loopback too; a host-only one is unreachable from outside.
        let reach = if interface.loopback { interface.address } else { Ipv4Addr::UNSPECIFIED };
        let group = settings.groups.beacon();
        let beacons = open_beacons(settings, interface)?;
        let loopback = Interface::loopback().ok().filter(|_| !interface.loopback);
        let local_beacons = loopback.and_then(|lo| {
            join(&beacons, group, &lo).ok()?;
            open(SocketOptions { interface: &lo, ..at(lo.address, 0) }, "port").ok()
        });
        let (no_delay, buffer) = (settings.tcp_nodelay, settings.tcp_buffer);
        let tcp = TcpOptions { no_delay, buffer, timeout: settings.node_timeout };
        let (own, listener) = match settings.transport {
            Transport::Auto | Transport::Tcp => {
                open_with_listener(at(reach, settings.port), &tcp).map(|(own, l)| (own, Some(l)))?
            }
            _ => (open(at(reach, settings.port), "port")?, None),
        };
        let has_fallback = settings.transport == Transport::Auto;
        let links = Links::new(tcp, [listener, local_listener(settings, id)?], has_fallback);
        let redundant = second.map(|second| open_redundant(settings, second, &own)).transpose()?;
        Ok(Self {
            redundant: redundant.map(Box::new),
            attachments: Attachments::new(interface, second),
            own,
            links: links.map_err(Error::io("make a descriptor to wait on"))?,
            multicasts: interface.multicast,
            needs_beacons: settings.peers.is_empty() && settings.port == 0,
            beacons,
            lanes_out: open(at(interface.address, 0), "port")?,
            groups: GroupSockets::new(
                interface.clone(),
                settings.receive_buffer,
                batching(settings),
            ),
            favourite: Favourite::default(),
            local_beacons,
            beacon_group: SocketAddrV4::new(group, settings.beacon_port),
            full: [false; 4],
            send_errors: 0,
            last_error: None,
            notices: VecDeque::new(),
        })
    }
}
