//! A node's sockets, and sending on them.
//!
//! [`Sockets`] holds the UDP sockets of one or two networks and the links, and picks among them
//! for each of the protocol's routes.

mod factory;
mod network;
mod opening;
mod send_errors;
mod silent_hosts;

use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd};

use fanwire_proto::limits::MIN_DATAGRAM;
use fanwire_proto::wire::Channel;
use fanwire_proto::{
    Budget, Dial, DialError, LinkId, Network, Notice, RingOffer, RingSize, RingWriter, Route, Time,
    TransportIo, notice,
};
use fanwire_sys::{Egress, Ingress, Interface, Sent, UdpSocket};

use self::factory::SocketFactory;
pub(super) use self::network::FullSockets;
use self::network::NetworkSockets;
use self::send_errors::SendErrors;
use self::silent_hosts::SilentHosts;
use super::isolation::UserIsolation;
use super::links::{Links, rings};
use super::socket_id::SocketId;

#[derive(Debug)]
pub(crate) struct Sockets {
    first: NetworkSockets,
    second: Option<Box<NetworkSockets>>,
    pub(super) silent_hosts: SilentHosts,
    pub(super) links: Links,
    pub(super) isolation: Option<Box<UserIsolation>>,
    /// Every descriptor, in the order of opening. The list only grows, so an index into a poll set
    /// that was built from it stays valid.
    pub(super) ids: Vec<SocketId>,
    factory: SocketFactory,
    /// Repeats the beacons of a node on a network, for the tools on its host.
    local_beacons: Option<UdpSocket>,
    is_host_only: bool,
    /// Beacons are the only way to find this node, so a failure to send one is reported.
    needs_beacons: bool,
    /// The interfaces that were named have no address, so nothing may leave the host.
    pub(super) is_cut_off: bool,
    /// A socket has been opened again under its old id, since the poll sets were last updated.
    pub(super) has_replaced_sockets: bool,
    /// For each network, since the present round of sending began.
    pub(super) full: [FullSockets; 2],
    pub(super) send_errors: SendErrors,
    /// Raised while the node was borrowed, and handed to the node in the same duty cycle.
    pub(super) notices: Vec<Notice>,
}

impl Sockets {
    pub fn port(&self) -> u16 {
        self.first.unicast.local_port()
    }

    /// What the kernel will charge to a receiving socket before it drops datagrams.
    pub fn receive_buffer(&self) -> usize {
        self.first.unicast.receive_buffer()
    }

    /// Whether only this user's programs on this host can reach the node.
    pub fn is_private(&self) -> bool {
        self.isolation.as_ref().is_some_and(|isolation| isolation.is_private())
    }

    /// Sets the budget that the links' buffers are charged to.
    pub fn set_budget(&mut self, budget: Budget) {
        self.links.budget = budget;
    }

    /// Frees idle buffers, closes silent links and forgets the hosts and local nodes that have gone.
    pub fn reclaim(&mut self) {
        self.links.reclaim();
        self.silent_hosts.reclaim();
        self.isolation.iter_mut().for_each(|isolation| isolation.reclaim());
    }

    #[inline]
    pub(super) fn has_two_networks(&self) -> bool {
        self.second.is_some()
    }

    #[inline]
    pub(super) fn network_mut(&mut self, network: Network) -> &mut NetworkSockets {
        sockets_on(network, &mut self.first, &mut self.second)
    }

    /// The UDP socket with this id, or `None` for the links.
    #[inline]
    pub(super) fn udp(&mut self, id: SocketId) -> Option<&mut UdpSocket> {
        let network = self.network_mut(id.network());
        match id {
            SocketId::Group(index, _) => Some(network.groups.socket_mut(index as usize)),
            SocketId::Unicast(_) => Some(&mut network.unicast),
            SocketId::Multicast(_) => Some(&mut network.multicast),
            SocketId::Beacons(_) => Some(&mut network.beacons),
            SocketId::Links => None,
        }
    }

