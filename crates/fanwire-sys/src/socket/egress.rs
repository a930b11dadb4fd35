//! Which address and interface a socket that is bound to all addresses sends from.
//!
//! By default the kernel picks the route's own address. A peer that sent to another of the host's
//! addresses would not recognise the answer, and a stateful firewall in front of the peer would
//! drop it.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::Socket;

use crate::interface::Interface;

/// Beyond this many peers the table is cleared. Live peers soon send again, and so refill it.
const MAX_PEERS: usize = 16_384;

/// How a datagram leaves if its destination has not yet sent to this socket.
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
    /// Binds a socket that is about to connect to `to`, so that the connection follows this rule.
    pub(crate) fn bind(&self, socket: &Socket, to: Ipv4Addr) -> io::Result<()> {
        let Self::Only(interface) = self else { return Ok(()) };
        if to.is_loopback() {
            return Ok(());
        }
        if !Interface::all().map_err(io::Error::other)?.iter().any(|own| own.address == to) {
            // Before Linux 5.7 this needs a privilege. Without it, only the address is bound.
            let _ = socket.bind_device(Some(interface.name.as_bytes()));
        }
        socket.bind(&SocketAddrV4::new(interface.address, 0).into())
    }
}

/// What `IP_PKTINFO` tells the kernel. With an interface of 0, the routes choose the interface.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SourceAddress {
    pub address: Ipv4Addr,
    pub interface: u32,
}

#[derive(Debug, Default)]
pub(super) struct SourceSelection {
    egress: Egress,
    host_addresses: Vec<Ipv4Addr>,
    /// The local address to which each peer last sent, where that is not the usual source.
    local_address: HashMap<SocketAddrV4, Ipv4Addr>,
    /// The last pair that was recorded, which spares a busy stream a look-up for each packet.
    last_recorded: Option<(SocketAddrV4, Ipv4Addr)>,
}

impl SourceSelection {
    pub fn set(&mut self, egress: Egress, host_addresses: Vec<Ipv4Addr>) {
        self.local_address
            .retain(|_, address| address.is_loopback() || host_addresses.contains(address));
        (self.egress, self.host_addresses, self.last_recorded) = (egress, host_addresses, None);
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
    pub fn record_destination(&mut self, from: SocketAddrV4, local_address: Ipv4Addr) {
        if self.last_recorded.replace((from, local_address)) == Some((from, local_address)) {
            return;
        }
        if self.usual_source(*from.ip()) == Some(local_address) {
            self.local_address.remove(&from);
            return;
        }
        if self.local_address.len() >= MAX_PEERS {
            self.local_address.clear();
        }
        self.local_address.insert(from, local_address);
    }

    /// `None` leaves everything to the kernel.
    #[inline]
    pub fn source_for(&self, to: SocketAddrV4) -> Option<SourceAddress> {
        let (local_address, ip) = (self.local_address.get(&to).copied(), *to.ip());
        if ip.is_multicast() || (ip.is_loopback() && local_address.is_none()) {
            return None;
        }
        let is_local = ip.is_loopback() || self.host_addresses.contains(&ip);
        let interface = match &self.egress {
            Egress::Only(interface) if !is_local => interface.index,
            _ => 0,
        };
        Some(SourceAddress { address: local_address.or(self.usual_source(ip))?, interface })
    }
}
