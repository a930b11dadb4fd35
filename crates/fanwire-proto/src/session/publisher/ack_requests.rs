//! A publisher's side of `repair = peers`: it keeps each region's view current, and calls for
//! the regions' answers.

use std::time::Duration;

use super::Outbound;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::lane::tx::flow_control::ReceiverState;
use crate::telemetry::Telemetry;
use crate::transport::{Route, TxContext};
use crate::wire::{Aggregate, AggregateAck, AggregationHop, List, Packet, Regional};

/// Changes are collected for this long, and longer with more members, since a view lists them all.
const SETTLING: Duration = Duration::from_millis(5);
const SETTLING_PER_MEMBER: Duration = Duration::from_micros(100);

/// From this many regions on, their leaders gather their answers into one.
const MIN_AGGREGATED_REGIONS: usize = 4;

/// The most leaders in one such ring. More regions have several rings, which run in parallel.
const MAX_AGGREGATION_HOPS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct AckRequests {
    /// Someone has joined a lane or left one.
    pub views_are_stale: bool,
    views_due: Option<Time>,
    hops: Vec<AggregationHop>,
    buffer: Vec<u8>,
}

impl AckRequests {
    pub fn deadline(&self) -> Time {
        self.views_due.unwrap_or(Time::NEVER)
    }
}

impl Outbound {
    pub(crate) fn renew_views(&mut self, now: Time) {
        let Some(ack_requests) = &mut self.ack_requests else { return };
        if std::mem::take(&mut ack_requests.views_are_stale) {
            let settling = SETTLING + SETTLING_PER_MEMBER * self.members.len() as u32;
            ack_requests.views_due.get_or_insert(now + settling);
        }
        if ack_requests.views_due.take_if(|due| *due <= now).is_none() || self.ending {
            return;
        }
        let own_id = self.lanes.publisher();
        let may_join = |seat: &ReceiverState| {
            // Once it has confirmed its seat, whatever it says of a later view is about this stay.
            let session = self.members.get(&seat.node)?.session.as_ref()?;
            let is_seated = seat.departure.is_none() && seat.since <= session.confirmed;
            let Route::Unicast(address) = seat.route else { return None };
            let is_reachable = !address.ip().is_loopback() || self.config.interface.is_loopback();
            (seat.listens && is_seated && is_reachable && seat.node != own_id).then_some(address)
        };
        self.lanes.iter_mut().for_each(|lane| lane.renew_view(may_join, &mut self.pool));
    }

    pub(crate) fn request_acks(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Some(AckRequests { hops, buffer, .. }) = self.ack_requests.as_deref_mut() else {
            return;
        };
        if self.lanes.iter().all(|lane| now < lane.ack_request_due()) {
            return;
        }
        hops.clear();
        hops.extend(self.lanes.iter().filter_map(|lane| lane.aggregation_hop(now)));
        if hops.len() < MIN_AGGREGATED_REGIONS {
            hops.clear();
        }
        for lane in self.lanes.iter_mut() {
            let aggregated = hops.iter().any(|hop| hop.lane == lane.id);
            if aggregated || now >= lane.ack_request_due() {
                lane.request_acks(now, aggregated, tx);
            }
        }
        let most = MAX_AGGREGATION_HOPS
            .min(self.config.datagram / (AggregateAck::ROOM + AggregationHop::ROOM));
        let rings = hops.len().div_ceil(most).max(1);
        for ring in hops.chunks(hops.len().div_ceil(rings).max(1)) {
            let (publisher, hops) = (tx.header.source, List::of(ring.iter().copied(), buffer));
            let aggregate = Aggregate { publisher, hops, acks: List::EMPTY };
            tx.send(
                Route::Unicast(ring[0].address),
                &Packet::Regional(Regional::Aggregate(aggregate)),
            );
        }
    }

    pub fn on_aggregate(
        &mut self,
        now: Time,
        from: NodeId,
        aggregate: &Aggregate,
        telemetry: &mut Telemetry,
    ) {
        if !self.members.contains_key(&from) {
            return;
        }
        telemetry.counters.aggregates_received += 1;
        for ack in aggregate.acks.iter().filter(|t| t.view.publisher == aggregate.publisher) {
            let lanes = self.lanes.iter_mut().filter(|lane| lane.id == ack.view.lane);
            lanes.for_each(|lane| lane.on_aggregate_ack(now, &ack));
        }
    }
}
