//! The sockets on a node's second network. They are apart from the first's, so that each copy of
//! a packet has a buffer of its own, and so that a socket tells which network a copy came on.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire_proto::{Network, Route};
use fanwire_sys::{GroupSockets, UdpSocket};

use super::{ConnectedGroup, FIRST_GROUP, Sockets, send_to};

/// Where there is a second network, its sockets come before those for lanes' groups.
pub(crate) const OWN_B: usize = FIRST_GROUP;
pub(crate) const BEACONS_B: usize = FIRST_GROUP + 1;
pub(crate) const LANES_OUT_B: usize = FIRST_GROUP + 2;
pub(crate) const FIRST_GROUP_OF_TWO: usize = FIRST_GROUP + 3;

#[derive(Debug)]
pub(crate) struct Redundant {
    /// Has the same port as the node's own socket on the first network.
    pub own: UdpSocket,
    pub own_address: Ipv4Addr,
    pub beacons: UdpSocket,
    pub lanes_out: UdpSocket,
    pub connected_group: ConnectedGroup,
    pub groups: GroupSockets,
    pub is_up: bool,
    pub multicasts: bool,
    /// The sockets of both networks' pools, in the order in which they were opened.
    pub pooled: Vec<(Network, usize)>,
}

impl Redundant {
    pub fn count(&self) -> usize {
        FIRST_GROUP_OF_TWO + self.pooled.len()
    }

    /// A socket from `FIRST_GROUP` on. `first` is the pool of the first network.
    pub fn get<'a>(&'a mut self, index: usize, first: &'a mut GroupSockets) -> &'a mut UdpSocket {
        match index {
            OWN_B => &mut self.own,
            BEACONS_B => &mut self.beacons,
            LANES_OUT_B => &mut self.lanes_out,
            _ => match self.pooled[index - FIRST_GROUP_OF_TWO] {
                (Network::A, socket) => first.socket_mut(socket),
                (Network::B, socket) => self.groups.socket_mut(socket),
            },
        }
    }

    /// Gives numbers to the sockets that the pools have opened since the last call.
    pub fn number_new_sockets(&mut self, first: &GroupSockets) {
        for (network, open) in [(Network::A, first.len()), (Network::B, self.groups.len())] {
            let numbered = self.pooled.iter().filter(|(on, _)| *on == network).count();
            self.pooled.extend((numbered..open).map(|socket| (network, socket)));
        }
    }
}

impl Sockets {
    #[inline]
    pub fn has_two_networks(&self) -> bool {
        self.redundant.is_some()
    }

    #[inline]
    pub fn network_of(&self, index: usize) -> Network {
        match (&self.redundant, index) {
            (None, _) | (_, ..FIRST_GROUP) => Network::A,
            (_, ..FIRST_GROUP_OF_TWO) => Network::B,
            (Some(redundant), _) => redundant.pooled[index - FIRST_GROUP_OF_TWO].0,
        }
    }

    pub(crate) fn send_on_b(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        let Some(b) = &mut self.redundant else { return packets.len() };
        let (socket, full, to) = match route {
            Route::Unicast(to) if b.is_up => (&mut b.own, &mut self.full[2], to),
            Route::Beacon if b.multicasts => {
                (&mut b.own, &mut self.full[2], self.beacon_group.into())
            }
            Route::Group(to) if b.multicasts => (&mut b.lanes_out, &mut self.full[3], to),
            _ => return packets.len(),
        };
        let sent = send_to(socket, &mut b.connected_group, (route, to), packets);
        *full |= sent.error.is_none() && sent.count < packets.len();
        self.settle(sent, (route, to), packets)
    }

    pub(crate) fn join_on_b(&mut self, group: SocketAddrV4) -> io::Result<()> {
        let Some(b) = &mut self.redundant else { return Ok(()) };
        let joined = b.groups.join(group);
        b.number_new_sockets(&self.groups);
        joined
    }
}
