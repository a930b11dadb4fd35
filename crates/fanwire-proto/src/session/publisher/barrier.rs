//! Carries out a plan, by writing a cut into the lanes (wire format, "Cuts").

use std::collections::{BTreeMap, BTreeSet};

use super::Outbound;
use super::remote_subscriber::RemoteSubscriber;
use crate::base::ids::{BarrierId, NodeId, Version};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::lane::tx::Lane;
use crate::lane::tx::flow_control::{Departure, ReceiverState};
use crate::routing::data_lanes::Slot;
use crate::routing::planner::Plan;
use crate::telemetry::Telemetry;
use crate::wire::{Frame, List};

/// As many as fit the smallest packet.
const SESSIONS_PER_MARK: usize = 100;

/// What each member that a cut affects is to do about the data lanes.
type Orders = BTreeMap<NodeId, Vec<Frame<'static>>>;

/// The topics whose next numbers a cut lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    ForNewSubscriptions,
    Whole,
}

impl Outbound {
    /// Puts every audience on a lane, and tells those whom that affects and those in `changed`.
    pub(crate) fn replan(
        &mut self,
        changed: impl IntoIterator<Item = NodeId>,
        telemetry: &mut Telemetry,
    ) {
        let plan = if self.ending {
            for audience in self.topics.audiences_mut() {
                audience.leave_network();
                audience.lanes = [None; 2];
            }
            Plan::default()
        } else {
            let seated = self.ack_requests.as_mut().map(|ack_requests| {
                ack_requests.views_are_stale = true;
                let network = self.lanes.with_slots().filter(|(_, lane)| !lane.is_ring());
                network
                    .flat_map(|(slot, lane)| staying(lane).into_iter().map(move |n| (n, slot)))
                    .collect()
            });
            let open_lane = |medium| self.lanes.open(medium, &self.config);
            Plan::make(
                self.topics.audiences_mut(),
                seated.as_ref(),
                self.config.max_lanes,
                open_lane,
            )
        };
        let mut affected: BTreeSet<NodeId> = changed.into_iter().collect();
        affected.extend(&plan.moved);
        let nobody = BTreeMap::new();
        let members_of = |slot: Slot| plan.members.get(&slot).unwrap_or(&nobody);
        for (slot, lane) in self.lanes.with_slots() {
            let planned = members_of(slot).keys().copied().collect();
            affected.extend(staying(lane).symmetric_difference(&planned));
        }

        let barrier = BarrierId(self.last_barrier.0 + 1);
        let mut orders: Orders = affected.into_iter().map(|node| (node, Vec::new())).collect();
        for (slot, lane) in self.lanes.with_slots() {
            let mut change = Change { barrier, lane, members: &self.members, orders: &mut orders };
            change.mark(members_of(slot), &mut self.pool);
            change.admit(members_of(slot));
        }
        self.lanes.prune(&mut self.pool);
        if !orders.is_empty() {
            self.last_barrier = barrier;
            self.members_due = Time::ZERO;
            telemetry.counters.cuts += 1;
        }
        // At the end the table is whole, so that loss is exact even if the lanes are not.
        let table = if self.ending { Table::Whole } else { Table::ForNewSubscriptions };
        for (node, orders) in orders {
            self.tell(node, orders, table, telemetry);
        }
    }

