//! How sessions open, move and end (wire format, "Sessions").

use super::handshake::SubscribeRequest;
use super::outbound::Outbound;
use super::patterns::PageOutcome;
use super::remote_subscriber::{RemoteSubscriber, all_sessions_ended};
use super::tx_session::TxSession;
use crate::base::budget::Shortage;
use crate::base::ids::{LinkId, NodeId, SessionId};
use crate::base::interests::PatternChange;
use crate::base::time::Time;
use crate::discovery::Move;
use crate::lane::tx::{ControlLane, DataLane, ReceiverRoute};
use crate::telemetry::{LeftBehindCause, Telemetry};
use crate::transport::{PacketSource, Route, Via};
use crate::wire::{Packet, Subscribe, Welcome};

/// What a Subscribe that is to be answered has changed.
#[derive(Debug)]
struct AcceptedSubscribe {
    /// `None` if the two nodes have no transport in common.
    route: Option<ReceiverRoute>,
    /// `None` if the request repeats the present version.
    changes: Option<Vec<PatternChange>>,
    has_new_link: bool,
}

impl Outbound {
    /// Whether the sender has shown that it receives at `from`. If not, it is told how to.
    pub fn check_cookie(
        &mut self,
        now: Time,
        from: PacketSource,
        node: NodeId,
        packet: &Subscribe<'_>,
    ) -> bool {
        let Err(retry) = self.handshake.check_cookie(SubscribeRequest { node, from, packet })
        else {
            return true;
        };
        self.replies.push(from.route(), Packet::Retry(retry));
        self.data_plane.join_delay.extend(now);
        false
    }

    /// Takes a Subscribe whose cookie is right. `heard_by_multicast` says whether the node's
    /// beacons come by multicast.
    pub fn on_subscribe(
        &mut self,
        now: Time,
        from: PacketSource,
        node: NodeId,
        packet: &Subscribe<'_>,
        heard_by_multicast: bool,
        telemetry: &mut Telemetry,
    ) {
        let (request, data_plane) = (SubscribeRequest { node, from, packet }, &self.data_plane);
        // A closing publisher takes a new subscriber only to send it history.
        if data_plane.is_closed()
            && packet.abandoned == SessionId::NONE
            && self.subscribers.get(node).is_none()
            && !data_plane.history.as_ref().is_some_and(|history| history.takes_late_joiner(packet))
        {
            return;
        }
        let router = &data_plane.router;
        if !self.handshake.has_resources(now, request, &self.subscribers, router, telemetry) {
            return self.defer(request);
        }
        let subscriber = self.subscribers.get_or_insert(node, from, packet.challenge);
        if subscriber.is_stale_link(from) {
            return;
        }
        let old_version = subscriber.patterns.version;
        let changes = match subscriber.patterns.on_page(packet, &self.handshake.pattern_budget) {
            PageOutcome::Unanswered => return,
            PageOutcome::NoBase => return self.reset(from.route(), node),
            PageOutcome::NoRoom => {
                telemetry.report_shortage(now, node, Shortage::Patterns);
                return self.defer(request);
            }
            PageOutcome::Changed(changes) => Some(changes),
            PageOutcome::Repeated => None,
        };
        let accepted = AcceptedSubscribe {
            route: self.handshake.negotiate(request, heard_by_multicast),
            changes,
            has_new_link: from.via.link().is_some() && from.route() != subscriber.route.unicast,
        };
        // A session outlives a TCP connection, but its rings go with their local link.
        if subscriber.has_abandoned_session(packet)
            || (accepted.has_new_link && !matches!(from.via, Via::Tcp(_)))
            || subscriber.patterns.interests.is_empty()
            || accepted.route.is_none()
        {
            let loses_messages = subscriber.loses_messages(packet, old_version);
            self.end_session(node, loses_messages.then_some(LeftBehindCause::Silent), telemetry);
        }
        self.welcome(now, request, accepted, telemetry);
    }

