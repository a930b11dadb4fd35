//! Netlink notifications that an interface, an address or a route has changed.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};

/// Tells when the interfaces are worth reading again, since reading them allocates and takes many
/// system calls.
#[derive(Debug)]
pub struct InterfaceEvents(OwnedFd);

impl InterfaceEvents {
    /// Listens for changes to links and IPv4 addresses, and with `routes` to IPv4 routes too.
    pub fn open(routes: bool) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None)?;
        let routes = if routes { libc::RTMGRP_IPV4_ROUTE } else { 0 };
        let groups = libc::RTMGRP_LINK | libc::RTMGRP_IPV4_IFADDR | routes;
        net::bind(&socket, &SocketAddrNetlink::new(0, groups as u32))?;
        Ok(Self(socket))
    }

    /// Whether anything has changed since the last call.
    pub fn take(&self) -> bool {
        let mut any = false;
        // Reading one byte of a message discards the rest. `NOBUFS` stands for lost messages.
        while let Ok(_) | Err(Errno::NOBUFS) = net::recv(&self.0, &mut [0], RecvFlags::empty()) {
            any = true;
        }
        any
    }
}