    /// Writes one member's side of the last cut on its control lane.
    pub(crate) fn tell(
        &mut self,
        node: NodeId,
        mut orders: Vec<Frame<'_>>,
        table: Table,
        telemetry: &mut Telemetry,
    ) {
        let barrier = self.last_barrier;
        let Some(member) = self.members.get_mut(&node) else { return };
        let Some(session) = &mut member.session else { return };
        let mut push = |frame| session.lane.push_frame(frame, &mut self.pool);
        push(Frame::Begin { barrier, version: member.version });
        // A member reports on a lane only until it leaves it, so it must not wait after that.
        orders.sort_by_key(|order| matches!(order, Frame::Leave { .. }));
        let mut wants_any = false;
        for order in orders {
            wants_any |= matches!(order, Frame::Join { .. });
            push(order);
        }
        wants_any |= self.offer_history(node);
        let Some(member) = self.members.get_mut(&node) else { return };
        let Some(session) = &mut member.session else { return };
        let mut push = |frame| session.lane.push_frame(frame, &mut self.pool);
        let known = if table == Table::Whole { Version::default() } else { session.honoured.0 };
        if known < member.version {
            for (topic, entry) in self.topics.iter_from(0) {
                if member
                    .interests
                    .matching(&entry.name)
                    .any(|want| want.subscription.first_version() > known)
                {
                    push(Frame::Topic { topic, next: entry.next, name: &entry.name });
                }
            }
        }
        push(Frame::Resume);
        if self.ending {
            push(Frame::End { aborted: self.aborted });
        }
        member.stalled = false;
        session.last_barrier = barrier;
        session.lane.awaiting_ack = true;
        if session.honoured.0 < member.version {
            session.honoured = (member.version, barrier);
        }
        if wants_any && !std::mem::replace(&mut member.joined, true) {
            telemetry.counters.subscribers_joined += 1;
            telemetry.subscriber_stats.open(node, member.reach.address);
        }
    }
}

/// The members that are on a lane and not on their way off it.
fn staying(lane: &Lane) -> BTreeSet<NodeId> {
    lane.seats().iter().filter(|seat| seat.departure.is_none()).map(|seat| seat.node).collect()
}

/// One lane's part in a cut.
struct Change<'a> {
    barrier: BarrierId,
    lane: &'a mut Lane,
    members: &'a BTreeMap<NodeId, RemoteSubscriber>,
    orders: &'a mut Orders,
}

impl Change<'_> {
    /// Marks the place at which the affected members stop, and some of them leave.
    fn mark(&mut self, planned: &BTreeMap<NodeId, bool>, pool: &mut Pool) {
        let (barrier, lane) = (self.barrier, self.lane.id);
        let sessions: Vec<_> = staying(self.lane)
            .iter()
            .filter(|node| self.orders.contains_key(node))
            .filter_map(|node| Some(self.members.get(node)?.session.as_ref()?.id()))
            .collect();
        let (mut buffer, mut packet) = (Vec::new(), 0);
        for chunk in sessions.chunks(SESSIONS_PER_MARK) {
            let sessions = List::of(chunk.iter().copied(), &mut buffer);
            packet = self.lane.push_frame(Frame::Barrier { barrier, sessions }, pool);
        }
        let content_end = self.lane.content_end();
        for seat in self.lane.seats_mut().iter_mut().filter(|seat| seat.departure.is_none()) {
            let binding = planned.get(&seat.node);
            if let Some(&binding) = binding {
                seat.bind(binding, content_end);
            }
            let Some(orders) = self.orders.get_mut(&seat.node) else { continue };
            orders.push(Frame::Await { lane, packet });
            if binding.is_none() {
                orders.push(Frame::Leave { lane });
                seat.departure = Some(Departure { barrier, end: packet + 1 });
            }
        }
    }

    /// Seats the members that are new to the lane, from its next packet on.
    fn admit(&mut self, planned: &BTreeMap<NodeId, bool>) {
        let seated = staying(self.lane);
        for (node, &binding) in planned.iter().filter(|(node, _)| !seated.contains(node)) {
            let (Some(member), Some(orders)) = (self.members.get(node), self.orders.get_mut(node))
            else {
                continue;
            };
            let Some(session) = member.session.as_ref().map(|session| session.id()) else {
                continue;
            };
            let first = self.lane.seal();
            let open = first..first + self.lane.initial_credit;
            let mut seat = ReceiverState::new(*node, session, member.reach, self.barrier, open);
            seat.bind(binding, first);
            seat.on_probation = member.stalled;
            orders.push(Frame::Join {
                lane: self.lane.id,
                first,
                group: self.lane.group.filter(|_| seat.listens),
                members: planned.len().try_into().unwrap_or(u16::MAX),
                direct: seat.deaf,
                ring: self.lane.is_ring(),
            });
            self.lane.seat(seat);
        }
    }
}
