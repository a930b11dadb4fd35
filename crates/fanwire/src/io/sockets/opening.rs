//! Opens a node's sockets.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire_proto::wire::Header;
use fanwire_proto::{NodeId, RingSize};
use fanwire_sys::{
    Batching, GroupSockets, Ingress, Interface, JoinError, Listener, SocketOptions, TcpOptions,
    UdpSocket,
};

use super::monitor::InterfaceMonitor;
use super::redundant::Redundant;
use super::{ConnectedGroup, Sockets};
use crate::error::{Error, Result};
use crate::io::interfaces::{InterfaceChoice, SelectedInterface};
use crate::io::links::{Links, TcpPort, local_name, rings};
use crate::io::privacy::UserIsolation;
use crate::runtime::setup::random_bytes;
use crate::{Settings, Transport};

/// A few segmented sends. More would only add delay in front of the interface.
const SEND_BUFFER: usize = 512 << 10;

/// A free UDP port may be taken for TCP, and then another is tried.
const PORT_TRIES: usize = 32;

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
) -> Result<(UdpSocket, TcpPort)> {
    let mut tries = if options.bind.port() == 0 { PORT_TRIES } else { 1 };
    loop {
        let own = open(options, "port")?;
        tries -= 1;
        match TcpPort::open(
            SocketAddrV4::new(*options.bind.ip(), own.local_port()),
            tcp,
            options.ingress,
        ) {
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

/// What all of a node's UDP sockets have in common, kept for those that are opened again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SocketFactory {
    ttl: u8,
    receive_buffer: usize,
    batching: Batching,
}

impl SocketFactory {
    fn new(settings: &Settings) -> Self {
        let batching = match settings.batching {
            crate::Batching::Offload => Batching::Offload,
            crate::Batching::Mmsg => Batching::Mmsg,
            crate::Batching::None => Batching::None,
        };
        Self { ttl: settings.ttl, receive_buffer: settings.receive_buffer, batching }
    }

    fn options<'a>(
        self,
        interface: &'a Interface,
        bind: SocketAddrV4,
        ingress: &'a Ingress,
    ) -> SocketOptions<'a> {
        SocketOptions {
            bind,
            shared: false,
            interface,
            ingress,
            ttl: self.ttl,
            receive_buffer: Some(self.receive_buffer),
            send_buffer: Some(SEND_BUFFER),
            batching: self.batching,
        }
    }

    /// A socket that only sends multicast.
    pub fn open_lanes_out(self, interface: &Interface) -> io::Result<UdpSocket> {
        let bind = SocketAddrV4::new(interface.address, 0);
        // Other networks cannot reach a socket on loopback, so that works where filters do not.
        let ingress = if interface.loopback { Ingress::Any } else { Ingress::Nothing };
        UdpSocket::open(&self.options(interface, bind, &ingress))
    }

    /// The node's own socket on its second network. `first` is that on the other.
    pub fn open_second_own(
        self,
        interface: &Interface,
        first: &UdpSocket,
        ingress: &Ingress,
    ) -> io::Result<UdpSocket> {
        if !interface.has_address() {
            // This keeps the socket's place until there is an address to bind.
            return self.open_lanes_out(interface);
        }
        let bind = SocketAddrV4::new(interface.address, 0);
        let own = first.open_beside(&self.options(interface, bind, ingress))?;
        own.send_unicast_on(interface).map(|()| own)
    }

    fn open_beacons(self, group: SocketAddrV4, interface: &Interface) -> Result<UdpSocket> {
        let at_group = self.options(interface, group, &Ingress::Any);
        let beacons = open(SocketOptions { shared: true, ..at_group }, "beacon-port")?;
        if interface.multicast && interface.has_address() {
            join(&beacons, *group.ip(), interface)?;
        }
        Ok(beacons)
    }

    fn groups(self, interface: &Interface) -> GroupSockets {
        GroupSockets::new(interface.clone(), self.receive_buffer, self.batching)
    }

    fn open_redundant(
        self,
        interface: &Interface,
        group: SocketAddrV4,
        (first, ingress): (&UdpSocket, &Ingress),
    ) -> Result<Redundant> {
        let failure = |cause| port_failure("UDP", first.local_port(), "port", cause);
        Ok(Redundant {
            own: self.open_second_own(interface, first, ingress).map_err(failure)?,
            own_address: interface.address,
            beacons: self.open_beacons(group, interface)?,
            lanes_out: self.open_lanes_out(interface).map_err(failure)?,
            connected_group: ConnectedGroup::default(),
            groups: self.groups(interface),
            is_up: interface.has_address(),
            multicasts: interface.multicast && interface.has_address(),
            pooled: Vec::new(),
        })
    }
}

