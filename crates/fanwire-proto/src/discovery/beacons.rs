//! The beacons that a node sends, to the beacon group and by unicast (wire format, "Discovery").

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::peer::Peer;
use super::peer_table::PeerTable;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::limits::{MAX_NAME, MAX_PEERS};
use crate::base::time::{Backoff, Time};
use crate::transport::{Route, TxContext};
use crate::wire::{Beacon, Packet, Unreachable};

/// The beacons of a burst that ask for an answer.
const SOLICITS: u8 = 3;

/// Nobody answers a leaving node's beacon, so it is sent this many times.
const LEAVE_COPIES: usize = 3;

/// A node whose views are watched announces a change this soon after its last beacon.
const CHANGE_GAP: Duration = Duration::from_millis(20);

/// Unicast beacons that wait for the next duty cycle. One sweep may queue one for every peer.
const MAX_QUEUED: usize = 2 * MAX_PEERS;

/// What a node's beacons say of its topics and patterns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Advertisement {
    pub publishes: bool,
    pub subscribes: bool,
    /// Grows with each change to the topics or the patterns.
    pub version: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct UnicastBeacon {
    pub to: SocketAddr,
    pub solicit: bool,
    /// The receiver's multicast is not heard here, so it is to send its beacons by unicast.
    pub direct: bool,
    /// Multicast does not pass both ways, so the two nodes may know different peers.
    pub with_digest: bool,
}

impl UnicastBeacon {
    pub fn to(peer: &Peer, solicit: bool, now: Time, interval: Duration) -> Self {
        let direct = !peer.is_heard_by_multicast(now, interval);
        Self { to: peer.address, solicit, direct, with_digest: direct || peer.wants_direct(now) }
    }

    /// For an address at which no node is known yet.
    pub fn to_unknown(to: SocketAddr) -> Self {
        Self { to, solicit: true, direct: true, with_digest: true }
    }
}

#[derive(Debug)]
pub(crate) struct BeaconSender {
    id: NodeId,
    config: Config,
    advertisement: Advertisement,
    unreachable: Unreachable,
    timer: Backoff,
    last_announced: Time,
    solicits_left: u8,
    /// Another node watches a view, so changes are not left for the next regular beacon.
    pub is_watched: bool,
    queued: Vec<UnicastBeacon>,
}

impl BeaconSender {
    pub fn new(config: &Config, id: NodeId) -> Self {
        let mut config = config.clone();
        config.name.truncate(config.name.floor_char_boundary(MAX_NAME));
        Self {
            id,
            config,
            advertisement: Advertisement::default(),
            unreachable: Unreachable::default(),
            timer: Backoff::starting_now(Duration::from_secs(1)),
            last_announced: Time::ZERO,
            solicits_left: 0,
            is_watched: false,
            queued: Vec::new(),
        }
    }

    /// The addresses that this node has at the moment, one for each network.
    fn own_sockets(&self) -> impl Iterator<Item = SocketAddr> {
        let ips = [self.config.interface].into_iter().chain(self.config.redundant);
        ips.filter(|ip| !ip.is_unspecified()).map(|ip| SocketAddr::new(ip, self.config.port))
    }

    /// A node with no address on a network still works on its host.
    fn own_socket(&self) -> SocketAddr {
        self.own_sockets().next().unwrap_or((Ipv4Addr::LOCALHOST, self.config.port).into())
    }

    pub fn has_address(&self) -> bool {
        self.own_sockets().next().is_some()
    }

    pub fn address(&self) -> SocketAddr {
        self.config.advertise.unwrap_or(self.own_socket())
    }

    pub fn redundant_address(&self) -> Option<SocketAddr> {
        self.own_sockets().nth(1)
    }

    pub fn set_interface(&mut self, primary: IpAddr, redundant: Option<IpAddr>) {
        (self.config.interface, self.config.redundant) = (primary, redundant);
    }

    pub fn advertisement(&self) -> Advertisement {
        self.advertisement
    }

    /// Returns whether the node has begun to publish or to subscribe.
    pub fn advertise(&mut self, new: Advertisement) -> bool {
        let old = std::mem::replace(&mut self.advertisement, new);
        if self.is_watched && new != old {
            self.timer.bring_forward(self.last_announced + CHANGE_GAP);
        }
        (new.publishes && !old.publishes) || (new.subscribes && !old.subscribes)
    }

