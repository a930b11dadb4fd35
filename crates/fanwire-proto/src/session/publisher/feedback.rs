//! Hands each packet that a subscriber sends within its session to the part that it is about.

use std::time::Duration;

use super::outbound::Outbound;
use super::subscribers::RemoteSubscribers;
use super::tx_session::TxSession;
use crate::base::ids::{LaneId, NodeId, SessionId};
use crate::base::time::Time;
use crate::history::tx::History;
use crate::lane::tx::{NakOutcome, SocketLane};
use crate::routing::Router;
use crate::telemetry::{LeftBehindCause, Telemetry};
use crate::transport::PacketSource;
use crate::wire::{Aggregate, Fetch, Hold, Nak, Packet, Refused, Status};

impl Outbound {
    /// The session that a packet names, if that is the sender's current one. A sender that has no
    /// session at all is told so.
    fn current_session(
        &mut self,
        from: PacketSource,
        node: NodeId,
        id: SessionId,
    ) -> Option<&mut TxSession> {
        if self.subscribers.session(node).is_none() {
            self.reset(from.route(), node);
        }
        self.subscribers.session_mut(node).filter(|session| session.id() == id)
    }

    pub fn on_status(
        &mut self,
        from: PacketSource,
        node: NodeId,
        status: &Status,
        telemetry: &mut Telemetry,
    ) {
        let lane = self.data_plane.router.lanes.find_mut(status.lane);
        let order_group = lane.map(|lane| lane.core().terms.order_group);
        let Some(session) = self.current_session(from, node, status.session) else { return };
        // A data lane's barrier is that of its own order group, which may be ahead of the others.
        let is_control = status.lane == status.session.control_lane();
        let confirms_barrier =
            (is_control || order_group.is_some()) && session.confirm(order_group, status.barrier);
        session.snapshots.on_status(status.skips);
        let slice_due = session.slice_due();
        let (subscribers, data_plane) = (&mut self.subscribers, &mut self.data_plane);
        subscribers.schedule_slice(slice_due);
        if status.dropped_as_slow {
            subscribers.report_loss(node, LeftBehindCause::NotPolling, telemetry);
        }
        telemetry.subscriber_stats.update(node, |stats| stats.round_trip = status.round_trip);

        let before = match data_plane.router.lanes.find_mut(status.lane) {
            Some(lane) => lane.on_status(node, status),
            None => unicast_lane(node, status.lane, &mut data_plane.history, subscribers)
                .and_then(|lane| lane.core.on_status(node, status)),
        };
        if let Some(before) = before {
            if status.overrun && before.binding {
                subscribers.report_loss(node, LeftBehindCause::Overrun, telemetry);
            }
            if before.multicast_down == Some(!status.multicast_down)
                && let Some(subscriber) = subscribers.get_mut(node)
            {
                subscriber.on_multicast_changed(status.multicast_down, telemetry);
            }
        }
        if confirms_barrier {
            if is_control && remove_departed(node, status, &mut data_plane.router) {
                subscribers.report_loss(node, LeftBehindCause::Overrun, telemetry);
            }
            self.invalidate_views();
        }
    }

    pub fn on_nak(
        &mut self,
        now: Time,
        from: PacketSource,
        node: NodeId,
        nak: &Nak<'_>,
        telemetry: &mut Telemetry,
    ) {
        telemetry.counters.naks_received += 1;
        if self.current_session(from, node, nak.session).is_none() {
            return;
        }
        let (router, history) = (&mut self.data_plane.router, &mut self.data_plane.history);
        let Some(lane) = router.lanes.find_mut(nak.lane) else {
            if let Some(lane) = unicast_lane(node, nak.lane, history, &mut self.subscribers) {
                lane.on_nak(now, node, nak, &mut telemetry.mtu_checks);
            }
            return;
        };
        let Some(lane) = lane.as_network_mut() else { return };
        let Some(outcome) = lane.socket.on_nak(now, node, nak, &mut telemetry.mtu_checks) else {
            return;
        };
        let pause = router.nak_pause(now, outcome.queued_bytes);
        let is_refused = outcome.overrun || !pause.is_zero();
        if is_refused {
            let refusal =
                Refused { session: nak.session, lane: nak.lane, gone: outcome.gone, pause };
            self.replies.push(from.route(), Packet::Refused(refusal));
        }
        if outcome.overrun && outcome.binding {
            self.subscribers.report_loss(node, LeftBehindCause::Overrun, telemetry);
        }
        count_nak(now, node, outcome, is_refused, telemetry);
    }

