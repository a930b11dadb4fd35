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
    /// The one that it advertises, or else where its beacons come from.
    pub address: SocketAddr,
    pub domain: u32,
    pub name: String,
    pub pid: u32,
    pub key_id: u32,
    pub publishes: bool,
    pub(crate) subscribes: bool,
    /// Its setting.
    pub transport: Option<Transport>,
    /// Of its topics and patterns, as far as its beacons have shown.
    pub(crate) version: u64,
    /// Where its last beacon came from, and the address that it gave.
    told: Option<(SocketAddr, SocketAddr)>,
    /// The address that it gave was set by a person.
    advertises: bool,
    /// Its addresses, if it is on two networks.
    both: Option<[SocketAddr; 2]>,
    pub(crate) heard: Time,
    heard_by_multicast: Option<Time>,
    /// Where its last beacon by unicast came from, and when.
    called: Option<(SocketAddr, Time)>,
    /// It has said that it does not hear this node's multicast, which holds until then.
    direct_until: Time,
    /// It has been answered, or has sent something by unicast, so it knows of this node.
    pub(crate) acquainted: bool,
    /// It has been through a handshake.
    pub(crate) proven: bool,
    /// It is not heard by multicast and has shown another roster, so it is to be shown this one.
    pub(crate) differs: bool,
    /// The roster that was last fetched from it, and until when that need not be done again.
    pub(crate) fetched: (u64, Time),
    /// It is remembered for a while, so that a late beacon cannot bring it back.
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
            told: None,
            advertises: false,
            both: None,
            heard: Time::ZERO,
            heard_by_multicast: None,
            called: None,
            direct_until: Time::ZERO,
            acquainted: false,
            proven: false,
            differs: false,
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
        // A node on this host is heard on loopback too, but its other address says more.
        // A key does not cover addresses, so a replay may have given the first.
        let is_unsure = beacon.key_id != 0 && !self.proven && !observed.ip().is_loopback();
        if self.told.is_none() || self.address.ip().is_loopback() || is_unsure {
            let advertised = beacon.advertised && !observed.ip().is_loopback();
            self.address = if advertised { beacon.address } else { observed };
        }
        (self.told, self.advertises) = (Some((observed, beacon.address)), beacon.advertised);
        self.both = beacon.redundant.map(|second| [beacon.address, second]);
        if from.via == Via::Multicast {
            self.heard_by_multicast = Some(now);
        } else {
            (self.acquainted, self.called) = (true, Some((observed, now)));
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

    /// Whether a packet from `observed` casts doubt on the address `old`, which is in use for it.
    #[inline]
    pub(crate) fn may_have_left(&self, old: SocketAddr, observed: SocketAddr) -> bool {
        if old == observed || old.ip().is_loopback() {
            return false;
        }
        let is_given = self.told.is_some_and(|(_, given)| given == old)
            || self.both.is_some_and(|both| both.contains(&old));
        match observed.ip().is_loopback() {
            // A node on this host is always heard on loopback too.
            true => !is_given && !self.advertises,
            false => !(is_given && self.advertises),
        }
    }

    /// Whether the address in use may be a translator's, as the node does not give it as its own.
    pub(crate) fn is_translated(&self) -> bool {
        let Some((_, given)) = self.told else { return true };
        let is_own = self.address == given
            || self.both.is_some_and(|both| both.contains(&self.address))
            || (self.address.ip().is_loopback()
                && (self.advertises || self.address.port() == given.port()));
        !is_own
    }

    pub(crate) fn has_beaconed(&self) -> bool {
        self.told.is_some()
    }

    /// Whether its beacons come by multicast.
    pub(crate) fn is_heard(&self, now: Time, interval: Duration) -> bool {
        self.heard_by_multicast.is_some_and(|heard| is_recent(heard, now, interval))
    }

    /// Whether they come by unicast, which alone shows that it knows of this node.
    pub(crate) fn is_in_touch(&self, now: Time, interval: Duration) -> bool {
        self.called.is_some_and(|(_, called)| is_recent(called, now, interval))
    }

    pub(crate) fn wants_direct(&self, now: Time) -> bool {
        now < self.direct_until && !self.closed
    }

    pub(crate) fn is_at(&self, address: SocketAddr) -> bool {
        self.address == address
            || self.called.is_some_and(|(from, _)| from == address)
            || self.told.is_some_and(|told| address == told.0 || address == told.1)
            || self.both.is_some_and(|both| both.contains(&address))
    }

    /// Its address on another network than that of `address`.
    pub(crate) fn beside(&self, address: SocketAddr) -> Option<SocketAddr> {
        self.both?.into_iter().find(|other| *other != address)
    }

    /// Where a node at `asker` would find it; `None` if it keeps to this host and that one does not.
    pub(crate) fn address_for(&self, asker: SocketAddr) -> Option<SocketAddr> {
        let (_, given) = self.told?;
        let reaches =
            |address: &SocketAddr| asker.ip().is_loopback() || !address.ip().is_loopback();
        [self.address, given].into_iter().find(reaches)
    }
}
