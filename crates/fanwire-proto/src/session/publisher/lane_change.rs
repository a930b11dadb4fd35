//! Applies a plan to the data lanes, and collects the control frames that tell the subscribers.

use std::collections::{BTreeMap, BTreeSet};

use super::subscribers::RemoteSubscribers;
use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId, SubscriptionId};
use crate::base::policy::Pace;
use crate::base::pool::Pool;
use crate::lane::tx::{DataLane, Departure, LaneKind, ReceiverState};
use crate::routing::{PlannedLane, PlannedReceiver, Policies};
use crate::wire::{Frame, List};

/// As many as fit the smallest packet.
const SESSIONS_PER_FRAME: usize = 100;

/// What one barrier changes for one subscriber.
#[derive(Debug, Default)]
pub(super) struct SubscriberChange {
    /// The Await and Join frames, each with its order group.
    frames: Vec<(usize, Frame<'static>)>,
    /// The old and the new lane of each subscription that moves, by order group.
    moves: BTreeMap<(usize, SubscriptionId), [LaneId; 2]>,
    leaves: BTreeSet<(usize, LaneId)>,
}

impl SubscriberChange {
    pub fn wait_for(&mut self, lane: &DataLane, packet: u64) {
        let (order_group, lane) = (lane.core().terms.order_group, lane.core().id);
        self.frames.push((order_group, Frame::Await { lane, packet }));
    }

    pub fn joins_a_lane(&self) -> bool {
        self.frames.iter().any(|(_, frame)| matches!(frame, Frame::Join { .. }))
    }

    /// The frames, each with its order group. A subscriber reports on a lane only until it leaves
    /// it, so the Leave frames come last.
    pub fn into_frames(self) -> impl Iterator<Item = (usize, Frame<'static>)> {
        let Self { frames, mut moves, leaves } = self;
        // A Leave says all that there is to say about a subscription that goes nowhere else.
        moves.retain(|&(order_group, _), &mut [from, to]| {
            to != LaneId::NONE || !leaves.contains(&(order_group, from))
        });
        let assigns = moves.into_iter().map(|((order_group, subscription), [from, to])| {
            (order_group, Frame::Assign { subscription, from, to })
        });
        let leaves = leaves.into_iter().map(|(group, lane)| (group, Frame::Leave { lane }));
        frames.into_iter().chain(assigns).chain(leaves)
    }

    /// `side` is 0 if a lane loses the subscriptions of `had` that `lacks` does not list, and 1 if it
    /// gains them.
    fn note_moves(
        &mut self,
        lane: &DataLane,
        side: usize,
        had: &[SubscriptionId],
        lacks: &[SubscriptionId],
    ) {
        // Both lists are in rising order.
        let mut lacks = lacks.iter().peekable();
        let is_unlisted = |it: &&SubscriptionId| {
            while lacks.next_if(|other| other < it).is_some() {}
            lacks.peek() != Some(it)
        };
        for &subscription in had.iter().filter(is_unlisted) {
            let key = (lane.core().terms.order_group, subscription);
            self.moves.entry(key).or_insert([LaneId::NONE; 2])[side] = lane.core().id;
        }
    }
}

pub(super) struct LaneChange<'a> {
    pub barrier: BarrierId,
    pub subscribers: &'a RemoteSubscribers,
    /// The subscriber whose scan this barrier is a slice of.
    pub scanning: Option<NodeId>,
    pub changes: BTreeMap<NodeId, SubscriberChange>,
}

impl LaneChange<'_> {
    /// A receiver stops only on the lanes on which something changes for it.
    fn must_stop(&self, receiver: &ReceiverState, planned: Option<&PlannedReceiver>) -> bool {
        let is_scanned = || {
            let session = self.subscribers.session(receiver.node);
            session.is_some_and(|it| receiver.subscriptions.iter().any(|&s| it.scan.affects(s)))
        };
        planned.is_none_or(|planned| planned.subscriptions != receiver.subscriptions)
            || (self.scanning == Some(receiver.node) && is_scanned())
    }

    /// Writes the Barrier frames at which some of the lane's receivers stop, and some leave.
    pub fn stop_receivers(&mut self, lane: &mut DataLane, planned: &PlannedLane, pool: &mut Pool) {
        let stopping =
            lane.receivers().staying().filter(|r| self.must_stop(r, planned.get(&r.node)));
        let stopping: BTreeMap<NodeId, SessionId> = stopping.map(|r| (r.node, r.session)).collect();
        if stopping.is_empty() {
            return;
        }
        let (barrier, id) = (self.barrier, lane.core().id);
        let (mut buffer, mut packet) = (Vec::new(), 0);
        for chunk in Vec::from_iter(stopping.values().copied()).chunks(SESSIONS_PER_FRAME) {
            let sessions = List::of(chunk.iter().copied(), &mut buffer);
            packet = lane.push_frame(Frame::Barrier { barrier, sessions }, pool);
        }
        // A subscriber that skips the Barrier frame can then tell by packet numbers that it did.
        lane.close_packet();
        let nothing = PlannedReceiver::default();
        for receiver in lane.receivers().staying().filter(|r| stopping.contains_key(&r.node)) {
            let (old, change) =
                (&receiver.subscriptions, self.changes.entry(receiver.node).or_default());
            let new = &planned.get(&receiver.node).unwrap_or(&nothing).subscriptions;
            change.wait_for(lane, packet);
            change.note_moves(lane, 0, old, new);
            change.note_moves(lane, 1, new, old);
            change.leaves.extend(new.is_empty().then_some((lane.core().terms.order_group, id)));
        }
        for receiver in lane.core_mut().receivers.iter_mut().filter(|r| r.departure.is_none()) {
            match planned.get(&receiver.node) {
                Some(planned) => {
                    receiver.set_binding(planned.binding, packet + 1);
                    receiver.subscriptions.clone_from(&planned.subscriptions);
                }
                None => receiver.departure = Some(Departure { barrier, end: packet + 1 }),
            }
        }
    }

    /// Adds the receivers that are new to the lane, from its next packet on.
    pub fn add_receivers(
        &mut self,
        lane: &mut DataLane,
        planned: &PlannedLane,
        policies: &Policies,
    ) {
        let present: BTreeSet<_> = lane.receivers().staying().map(|r| r.node).collect();
        let (id, kind, terms) = (lane.core().id, lane.kind(), lane.core().terms);
        let (group, flow) =
            (lane.as_network().map(|lane| lane.group), policies.flow(terms.order_group));
        for (&node, place) in planned.iter().filter(|(node, _)| !present.contains(node)) {
            let Some(subscriber) = self.subscribers.get(node) else { continue };
            let Some(session) = &subscriber.session else { continue };
            let change = self.changes.entry(node).or_default();
            change.note_moves(lane, 1, &place.subscriptions, &[]);
            let receiver = lane.add_receiver(node, session.id(), subscriber.route, self.barrier);
            let first = receiver.received();
            receiver.set_binding(place.binding, first);
            receiver.subscriptions.clone_from(&place.subscriptions);
            receiver.on_probation = subscriber.was_stalled;
            let join = Frame::Join {
                lane: id,
                first,
                group: group.filter(|_| receiver.multicast.has_joined),
                members: planned.len().try_into().unwrap_or(u16::MAX),
                direct: receiver.multicast.is_down,
                ring: kind == LaneKind::Ring,
                pace: if flow.is_paced_by(&subscriber.name) { flow.pace } else { Pace::Source },
                shared: terms.is_shared,
            };
            change.frames.push((terms.order_group, join));
        }
    }
}
