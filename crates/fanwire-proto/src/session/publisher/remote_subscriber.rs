//! What a publisher knows about one subscribing node.

use std::time::Duration;

use super::patterns::RemotePatterns;
use super::tx_session::TxSession;
use crate::base::ids::{NodeId, SessionId, Version};
use crate::base::interests::Interest;
use crate::base::policy::TopicPolicy;
use crate::base::time::{Backoff, Time};
use crate::lane::tx::{DeliveryMode, LaneKind, ReceiverRoute};
use crate::routing::{Router, TopicSubscriber};
use crate::telemetry::{LeftBehindCause, Notice, Telemetry};
use crate::transport::{PacketSource, Route, TxContext};
use crate::wire::{Evicted, Packet, Subscribe};

/// An evicted subscriber is sent Evicted at intervals that double between these.
const FIRST_EVICTED_INTERVAL: Duration = Duration::from_millis(1);
const MAX_EVICTED_INTERVAL: Duration = Duration::from_millis(100);

/// The subscriber has no transport in common with this node, and so no session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TransportMismatch {
    /// It wants no topic of this node yet, so nobody has been told.
    Harmless,
    Reported,
}

#[derive(Debug)]
pub(super) struct RemoteSubscriber {
    pub node: NodeId,
    /// The name that the setting `paced-by` goes by.
    pub name: Box<str>,
    pub route: ReceiverRoute,
    pub challenge: u64,
    pub patterns: RemotePatterns,
    pub session: Option<TxSession>,
    pub mismatch: Option<TransportMismatch>,
    /// Its last session ended in a stall, and no barrier has been written for it since.
    pub was_stalled: bool,
    /// It has been counted in `subscribers_joined`.
    was_counted: bool,
    /// Runs from an eviction until the node subscribes again.
    evicted_timer: Backoff,
}

impl RemoteSubscriber {
    pub fn new(node: NodeId, from: PacketSource, challenge: u64) -> Self {
        Self {
            node,
            name: Box::default(),
            route: ReceiverRoute::back_to(from),
            challenge,
            patterns: RemotePatterns::default(),
            session: None,
            mismatch: None,
            was_stalled: false,
            was_counted: false,
            evicted_timer: Backoff::STOPPED,
        }
    }

    /// Its subscriptions that want a topic, in rising order. Without a session it has none.
    pub fn subscribers_of(&self, topic: &str, policy: &TopicPolicy) -> Vec<TopicSubscriber> {
        let reads_rings = self.route.mode == DeliveryMode::Ring;
        let subscriber = |interest: Interest| TopicSubscriber {
            node: self.node,
            subscription: interest.subscription,
            lane_kind: if reads_rings { LaneKind::Ring } else { LaneKind::Network },
            passive: interest.passive,
            binding: !interest.passive && policy.flow.is_paced_by(&self.name),
            is_unicast: self.route.mode == DeliveryMode::Unicast,
        };
        let interests = self.session.iter().flat_map(|_| self.patterns.interests.matching(topic));
        let mut subscribers: Vec<_> = interests.map(subscriber).collect();
        subscribers.sort_unstable();
        subscribers.dedup_by_key(|subscriber| subscriber.subscription);
        subscribers
    }

    /// How many of its subscriptions are sure to get the topic's next message.
    pub fn started_subscriptions(&self, topic: &str, order_group: usize) -> usize {
        let Some(session) = &self.session else { return 0 };
        let mut started: Vec<_> = self.patterns.interests.matching(topic).collect();
        started.retain(|interest| interest.added <= session.confirmed_in(order_group).started);
        started.sort_unstable();
        started.dedup_by_key(|interest| interest.subscription);
        started.len()
    }

    /// Whether it has a session, or wants none, or can have none.
    pub fn is_settled(&self) -> bool {
        self.session.is_some() || self.patterns.interests.is_empty() || self.mismatch.is_some()
    }

    /// Whether a request came over an older link than the subscriber has since made.
    pub fn is_stale_link(&self, from: PacketSource) -> bool {
        let routes = (self.route.unicast, from.route());
        matches!(routes, (Route::Link(current), Route::Link(link)) if link < current)
    }

    /// A Welcome tells the node that its session's packets can reach it, so it must go their way,
    /// even if the request came from another of the node's addresses.
    pub fn welcome_route(&self, from: PacketSource) -> Route {
        match (self.route.unicast, from.route()) {
            (own @ Route::Unicast(_), Route::Unicast(_)) if self.session.is_some() => own,
            (_, back) => back,
        }
    }