    pub(super) fn descriptor(&mut self, id: SocketId) -> BorrowedFd<'_> {
        if id == SocketId::Links {
            return self.links.as_fd();
        }
        let socket: &UdpSocket = self.udp(id).expect("every other id is a UDP socket's");
        socket.as_fd()
    }

    /// Whether packets wait for a socket that was full, and that may have room by now.
    #[inline]
    pub(super) fn may_have_room(&self) -> bool {
        self.full != [FullSockets::default(); 2] || self.links.has_new_room
    }

    /// When a timer of the sockets' own is due.
    #[inline]
    pub(super) fn deadline(&self) -> Time {
        self.isolation.as_ref().map_or(Time::NEVER, |isolation| isolation.deadline())
    }

    /// Begins a round of sending: forgets which sockets were full, and fires the timers.
    #[inline]
    pub(super) fn before_send(&mut self, now: Time) {
        (self.full, self.links.has_new_room) = Default::default();
        self.silent_hosts.now = now;
        self.isolation.iter_mut().for_each(|isolation| isolation.run(now));
        self.links.resume_listening(now);
    }

    #[inline]
    pub(super) fn may_reach(&self, to: IpAddr) -> bool {
        !self.is_cut_off || to.is_loopback()
    }

    /// Sets which interfaces unicast and TCP may arrive on, and how they leave.
    pub(super) fn confine(&mut self, ingress: &Ingress, egress: Egress) -> io::Result<()> {
        self.first.unicast.set_ingress(ingress)?;
        self.second.iter().try_for_each(|second| second.unicast.set_ingress(ingress))?;
        self.first.unicast.set_egress(egress.clone())?;
        self.links.confine(ingress, egress)
    }

    /// Moves one network's sockets from the interface `old` to `new`. It may be called again after
    /// a failure.
    pub(super) fn move_to(
        &mut self,
        network: Network,
        old: &Interface,
        new: &Interface,
        ingress: &Ingress,
    ) -> io::Result<()> {
        let (factory, has_moved) = (self.factory, new.address != old.address);
        self.has_replaced_sockets |= has_moved;
        // Only the second network's unicast socket is bound to one address.
        if let (Network::B, Some(second)) = (network, &mut self.second) {
            if has_moved && second.unicast_address != new.address {
                second.unicast = factory.second_unicast(new, &self.first.unicast, ingress)?;
                second.unicast_address = new.address;
            }
            second.unicast.send_unicast_on(new)?;
        }
        let moved = self.network_mut(network).move_multicast(factory, old, new);
        self.list_group_sockets(network);
        moved
    }

    /// Gives ids to the sockets that a network's pool has opened since the last call.
    fn list_group_sockets(&mut self, network: Network) {
        let open = self.network_mut(network).groups.len() as u32;
        let is_of_pool = |id: &&SocketId| matches!(id, SocketId::Group(_, on) if *on == network);
        let listed = self.ids.iter().filter(is_of_pool).count() as u32;
        self.ids.extend((listed..open).map(|index| SocketId::Group(index, network)));
    }

    /// Returns how many packets need not be offered again. That includes the packets that the
    /// kernel refused, which are repaired as if they had been lost on the wire.
    #[inline]
    fn send_udp(&mut self, network: Network, route: Route, packets: &[&[u8]]) -> usize {
        if network == Network::B && !self.second.as_ref().is_some_and(|second| second.is_up) {
            return packets.len();
        }
        let outcome = match route {
            // The routes of a host-only node all lead to its own host.
            Route::Unicast(SocketAddr::V4(to))
                if !self.is_host_only && self.silent_hosts.contains(*to.ip()) =>
            {
                Some((to.into(), self.send_to_silent_host(network, to, packets)))
            }
            _ => {
                let sockets = sockets_on(network, &mut self.first, &mut self.second);
                let full = &mut self.full[network as usize];
                sockets.send(route, self.factory.beacon_group, packets, full)
            }
        };
        let Some((to, sent)) = outcome else { return packets.len() };
        let Some(error) = &sent.error else { return sent.count };
        let unsent = packets.len() - sent.count;
        if sent.is_too_large() && packets[sent.count].len() > MIN_DATAGRAM {
            // The protocol finds the path's MTU by itself, and raises its own notice.
            self.send_errors.packets += unsent as u64;
        } else if route != Route::Beacon || self.needs_beacons {
            self.notices.extend(self.send_errors.record(to, error, unsent));
        }
        packets.len()
    }

    /// Packets that find no room are dropped, since waiting for room would hold their lane back.
    #[inline(never)]
    fn send_to_silent_host(
        &mut self,
        network: Network,
        to: SocketAddrV4,
        packets: &[&[u8]],
    ) -> Sent {
        let mut count = 0;
        loop {
            let unicast = &mut sockets_on(network, &mut self.first, &mut self.second).unicast;
            let sent = self.silent_hosts.send(unicast, to, &packets[count..]);
            if let Some(Sent { count: more, error }) = sent {
                count += more;
                if error.is_some() || count == packets.len() {
                    return Sent { count, error };
                }
            }
            if !self.silent_hosts.renew(&self.first.unicast, *to.ip()) {
                break;
            }
        }
        if !self.silent_hosts.has_socket() {
            // A process that has no descriptor to spare must still find its peers.
            let sent = self.network_mut(network).unicast.send(Some(to), packets);
            if sent.error.is_some() {
                return sent;
            }
            count = sent.count;
        }
        self.send_errors.packets += (packets.len() - count) as u64;
        Sent { count: packets.len(), error: None }
    }

    #[inline]
    fn send_plain(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        match route {
            Route::Link(link) => return self.links.send(link, packets),
            Route::Unicast(to) if !self.may_reach(to.ip()) => return packets.len(),
            Route::Beacon => {
                if let Some(local) = &mut self.local_beacons {
                    drop(local.send(Some(self.factory.beacon_group), packets));
                }
            }
            Route::Unicast(_) | Route::Group(_) => {}
        }
        self.send_udp(Network::A, route, packets)
    }

    /// The channel for which packets on this route are encrypted with the user's secret, if they
    /// are.
    #[inline]
    fn encrypted_channel(&self, route: Route) -> Option<Channel> {
        let isolation = self.isolation.as_deref()?;
        match route {
            Route::Beacon => Some(Channel::Beacon),
            Route::Group(_) => isolation.is_private().then_some(Channel::Group),
            Route::Unicast(to) => isolation.encrypts_for(to).then_some(Channel::Unicast),
            Route::Link(link) => self.links.is_encrypted(link).then_some(UserIsolation::LINK),
        }
    }

    #[inline(never)]
    fn send_encrypted(&mut self, route: Route, channel: Channel, packets: &[&[u8]]) -> usize {
        let Some(mut isolation) = self.isolation.take() else { return 0 };
        let taken = if route == Route::Beacon && !isolation.is_private() {
            // The user's private nodes hear only the encrypted copy, which goes out on loopback.
            let on_loopback = self.is_host_only.then_some(&mut self.first.unicast);
            if let Some(socket) = self.local_beacons.as_mut().or(on_loopback) {
                let to = Some(self.factory.beacon_group);
                isolation.send(channel, packets, |encrypted| socket.send(to, encrypted).count);
            }
            self.send_plain(route, packets)
        } else {
            isolation.send(channel, packets, |encrypted| self.send_plain(route, encrypted))
        };
        self.isolation = Some(isolation);
        taken
    }
}

