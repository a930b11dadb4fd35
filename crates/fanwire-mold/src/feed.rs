//! Where a session is multicast, and the sockets for it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use fanwire_sys::{Egress, Ingress, Interface, SocketOptions, UdpSocket};

use crate::{Error, Result};

const IP_AND_UDP_HEADERS: u32 = 28;
const MIN_MTU: u32 = 576;
/// Jumbo frames must work along the whole path, so they are used only when asked for.
const ETHERNET_MTU: u32 = 1500;
const SEND_BUFFER: usize = 1 << 20;

/// A multicast group on one network.
#[derive(Clone, Debug)]
#[must_use]
pub struct Feed {
    group: SocketAddrV4,
    interface: Option<String>,
    ttl: u8,
    mtu: Option<u16>,
    receive_buffer: usize,
    batching: Batching,
}

/// The most that a socket may use to move many datagrams in one system call. It steps down by
/// itself when the kernel refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Batching {
    /// Segmentation and receive offload, as well as `Mmsg`.
    Offload,
    /// `sendmmsg` and `recvmmsg`.
    Mmsg,
    /// A call for each datagram.
    None,
}

impl Feed {
    /// The feed at this group and port, on this host only.
    pub fn new(group: SocketAddrV4) -> Self {
        let (ttl, receive_buffer, batching) = (16, 4 << 20, Batching::Offload);
        Self { group, interface: None, ttl, mtu: None, receive_buffer, batching }
    }

    /// Puts the feed on a network, given an interface's name, its address, or its network as CIDR.
    pub fn interface(self, interface: impl Into<String>) -> Self {
        Self { interface: Some(interface.into()), ..self }
    }

    /// The time to live of the packets that a publisher sends. The default is 16.
    pub fn ttl(self, ttl: u8) -> Self {
        Self { ttl, ..self }
    }

    /// The largest IP packet that a publisher sends; a message can have 50 bytes less. The default
    /// is the MTU of the route to the group, at most 1500.
    pub fn mtu(self, mtu: u16) -> Self {
        Self { mtu: Some(mtu), ..self }
    }

    /// The socket buffer to ask for, which `net.core.rmem_max` caps. The default is 4 MiB.
    pub fn receive_buffer(self, bytes: usize) -> Self {
        Self { receive_buffer: bytes, ..self }
    }

    /// The default is [`Batching::Offload`].
    pub fn batching(self, batching: Batching) -> Self {
        Self { batching, ..self }
    }

    pub(crate) fn resolve(self) -> Result<ResolvedFeed> {
        let group = self.group;
        if !group.ip().is_multicast() || group.port() == 0 {
            return Err(Error::Options(format!(
                "{group} is not a multicast group; give an address in 224.0.0.0/4 and a port \
                 other than 0, such as 239.1.2.3:26400"
            )));
        }
        let found = self.interface.as_deref().map_or_else(Interface::loopback, Interface::select);
        let interface = found.map_err(|error| Error::Options(error.to_string()))?;
        Ok(ResolvedFeed { options: self, interface })
    }
}

/// A feed whose interface has been found.
#[derive(Debug)]
pub(crate) struct ResolvedFeed {
    options: Feed,
    interface: Interface,
}

/// Finds the interfaces of feed A, and of feed B if there is one.
pub(crate) fn resolve(a: Feed, b: Option<Feed>) -> Result<Vec<ResolvedFeed>> {
    let feeds = [a].into_iter().chain(b).map(Feed::resolve).collect::<Result<Vec<_>>>()?;
    match &feeds[..] {
        [a, b] if (a.options.group, a.interface.index) == (b.options.group, b.interface.index) => {
            Err(Error::Options(format!(
                "both feeds are {} on {}; give the second another group or interface",
                a.options.group, a.interface.name
            )))
        }
        _ => Ok(feeds),
    }
}

pub(crate) fn is_host_only(feeds: &[ResolvedFeed]) -> bool {
    feeds.iter().all(|feed| feed.interface.loopback)
}

