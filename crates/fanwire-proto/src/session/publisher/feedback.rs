//! What a publisher does with its members' reports, and with their absence.

use std::time::Duration;

use super::Outbound;
use super::remote_subscriber::Session;
use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId};
use crate::base::time::Time;
use crate::lane::tx::Lane;
use crate::lane::tx::flow_control::ReceiverState;
use crate::lane::tx::route::DeliveryMode;
use crate::telemetry::{LeftBehindCause, Notice, Telemetry};
use crate::transport::PacketSource;
use crate::wire::{Nak, Packet, Refused, StalledSet, Status};

const SHORTEST_WATCH: Duration = Duration::from_millis(5);

impl Outbound {
    /// The live session that a report speaks of. The sender is told if it has none at all.
    fn session(&mut self, from: PacketSource, node: NodeId, id: SessionId) -> Option<&mut Session> {
        if self.members.get(&node).is_none_or(|member| member.session.is_none()) {
            self.reset(from.route(), node);
        }
        self.members.get_mut(&node)?.session.as_mut().filter(|session| session.id() == id)
    }

    /// One of the data lanes, one of the member's lanes of history, or its private one.
    fn lane(&mut self, node: NodeId, id: LaneId) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.id == id).or_else(|| {
            if let Some(lane) = self.history.as_mut().and_then(|history| history.lane(node, id)) {
                return Some(lane);
            }
            let session = self.members.get_mut(&node)?.session.as_mut()?;
            self.members_due = Time::ZERO;
            Some(&mut session.lane).filter(|lane| lane.id == id)
        })
    }

    pub fn on_status(
        &mut self,
        from: PacketSource,
        node: NodeId,
        status: &Status,
        telemetry: &mut Telemetry,
    ) {
        let Some(session) = self.session(from, node, status.session) else { return };
        let confirmed = session.confirm(status.barrier);
        session.skips = session.skips.max(status.skips);
        let table_due = if session.wants_table() { session.next_table } else { Time::NEVER };
        self.tables_due = self.tables_due.min(table_due);
        if status.dropped_as_slow {
            self.report_loss(node, LeftBehindCause::NotPolling, telemetry);
        }
        telemetry.subscriber_stats.update(node, |stats| stats.round_trip = status.round_trip);
        if let Some(lane) = self.lane(node, status.lane)
            && let Some(before) = lane.on_status(node, status)
        {
            if status.overrun && before.binding {
                self.report_loss(node, LeftBehindCause::Overrun, telemetry);
            }
            if before.deaf == Some(!status.multicast_down) {
                self.on_hearing_changed(node, status.multicast_down, telemetry);
            }
        }
        if confirmed {
            self.ack_requests
                .iter_mut()
                .for_each(|ack_requests| ack_requests.views_are_stale = true);
            self.clear_departed(node, status.barrier, telemetry);
        }
    }

    /// The member's later lanes start the way that this one now goes.
    fn on_hearing_changed(&mut self, subscriber: NodeId, deaf: bool, telemetry: &mut Telemetry) {
        let Some(reach) = self.members.get_mut(&subscriber).map(|m| &mut m.reach) else { return };
        let falls_back = reach.way == DeliveryMode::Group { falls_back: true };
        if deaf && !(reach.deaf && falls_back) {
            telemetry.report(Notice::MulticastUnheard {
                subscriber,
                address: reach.address,
                falls_back,
            });
        }
        reach.deaf = deaf;
    }

    fn clear_departed(&mut self, node: NodeId, confirmed: BarrierId, telemetry: &mut Telemetry) {
        let has_left = |seat: &mut ReceiverState| {
            seat.node == node && seat.departure.is_some_and(|left| left.barrier <= confirmed)
        };
        let mut overrun = false;
        for lane in self.lanes.iter_mut() {
            // It may have left before it could report what was dropped for it.
            for seat in lane.seats_mut().extract_if(.., has_left) {
                overrun |= seat.is_binding() && seat.lacks(seat.gone);
            }
        }
        if overrun {
            self.report_loss(node, LeftBehindCause::Overrun, telemetry);
        }
        self.lanes.prune(&mut self.pool);
    }

    pub fn on_nak(
        &mut self,
        now: Time,
        from: PacketSource,
        node: NodeId,
        nak: &Nak,
        telemetry: &mut Telemetry,
    ) {
        telemetry.counters.naks_received += 1;
        if self.session(from, node, nak.session).is_none() {
            return;
        }
        let Some(lane) = self.lane(node, nak.lane) else { return };
        lane.watch_for_black_hole(node, nak, &mut telemetry.mtu_checks);
        let shared = lane.shared;
        let Some(taken) = lane.on_nak(now, node, nak).filter(|_| shared) else { return };
        let pause = self.limits.pause_for(now, taken.queued_bytes, || self.lanes.requesters());
        let refused = taken.overrun || !pause.is_zero();
        if refused {
            let refusal = Refused { session: nak.session, lane: nak.lane, gone: taken.gone, pause };
            self.reply(from.route(), Packet::Refused(refusal));
            telemetry.counters.naks_refused += 1;
        }
        if taken.overrun && taken.binding {
            self.report_loss(node, LeftBehindCause::Overrun, telemetry);
        }
        // The request is weighed against the packets that it is about, which have already left.
        let sent_before = telemetry.counters.data_packets_sent.saturating_sub(taken.age);
        telemetry.subscriber_stats.charge(now, sent_before, node, taken.asked_anew, Duration::ZERO);
        telemetry.subscriber_stats.update(node, |stats| {
            stats.naks += 1;
            stats.requested_packets += taken.asked_anew;
            stats.naks_refused += u64::from(refused);
        });
    }

    /// Counts a member that loses messages without losing its session as left behind, once.
    fn report_loss(&mut self, node: NodeId, cause: LeftBehindCause, telemetry: &mut Telemetry) {
        let session = self.members.get_mut(&node).and_then(|member| member.session.as_mut());
        if session.is_some_and(|session| !std::mem::replace(&mut session.loss_reported, true)) {
            self.report_left_behind(node, cause, telemetry);
        }
    }

    /// Names in the beacons the members that have made no progress for a while, and leaves
    /// behind those that have made none for `max_stall`.
    pub(crate) fn watch_for_stalls(&mut self, now: Time, telemetry: &mut Telemetry) {
        self.watch_due = Time::NEVER;
        let max_stall = self.config.max_stall.unwrap_or(Duration::MAX);
        let interval = self.config.beacon_interval();
        let period = (max_stall / 8).min(interval).max(SHORTEST_WATCH);
        let (mut stalled, mut suspects) = (Vec::new(), StalledSet::default());
        let mut watch = |lane: &mut Lane, confirmed: &dyn Fn(NodeId) -> BarrierId| {
            let (sent, waiting) = (lane.window.sent, !lane.is_drained());
            let mut longest = Duration::ZERO;
            for seat in lane.seats_mut() {
                // A member that has not reached its seat yet is judged by its other lanes.
                if seat.since <= confirmed(seat.node) {
                    let stuck = seat.stuck_for(now, sent, waiting);
                    longest = longest.max(stuck);
                    if stuck >= interval / 2 {
                        suspects.insert(seat.node);
                    }
                    stalled.extend((stuck >= max_stall).then_some(seat.node));
                }
            }
            // A reader that is held sees nothing of a steady stream, so it has to be asked.
            lane.status_requested |= lane.is_ring() && !longest.is_zero();
        };
        let sessions = |node| self.members.get(&node).and_then(|member| member.session.as_ref());
        for lane in self.lanes.iter_mut() {
            watch(lane, &|node| sessions(node).map(|s| s.confirmed).unwrap_or_default());
        }
        for session in self.members.values_mut().filter_map(|member| member.session.as_mut()) {
            watch(&mut session.lane, &|_| BarrierId::default());
            self.watch_due = now + period;
        }
        for (&node, _) in self.members.iter().filter(|(_, member)| member.recall.is_running()) {
            suspects.insert(node);
            self.watch_due = now + period;
        }
        self.unreachable.stalled = suspects;
        stalled.sort_unstable();
        stalled.dedup();
        for node in stalled {
            self.leave_behind(node, LeftBehindCause::Stalled, telemetry);
        }
    }
}
