//! A route's MTU, for protocols that cannot split their own packets.

use std::io;
use std::os::fd::AsRawFd;

use libc::{IPPROTO_IP, c_int};

use super::UdpSocket;
use crate::syscall::{retry, set_option};

impl UdpSocket {
    /// The MTU of the route to the connected peer, as far as the kernel knows it now.
    pub fn route_mtu(&self) -> io::Result<u32> {
        let (mut mtu, mut len): (c_int, _) = (0, size_of::<c_int>() as libc::socklen_t);
        let (fd, value) = (self.socket.as_raw_fd(), (&raw mut mtu).cast());
        // SAFETY: the kernel writes at most `len` bytes of `mtu`, and `len`. Both outlive the call.
        let mut get = || unsafe { libc::getsockopt(fd, IPPROTO_IP, libc::IP_MTU, value, &mut len) };
        retry(|| get().into())?;
        Ok(mtu as u32)
    }

    /// Lets the kernel and routers fragment a datagram that is too large for its route.
    pub fn allow_fragmentation(&self) -> io::Result<()> {
        set_option(self, IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DONT)
    }
}