    /// Whether a request shows that the subscriber has given up the session that this node has.
    pub fn has_abandoned_session(&self, request: &Subscribe<'_>) -> bool {
        self.challenge != request.challenge
            || self.session.as_ref().is_some_and(|session| session.id() <= request.abandoned)
    }

    /// Whether ending its session loses messages for a subscription that it had at `version`, and
    /// still has after `request`.
    pub fn loses_messages(&self, request: &Subscribe<'_>, version: Version) -> bool {
        // A subscriber that could not map its first ring has not begun, and so loses nothing.
        let never_began = request.no_rings
            && self.route.mode == DeliveryMode::Ring
            && self.session.as_ref().is_some_and(|session| !session.is_established());
        let mut interests = self.patterns.interests.iter();
        !never_began && interests.any(|(_, i)| i.added <= version)
    }

    /// It was evicted, and has yet to subscribe again and learn exactly what it lost.
    pub fn is_evicted(&self) -> bool {
        self.evicted_timer.is_running()
    }

    /// Whether it has yet to acknowledge a control frame, or to return from an eviction.
    pub fn is_owed_control(&self) -> bool {
        self.is_evicted() || self.session.iter().any(|s| !s.lane.socket.core.is_acknowledged())
    }

    /// Whether a closing node waits for it whatever topics it wants: it has a binding subscription
    /// to tell of a loss, or has yet to acknowledge a direct message.
    pub fn is_worth_waiting_for(&self) -> bool {
        let lacks_direct =
            |session: &TxSession| !session.lane.is_acknowledged_below(session.direct_end);
        (self.is_evicted() && self.patterns.any_binding()) || self.session.iter().any(lacks_direct)
    }

    /// Has Evicted repeated to it, until `stop_evicting`.
    pub fn start_evicting(&mut self) {
        self.evicted_timer = Backoff::starting_now(FIRST_EVICTED_INTERVAL);
    }

    pub fn stop_evicting(&mut self) {
        self.evicted_timer = Backoff::STOPPED;
    }

    /// Sends what is due on its control lane or, if it has none, Evicted. Returns whether more
    /// could go at once.
    pub fn send(&mut self, now: Time, router: &mut Router, tx: &mut TxContext<'_>) -> bool {
        let route = self.route.unicast;
        let Some(session) = &mut self.session else {
            if self.evicted_timer.fire(now, MAX_EVICTED_INTERVAL) {
                tx.send(route, &all_sessions_ended(self.node, router));
            }
            return false;
        };
        let more = session.lane.send(now, &mut router.pool, tx);
        // The Welcome may be lost, and a stale request is not repeated. The subscriber then
        // believes in an earlier session, and ignores this one.
        if !session.is_established() && now >= session.lane.deadline() {
            let earlier = SessionId(session.id().0 - 1);
            tx.send(route, &Packet::Evicted(Evicted { subscriber: self.node, session: earlier }));
        }
        session.lane.socket.send_heartbeat(now, tx);
        more
    }

    pub fn deadline(&self) -> Time {
        self.session.as_ref().map_or(self.evicted_timer.due(), |session| session.lane.deadline())
    }

    /// Counts it as a subscriber, the first time that it is sent anything.
    pub fn count_joined(&mut self, telemetry: &mut Telemetry) {
        if !std::mem::replace(&mut self.was_counted, true) {
            telemetry.counters.subscribers_joined += 1;
            telemetry.subscriber_stats.open(self.node, self.route.address);
        }
    }

    /// Its later lanes start out on unicast or on multicast, as this one now is.
    pub fn on_multicast_changed(&mut self, is_down: bool, telemetry: &mut Telemetry) {
        let (address, falls_back) = (self.route.address, self.route.falls_back());
        if is_down && !(self.route.multicast_down && falls_back) {
            let subscriber = self.node;
            telemetry.report(Notice::MulticastUnheard {
                subscriber,
                address,
                falls_back,
                name: String::new(),
            });
        }
        self.route.multicast_down = is_down;
    }

    pub fn report_left_behind(&self, cause: LeftBehindCause, telemetry: &mut Telemetry) {
        let (subscriber, address) = (self.node, self.route.address);
        telemetry.counters.subscribers_left_behind += 1;
        telemetry.subscriber_stats.update(subscriber, |stats| stats.left_behind += 1);
        telemetry.report(Notice::LeftBehind { subscriber, address, cause, name: String::new() });
    }
}

/// The packet that tells a node that any session it believes it has with this one is over.
pub(super) fn all_sessions_ended(subscriber: NodeId, router: &Router) -> Packet<'static> {
    let session = SessionId::of_control_lane(router.factory.last_id());
    Packet::Evicted(Evicted { subscriber, session })
}
