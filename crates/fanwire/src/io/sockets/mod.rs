//! A node's sockets, and sending on them.

mod monitor;
mod opening;
pub(crate) mod redundant;

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use fanwire_proto::limits::MIN_DATAGRAM;
use fanwire_proto::notice;
use fanwire_proto::wire::Channel;
use fanwire_proto::{
    Dial, DialError, LinkId, RingOffer, RingSize, RingWriter, Route, Time, TransportIo,
};
use fanwire_sys::{GroupSockets, Sent, UdpSocket};

use self::monitor::InterfaceMonitor;
use self::redundant::Redundant;
use super::links::{Links, rings};
use super::privacy::UserIsolation;
use crate::Notice;

/// A send that fails this long after the last one that did is news again.
const NEW_OUTAGE: Duration = Duration::from_secs(5);

/// The sockets are numbered. Those for lanes' groups follow these.
pub(crate) const OWN: usize = 0;
pub(crate) const BEACONS: usize = 1;
pub(crate) const LANES_OUT: usize = 2;
pub(crate) const LINKS: usize = 3;
pub(crate) const FIRST_GROUP: usize = 4;

#[derive(Debug)]
pub(crate) struct Sockets {
    /// Has the node's own port, for all unicast and for the beacons that it sends.
    own: UdpSocket,
    beacons: UdpSocket,
    /// Apart from `own`, so that control never waits behind data.
    lanes_out: UdpSocket,
    connected_group: ConnectedGroup,
    groups: GroupSockets,
    pub links: Links,
    /// The interface can multicast, and whether to mind if it turns out not to.
    multicasts: bool,
    needs_beacons: bool,
    /// Repeats the beacons of a node on a network for the tools on its host.
    local_beacons: Option<UdpSocket>,
    beacon_group: SocketAddrV4,
    redundant: Option<Box<Redundant>>,
    monitor: InterfaceMonitor,
    /// The interface that was named has no address, so nothing may leave the host.
    is_cut_off: bool,
    /// A socket has taken another's number since the descriptors were last watched.
    pub has_new_sockets: bool,
    pub privacy: Option<Box<UserIsolation>>,
    /// Which of `own` and `lanes_out`, on each network in turn, could not take everything.
    pub full: [bool; 4],
    pub send_errors: u64,
    /// The kind of the last failed send, and when it was.
    last_error: Option<(io::ErrorKind, Instant)>,
    pub notices: VecDeque<Notice>,
}

/// The group that `lanes_out` is connected to. The kernel caches no multicast route otherwise, and
/// builds one for every send.
#[derive(Debug, Default)]
pub(crate) struct ConnectedGroup {
    connected: Option<SocketAddrV4>,
    /// The sends in a row that went elsewhere.
    misses: u32,
}

impl ConnectedGroup {
    /// Few enough to follow a change of lanes, and enough to make connecting cheap beside them.
    const PATIENCE: u32 = 16;

    /// The address to give with a send: none if the socket is connected to it.
    #[inline]
    fn address(&mut self, socket: &UdpSocket, to: SocketAddrV4) -> Option<SocketAddrV4> {
        if self.connected == Some(to) {
            self.misses = 0;
            return None;
        }
        self.misses += 1;
        if self.misses >= Self::PATIENCE {
            *self = Self { connected: socket.connect(to).ok().map(|()| to), misses: 0 };
        }
        Some(to)
    }
}

#[inline]
fn send_to(
    socket: &mut UdpSocket,
    connected_group: &mut ConnectedGroup,
    (route, to): (Route, SocketAddr),
    packets: &[&[u8]],
) -> Sent {
    let address = match (route, to) {
        (Route::Group(_), SocketAddr::V4(group)) => connected_group.address(socket, group),
        (_, SocketAddr::V4(address)) => Some(address),
        _ => return Sent { count: 0, error: Some(io::ErrorKind::Unsupported.into()) },
    };
    socket.send(address, packets)
}

impl Sockets {
    pub fn port(&self) -> u16 {
        self.own.local_port()
    }

    /// What the kernel will charge to a receiving socket before it drops.
    pub fn receive_buffer(&self) -> usize {
        self.own.receive_buffer()
    }

    /// The sockets never become fewer.
    pub fn count(&self) -> usize {
        self.redundant.as_ref().map_or(FIRST_GROUP + self.groups.len(), |b| b.count())
    }

    /// Nothing waits for room in a socket that may now have some.
    #[inline]
    pub fn is_calm(&self) -> bool {
        self.full == [false; 4] && !self.links.freed
    }

    pub fn is_private(&self) -> bool {
        self.privacy.as_ref().is_some_and(|privacy| privacy.is_private())
    }

