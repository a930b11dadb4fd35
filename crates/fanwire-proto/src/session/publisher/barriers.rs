//! Moves subscribers between data lanes without losing or repeating a message (wire format,
//! "Barriers").
//!
//! A Barrier frame in each affected data lane makes the affected subscribers stop there. Control
//! frames on each subscriber's control lane then say which lanes to leave and to join.

use std::collections::{BTreeMap, BTreeSet};

use super::data_plane::DataPlane;
use super::subscribers::RemoteSubscribers;
use crate::base::ids::{BarrierId, NodeId, SessionId, Version};
use crate::base::interests::Interest;
use crate::base::pool::Pool;
use crate::history::tx::HistoryRequest;
use crate::lane::tx::{DataLane, Departure, LaneKind};
use crate::routing::{DataLanes, LanePlan, PlannedReceivers, Router};
use crate::telemetry::Telemetry;
use crate::wire::{Frame, List};

/// As many as fit the smallest packet.
const SESSIONS_PER_FRAME: usize = 100;

/// The Await, Join and Leave frames for each subscriber that a barrier affects.
type ControlFrames = BTreeMap<NodeId, Vec<Frame<'static>>>;

/// The topics whose next sequence numbers a barrier lists for a subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SnapshotScope {
    NewSubscriptions,
    AllSubscriptions,
}

/// What a barrier is written to.
pub(super) struct BarrierContext<'a> {
    pub data_plane: &'a mut DataPlane,
    pub subscribers: &'a mut RemoteSubscribers,
    pub telemetry: &'a mut Telemetry,
}

#[derive(Debug)]
pub(super) struct Barriers {
    last: BarrierId,
    /// Once the publisher is closing, the End frame that follows every barrier.
    end: Option<Frame<'static>>,
}

impl Barriers {
    pub fn new(last: BarrierId) -> Self {
        Self { last, end: None }
    }

    /// Makes each later barrier take its subscribers off all lanes, and end their streams.
    pub fn close(&mut self, aborted: bool) {
        self.end = Some(Frame::End { aborted });
    }

    /// Plans the lanes again, and writes one barrier for the subscribers that the plan affects and
    /// for those in `changed`.
    pub fn replan(
        &mut self,
        changed: impl IntoIterator<Item = NodeId>,
        mut cx: BarrierContext<'_>,
    ) {
        let router = &mut cx.data_plane.router;
        let plan = if self.end.is_some() { router.plan_end() } else { router.plan() };
        let affected = changed.into_iter().chain(affected_by(&plan, &mut router.lanes));
        let mut change = LaneChange {
            barrier: BarrierId(self.last.0 + 1),
            subscribers: cx.subscribers,
            frames: affected.map(|node| (node, Vec::new())).collect(),
        };
        let nobody = PlannedReceivers::new();
        for (slot, lane) in router.lanes.with_slots() {
            let planned = plan.lanes.get(&slot).unwrap_or(&nobody);
            change.stop_receivers(lane, planned, &mut router.pool);
            change.add_receivers(lane, planned);
        }
        router.lanes.close_unused(&mut router.pool);
        let LaneChange { barrier, frames, .. } = change;
        if !frames.is_empty() {
            self.last = barrier;
            cx.subscribers.wake();
            cx.telemetry.counters.cuts += 1;
        }
        // The last snapshot is complete, so that loss is exact whatever the lanes have dropped.
        let scope = match self.end {
            Some(_) => SnapshotScope::AllSubscriptions,
            None => SnapshotScope::NewSubscriptions,
        };
        for (node, frames) in frames {
            self.write_control_frames(node, frames, scope, &mut cx);
        }
    }

    /// Sends one subscriber a complete sequence snapshot, as a barrier that stops no lane.
    pub fn write_snapshot(&mut self, node: NodeId, mut cx: BarrierContext<'_>) {
        let mut frames = Vec::new();
        for lane in cx.data_plane.router.lanes.iter_mut() {
            let is_on = lane.receivers().staying().any(|receiver| receiver.node == node);
            if let Some(packet) = lane.content_end().checked_sub(1).filter(|_| is_on) {
                frames.push(Frame::Await { lane: lane.core().id, packet });
                lane.flush();
            }
        }
        self.last.0 += 1;
        cx.subscribers.wake();
        self.write_control_frames(node, frames, SnapshotScope::AllSubscriptions, &mut cx);
    }