/// One network's sockets, for a caller that borrows other fields of [`Sockets`] too.
#[inline]
fn sockets_on<'a>(
    network: Network,
    first: &'a mut NetworkSockets,
    second: &'a mut Option<Box<NetworkSockets>>,
) -> &'a mut NetworkSockets {
    match (network, second) {
        (Network::B, Some(second)) => second,
        _ => first,
    }
}

impl TransportIo for Sockets {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        match self.encrypted_channel(route) {
            None => self.send_plain(route, packets),
            Some(channel) => self.send_encrypted(route, channel, packets),
        }
    }

    fn send_redundant(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        self.send_udp(Network::B, route, packets)
    }

    fn join(&mut self, group: SocketAddr) {
        let mut error = None;
        for &network in &Network::BOTH[..1 + usize::from(self.has_two_networks())] {
            let joined = match group {
                SocketAddr::V4(group) => self.network_mut(network).groups.join(group),
                SocketAddr::V6(_) => Err(io::ErrorKind::Unsupported.into()),
            };
            error = error.or(joined.err());
            self.list_group_sockets(network);
        }
        self.notices.extend(error.map(|error| notice::join_failed(group, error.to_string())));
    }

    fn leave(&mut self, group: SocketAddr) {
        if let SocketAddr::V4(group) = group {
            self.first.groups.leave(group);
            self.second.iter_mut().for_each(|second| second.groups.leave(group));
        }
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        let Dial::Tcp(address) = to else { return self.links.dial(to, false) };
        if !self.may_reach(address.ip()) {
            return Err(DialError::Failed("this node's interface has no address".into()));
        }
        let isolation = self.isolation.as_ref();
        self.links.dial(to, isolation.is_some_and(|isolation| isolation.encrypts_for(address)))
    }

    fn hang_up(&mut self, link: LinkId) {
        self.links.hang_up(link);
    }

    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String> {
        rings::open(size, first).map_err(|error| error.to_string())
    }

    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String> {
        self.links.share_ring(ring, link, offer, first).map_err(|error| error.to_string())
    }
}