    /// Opens or continues the node's session if it can have one, and answers the request.
    fn welcome(
        &mut self,
        now: Time,
        request: SubscribeRequest<'_>,
        accepted: AcceptedSubscribe,
        telemetry: &mut Telemetry,
    ) {
        let SubscribeRequest { node, from, packet } = request;
        let Some(subscriber) = self.subscribers.get_mut(node) else { return };
        let router = &mut self.data_plane.router;
        subscriber.challenge = packet.challenge;
        subscriber.stop_evicting();
        subscriber.mismatch.take_if(|_| accepted.route.is_some());
        let declined = accepted.route.is_none()
            && self.handshake.decline(request, subscriber, &router.topics, telemetry);

        let mut needs_barrier = accepted.changes.is_some();
        if let (Some(session), Some(changes)) = (&mut subscriber.session, accepted.changes) {
            let is_gone = |subscription| !subscriber.patterns.has_subscription(subscription);
            self.data_plane.history.iter_mut().for_each(|it| it.end_replays(node, is_gone));
            session.scan.add(changes);
            // Requests rely on this for the order that `RemoteSubscribers::applied_version` gives.
            subscriber.patterns.interests.reserved().for_each(|it| session.scan.include(it));
        }
        match (&mut subscriber.session, accepted.route) {
            (Some(session), _) if accepted.has_new_link => {
                (subscriber.route.address, subscriber.route.unicast) = (from.address, from.route());
                let data = router.lanes.network_lanes().map(|lane| &mut lane.socket);
                let replays = self.data_plane.history.iter_mut().flat_map(|h| h.lanes_of(node));
                let lanes = data.chain([&mut session.lane.socket]).chain(replays);
                lanes.for_each(|lane| lane.relink(node, from.route()));
            }
            (None, Some(route)) if !subscriber.patterns.interests.is_empty() => {
                let lane = ControlLane::open(node, route, &mut router.factory);
                (subscriber.route, subscriber.session) = (route, Some(TxSession::new(lane)));
                subscriber.name = packet.name.into();
                self.stall_detector.start(now);
                needs_barrier = true;
            }
            _ => {}
        }
        let id = subscriber.session.as_ref().map_or(SessionId::NONE, TxSession::id);
        let route = subscriber.welcome_route(from);
        if let Some(session) = &mut subscriber.session {
            // A Subscribe that only checks the path must not keep the heartbeats from backing off.
            if needs_barrier || accepted.has_new_link || !session.is_established() {
                session.lane.socket.core.expedite_heartbeat(now);
            }
            if needs_barrier {
                let (barriers, cx) = self.barriers(telemetry);
                barriers.write_scan(node, cx);
                self.subscribers.on_return(node, &self.data_plane.router.topics, telemetry);
            }
        }
        self.subscribers.wake();
        let welcome = Welcome { declined, ..self.handshake.welcome(request, id) };
        self.replies.push(route, Packet::Welcome(welcome));
    }

    /// Answers a request that must wait with the patterns that are in force, so that the session
    /// does not seem unreachable.
    fn defer(&mut self, request: SubscribeRequest<'_>) {
        if let Some(subscriber @ RemoteSubscriber { patterns, session: Some(session), .. }) =
            self.subscribers.get(request.node)
        {
            let welcome = self.handshake.welcome(request, session.id());
            let welcome = Welcome { version: patterns.version, ..welcome };
            self.replies.push(subscriber.welcome_route(request.from), Packet::Welcome(welcome));
        }
    }

    /// Tells a node that any session it believes in is over.
    pub fn reset(&mut self, to: Route, node: NodeId) {
        self.replies.push(to, all_sessions_ended(node, &self.data_plane.router));
    }