    /// Beacons come faster while they name stalled subscribers, as some beacons may be lost.
    #[inline]
    pub fn set_unreachable(&mut self, unreachable: Unreachable) {
        let before = std::mem::replace(&mut self.unreachable, unreachable);
        if !unreachable.stalled.is_empty() || unreachable.rechecks > before.rechecks {
            self.timer.bring_forward(self.last_announced + self.config.beacon_interval() / 4);
        }
    }

    /// Starts a burst of beacons, the first of which ask every node for an answer.
    pub fn solicit(&mut self) {
        self.timer = Backoff::starting_now(Duration::from_millis(1));
        self.solicits_left = SOLICITS;
    }

    pub(super) fn queue(&mut self, beacon: UnicastBeacon) {
        if self.queued.len() < MAX_QUEUED {
            self.queued.push(beacon);
        }
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.timer.due()
    }

    #[inline]
    pub fn is_due(&self, now: Time) -> bool {
        now >= self.timer.due()
    }

    /// Sends the regular beacon, and queues copies for the peers that multicast does not reach.
    /// Returns whether the beacon asks for answers.
    pub fn announce(
        &mut self,
        now: Time,
        multicasts: bool,
        peers: &mut PeerTable,
        tx: &mut TxContext<'_>,
    ) -> bool {
        let (solicit, interval) = (self.solicits_left > 0, self.config.beacon_interval());
        self.timer.fire(now, interval);
        (self.solicits_left, self.last_announced) = (self.solicits_left.saturating_sub(1), now);
        if multicasts {
            tx.send(Route::Beacon, &Packet::Beacon(self.beacon(solicit)));
        }
        for peer in peers.others_mut() {
            // A session in one direction keeps a peer alive, but only the peer's beacons can start
            // a session in the other direction.
            let lacks_beacons = peer.validated
                && !peer.closed
                && !peer.is_heard_by_multicast(now, interval)
                && !peer.is_heard_by_unicast(now, interval);
            if std::mem::take(&mut peer.owed_digest) || peer.wants_direct(now) || lacks_beacons {
                self.queue(UnicastBeacon::to(peer, solicit || lacks_beacons, now, interval));
            }
        }
        // A node finds its own topics as it finds another node's: by a beacon.
        let Advertisement { publishes, subscribes, .. } = self.advertisement;
        if publishes && subscribes && !peers.hears_multicast_of(now, self.id) {
            let to = self.own_socket();
            tx.amplification.trust(to);
            self.queue(UnicastBeacon { to, solicit: false, direct: false, with_digest: false });
        }
        solicit
    }

    #[inline]
    pub fn send_queued(&mut self, peers: &PeerTable, tx: &mut TxContext<'_>) {
        // A digest depends only on whether the receiver is on this host.
        let mut digests = [None; 2];
        while let Some(UnicastBeacon { to, solicit, direct, with_digest }) = self.queued.pop() {
            let digest = &mut digests[usize::from(to.ip().is_loopback())];
            let peer_list =
                if with_digest { *digest.get_or_insert_with(|| peers.digest(to)) } else { 0 };
            let beacon = Beacon { direct, peer_list, ..self.beacon(solicit) };
            tx.send_unasked(Route::Unicast(to), &Packet::Beacon(beacon));
        }
    }

    pub fn send_leave(&self, now: Time, multicasts: bool, peers: &PeerTable, tx: &mut TxContext) {
        let beacon = Packet::Beacon(Beacon { leaving: true, ..self.beacon(false) });
        let direct = peers.open().filter(|peer| peer.wants_direct(now));
        let routes = direct.map(|peer| Route::Unicast(peer.address));
        for route in routes.chain(multicasts.then_some(Route::Beacon)) {
            (0..LEAVE_COPIES).for_each(|_| tx.send_unasked(route, &beacon));
        }
    }

    fn beacon(&self, solicit: bool) -> Beacon<'_> {
        Beacon {
            solicit,
            publishes: self.advertisement.publishes,
            subscribes: self.advertisement.subscribes,
            leaving: false,
            direct: false,
            advertised: self.config.advertise.is_some(),
            address: self.address(),
            port: self.config.port,
            transport: self.config.transport,
            peer_list: 0,
            version: self.advertisement.version,
            stalled: self.unreachable.stalled,
            rechecks: self.unreachable.rechecks,
            key_id: self.config.key_id(),
            pid: self.config.pid,
            name: &self.config.name,
            redundant: self.redundant_address(),
        }
    }
}