    pub fn on_hold(
        &mut self,
        now: Time,
        from: PacketSource,
        node: NodeId,
        hold: &Hold<'_>,
        telemetry: &mut Telemetry,
    ) {
        let session = self.current_session(from, node, hold.session);
        let Some(session) = session.filter(|session| hold.stamp >= session.hold_stamp) else {
            return;
        };
        session.hold_stamp = hold.stamp;
        let Some(subscriber) = self.subscribers.get(node) else { return };
        let held = hold.subscriptions.iter();
        let known = held.filter(|held| subscriber.patterns.has_subscription(held.subscription));
        let wait = known.map(|held| self.holds.on_hold(now, node, held)).max().unwrap_or_default();
        telemetry.subscriber_stats.update(node, |stats| stats.held_back += wait);
        telemetry.charge(now, node, 0, wait);
    }

    pub fn on_fetch(&mut self, from: PacketSource, node: NodeId, fetch: &Fetch<'_>) {
        let is_current = self.subscribers.session(node).is_some_and(|s| s.id() == fetch.session);
        if let Some(history) = self.data_plane.history.as_mut().filter(|_| is_current)
            && let Some(closed) = history.on_fetch(node, fetch)
        {
            self.replies.push(from.route(), Packet::Refused(closed));
        }
    }

    pub fn on_aggregate(
        &mut self,
        now: Time,
        node: NodeId,
        aggregate: &Aggregate<'_>,
        telemetry: &mut Telemetry,
    ) {
        if self.subscribers.get(node).is_none() {
            return;
        }
        telemetry.counters.aggregates_received += 1;
        if let Some(ack_requests) = &mut self.ack_requests {
            ack_requests.on_aggregate(now, aggregate, &mut self.data_plane.router.lanes);
        }
    }
}

/// One of the node's replay lanes, or its control lane. The lane's owner is woken, since what the
/// node has said may let the lane send.
fn unicast_lane<'a>(
    node: NodeId,
    id: LaneId,
    history: &'a mut Option<Box<History>>,
    subscribers: &'a mut RemoteSubscribers,
) -> Option<&'a mut SocketLane> {
    history.as_mut().and_then(|history| history.lane(node, id)).or_else(|| {
        subscribers.wake();
        Some(&mut subscribers.session_mut(node)?.lane.socket).filter(|lane| lane.core.id == id)
    })
}

/// Takes a node off the lanes that it has confirmed leaving. Returns whether it left one before it
/// could report the packets that were dropped for it.
fn remove_departed(node: NodeId, status: &Status, router: &mut Router) -> bool {
    let mut overrun = false;
    for lane in router.lanes.iter_mut() {
        for receiver in lane.core_mut().receivers.remove_departed(node, status.barrier) {
            overrun |= receiver.has_unreported_drop();
        }
    }
    router.lanes.close_unused(&mut router.pool);
    overrun
}

fn count_nak(
    now: Time,
    node: NodeId,
    nak: NakOutcome,
    is_refused: bool,
    telemetry: &mut Telemetry,
) {
    telemetry.counters.naks_refused += u64::from(is_refused);
    // The NAK is weighed against the traffic of the time when its packets were first sent.
    let sent_before = telemetry.counters.data_packets_sent.saturating_sub(nak.age);
    telemetry.subscriber_stats.charge(now, sent_before, node, nak.new_packets, Duration::ZERO);
    telemetry.subscriber_stats.update(node, |stats| {
        stats.naks += 1;
        stats.requested_packets += nak.new_packets;
        stats.naks_refused += u64::from(is_refused);
    });
}
