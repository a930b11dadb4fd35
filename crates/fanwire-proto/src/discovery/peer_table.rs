//! The nodes that have been heard, and when each is given up for its silence.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use super::migration::Move;
use super::peer::Peer;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::time::Time;
use crate::wire::{Header, ListedNode};

/// A peer's time of last hearing is renewed no more often than this.
const HEARD_RESOLUTION: Duration = Duration::from_millis(1);

/// As many as there can be unread notices.
const MAX_DEPARTED_NAMES: usize = 256;

#[derive(Debug)]
pub(crate) struct PeerTable {
    own: Header,
    pub timeout: Duration,
    pub beacon_interval: Duration,
    /// This node is among them, as it hears its own beacons.
    peers: BTreeMap<NodeId, Peer>,
    /// The names of the nodes that went last, for the notices that tell of their going.
    departed_names: VecDeque<(NodeId, String)>,
    /// Spares a busy stream a look-up for each packet.
    last_heard: Option<(NodeId, Time)>,
    /// Grows when a node changes its topics, patterns or address, or goes.
    pub changes: u64,
    sweep_due: Time,
    /// Another node of this domain has been heard, though it may have gone since.
    pub has_ever_heard_another: bool,
    has_overflowed: bool,
    has_reported_overflow: bool,
}

impl PeerTable {
    pub fn new(config: &Config, id: NodeId) -> Self {
        Self {
            own: Header { domain: config.domain, source: id },
            timeout: config.node_timeout,
            beacon_interval: config.beacon_interval(),
            peers: BTreeMap::new(),
            departed_names: VecDeque::new(),
            last_heard: None,
            changes: 0,
            sweep_due: Time::NEVER,
            has_ever_heard_another: false,
            has_overflowed: false,
            has_reported_overflow: false,
        }
    }

    pub fn get(&self, node: NodeId) -> Option<&Peer> {
        self.peers.get(&node)
    }

    /// The name of a node that is known, or that has lately gone.
    pub fn name_of(&self, node: NodeId) -> Option<&str> {
        let departed =
            || self.departed_names.iter().find(|(id, _)| *id == node).map(|(_, name)| name);
        self.get(node).map(|peer| &peer.name).or_else(departed).map(String::as_str)
    }

    pub fn get_mut(&mut self, node: NodeId) -> Option<&mut Peer> {
        self.peers.get_mut(&node)
    }

    /// Every node but this one, closed nodes included.
    pub fn others_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.peers.values_mut().filter(|peer| peer.id != self.own.source)
    }

    /// The open nodes of every domain, this one included.
    pub fn open(&self) -> impl Iterator<Item = &Peer> {
        self.peers.values().filter(|peer| !peer.closed)
    }

    /// The other open nodes of this domain.
    pub fn in_domain(&self) -> impl Iterator<Item = &Peer> {
        self.open().filter(|peer| peer.domain == self.own.domain && peer.id != self.own.source)
    }

    /// The other nodes of this domain that a node at `asker` could reach.
    pub fn reachable_from(&self, asker: SocketAddr) -> impl Iterator<Item = ListedNode> {
        let listed =
            move |peer: &Peer| Some(ListedNode { id: peer.id, address: peer.address_for(asker)? });
        self.in_domain().filter_map(listed)
    }

    /// Two nodes whose digests are equal know the same nodes, and need not exchange their lists.
    pub fn digest(&self, asker: SocketAddr) -> u64 {
        let own = u64::from(self.own.source);
        self.reachable_from(asker).fold(own, |digest, node| digest ^ u64::from(node.id))
    }

    /// Whether a node's beacons have lately come by multicast.
    pub fn hears_multicast_of(&self, now: Time, node: NodeId) -> bool {
        self.get(node).is_some_and(|peer| peer.is_heard_by_multicast(now, self.beacon_interval))
    }

    /// A packet has shown that the node is alive.
    #[inline]
    pub fn on_heard(&mut self, now: Time, node: NodeId) {
        if self.last_heard.is_some_and(|(last, until)| last == node && now < until) {
            return;
        }
        self.last_heard = Some((node, now + HEARD_RESOLUTION));
        if let Some(peer) = self.get_mut(node) {
            peer.heard = now;
        }
    }

    /// Finds a node's entry, or adds one. `None` if the node has closed, or the table is full.
    pub fn admit(&mut self, now: Time, header: Header, address: SocketAddr) -> Option<&mut Peer> {
        if self.peers.len() >= MAX_PEERS && !self.peers.contains_key(&header.source) {
            self.has_overflowed = true;
            return None;
        }
        self.sweep_due = self.sweep_due.min(now + self.beacon_interval);
        self.has_ever_heard_another |=
            header.domain == self.own.domain && header.source != self.own.source;
        let peer = self.peers.entry(header.source).or_insert_with(|| Peer::new(header, address));
        peer.heard = now;
        Some(peer).filter(|peer| !peer.closed)
    }

    /// True once, after the first node has been turned away for lack of room.
    pub fn take_overflow(&mut self) -> bool {
        self.has_overflowed && !std::mem::replace(&mut self.has_reported_overflow, true)
    }

    /// The node has been through a handshake, so it really is at its address.
    pub fn mark_validated(&mut self, node: NodeId) {
        self.get_mut(node).into_iter().for_each(|peer| peer.validated = true);
    }

    pub fn follow(&mut self, moved: Move) {
        if let Some(peer) = self.get_mut(moved.node).filter(|peer| peer.address == moved.from) {
            peer.address = moved.to;
            self.changes += 1;
        }
    }

    #[inline]
    pub fn sweep_due(&self) -> Time {
        self.sweep_due
    }

    /// Removes and returns the silent nodes, and gives `on_overdue` those that have missed a
    /// beacon.
    pub fn sweep(&mut self, now: Time, mut on_overdue: impl FnMut(&Peer)) -> Vec<Peer> {
        let (timeout, overdue) = (self.timeout, self.beacon_interval * 3 / 2);
        let silent = self.peers.extract_if(.., |_, peer| now - peer.heard >= timeout);
        let silent: Vec<_> = silent.map(|(_, peer)| peer).collect();
        self.changes += silent.len() as u64;
        for peer in &silent {
            self.departed_names.truncate(MAX_DEPARTED_NAMES - 1);
            self.departed_names.push_front((peer.id, peer.name.clone()));
        }
        self.sweep_due = Time::NEVER;
        for peer in self.peers.values() {
            let mut due = peer.heard + timeout;
            if peer.domain == self.own.domain && !peer.closed {
                if now - peer.heard >= overdue {
                    on_overdue(peer);
                }
                due = due.min((peer.heard + overdue).max(now + timeout / 50));
            }
            self.sweep_due = self.sweep_due.min(due);
        }
        silent
    }
}