/// The socket on which a receiver sends its requests. An exchange often has its request
/// servers on another network than its feeds, so the interfaces that lead to them are let in too.
pub(crate) fn request_client_socket(
    feeds: &[ResolvedFeed],
    servers: &[SocketAddr],
) -> io::Result<UdpSocket> {
    let route_to = |server: &SocketAddr| match server {
        SocketAddr::V4(server) => Interface::towards(*server.ip()).ok(),
        SocketAddr::V6(_) => None,
    };
    let routes: Vec<_> = servers.iter().filter_map(route_to).collect();
    let interfaces: Vec<_> = feeds.iter().map(|feed| &feed.interface).chain(&routes).collect();
    unicast_socket(feeds, 0, &Ingress::networks_of(&interfaces).map_err(io::Error::other)?)
}

/// The socket on which a publisher answers requests, from this host and its feeds' networks alone.
pub(crate) fn request_server_socket(feeds: &[ResolvedFeed], port: u16) -> io::Result<UdpSocket> {
    let interfaces: Vec<_> = feeds.iter().map(|feed| &feed.interface).collect();
    let ingress = Ingress::networks_of(&interfaces).map_err(io::Error::other)?;
    let mut socket = unicast_socket(feeds, port, &ingress)?;
    socket.set_egress(Egress::Routed)?;
    Ok(socket)
}

/// A socket for requests and replies. It cannot reach or be reached from outside unless a feed is.
fn unicast_socket(feeds: &[ResolvedFeed], port: u16, ingress: &Ingress) -> io::Result<UdpSocket> {
    let reach = if is_host_only(feeds) { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
    feeds[0].open(SocketAddrV4::new(reach, port), false, ingress)
}

impl ResolvedFeed {
    /// The most UDP payload to send in a packet.
    pub fn packet_size(&self) -> Result<usize> {
        let Interface { name, mtu: most, .. } = &self.interface;
        let route = self.sending_socket()?.route_mtu().map_or(*most, |mtu| mtu.max(MIN_MTU));
        let mtu = self.options.mtu.map_or(ETHERNET_MTU.min(*most).min(route), u32::from);
        if (MIN_MTU..=*most).contains(&mtu) {
            return Ok((mtu - IP_AND_UDP_HEADERS) as usize);
        }
        Err(Error::Options(format!(
            "an `mtu` of {mtu} is not between {MIN_MTU} and the {most} that {name} carries; \
             change it, or the interface's with `ip link set {name} mtu N`"
        )))
    }

    pub fn sending_socket(&self) -> Result<UdpSocket> {
        let (group, name) = (self.options.group, &self.interface.name);
        let socket =
            self.open(SocketAddrV4::new(self.interface.address, 0), false, &Ingress::Nothing);
        let connected = socket.and_then(|socket| socket.connect(group).map(|()| socket));
        connected.map_err(Error::io(format_args!("send to {group} on {name}")))
    }

    pub fn receiving_socket(&self) -> Result<UdpSocket> {
        let (group, name) = (self.options.group, &self.interface.name);
        let joined = self.open(group, true, &Ingress::Any).and_then(|socket| {
            socket.join(*group.ip(), &self.interface)?;
            Ok(socket)
        });
        joined.map_err(Error::io(format_args!("join {group} on {name}")))
    }

    fn open(&self, bind: SocketAddrV4, shared: bool, ingress: &Ingress) -> io::Result<UdpSocket> {
        let opened = UdpSocket::open(&SocketOptions {
            bind,
            shared,
            interface: &self.interface,
            ingress,
            ttl: self.options.ttl,
            receive_buffer: Some(self.options.receive_buffer),
            send_buffer: Some(SEND_BUFFER),
            batching: match self.options.batching {
                Batching::Offload => fanwire_sys::Batching::Offload,
                Batching::Mmsg => fanwire_sys::Batching::Mmsg,
                Batching::None => fanwire_sys::Batching::None,
            },
        });
        // MoldUDP64 cannot split a message, so on a narrower path IP has to.
        let opened = opened.and_then(|socket| socket.allow_fragmentation().map(|()| socket));
        opened.map_err(|cause| match cause.kind() {
            kind @ (io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied) => {
                io::Error::new(kind, format!("{cause}; choose another port"))
            }
            _ => cause,
        })
    }
}
