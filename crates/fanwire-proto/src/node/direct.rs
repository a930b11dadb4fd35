//! What a layer above the node may use beyond publishing and subscribing: direct messages to one
//! peer, and what the node knows of its peers.

use std::net::SocketAddr;
use std::time::Duration;

use super::Node;
use crate::base::config::Transport;
use crate::base::ids::{NodeId, TopicId, Version};
use crate::base::time::Time;
use crate::session::publisher::DirectSend;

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

impl Node {
    /// Writes as much of a message to one node as can leave soon.
    pub fn send_direct(&mut self, now: Time, to: NodeId, message: &[u8], posting: &mut DirectSend) {
        self.outbound.post(self.clock.read(now), to, message, posting);
    }

    /// Whether a node subscribes to this one, so that direct messages can reach it.
    pub fn reaches(&self, node: NodeId) -> bool {
        self.outbound.reaches(node)
    }

    /// Changes when a node that this one reaches has subscribed or unsubscribed.
    pub fn patterns_version(&self, node: NodeId) -> Option<Version> {
        self.outbound.patterns_version(node)
    }

    /// For a node that is about to close, and has already lingered for another in vain.
    pub fn give_up_on(&mut self, node: NodeId) {
        self.given_up.insert(node);
    }

    /// Whether this node is being sent what it wants of another.
    pub fn follows(&self, node: NodeId) -> bool {
        self.inbound.has_session_with(node)
    }

    /// Whether a node has neither closed nor fallen silent.
    pub fn is_present(&self, node: NodeId) -> bool {
        self.follows(node) || self.discovery.peers().any(|peer| peer.id == node)
    }

    /// Whether some node is known to subscribe, but not yet to what.
    pub fn is_meeting(&self) -> bool {
        let mut company = self.discovery.peers().filter(|peer| peer.domain == self.header.domain);
        company.any(|peer| peer.subscribes && !self.outbound.has_met(peer.id))
    }

    /// Whether the seeds or the membership service may be about to lead to more nodes.
    pub fn is_searching(&self) -> bool {
        self.discovery.is_searching(self.clock.last())
    }

    /// The number of the topic's last message.
    pub fn published_on(&self, topic: TopicId) -> u64 {
        self.outbound.published_on(topic)
    }

    /// Where a node is, and for how long it has been silent.
    pub fn last_heard(&self, node: NodeId) -> Option<LastHeard> {
        let peer = self.discovery.peer(node)?;
        Some(LastHeard {
            address: peer.address,
            has_tcp: peer.transport.is_none_or(|transport| transport == Transport::Tcp),
            is_translated: peer.is_translated(),
            silence: self.clock.last() - peer.heard,
        })
    }

    /// Whether a node other than `node` has been heard at an address within the last `period`.
    pub fn has_heard_another_at(&self, node: NodeId, at: SocketAddr, period: Duration) -> bool {
        let mut there = self.discovery.peers().filter(|peer| peer.address == at && peer.id != node);
        there.any(|peer| self.clock.last() - peer.heard < period)
    }

    /// The nodes that are sure to get the topic's next message, and by how many subscriptions.
    pub fn topic_subscribers(&self, topic: TopicId) -> impl Iterator<Item = (NodeId, usize)> {
        self.outbound.listeners(topic)
    }
}