    /// Writes one subscriber's side of the last barrier on its control lane.
    fn write_control_frames(
        &self,
        node: NodeId,
        mut lane_frames: Vec<Frame<'_>>,
        scope: SnapshotScope,
        cx: &mut BarrierContext<'_>,
    ) {
        let Some(subscriber) = cx.subscribers.get_mut(node) else { return };
        let Some(session) = &mut subscriber.session else { return };
        let Router { topics, factory, pool, .. } = &mut cx.data_plane.router;
        let (version, interests) = (subscriber.patterns.version, &subscriber.patterns.interests);
        let (id, applied_version) = (session.id(), session.applied_version);
        let mut push = |frame: Frame<'_>| _ = session.lane.push(frame, pool);

        push(Frame::Begin { barrier: self.last, version });
        // A subscriber reports on a lane only until it leaves it, so it must not wait after that.
        lane_frames.sort_by_key(|frame| matches!(frame, Frame::Leave { .. }));
        let mut is_sent_data = lane_frames.iter().any(|frame| matches!(frame, Frame::Join { .. }));
        lane_frames.into_iter().for_each(&mut push);
        if let Some(history) = cx.data_plane.history.as_mut().filter(|_| applied_version < version)
        {
            let route = subscriber.route;
            let request = HistoryRequest { node, session: id, route, interests, applied_version };
            is_sent_data |= history.offer(&request, topics, factory, &mut push);
        }
        let known = match scope {
            SnapshotScope::NewSubscriptions => applied_version,
            SnapshotScope::AllSubscriptions => Version::default(),
        };
        if known < version {
            let is_in_scope = |interest: Interest| interest.subscription.first_version() > known;
            for (topic, entry) in topics.iter() {
                if interests.matching(&entry.name).any(is_in_scope) {
                    push(Frame::Topic { topic, next: entry.next_seq, name: &entry.name });
                }
            }
        }
        push(Frame::Resume);
        self.end.into_iter().for_each(push);

        session.on_barrier_written(self.last, version);
        subscriber.was_stalled = false;
        if is_sent_data {
            subscriber.count_joined(cx.telemetry);
        }
    }
}

/// The nodes that a plan adds to a lane or takes off one, or whose topics it moves.
fn affected_by(plan: &LanePlan, lanes: &mut DataLanes) -> BTreeSet<NodeId> {
    let mut affected = plan.moved.clone();
    for (slot, lane) in lanes.with_slots() {
        let planned = plan.lanes.get(&slot).into_iter().flat_map(|nodes| nodes.keys().copied());
        affected.extend(staying_nodes(lane).symmetric_difference(&planned.collect()));
    }
    affected
}

fn staying_nodes(lane: &DataLane) -> BTreeSet<NodeId> {
    lane.receivers().staying().map(|receiver| receiver.node).collect()
}

/// Applies a plan to the data lanes, and collects the control frames that this takes.
struct LaneChange<'a> {
    barrier: BarrierId,
    subscribers: &'a RemoteSubscribers,
    frames: ControlFrames,
}

impl LaneChange<'_> {
    /// Writes the Barrier frames at which the lane's affected receivers stop, and some leave.
    fn stop_receivers(&mut self, lane: &mut DataLane, planned: &PlannedReceivers, pool: &mut Pool) {
        let (barrier, id) = (self.barrier, lane.core().id);
        let sessions: Vec<SessionId> = staying_nodes(lane)
            .into_iter()
            .filter(|node| self.frames.contains_key(node))
            .filter_map(|node| Some(self.subscribers.session(node)?.id()))
            .collect();
        let (mut buffer, mut packet) = (Vec::new(), 0);
        for chunk in sessions.chunks(SESSIONS_PER_FRAME) {
            let sessions = List::of(chunk.iter().copied(), &mut buffer);
            packet = lane.push_frame(Frame::Barrier { barrier, sessions }, pool);
        }
        let content_end = lane.content_end();
        for receiver in lane.core_mut().receivers.iter_mut().filter(|r| r.departure.is_none()) {
            let binding = planned.get(&receiver.node);
            if let Some(&binding) = binding {
                receiver.set_binding(binding, content_end);
            }
            let Some(frames) = self.frames.get_mut(&receiver.node) else { continue };
            frames.push(Frame::Await { lane: id, packet });
            if binding.is_none() {
                frames.push(Frame::Leave { lane: id });
                receiver.departure = Some(Departure { barrier, end: packet + 1 });
            }
        }
    }

    /// Adds the receivers that are new to the lane, from its next packet on.
    fn add_receivers(&mut self, lane: &mut DataLane, planned: &PlannedReceivers) {
        let (id, kind, present) = (lane.core().id, lane.kind(), staying_nodes(lane));
        let group = lane.as_network().map(|lane| lane.group);
        for (&node, &binding) in planned.iter().filter(|(node, _)| !present.contains(node)) {
            let Some(subscriber) = self.subscribers.get(node) else { continue };
            let (Some(session), Some(frames)) = (&subscriber.session, self.frames.get_mut(&node))
            else {
                continue;
            };
            let receiver = lane.add_receiver(node, session.id(), subscriber.route, self.barrier);
            let first = receiver.received();
            receiver.set_binding(binding, first);
            receiver.on_probation = subscriber.was_stalled;
            frames.push(Frame::Join {
                lane: id,
                first,
                group: group.filter(|_| receiver.multicast.has_joined),
                members: planned.len().try_into().unwrap_or(u16::MAX),
                direct: receiver.multicast.is_down,
                ring: kind == LaneKind::Ring,
            });
        }
    }
}
