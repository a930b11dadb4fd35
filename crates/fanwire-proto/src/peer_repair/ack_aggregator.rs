//! Combines the acks of several regions into one packet for their publisher.
//!
//! The publisher sends an [`Aggregate`] along a route of region leaders. Each leader holds the
//! aggregate until its own region's ack is ready, appends that ack, and forwards the aggregate.

use std::time::Duration;

use super::member::AnswerMode;
use super::region_lane::{RegionLane, RegionLanes};
use crate::base::ids::{LaneId, NodeId};
use crate::base::time::Time;
use crate::transport::{Route, TxContext};
use crate::wire::{Aggregate, AggregateAck, AggregationHop, List, ListWriter, Packet, Regional};

/// An aggregate waits for this region's ack for this long, plus twice the usual round.
const MIN_WAIT: Duration = Duration::from_millis(1);

/// Beyond this many waiting aggregates, further ones are dropped.
const MAX_PENDING: usize = 64;

#[derive(Debug)]
struct PendingAggregate {
    publisher: NodeId,
    lane: LaneId,
    deadline: Time,
    /// The leaders that come after this node.
    hops: Vec<AggregationHop>,
    acks: Vec<AggregateAck>,
}

#[derive(Debug, Default)]
pub(super) struct AckAggregator {
    pending: Vec<PendingAggregate>,
    /// Emptied lists, kept so that steady traffic allocates nothing.
    spare: Vec<(Vec<AggregationHop>, Vec<AggregateAck>)>,
}

impl AckAggregator {
    pub fn on_aggregate(&mut self, now: Time, aggregate: &Aggregate, lanes: &mut impl RegionLanes) {
        let (publisher, mut route) = (aggregate.publisher, aggregate.hops.iter());
        let Some(AggregationHop { lane, .. }) = route.next() else { return };
        let Some(RegionLane { member, .. }) = lanes.find(publisher, lane) else { return };
        if self.pending.len() >= MAX_PENDING {
            return;
        }
        let round_time = match member.answer_mode {
            AnswerMode::Hold(round_time) => round_time,
            AnswerMode::Direct | AnswerMode::Held(_) => Duration::ZERO,
        };
        let deadline = now + MIN_WAIT + round_time.saturating_mul(2);
        let (mut hops, mut acks) = self.spare.pop().unwrap_or_default();
        hops.extend(route);
        acks.extend(aggregate.acks.iter());
        self.pending.push(PendingAggregate { publisher, lane, deadline, hops, acks });
    }

    /// Forwards the aggregates that are ready, each with at most `room` bytes of hops and acks.
    /// Returns the next deadline.
    pub fn send(
        &mut self,
        now: Time,
        lanes: &mut impl RegionLanes,
        buffers: &mut [Vec<u8>; 2],
        room: usize,
        tx: &mut TxContext<'_>,
    ) -> Time {
        let is_done = |pending: &mut PendingAggregate| {
            let Some(lane) = lanes.find(pending.publisher, pending.lane) else { return true };
            let is_ready = pending.take_ack(now, &mut lane.member.answer_mode);
            if is_ready {
                pending.forward(lane.header.route, buffers, room, tx);
            }
            is_ready
        };
        for PendingAggregate { mut hops, mut acks, .. } in self.pending.extract_if(.., is_done) {
            hops.clear();
            acks.clear();
            self.spare.push((hops, acks));
        }
        self.pending.iter().map(|pending| pending.deadline).min().unwrap_or(Time::NEVER)
    }
}

impl PendingAggregate {
    /// Appends the region's ack if it is ready. Returns false if the aggregate is to wait longer.
    fn take_ack(&mut self, now: Time, mode: &mut AnswerMode) -> bool {
        match *mode {
            AnswerMode::Held(ack) => self.acks.push(ack),
            _ if now < self.deadline => return false,
            AnswerMode::Hold(_) => {}
            // No ack request announced this aggregate, so nobody vouches for its route.
            AnswerMode::Direct => self.hops.clear(),
        }
        // An ack that is ready only later goes straight to the publisher.
        *mode = AnswerMode::Direct;
        true
    }

    fn forward(
        &self,
        to_publisher: Route,
        [ack_buffer, hop_buffer]: &mut [Vec<u8>; 2],
        room: usize,
        tx: &mut TxContext<'_>,
    ) {
        let route = self.hops.first().map_or(to_publisher, |next| Route::Unicast(next.address));
        let ack_room = room.saturating_sub(self.hops.len() * AggregationHop::MAX_LEN);
        let mut acks = ListWriter::new(ack_buffer, ack_room);
        self.acks.iter().all(|ack| acks.push(ack));
        let hops =
            List::of(self.hops.iter().copied().take(room / AggregationHop::MAX_LEN), hop_buffer);
        let aggregate = Aggregate { publisher: self.publisher, hops, acks: acks.finish() };
        tx.send_checking_mtu(route, &Packet::Regional(Regional::Aggregate(aggregate)));
    }
}