    /// A subscriber has moved. Its session goes on, and what went to the old address is repaired.
    pub fn on_address_change(&mut self, now: Time, moved: Move, telemetry: &mut Telemetry) {
        let (node, route) = (moved.node, Route::Unicast(moved.to));
        let subscriber = self.subscribers.get_mut(node);
        let Some(subscriber) = subscriber.filter(|s| s.route.unicast == Route::Unicast(moved.from))
        else {
            return;
        };
        (subscriber.route.address, subscriber.route.unicast) = (moved.to, route);
        let control = subscriber.session.iter_mut().map(|session| &mut session.lane.socket);
        let replays = self.data_plane.history.iter_mut().flat_map(|history| history.lanes_of(node));
        let unicast = control.chain(replays).map(|lane| &mut lane.core);
        let data = self.data_plane.router.lanes.iter_mut().map(DataLane::core_mut);
        data.chain(unicast).for_each(|lane| lane.reroute(now, node, route));
        self.invalidate_views();
        self.subscribers.wake();
        telemetry.subscriber_stats.update(node, |stats| stats.address = moved.to);
    }

    /// Ends a subscriber's session. With a cause, a binding subscriber counts as left behind.
    fn end_session(
        &mut self,
        node: NodeId,
        cause: Option<LeftBehindCause>,
        telemetry: &mut Telemetry,
    ) {
        let (router, history) = (&mut self.data_plane.router, &mut self.data_plane.history);
        let is_binding = router.lanes.receivers_of(node).any(|(_, receiver)| receiver.is_binding())
            || history.iter().flat_map(|h| h.unconfirmed()).any(|replay| replay == (node, true));
        match (cause, self.subscribers.get(node)) {
            (Some(cause), Some(subscriber)) if is_binding => {
                subscriber.report_left_behind(cause, telemetry);
            }
            (Some(cause), _) => self.subscribers.note_evicted_idle(node, cause),
            (None, _) => {}
        }
        let subscriber = self.subscribers.get_mut(node);
        let Some(mut session) = subscriber.and_then(|subscriber| subscriber.session.take()) else {
            return;
        };
        session.lane.socket.core.release_all(&mut router.pool);
        history.iter_mut().for_each(|history| history.end_replays(node, |_| true));
        router.lanes.iter_mut().for_each(|lane| lane.core_mut().receivers.remove(node));
        router.topics.remove_node(node);
        self.replan(telemetry);
    }

    /// Goes on without a subscriber that is alive but stalled, and tells it so until it subscribes
    /// again.
    pub(super) fn evict_stalled(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        self.end_session(node, Some(LeftBehindCause::Stalled), telemetry);
        if let Some(subscriber) = self.subscribers.get_mut(node) {
            subscriber.was_stalled = true;
            subscriber.start_evicting();
            self.subscribers.wake();
        }
    }

    /// The node has closed. Its record stays, so that a late request cannot revive it.
    pub fn on_leave(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        // A closing subscriber first ends its session itself. If the session is still here and
        // packets are missing, the subscriber had given this node up.
        let lanes = &self.data_plane.router.lanes;
        let lacks = lanes.receivers_of(node).any(|(lane, r)| r.lacks(lane.core().buffer.sent()));
        self.end_session(node, lacks.then_some(LeftBehindCause::Silent), telemetry);
        if let Some(subscriber) = self.subscribers.get_mut(node) {
            subscriber.patterns.clear_for_good();
            subscriber.stop_evicting();
        }
    }

    /// A local link has ended, so its subscriber has died or has given this node up.
    pub fn on_local_hangup(&mut self, link: LinkId, telemetry: &mut Telemetry) {
        let found = self.subscribers.iter_mut().find(|s| s.route.unicast == Route::Link(link));
        if let Some(subscriber) = found {
            subscriber.stop_evicting();
            let node = subscriber.node;
            self.end_session(node, Some(LeftBehindCause::HungUp), telemetry);
        }
    }

    /// Forgets a node that has been silent for `node_timeout`.
    pub fn on_silence(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        let may_be_waiting = |s: &RemoteSubscriber| s.session.is_some() || s.is_evicted();
        if self.subscribers.get(node).is_some_and(may_be_waiting) {
            self.unreachable.rechecks += 1;
        }
        self.end_session(node, Some(LeftBehindCause::Silent), telemetry);
        telemetry.subscriber_stats.close(node);
        // Without the record, nothing would tell the node's stale requests from new ones.
        if self.subscribers.remove(node).is_some() {
            self.handshake.expire_cookies();
        }
    }
}
