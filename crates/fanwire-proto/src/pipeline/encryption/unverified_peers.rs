//! Nodes whose packets are authentic but may be replays. Each is sent a key handshake, and its
//! packets are held until it answers (wire format, "Key handshake").

use std::collections::BTreeMap;
use std::time::Duration;

use super::FRESH_FOR;
use crate::base::limits::MAX_PEERS;
use crate::base::network::Network;
use crate::base::time::{Backoff, Time};
use crate::transport::{PacketSource, Route};
use crate::wire::{Channel, Incarnation};

const FIRST_RETRY: Duration = Duration::from_millis(2);
const RETRY_CEILING: Duration = Duration::from_millis(100);

/// The handshakes that are sent after an unverified peer's last packet.
const TRIES: u8 = 3;

/// A packet that is not held is repeated by its sender's timers.
const MAX_HELD: usize = 8;
const LONGEST_HELD: usize = 512;

/// A control packet that has been decrypted.
#[derive(Debug)]
pub(crate) struct HeldPacket {
    pub from: PacketSource,
    /// The network that it came on, if this node has two.
    pub network: Option<Network>,
    pub packet: Vec<u8>,
    pub(crate) channel: Channel,
    pub(crate) number: u64,
}

#[derive(Debug)]
pub(crate) struct UnverifiedPeer {
    pub held: Vec<HeldPacket>,
    /// The packets that were not held, and the highest number among them.
    pub dropped: (u64, u64),
    since: Time,
    /// Where the peer was last heard from; and its advertised address, or else its previous one.
    routes: [Option<Route>; 2],
    timer: Backoff,
    tries: u8,
}

impl UnverifiedPeer {
    pub fn hold(
        &mut self,
        (from, network): (PacketSource, Option<Network>),
        channel: Channel,
        number: u64,
        packet: &[u8],
    ) {
        // A link may have ended by the time of the answer.
        if self.held.len() < MAX_HELD && packet.len() <= LONGEST_HELD && from.via.link().is_none() {
            self.held.push(HeldPacket { from, network, packet: packet.into(), channel, number });
        } else {
            self.dropped = (self.dropped.0 + 1, self.dropped.1.max(number));
        }
    }

    fn packets(&self) -> u64 {
        self.held.len() as u64 + self.dropped.0
    }
}

#[derive(Debug)]
pub(crate) struct UnverifiedPeers {
    all: BTreeMap<Incarnation, UnverifiedPeer>,
    due: Time,
}

impl UnverifiedPeers {
    pub fn new() -> Self {
        Self { all: BTreeMap::new(), due: Time::NEVER }
    }

    /// Schedules handshakes with a node over `routes`. `None` if too many nodes are unverified.
    pub fn challenge(
        &mut self,
        now: Time,
        node: Incarnation,
        routes: [Option<Route>; 2],
    ) -> Option<&mut UnverifiedPeer> {
        if self.all.len() >= MAX_PEERS && !self.all.contains_key(&node) {
            return None;
        }
        let peer = self.all.entry(node).or_insert_with(|| UnverifiedPeer {
            held: Vec::new(),
            dropped: (0, 0),
            since: now,
            routes,
            timer: Backoff::starting_now(FIRST_RETRY),
            tries: 0,
        });
        if let [Some(seen), given] = routes {
            let before = peer.routes.into_iter().flatten().find(|&route| route != seen);
            (peer.routes, peer.tries) = ([Some(seen), given.or(before)], TRIES);
            self.due = self.due.min(peer.timer.due());
        }
        Some(peer)
    }

    pub fn remove(&mut self, node: Incarnation) -> Option<UnverifiedPeer> {
        self.all.remove(&node)
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Gives `send` each handshake that is due.
    pub fn poll(&mut self, now: Time, mut send: impl FnMut(Route, Incarnation)) {
        self.due = Time::NEVER;
        for (&node, peer) in &mut self.all {
            if peer.tries > 0 && peer.timer.fire(now, RETRY_CEILING) {
                peer.tries -= 1;
                peer.routes.into_iter().flatten().for_each(|route| send(route, node));
            }
            if peer.tries > 0 {
                self.due = self.due.min(peer.timer.due());
            }
        }
    }

    /// Gives up the peers that have not answered in time, and returns how many packets they sent.
    pub fn expire(&mut self, now: Time) -> u64 {
        let expired = self.all.extract_if(.., |_, peer| now - peer.since >= FRESH_FOR);
        expired.map(|(_, peer)| peer.packets()).sum()
    }
}
