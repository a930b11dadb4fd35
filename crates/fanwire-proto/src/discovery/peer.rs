//! What is known of one other node.

use std::net::SocketAddr;
use std::time::Duration;

use crate::base::config::Transport;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::transport::{PacketSource, Via};
use crate::wire::{Beacon, Header};

/// A node that has been heard.
#[derive(Clone, Debug)]
pub struct Peer {
    pub id: NodeId,
    /// The address that the node advertises, or else the source of its beacons.
    pub address: SocketAddr,
    pub domain: u32,
    pub name: String,
    pub pid: u32,
    pub key_id: u32,
    pub publishes: bool,
    pub(crate) subscribes: bool,
    /// The node's `transport` setting.
    pub transport: Option<Transport>,
    /// The version of the node's topics and patterns, as far as its beacons have shown.
    pub(crate) version: u64,
    /// The source of the last beacon, and the address that the beacon stated.
    last_beacon: Option<(SocketAddr, SocketAddr)>,
    /// The stated address comes from the node's `advertise` setting.
    advertises: bool,
    /// The node's two addresses, if it is on two networks.
    address_pair: Option<[SocketAddr; 2]>,
    pub(crate) heard: Time,
    heard_by_multicast: Option<Time>,
    /// The source and the time of the last unicast beacon.
    last_unicast_beacon: Option<(SocketAddr, Time)>,
    /// Until then the peer gets beacons by unicast, as it does not hear this node's multicast.
    direct_until: Time,
    /// The peer has been answered, or has sent a unicast beacon, so it knows of this node.
    pub(crate) knows_us: bool,
    /// A handshake has shown that the peer is at its address.
    pub(crate) validated: bool,
    /// The peer is not heard by multicast and has another peer-list digest, so it is sent ours.
    pub(crate) owed_digest: bool,
    /// The digest of the list last fetched from the peer, and until when that list is current.
    pub(crate) fetched: (u64, Time),
    /// A closed node is remembered for a while, so that a late beacon cannot bring it back.
    pub(crate) closed: bool,
}

/// Allows for two beacons that were lost.
fn is_recent(then: Time, now: Time, interval: Duration) -> bool {
    now - then < interval * 7 / 2
}

impl Peer {
    pub(crate) fn new(header: Header, address: SocketAddr) -> Self {
        Self {
            id: header.source,
            address,
            domain: header.domain,
            name: String::new(),
            pid: 0,
            key_id: 0,
            publishes: false,
            subscribes: false,
            transport: None,
            version: 0,
            last_beacon: None,
            advertises: false,
            address_pair: None,
            heard: Time::ZERO,
            heard_by_multicast: None,
            last_unicast_beacon: None,
            direct_until: Time::ZERO,
            knows_us: false,
            validated: false,
            owed_digest: false,
            fetched: (0, Time::ZERO),
            closed: false,
        }
    }

    /// Returns where to answer.
    pub(crate) fn on_beacon(
        &mut self,
        now: Time,
        from: PacketSource,
        beacon: &Beacon<'_>,
        timeout: Duration,
    ) -> SocketAddr {
        let observed = from.own_socket(beacon);
        // A node on this host is heard on loopback too, but its other address is more useful.
        // A key does not cover addresses, so the first address may have come from a replay.
        let is_unsure = beacon.key_id != 0 && !self.validated && !observed.ip().is_loopback();
        if self.last_beacon.is_none() || self.address.ip().is_loopback() || is_unsure {
            let advertised = beacon.advertised && !observed.ip().is_loopback();
            self.address = if advertised { beacon.address } else { observed };
        }
        (self.last_beacon, self.advertises) = (Some((observed, beacon.address)), beacon.advertised);
        self.address_pair = beacon.redundant.map(|second| [beacon.address, second]);
        if from.via == Via::Multicast {
            self.heard_by_multicast = Some(now);
        } else {
            (self.knows_us, self.last_unicast_beacon) = (true, Some((observed, now)));
            self.direct_until = if beacon.direct { now + timeout } else { Time::ZERO };
        }
        if self.name != beacon.name {
            self.name = beacon.name.into();
        }
        self.subscribes = beacon.subscribes;
        (self.pid, self.closed) = (beacon.pid, beacon.leaving);
        (self.key_id, self.publishes) = (beacon.key_id, beacon.publishes);
        (self.transport, self.version) = (beacon.transport, self.version.max(beacon.version));
        observed
    }

    /// Whether a packet from `observed` suggests that the peer has left `old`, the address in use.
    #[inline]
    pub(crate) fn may_have_left(&self, old: SocketAddr, observed: SocketAddr) -> bool {
        if old == observed || old.ip().is_loopback() {
            return false;
        }
        let is_given = self.last_beacon.is_some_and(|(_, given)| given == old)
            || self.address_pair.is_some_and(|address_pair| address_pair.contains(&old));
        match observed.ip().is_loopback() {
            // A node on this host is always heard on loopback too.
            true => !is_given && !self.advertises,
            false => !(is_given && self.advertises),
        }
    }

    /// Whether the address in use may be a translator's, as the node does not give it as its own.
    pub(crate) fn is_translated(&self) -> bool {
        let Some((_, given)) = self.last_beacon else { return true };
        let is_own = self.address == given
            || self.address_pair.is_some_and(|address_pair| address_pair.contains(&self.address))
            || (self.address.ip().is_loopback()
                && (self.advertises || self.address.port() == given.port()));
        !is_own
    }

    pub(crate) fn has_beaconed(&self) -> bool {
        self.last_beacon.is_some()
    }

    pub(crate) fn is_heard_by_multicast(&self, now: Time, interval: Duration) -> bool {
        self.heard_by_multicast.is_some_and(|heard| is_recent(heard, now, interval))
    }

    /// Only a unicast beacon shows that the peer knows of this node.
    pub(crate) fn is_heard_by_unicast(&self, now: Time, interval: Duration) -> bool {
        self.last_unicast_beacon
            .is_some_and(|(_, last_unicast_beacon)| is_recent(last_unicast_beacon, now, interval))
    }

    pub(crate) fn wants_direct(&self, now: Time) -> bool {
        now < self.direct_until && !self.closed
    }

    pub(crate) fn is_at(&self, address: SocketAddr) -> bool {
        self.address == address
            || self.last_unicast_beacon.is_some_and(|(from, _)| from == address)
            || self
                .last_beacon
                .is_some_and(|last_beacon| address == last_beacon.0 || address == last_beacon.1)
            || self.address_pair.is_some_and(|address_pair| address_pair.contains(&address))
    }

    /// The peer's address on another network than that of `address`.
    pub(crate) fn other_address(&self, address: SocketAddr) -> Option<SocketAddr> {
        self.address_pair?.into_iter().find(|other| *other != address)
    }

    /// Where a node at `asker` would find the peer; `None` if `asker` is on another host and the
    /// peer has only a loopback address.
    pub(crate) fn address_for(&self, asker: SocketAddr) -> Option<SocketAddr> {
        let (_, given) = self.last_beacon?;
        let reaches =
            |address: &SocketAddr| asker.ip().is_loopback() || !address.ip().is_loopback();
        [self.address, given].into_iter().find(reaches)
    }
}
