//! Membership of more groups than one socket may join (20 on a stock kernel).

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use super::ingress::Ingress;
use super::udp::{Batching, JoinError, SocketOptions, UdpSocket};
use crate::interface::Interface;

#[derive(Debug)]
struct GroupMembership {
    /// `None` while the interface is gone.
    socket: Option<usize>,
    holders: usize,
}

/// A pool of receiving sockets that grows to hold the groups joined.
///
/// Sockets stay open and are reused, so an index is valid for the life of the pool.
#[derive(Debug)]
pub struct GroupSockets {
    interface: Interface,
    receive_buffer: usize,
    batching: Batching,
    sockets: Vec<UdpSocket>,
    memberships: HashMap<SocketAddrV4, GroupMembership>,
}

impl GroupSockets {
    /// An empty pool, whose sockets will each ask for `receive_buffer` bytes.
    pub fn new(interface: Interface, receive_buffer: usize, batching: Batching) -> Self {
        Self {
            interface,
            receive_buffer,
            batching,
            sockets: Vec::new(),
            memberships: HashMap::new(),
        }
    }

    /// Joins `group`, or counts one more holder if it is joined already. This may add a socket. If
    /// the interface is missing, the group is remembered all the same, for
    /// [`move_to`](Self::move_to) to join.
    pub fn join(&mut self, group: SocketAddrV4) -> io::Result<()> {
        if let Some(membership) = self.memberships.get_mut(&group) {
            membership.holders += 1;
            return Ok(());
        }
        if !group.ip().is_multicast() || group.port() == 0 {
            let remedy = "use an address in 224.0.0.0/4 and a port other than 0";
            let message = format!("{group} is not a multicast group; {remedy}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        // The kernel would take an index of 0 to mean the default route's interface.
        if self.interface.index == 0 {
            self.memberships.insert(group, GroupMembership { socket: None, holders: 1 });
            return Ok(());
        }
        let joined = self.join_where_there_is_room(group);
        if joined.as_ref().err().is_none_or(|error| error.raw_os_error() == Some(libc::ENODEV)) {
            let socket = joined.as_ref().ok().copied();
            self.memberships.insert(group, GroupMembership { socket, holders: 1 });
        }
        joined.map(drop)
    }

    /// Joins every group again, on an interface that has replaced the pool's. This may add a
    /// socket, and may be called again after a failure.
    pub fn move_to(&mut self, interface: Interface) -> io::Result<()> {
        for (group, membership) in &mut self.memberships {
            if let Some(socket) = membership.socket.take() {
                // A membership counts against its socket's limit even when its interface is gone.
                let _ = self.sockets[socket].leave(*group.ip(), &self.interface);
            }
        }
        self.interface = interface;
        for group in Vec::from_iter(self.memberships.keys().copied()) {
            let socket = self.join_where_there_is_room(group)?;
            self.memberships.entry(group).and_modify(|held| held.socket = Some(socket));
        }
        Ok(())
    }

    fn join_where_there_is_room(&mut self, group: SocketAddrV4) -> io::Result<usize> {
        for (index, socket) in self.sockets.iter().enumerate() {
            if socket.local_port() == group.port() {
                match socket.join(*group.ip(), &self.interface) {
                    Ok(()) => return Ok(index),
                    Err(JoinError::Full) => {}
                    Err(JoinError::Io(error)) => return Err(error),
                }
            }
        }
        let socket = UdpSocket::open(&SocketOptions {
            bind: SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, group.port()),
            shared: true,
            interface: &self.interface,
            ingress: &Ingress::Multicast,
            ttl: 1,
            receive_buffer: Some(self.receive_buffer),
            send_buffer: None,
            batching: self.batching,
        })?;
        socket.join(*group.ip(), &self.interface)?;
        self.sockets.push(socket);
        Ok(self.sockets.len() - 1)
    }

    /// Undoes one [`join`](Self::join); the last holder leaves the group. Does nothing for a
    /// group that is not joined.
    pub fn leave(&mut self, group: SocketAddrV4) {
        let Some(membership) = self.memberships.get_mut(&group) else { return };
        membership.holders -= 1;
        if membership.holders == 0 {
            if let Some(socket) = membership.socket {
                // This fails only when the kernel holds no such membership, which is the aim.
                let _ = self.sockets[socket].leave(*group.ip(), &self.interface);
            }
            self.memberships.remove(&group);
        }
    }

    /// The number of sockets, which never falls.
    #[inline]
    pub fn len(&self) -> usize {
        self.sockets.len()
    }

    /// Whether no socket has been opened yet.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sockets.is_empty()
    }

    /// The socket at `index`, which must be below [`len`](Self::len).
    #[inline]
    pub fn socket_mut(&mut self, index: usize) -> &mut UdpSocket {
        &mut self.sockets[index]
    }
}
