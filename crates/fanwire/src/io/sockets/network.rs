//! A node's UDP sockets on one network.
//!
//! Two networks share no socket, so that each copy of a packet has a buffer of its own, and so
//! that the socket tells which network a copy came on.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use fanwire_proto::Route;
use fanwire_sys::{GroupSockets, Interface, Sent, UdpSocket};

use super::factory::SocketFactory;
use crate::error::{Error, Result};

#[derive(Debug)]
pub(in crate::io) struct NetworkSockets {
    /// Has the node's own port. It receives all unicast, and sends beacons and the unicast for
    /// hosts that have lately been heard from.
    pub unicast: UdpSocket,
    /// The interface's address when `unicast` was opened.
    pub unicast_address: Ipv4Addr,
    /// Receives beacons.
    pub beacons: UdpSocket,
    /// Sends to lanes' groups. It is apart from `unicast`, so that control never waits behind data.
    pub multicast: UdpSocket,
    connected_group: ConnectedGroup,
    /// Receive lanes' groups.
    pub groups: GroupSockets,
    pub is_up: bool,
    can_multicast: bool,
}

/// Which of a network's two sending sockets could not take all that they were given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::io) struct FullSockets {
    pub unicast: bool,
    pub multicast: bool,
}

impl NetworkSockets {
    pub(super) fn open(
        factory: SocketFactory,
        interface: &Interface,
        unicast: UdpSocket,
    ) -> Result<Self> {
        Ok(Self {
            unicast,
            unicast_address: interface.address,
            beacons: factory.beacons(interface)?,
            multicast: factory
                .multicast_sender(interface)
                .map_err(Error::io("open a UDP socket"))?,
            connected_group: ConnectedGroup::default(),
            groups: factory.groups(interface),
            is_up: interface.has_address(),
            can_multicast: interface.multicast && interface.has_address(),
        })
    }

    /// Takes the interface's present state, which is `None` while it is down.
    pub fn set_state(&mut self, interface: Option<&Interface>) {
        self.is_up = interface.is_some();
        self.can_multicast = interface.is_some_and(|interface| interface.multicast);
    }

    /// Returns the destination and how far the send got, or `None` if this network cannot carry
    /// packets by that route.
    #[inline]
    pub(super) fn send(
        &mut self,
        route: Route,
        beacon_group: SocketAddrV4,
        packets: &[&[u8]],
        full: &mut FullSockets,
    ) -> Option<(SocketAddr, Sent)> {
        let (socket, is_full, to) = match route {
            Route::Unicast(to) => (&mut self.unicast, &mut full.unicast, to),
            Route::Group(to) if self.can_multicast => {
                (&mut self.multicast, &mut full.multicast, to)
            }
            Route::Beacon if self.can_multicast => {
                (&mut self.unicast, &mut full.unicast, beacon_group.into())
            }
            _ => return None,
        };
        let address = match (route, to) {
            (Route::Group(_), SocketAddr::V4(group)) => self.connected_group.address(socket, group),
            (_, SocketAddr::V4(address)) => Some(address),
            _ => {
                return Some((
                    to,
                    Sent { count: 0, error: Some(io::ErrorKind::Unsupported.into()) },
                ));
            }
        };
        let sent = socket.send(address, packets);
        *is_full |= sent.error.is_none() && sent.count < packets.len();
        Some((to, sent))
    }

    /// Moves multicast from the interface `old` to `new`. It may be called again after a failure.
    pub(super) fn move_multicast(
        &mut self,
        factory: SocketFactory,
        old: &Interface,
        new: &Interface,
    ) -> io::Result<()> {
        // A socket keeps the address that it was bound or connected from.
        if new.address != old.address {
            self.multicast = factory.multicast_sender(new)?;
            self.connected_group = ConnectedGroup::default();
        }
        self.unicast.send_multicast_on(new)?;
        self.multicast.send_multicast_on(new)?;
        if old.index == new.index && old.has_address() && old.multicast == new.multicast {
            return Ok(());
        }
        let group = *factory.beacon_group.ip();
        for interface in [old, new].into_iter().filter(|interface| interface.index != 0) {
            // This fails only where there is no membership to drop.
            drop(self.beacons.leave(group, interface));
        }
        if new.multicast {
            self.beacons.join(group, new)?;
        }
        self.groups.move_to(new.clone())
    }
}

/// The group that the multicast socket is connected to. The kernel caches no multicast route for
/// an unconnected socket, and would build one for every send.
#[derive(Debug, Default)]
struct ConnectedGroup {
    connected: Option<SocketAddrV4>,
    /// The sends in a row that went to other groups.
    misses: u32,
}

impl ConnectedGroup {
    /// Few enough to follow a change of lanes, and enough to make connecting cheap beside the
    /// sends.
    const MISSES_BEFORE_CONNECTING: u32 = 16;

    /// The address to give with a send to `to`, or `None` if the socket is connected to `to`.
    #[inline]
    fn address(&mut self, socket: &UdpSocket, to: SocketAddrV4) -> Option<SocketAddrV4> {
        if self.connected == Some(to) {
            self.misses = 0;
            return None;
        }
        self.misses += 1;
        if self.misses >= Self::MISSES_BEFORE_CONNECTING {
            *self = Self { connected: socket.connect(to).ok().map(|()| to), misses: 0 };
        }
        Some(to)
    }
}
