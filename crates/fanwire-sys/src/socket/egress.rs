//! Which address and interface a socket that is bound to all addresses sends from.
//!
//! Left to itself the kernel picks the route's own address. A peer that called another address
//! would not know the answer, and a stateful firewall before it would drop that.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::Socket;

use crate::Interface;

/// Beyond this the table starts again. Peers that are still there soon call again.
const MAX_CALLERS: usize = 16_384;

/// The way out for a datagram that answers no call.
#[derive(Clone, Debug, Default)]
pub enum Egress {
    /// Wherever the routes lead, from the address that they give.
    #[default]
    Routed,
    /// From this interface's address to its own subnet, and otherwise as routed.
    Prefer(Interface),
    /// From this interface's address and through it alone, except to this host.
    Only(Interface),
}

impl Egress {
    /// Has a socket that is about to connect to `to` take this way out.
    pub(crate) fn bind(&self, socket: &Socket, to: Ipv4Addr) -> io::Result<()> {
        let Self::Only(interface) = self else { return Ok(()) };
        if to.is_loopback() {
            return Ok(());
        }
        if !Interface::all().map_err(io::Error::other)?.iter().any(|own| own.address == to) {
            // Before Linux 5.7 this takes a privilege. The address alone is then what can be had.
            let _ = socket.bind_device(Some(interface.name.as_bytes()));
        }
        socket.bind(&SocketAddrV4::new(interface.address, 0).into())
    }
}

/// What `IP_PKTINFO` tells the kernel. An interface of 0 leaves that to the routes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub address: Ipv4Addr,
    pub interface: u32,
}

#[derive(Debug, Default)]
pub(super) struct SourceSelection {
    egress: Egress,
    host_addresses: Vec<Ipv4Addr>,
    /// The address at which each peer last called, where that is not the usual source.
    called: HashMap<SocketAddrV4, Ipv4Addr>,
    /// Spares a busy stream a look-up for each packet.
    last_call: Option<(SocketAddrV4, Ipv4Addr)>,
}

impl SourceSelection {
    pub fn set(&mut self, egress: Egress, host_addresses: Vec<Ipv4Addr>) {
        self.called.retain(|_, address| address.is_loopback() || host_addresses.contains(address));
        (self.egress, self.host_addresses, self.last_call) = (egress, host_addresses, None);
    }

    fn usual_source(&self, to: Ipv4Addr) -> Option<Ipv4Addr> {
        match &self.egress {
            _ if to.is_loopback() => Some(Ipv4Addr::LOCALHOST),
            Egress::Only(interface) => Some(interface.address),
            Egress::Prefer(interface) if interface.is_on_link(to) => Some(interface.address),
            _ => None,
        }
    }

    #[inline]
    pub fn note_call(&mut self, from: SocketAddrV4, called: Ipv4Addr) {
        if self.last_call.replace((from, called)) == Some((from, called)) {
            return;
        }
        if self.usual_source(*from.ip()) == Some(called) {
            self.called.remove(&from);
            return;
        }
        if self.called.len() >= MAX_CALLERS {
            self.called.clear();
        }
        self.called.insert(from, called);
    }

    /// `None` leaves everything to the kernel.
    #[inline]
    pub fn source_for(&self, to: SocketAddrV4) -> Option<Source> {
        let (called, ip) = (self.called.get(&to).copied(), *to.ip());
        if ip.is_multicast() || (ip.is_loopback() && called.is_none()) {
            return None;
        }
        let is_local = ip.is_loopback() || self.host_addresses.contains(&ip);
        let interface = match &self.egress {
            Egress::Only(interface) if !is_local => interface.index,
            _ => 0,
        };
        Some(Source { address: called.or(self.usual_source(ip))?, interface })
    }
}