/// A node that is open to its host does without, and then does not find its user's private nodes.
fn open_privacy(header: Header, first: &SelectedInterface) -> Result<Option<Box<UserIsolation>>> {
    let is_private = first.choice == InterfaceChoice::Private;
    match UserIsolation::open(header, is_private, random_bytes()?) {
        Err(cause) if is_private => {
            let remedy = format!("{cause}; allow Unix sockets, or set `interface` to lo");
            Err(Error::io("keep this node to its user")(io::Error::new(cause.kind(), remedy)))
        }
        opened => Ok(opened.ok().map(Box::new)),
    }
}

impl Sockets {
    /// `attachments` has one for each network.
    pub fn open(
        settings: &Settings,
        attachments: &[SelectedInterface],
        id: NodeId,
    ) -> Result<Self> {
        let (factory, interface) = (SocketFactory::new(settings), &attachments[0].interface);
        let monitor = InterfaceMonitor::new(attachments.to_vec(), factory);
        let confining = || Error::io("keep this node to its interface");
        let ingress = monitor.ingress().map_err(confining())?;
        // A node on a network answers on loopback too; a host-only one is unreachable from outside.
        let reach = if interface.loopback { interface.address } else { Ipv4Addr::UNSPECIFIED };
        let at_own = factory.options(interface, SocketAddrV4::new(reach, settings.port), &ingress);
        let beacon_group = SocketAddrV4::new(settings.groups.beacon(), settings.beacon_port);
        let beacons = factory.open_beacons(beacon_group, interface)?;
        let loopback = Interface::loopback().ok().filter(|_| !interface.loopback);
        let local_beacons = loopback.and_then(|lo| {
            join(&beacons, *beacon_group.ip(), &lo).ok()?;
            factory.open_lanes_out(&lo).ok()
        });
        let (no_delay, buffer) = (settings.tcp_nodelay, settings.tcp_buffer);
        let tcp = TcpOptions { no_delay, buffer, timeout: settings.node_timeout };
        let (own, listener) = match settings.transport {
            Transport::Auto | Transport::Tcp => {
                open_with_listener(at_own, &tcp).map(|(own, listener)| (own, Some(listener)))?
            }
            _ => (open(at_own, "port")?, None),
        };
        let privacy =
            open_privacy(Header { domain: settings.domain, source: id }, &attachments[0])?;
        let has_fallback = settings.transport == Transport::Auto;
        let links = Links::new(tcp, (listener, local_listener(settings, id)?), has_fallback);
        let links = links.and_then(|links| links.watching(privacy.as_deref()));
        let second = attachments.get(1).map(|second| &second.interface);
        let open_second = |second| factory.open_redundant(second, beacon_group, (&own, &ingress));
        let redundant = second.map(open_second).transpose()?.map(Box::new);
        let lanes_out = factory.open_lanes_out(interface);
        let mut sockets = Self {
            redundant,
            monitor,
            privacy,
            own,
            links: links.map_err(Error::io("make a descriptor to wait on"))?,
            multicasts: interface.multicast && interface.has_address(),
            needs_beacons: settings.peers.is_empty() && settings.port == 0,
            is_cut_off: false,
            has_new_sockets: false,
            beacons,
            lanes_out: lanes_out.map_err(Error::io("open a UDP socket"))?,
            groups: factory.groups(interface),
            connected_group: ConnectedGroup::default(),
            local_beacons,
            beacon_group,
            full: [false; 4],
            send_errors: 0,
            last_error: None,
            notices: VecDeque::new(),
        };
        if !interface.loopback {
            sockets.confine().map_err(confining())?;
        }
        for waiting in attachments.iter().filter(|one| !one.is_up) {
            sockets.notice_down(&waiting.interface);
        }
        Ok(sockets)
    }
}
