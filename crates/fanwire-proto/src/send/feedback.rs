//! What a publisher does with its members' reports, and with their absence.

use std::net::SocketAddr;
use std::time::Duration;

use super::Outbound;
use super::lane::Lane;
use super::member::Session;
use crate::ids::{CutId, LaneId, NodeId, SessionId};
use crate::log::{LeftBehindCause, Log};
use crate::time::Time;
use crate::wire::{Nak, Status};

impl Outbound {
    /// The live session that a report speaks of. The sender is told if it has none at all.
    fn session(&mut self, from: SocketAddr, node: NodeId, id: SessionId) -> Option<&mut Session> {
        if self.members.get(&node).is_none_or(|member| member.session.is_none()) {
            self.disown(from, node);
        }
        self.members.get_mut(&node)?.session.as_mut().filter(|session| session.lane.id == id)
    }

    /// One of the shared lanes, or the member's private one.
    fn lane(&mut self, node: NodeId, id: LaneId) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.id == id).or_else(|| {
            let session = self.members.get_mut(&node)?.session.as_mut()?;
            self.members_due = Time::ZERO;
            Some(&mut session.lane).filter(|lane| lane.id == id)
        })
    }

    pub fn on_status(&mut self, from: SocketAddr, node: NodeId, status: &Status, log: &mut Log) {
        let Some(session) = self.session(from, node, status.session) else { return };
        let confirmed = session.confirm(status.cut);
        if status.shed && !std::mem::replace(&mut session.shed_reported, true) {
            self.report_left_behind(node, LeftBehindCause::NotPolling, log);
        }
        if let Some(lane) = self.lane(node, status.lane) {
            lane.on_status(node, status);
        }
        if confirmed {
            self.clear_departed(node, status.cut);
        }
    }

    fn clear_departed(&mut self, node: NodeId, confirmed: CutId) {
        for lane in self.lanes.iter_mut() {
            lane.seats_mut().retain(|seat| {
                seat.node != node || seat.departure.is_none_or(|left| left.cut > confirmed)
            });
        }
        self.lanes.prune(&mut self.pool);
    }

    pub fn on_nak(&mut self, now: Time, from: SocketAddr, node: NodeId, nak: &Nak, log: &mut Log) {
        log.counters.naks_received += 1;
        if self.session(from, node, nak.session).is_some()
            && let Some(lane) = self.lane(node, nak.lane)
            && lane.on_nak(now, node, nak).is_err()
        {
            self.leave_behind(node, LeftBehindCause::Overrun, log);
        }
    }

    /// Leaves behind the members that have made no progress for `max_stall`.
    pub(super) fn watch_for_stalls(&mut self, now: Time, log: &mut Log) {
        self.watch_due = Time::NEVER;
        let Some(max_stall) = self.config.max_stall else { return };
        let mut stalled = Vec::new();
        let mut watch = |lane: &mut Lane, confirmed: &dyn Fn(NodeId) -> CutId| {
            let (sent, waiting) = (lane.window.sent, !lane.is_drained());
            for seat in lane.seats_mut() {
                // A member that has not reached its seat yet is judged by its other lanes.
                if seat.since <= confirmed(seat.node)
                    && seat.stuck_for(now, sent, waiting) >= max_stall
                {
                    stalled.push(seat.node);
                }
            }
        };
        let sessions = |node| self.members.get(&node).and_then(|member| member.session.as_ref());
        for lane in self.lanes.iter_mut() {
            watch(lane, &|node| sessions(node).map(|s| s.confirmed).unwrap_or_default());
        }
        for session in self.members.values_mut().filter_map(|member| member.session.as_mut()) {
            watch(&mut session.lane, &|_| CutId::default());
            let period = max_stall / 8;
            self.watch_due = now + period.clamp(Duration::from_millis(5), Duration::from_secs(1));
        }
        stalled.sort_unstable();
        stalled.dedup();
        for node in stalled {
            self.leave_behind(node, LeftBehindCause::Stalled, log);
        }
    }
}
