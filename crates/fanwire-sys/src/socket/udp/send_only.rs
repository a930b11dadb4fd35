//! A second socket on a node's port, which has a send buffer of its own and receives nothing.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd};

use socket2::{Domain, Protocol, Socket, Type};

use crate::syscall::set_option;

/// From [`UdpSocket::open_send_only`](crate::UdpSocket::open_send_only).
///
/// It is bound to a multicast group that it does not join. So no datagram is ever delivered to it,
/// and the kernel chooses its source address as for a socket that is bound to all addresses.
#[derive(Debug)]
pub struct SendOnlySocket(Socket);

impl SendOnlySocket {
    pub(super) fn open(owner: &Socket, port: u16, serial: u8) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM.nonblocking(), Some(Protocol::UDP))?;
        socket.set_multicast_all_v4(false)?;
        set_option(&socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO)?;
        // The kernel reports twice what it granted.
        socket.set_send_buffer_size(owner.send_buffer_size()? / 2)?;
        // The group is in MCAST-TEST-NET (RFC 5771).
        let address = SocketAddrV4::new(Ipv4Addr::new(233, 252, 0, serial), port);
        // Unlike `SO_REUSEADDR`, this lets no other user take the port while it is on.
        socket.set_reuse_port(true)?;
        owner.set_reuse_port(true)?;
        let bound = socket.bind(&address.into());
        owner.set_reuse_port(false)?;
        bound.and_then(|()| socket.set_reuse_port(false)).map(|()| Self(socket))
    }
}

impl AsFd for SendOnlySocket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