    /// When there is something to do here that no datagram will bring about.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.privacy.as_ref().map_or(Time::NEVER, |privacy| privacy.deadline())
    }

    /// The same, for a node that is about to sleep.
    pub fn wake_time(&self) -> Time {
        self.deadline().min(self.next_look())
    }

    /// Any but `LINKS`.
    #[inline]
    pub fn get(&mut self, index: usize) -> &mut UdpSocket {
        match index {
            OWN => &mut self.own,
            BEACONS => &mut self.beacons,
            LANES_OUT => &mut self.lanes_out,
            _ => match &mut self.redundant {
                None => self.groups.socket_mut(index - FIRST_GROUP),
                Some(redundant) => redundant.get(index, &mut self.groups),
            },
        }
    }

    pub fn descriptor(&mut self, index: usize) -> BorrowedFd<'_> {
        if index == LINKS { self.links.as_fd() } else { (*self.get(index)).as_fd() }
    }

    pub fn notice(&mut self, notice: Notice) {
        self.notices.push_back(notice);
    }

    /// The packets that need not be offered again, which takes in those that were refused.
    #[inline]
    fn settle(&mut self, sent: Sent, (route, to): (Route, SocketAddr), packets: &[&[u8]]) -> usize {
        let offered = packets.len();
        // The node finds the route's MTU by itself, and says so.
        if sent.is_too_large() && packets[sent.count].len() > MIN_DATAGRAM {
            self.send_errors += (offered - sent.count) as u64;
            return offered;
        }
        let Some(error) = sent.error else { return sent.count };
        if route != Route::Beacon || self.needs_beacons {
            self.refused(to, &error, offered - sent.count);
        }
        offered
    }

    /// A packet that the kernel refuses is as good as lost on the wire, and is repaired alike.
    #[cold]
    fn refused(&mut self, to: SocketAddr, error: &io::Error, packets: usize) {
        self.send_errors += packets as u64;
        self.monitor.look_soon();
        let before = self.last_error.replace((error.kind(), Instant::now()));
        if before.is_none_or(|(kind, at)| kind != error.kind() || at.elapsed() > NEW_OUTAGE) {
            self.notice(notice::send_failed(to, error.to_string()));
        }
    }

    #[inline]
    fn send_as_is(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        let (socket, full, to) = match route {
            Route::Group(_) if !self.multicasts => return packets.len(),
            Route::Group(to) => (&mut self.lanes_out, &mut self.full[1], to),
            Route::Unicast(to) if self.is_cut_off && !to.ip().is_loopback() => {
                return packets.len();
            }
            Route::Unicast(to) => (&mut self.own, &mut self.full[0], to),
            Route::Link(link) => return self.links.send(link, packets),
            Route::Beacon => {
                if let Some(local) = &mut self.local_beacons {
                    drop(local.send(Some(self.beacon_group), packets));
                }
                if !self.multicasts {
                    return packets.len();
                }
                (&mut self.own, &mut self.full[0], self.beacon_group.into())
            }
        };
        let sent = send_to(socket, &mut self.connected_group, (route, to), packets);
        *full |= sent.error.is_none() && sent.count < packets.len();
        self.settle(sent, (route, to), packets)
    }

    /// The channel on which what goes this way is sealed for this node's user, if it is.
    #[inline]
    fn sealed_channel(&self, route: Route) -> Option<Channel> {
        let privacy = self.privacy.as_deref()?;
        match route {
            Route::Beacon => Some(Channel::Beacon),
            Route::Group(_) => privacy.is_private().then_some(Channel::Group),
            Route::Unicast(to) => privacy.seals_for(to).then_some(Channel::Unicast),
            Route::Link(link) => self.links.is_sealed(link).then_some(UserIsolation::LINK),
        }
    }

    #[inline(never)]
    fn send_sealed(&mut self, route: Route, channel: Channel, packets: &[&[u8]]) -> usize {
        let Some(mut privacy) = self.privacy.take() else { return 0 };
        let taken = if route == Route::Beacon && !privacy.is_private() {
            // The private nodes of this node's user hear only this copy.
            let (socket, to) = (self.local_beacons.as_mut(), Some(self.beacon_group));
            let is_host_only = self.monitor.attachments[0].interface.loopback;
            if let Some(socket) = socket.or(is_host_only.then_some(&mut self.own)) {
                privacy.send(channel, packets, |sealed| socket.send(to, sealed).count);
            }
            self.send_as_is(route, packets)
        } else {
            privacy.send(channel, packets, |sealed| self.send_as_is(route, sealed))
        };
        self.privacy = Some(privacy);
        taken
    }
}

impl TransportIo for Sockets {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        match self.sealed_channel(route) {
            None => self.send_as_is(route, packets),
            Some(channel) => self.send_sealed(route, channel, packets),
        }
    }

    fn send_redundant(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        self.send_on_b(route, packets)
    }

    fn join(&mut self, group: SocketAddr) {
        let joined = match group {
            SocketAddr::V4(group) => self.groups.join(group).and(self.join_on_b(group)),
            SocketAddr::V6(_) => Err(io::ErrorKind::Unsupported.into()),
        };
        if let Err(error) = joined {
            self.notice(notice::join_failed(group, error.to_string()));
        }
    }

    fn leave(&mut self, group: SocketAddr) {
        if let SocketAddr::V4(group) = group {
            self.groups.leave(group);
            self.redundant.iter_mut().for_each(|b| b.groups.leave(group));
        }
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        if matches!(to, Dial::Tcp(address) if self.egress_towards(address.ip()).is_none()) {
            return Err(DialError::Failed("this node's interface has no address".into()));
        }
        let seals_for = |to| self.privacy.as_ref().is_some_and(|privacy| privacy.seals_for(to));
        let is_sealed = matches!(to, Dial::Tcp(address) if seals_for(address));
        self.links.dial(to, is_sealed)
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
