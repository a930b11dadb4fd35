//! Interfaces, routes and sockets, as the host check and the path test need them.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::fd::AsFd;
use std::time::Duration;
use std::{fs, io, net};

use fanwire_sys::{Batching, Ingress, Interface, PollSet, ReceiveBatch, SocketOptions, UdpSocket};

/// The most interfaces that are listened on. A host of containers can have hundreds.
const MAX_INTERFACES: usize = 16;

/// The most datagrams that are read from one socket before the next socket is read.
const BATCH: usize = 32;

/// The interfaces that could carry Fanwire, loopback first.
pub(crate) fn interfaces() -> Vec<Interface> {
    let table = fs::read_to_string("/proc/net/dev").unwrap_or_default();
    let names = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let mut usable: Vec<_> = names.filter_map(|name| Interface::select(name).ok()).collect();
    usable.sort_by_key(|interface| interface.index);
    usable.truncate(MAX_INTERFACES);
    usable
}

/// The interface whose address packets to `host` would come from. Nothing is sent.
pub(crate) fn route_to(host: Ipv4Addr) -> Option<Interface> {
    let socket = net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect((host, 9)).ok()?;
    let SocketAddr::V4(source) = socket.local_addr().ok()? else { return None };
    Interface::select(&source.ip().to_string()).ok()
}

/// A socket that multicasts through `interface`. If `bind` is a group, the socket also joins it
/// there.
pub(crate) fn open(bind: SocketAddrV4, interface: &Interface, ttl: u8) -> io::Result<UdpSocket> {
    let is_group = bind.ip().is_multicast();
    let socket = UdpSocket::open(&SocketOptions {
        bind,
        shared: is_group,
        interface,
        ingress: &Ingress::Any,
        ttl,
        receive_buffer: Some(1 << 20),
        send_buffer: None,
        // No segmentation offload: a bundle would cross a virtual link whole, whatever the link's
        // MTU.
        batching: Batching::Mmsg,
    })?;
    if is_group {
        socket.join(*bind.ip(), interface)?;
    }
    Ok(socket)
}

pub(crate) fn any_address(port: u16) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port)
}

/// Sockets that are waited on together.
#[derive(Debug)]
pub(crate) struct SocketSet {
    sockets: Vec<UdpSocket>,
    poll: PollSet,
    batch: ReceiveBatch,
}

#[derive(Debug)]
pub(crate) struct Datagram {
    /// The index of the socket that received the datagram.
    pub socket: usize,
    pub from: SocketAddrV4,
    pub bytes: Vec<u8>,
}

impl SocketSet {
    pub fn new(sockets: Vec<UdpSocket>) -> Self {
        let mut poll = PollSet::new();
        for socket in &sockets {
            poll.push(socket.as_fd());
        }
        Self { sockets, poll, batch: ReceiveBatch::new(BATCH) }
    }

    /// The datagrams that have arrived, in the order of the sockets. Waits up to `timeout` if there
    /// are none.
    pub fn receive(&mut self, timeout: Duration) -> io::Result<Vec<Datagram>> {
        self.poll.wait(Some(timeout))?;
        let mut arrived = Vec::new();
        for (index, socket) in self.sockets.iter_mut().enumerate() {
            if self.poll.readable(index) && socket.receive(&mut self.batch, BATCH).is_ok() {
                let keep = |(from, bytes): (_, &[u8])| Datagram {
                    socket: index,
                    from,
                    bytes: bytes.to_vec(),
                };
                arrived.extend(self.batch.datagrams().map(keep));
            }
        }
        Ok(arrived)
    }

    /// Sends a datagram. Returns the kernel's error if it refuses.
    pub fn send(&mut self, socket: usize, to: SocketAddrV4, bytes: &[u8]) -> Option<io::Error> {
        self.sockets[socket].send(Some(to), &[bytes]).error
    }
}
