//! What a node knows of other nodes, from discovery and from its sessions.

use std::net::SocketAddr;
use std::time::Duration;

use super::endpoint::Endpoint;
use crate::base::config::Transport;
use crate::base::ids::{NodeId, Version};
use crate::base::time::Time;
use crate::discovery::{Peer, PeerTable};
use crate::pipeline::{OtherVersion, Outsider, RejectedSenders};

/// Where and when a peer was last heard.
#[derive(Clone, Copy, Debug)]
pub struct LastHeard {
    pub address: SocketAddr,
    /// The peer listens for TCP at that address too.
    pub has_tcp: bool,
    /// The address may be an address translator's.
    pub is_translated: bool,
    pub silence: Duration,
}

/// From [`Node::peers`](crate::Node::peers).
#[derive(Clone, Copy, Debug)]
pub struct Peers<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) rejected: &'a RejectedSenders,
}

impl<'a> Peers<'a> {
    /// The id of the key that this node and its peers encrypt with; 0 for none.
    pub fn key_id(self) -> u32 {
        self.rejected.key_id
    }

    fn table(self) -> &'a PeerTable {
        &self.endpoint.discovery.peers
    }

    /// The other open nodes, of every domain.
    pub fn iter(self) -> impl Iterator<Item = &'a Peer> {
        self.table().open().filter(move |peer| peer.id != self.endpoint.context.header.source)
    }

    /// Whether another node of this domain has ever been heard.
    pub fn has_ever_heard_any(self) -> bool {
        self.table().has_ever_heard_another
    }

    /// Whether a node's beacons have lately come by multicast.
    pub fn hears_multicast_of(self, now: Time, node: NodeId) -> bool {
        self.table().hears_multicast_of(self.endpoint.clock.peek(now), node)
    }

    /// Whether a node subscribes to this one, so that direct messages can reach it.
    pub fn is_subscriber(self, node: NodeId) -> bool {
        self.endpoint.outbound.subscribers.applied_version(node).is_some()
    }

    /// Changes when a subscriber of this node subscribes or unsubscribes.
    pub fn patterns_version(self, node: NodeId) -> Option<Version> {
        self.endpoint.outbound.subscribers.applied_version(node)
    }

    /// Whether this node has a session with another as its subscriber.
    pub fn is_subscribed_to(self, node: NodeId) -> bool {
        self.endpoint.inbound.has_session_with(node)
    }

    /// Whether a node has neither closed nor fallen silent.
    pub fn is_present(self, node: NodeId) -> bool {
        self.is_subscribed_to(node) || self.table().get(node).is_some_and(|peer| !peer.closed)
    }

    /// Whether some node is known to subscribe, but has yet to send its patterns.
    pub fn awaits_patterns(self) -> bool {
        let Endpoint { context, outbound, .. } = self.endpoint;
        let mut peers = self.table().open().filter(|peer| peer.domain == context.header.domain);
        peers.any(|peer| peer.subscribes && !outbound.subscribers.is_up_to_date(peer.id))
    }

    /// Whether the seeds or the registry may be about to lead to more nodes.
    pub fn is_searching(self) -> bool {
        self.endpoint.discovery.bootstrap.is_searching(self.endpoint.clock.last())
    }

    pub fn last_heard(self, node: NodeId) -> Option<LastHeard> {
        let peer = self.table().get(node)?;
        Some(LastHeard {
            address: peer.address,
            has_tcp: peer.transport.is_none_or(|transport| transport == Transport::Tcp),
            is_translated: peer.is_translated(),
            silence: self.endpoint.clock.last() - peer.heard,
        })
    }

    /// Whether a node other than `node` has been heard at an address within the last `period`.
    pub fn has_heard_another_at(self, node: NodeId, at: SocketAddr, period: Duration) -> bool {
        let mut there = self.table().open().filter(|peer| peer.address == at && peer.id != node);
        there.any(|peer| self.endpoint.clock.last() - peer.heard < period)
    }

    /// The nodes lately heard that have another key, or no key where this node has one.
    pub fn outsiders(self, now: Time) -> impl Iterator<Item = Outsider> + 'a {
        self.rejected.outsiders.iter(self.endpoint.clock.peek(now))
    }

    /// The last node that was lately heard to speak another wire version.
    pub fn other_version(self, now: Time) -> Option<OtherVersion> {
        self.rejected.other_versions.latest(self.endpoint.clock.peek(now))
    }
}
