//! Opens each kind of UDP socket that a node has.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire_sys::{
    Batching, GroupSockets, Ingress, Interface, JoinError, SocketOptions, TcpOptions, UdpSocket,
};

use crate::error::{Error, Result};
use crate::io::links::TcpPort;
use crate::settings::{self, Settings};

/// A few segmented sends. More would only add delay in front of the interface.
const SEND_BUFFER: usize = 512 << 10;

/// A free UDP port may be in use for TCP, and then another port is tried.
const PORT_TRIES: usize = 32;

/// What all of a node's UDP sockets have in common. It is kept, as some are opened again later.
#[derive(Clone, Copy, Debug)]
pub(super) struct SocketFactory {
    ttl: u8,
    receive_buffer: usize,
    batching: Batching,
    pub beacon_group: SocketAddrV4,
}

impl SocketFactory {
    pub fn new(settings: &Settings) -> Self {
        let batching = match settings.batching {
            settings::Batching::Offload => Batching::Offload,
            settings::Batching::Mmsg => Batching::Mmsg,
            settings::Batching::None => Batching::None,
        };
        let beacon_group = SocketAddrV4::new(settings.groups.beacon(), settings.beacon_port);
        Self { ttl: settings.ttl, receive_buffer: settings.receive_buffer, batching, beacon_group }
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

    /// The unicast socket on the node's own port and, with `tcp`, a listener on the same port.
    pub fn unicast(
        self,
        interface: &Interface,
        port: u16,
        ingress: &Ingress,
        tcp: Option<&TcpOptions>,
    ) -> Result<(UdpSocket, Option<TcpPort>)> {
        // A node on a network answers on loopback too. A host-only node answers nowhere else.
        let address = if interface.loopback { interface.address } else { Ipv4Addr::UNSPECIFIED };
        let options = self.options(interface, SocketAddrV4::new(address, port), ingress);
        let mut tries = if port == 0 { PORT_TRIES } else { 1 };
        loop {
            let socket = open(options, "port")?;
            let (Some(tcp), port) = (tcp, socket.local_port()) else { return Ok((socket, None)) };
            tries -= 1;
            match TcpPort::open(SocketAddrV4::new(address, port), tcp, ingress) {
                Ok(listener) => return Ok((socket, Some(listener))),
                Err(cause) if tries > 0 && cause.kind() == io::ErrorKind::AddrInUse => {}
                Err(cause) => return Err(port_error("TCP", port, "port", cause)),
            }
        }
    }

    /// The unicast socket on the second network, with the same port as `first`.
    pub fn second_unicast(
        self,
        interface: &Interface,
        first: &UdpSocket,
        ingress: &Ingress,
    ) -> io::Result<UdpSocket> {
        if !interface.has_address() {
            // A placeholder, until there is an address to bind.
            return self.multicast_sender(interface);
        }
        let bind = SocketAddrV4::new(interface.address, 0);
        let mut socket = first.open_beside(&self.options(interface, bind, ingress))?;
        socket.send_unicast_on(interface).map(|()| socket)
    }

    /// A socket that only sends multicast.
    pub fn multicast_sender(self, interface: &Interface) -> io::Result<UdpSocket> {
        let bind = SocketAddrV4::new(interface.address, 0);
        // Other networks cannot reach a socket on loopback, so that socket needs no filter, which
        // some sandboxes refuse.
        let ingress = if interface.loopback { Ingress::Any } else { Ingress::Nothing };
        UdpSocket::open(&self.options(interface, bind, &ingress))
    }

    /// The socket that receives beacons.
    pub fn beacons(self, interface: &Interface) -> Result<UdpSocket> {
        let options = self.options(interface, self.beacon_group, &Ingress::Any);
        let socket = open(SocketOptions { shared: true, ..options }, "beacon-port")?;
        if interface.multicast && interface.has_address() {
            self.join_beacon_group(&socket, interface)?;
        }
        Ok(socket)
    }

    pub fn join_beacon_group(self, socket: &UdpSocket, interface: &Interface) -> Result<()> {
        let group = *self.beacon_group.ip();
        socket.join(group, interface).map_err(|error| {
            Error::io(format!("join the beacon group {group} on {}", interface.name))(match error {
                JoinError::Io(cause) => cause,
                JoinError::Full => {
                    io::Error::other("too many groups; raise net.ipv4.igmp_max_memberships")
                }
            })
        })
    }

    /// The pool of sockets that receive lanes' groups.
    pub fn groups(self, interface: &Interface) -> GroupSockets {
        GroupSockets::new(interface.clone(), self.receive_buffer, self.batching)
    }
}

fn open(options: SocketOptions<'_>, setting: &str) -> Result<UdpSocket> {
    UdpSocket::open(&options)
        .map_err(|cause| port_error("UDP", options.bind.port(), setting, cause))
}

pub(super) fn port_error(protocol: &str, port: u16, setting: &str, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied => {
            let remedy = format!("{cause}; choose another with the setting `{setting}`");
            Error::io(format!("use {protocol} port {port}"))(io::Error::new(cause.kind(), remedy))
        }
        _ => Error::io(format!("open a {protocol} socket"))(cause),
    }
}
