//! What requests and live objects ask of a node, beyond publishing and subscribing.

use std::net::SocketAddr;
use std::time::Duration;

use super::Node;
use crate::config::Transport;
use crate::ids::{NodeId, TopicId, Version};
use crate::send::Posting;
use crate::services::Probe;
use crate::time::Time;

impl Node {
    /// Writes as much of a message to one node as can leave soon.
    pub(crate) fn post(&mut self, now: Time, to: NodeId, message: &[u8], posting: &mut Posting) {
        self.outbound.post(self.clock.read(now), to, message, posting);
    }

    /// Whether a node subscribes to this one, so that direct messages can reach it.
    pub(crate) fn reaches(&self, node: NodeId) -> bool {
        self.outbound.reaches(node)
    }

    /// Changes when a node that this one reaches has subscribed or unsubscribed.
    pub(crate) fn patterns_version(&self, node: NodeId) -> Option<Version> {
        self.outbound.patterns_version(node)
    }

    /// For a node that is about to close, and has already lingered for another in vain.
    pub(crate) fn give_up_on(&mut self, node: NodeId) {
        self.given_up.insert(node);
    }

    /// Whether this node is being sent what it wants of another.
    pub(crate) fn follows(&self, node: NodeId) -> bool {
        self.inbound.has_session_with(node)
    }

    /// Whether a node has neither closed nor fallen silent.
    pub(crate) fn is_present(&self, node: NodeId) -> bool {
        self.follows(node) || self.directory.peers().any(|peer| peer.id == node)
    }

    /// Whether some node is known to subscribe, but not yet to what.
    pub(crate) fn is_meeting(&self) -> bool {
        let mut company = self.directory.peers().filter(|peer| peer.domain == self.header.domain);
        company.any(|peer| peer.subscribes && !self.outbound.has_met(peer.id))
    }

    /// Whether the seeds or the membership service may be about to lead to more nodes.
    pub(crate) fn is_searching(&self) -> bool {
        self.directory.is_searching(self.clock.last())
    }

    /// The number of the topic's last message.
    pub(crate) fn published_on(&self, topic: TopicId) -> u64 {
        self.outbound.published_on(topic)
    }

    /// Where a node is, and for how long it has been silent.
    pub(crate) fn last_heard(&self, node: NodeId) -> Option<(Probe, Duration)> {
        let peer = self.directory.peer(node)?;
        let has_tcp = peer.transport.is_none_or(|transport| transport == Transport::Tcp);
        Some((Probe { node, address: peer.address, has_tcp }, self.clock.last() - peer.heard))
    }

    /// Whether a node is known by an address that may be a translator's.
    pub(crate) fn is_translated(&self, node: NodeId) -> bool {
        self.directory.peer(node).is_none_or(|peer| peer.is_translated())
    }

    /// Whether a node other than `node` has been heard at an address within the last `period`.
    pub(crate) fn has_heard_another_at(
        &self,
        node: NodeId,
        at: SocketAddr,
        period: Duration,
    ) -> bool {
        let mut there = self.directory.peers().filter(|peer| peer.address == at && peer.id != node);
        there.any(|peer| self.clock.last() - peer.heard < period)
    }

    /// The nodes that are sure to get the topic's next message, and by how many subscriptions.
    pub(crate) fn listeners(&self, topic: TopicId) -> impl Iterator<Item = (NodeId, usize)> {
        self.outbound.listeners(topic)
    }
}
