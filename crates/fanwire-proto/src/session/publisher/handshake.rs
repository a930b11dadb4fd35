//! The terms on which a publisher takes a Subscribe, and its answers (wire format, "Sessions").

use std::net::IpAddr;

use super::remote_subscriber::{RemoteSubscriber, TransportMismatch};
use super::subscribers::RemoteSubscribers;
use crate::base::budget::{Budget, Shortage};
use crate::base::config::Config;
use crate::base::ids::{NodeId, SessionId, Version};
use crate::base::mac::keyed_hash;
use crate::base::time::Time;
use crate::lane::tx::ReceiverRoute;
use crate::routing::{Router, Topics};
use crate::telemetry::{Notice, Telemetry};
use crate::transport::PacketSource;
use crate::wire::{CAPABILITIES, List, Retry, Subscribe, Welcome};

/// A Subscribe, with what is known about its sender.
#[derive(Clone, Copy, Debug)]
pub(super) struct SubscribeRequest<'a> {
    pub node: NodeId,
    pub from: PacketSource,
    pub packet: &'a Subscribe<'a>,
}

#[derive(Debug)]
pub(super) struct HandshakeResponder {
    config: Config,
    cookie_key: u64,
    /// The memory for all the subscribers' patterns.
    pub pattern_budget: Budget,
    has_reported_last_lane: bool,
}

impl HandshakeResponder {
    pub fn new(config: &Config, budget: &Budget, cookie_key: u64) -> Self {
        let pattern_budget = budget.share(config.memory / 2);
        Self { config: config.clone(), cookie_key, pattern_budget, has_reported_last_lane: false }
    }

    /// This node's own address.
    pub fn interface(&self) -> IpAddr {
        self.config.interface
    }

    pub fn set_interface(&mut self, interface: IpAddr) {
        self.config.interface = interface;
    }

    /// Checks that the sender has shown that it receives at its address. The error tells it how to.
    pub fn check_cookie(&self, request: SubscribeRequest<'_>) -> Result<(), Retry> {
        let SubscribeRequest { node, from, packet } = request;
        let cookie = keyed_hash(self.cookie_key, (from.address, from.via.link(), node)).max(1);
        if packet.cookie == cookie {
            return Ok(());
        }
        Err(Retry { challenge: packet.challenge, stamp: packet.stamp, cookie })
    }

    pub fn expire_cookies(&mut self) {
        self.cookie_key = self.cookie_key.wrapping_add(1);
    }

    /// Whether the node has the lane ids and the memory that the request may need. If not, the
    /// shortage is reported.
    pub fn has_resources(
        &mut self,
        now: Time,
        request: SubscribeRequest<'_>,
        subscribers: &RemoteSubscribers,
        router: &Router,
        telemetry: &mut Telemetry,
    ) -> bool {
        if is_repeat_or_leave(request, subscribers) {
            return true;
        }
        // Removing patterns must stay possible, as it is what frees the subscriber sets.
        let adds_patterns = request.packet.patterns.iter().any(|pattern| !pattern.removed);
        if adds_patterns && !router.factory.has_ids_to_spare() {
            if !std::mem::replace(&mut self.has_reported_last_lane, true) {
                telemetry.report(Notice::LanesUsedUp);
            }
            return false;
        }
        // Every change draws a barrier, which cannot be refused once it is begun.
        let is_full = self.is_full_of_snapshots(subscribers, router)
            || (adds_patterns && router.topics.sets.bytes() > self.config.memory / 8);
        if is_full {
            telemetry.report_shortage(now, request.node, Shortage::Patterns);
        }
        !is_full
    }

    /// Snapshots are freed once they are acknowledged. Data packets do not count, as they may be
    /// waiting for the very request that would be refused.
    fn is_full_of_snapshots(&self, subscribers: &RemoteSubscribers, router: &Router) -> bool {
        let sessions = subscribers.iter().filter_map(|subscriber| subscriber.session.as_ref());
        let held = sessions.map(|session| session.lane.socket.core.buffer.held_bytes());
        router.pool.held() > self.config.memory && held.sum::<u64>() > self.config.memory as u64 / 4
    }

    /// `None` if the two nodes have no transport in common.
    pub fn negotiate(&self, request: SubscribeRequest<'_>, heard: bool) -> Option<ReceiverRoute> {
        ReceiverRoute::negotiate(&self.config, request.from, request.packet, heard)
    }

    /// For a subscriber with no transport in common. Returns whether that keeps it from a topic
    /// that it wants, which is reported once.
    pub fn decline(
        &self,
        request: SubscribeRequest<'_>,
        subscriber: &mut RemoteSubscriber,
        topics: &Topics,
        telemetry: &mut Telemetry,
    ) -> bool {
        let mismatch = subscriber.mismatch.get_or_insert(TransportMismatch::Harmless);
        let misses_topics =
            topics.iter().any(|(_, topic)| subscriber.patterns.matches(&topic.name));
        if misses_topics && *mismatch == TransportMismatch::Harmless {
            *mismatch = TransportMismatch::Reported;
            let SubscribeRequest { node, from: PacketSource { address, .. }, packet } = request;
            let (own, other) = (self.config.transport, packet.transport);
            telemetry.report(Notice::no_transport(node, address, own, other));
        }
        misses_topics
    }

    pub fn welcome(&self, request: SubscribeRequest<'_>, session: SessionId) -> Welcome {
        let Subscribe { challenge, stamp, version, capabilities, .. } = *request.packet;
        Welcome {
            challenge,
            stamp,
            version,
            session,
            datagram: self.config.datagram as u16,
            max_stall: self.config.max_stall,
            waits_for_sole_subscriber: self.config.waits_for_sole_subscriber,
            declined: false,
            capabilities: capabilities & CAPABILITIES,
        }
    }
}

fn is_repeat_or_leave(request: SubscribeRequest<'_>, subscribers: &RemoteSubscribers) -> bool {
    let is_repeat = subscribers.get(request.node).is_some_and(|subscriber| {
        subscriber.session.is_some()
            && subscriber.patterns.version == request.packet.version
            && !subscriber.has_abandoned_session(request.packet)
    });
    is_repeat
        || (request.packet.base == Version::default() && request.packet.patterns == List::EMPTY)
}
