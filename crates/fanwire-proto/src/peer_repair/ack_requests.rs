//! A publisher's side of `repair = peers`: it keeps the view of each region current, and asks the
//! regions for their aggregate acks.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::tx_region::{RegionSettings, TxRegion};
use crate::base::config::{Config, Repair};
use crate::base::ids::{BarrierId, NodeId};
use crate::base::time::Time;
use crate::lane::tx::{NetworkLane, ReceiverState};
use crate::routing::{DataLanes, LaneSlot, Router};
use crate::transport::{Route, TxContext};
use crate::wire::{Aggregate, AggregateAck, AggregationHop, List, Packet, Regional};

/// Changes are collected for this long before new views are written, and for longer with more
/// subscribers, since a view lists them all.
const VIEW_DELAY: Duration = Duration::from_millis(5);
const VIEW_DELAY_PER_SUBSCRIBER: Duration = Duration::from_micros(100);

/// From this many regions on, their leaders combine their acks into one packet.
const MIN_AGGREGATED_REGIONS: usize = 4;

/// The most leaders that one such packet visits. More regions share several, sent in parallel.
const MAX_AGGREGATION_HOPS: usize = 8;

#[derive(Debug)]
pub(crate) struct AckRequests {
    publisher: NodeId,
    settings: RegionSettings,
    max_hops: usize,
    /// By the slot of their lane. A closed lane's region stays until the views are next renewed.
    regions: BTreeMap<LaneSlot, TxRegion>,
    views_are_stale: bool,
    views_due: Option<Time>,
    /// Scratch space for the leaders that aggregates are to visit, and for their encoding.
    hops: Vec<AggregationHop>,
    buffer: Vec<u8>,
}

impl AckRequests {
    /// `None` unless the publisher's subscribers repair each other.
    pub fn new(config: &Config, publisher: NodeId) -> Option<Box<Self>> {
        let hops_that_fit = config.datagram / (AggregateAck::MAX_LEN + AggregationHop::MAX_LEN);
        (config.repair == Repair::Peers).then(|| {
            Box::new(Self {
                publisher,
                settings: RegionSettings::new(config),
                max_hops: MAX_AGGREGATION_HOPS.min(hops_that_fit),
                regions: BTreeMap::new(),
                views_are_stale: false,
                views_due: None,
                hops: Vec::new(),
                buffer: Vec::new(),
            })
        })
    }

    /// A receiver may have joined a lane, left one, or changed its address.
    pub fn invalidate_views(&mut self) {
        self.views_are_stale = true;
    }

    /// Returns whether the views are now to be renewed.
    pub fn poll_views(&mut self, now: Time, subscribers: usize) -> bool {
        if std::mem::take(&mut self.views_are_stale) {
            let delay = VIEW_DELAY + VIEW_DELAY_PER_SUBSCRIBER * subscribers as u32;
            self.views_due.get_or_insert(now + delay);
        }
        self.views_due.take_if(|due| *due <= now).is_some()
    }

    /// Writes a view into each lane whose members have changed. `confirmed` gives the last barrier
    /// that a node has completed, and `interface` is the publisher's own address.
    pub fn renew_views(
        &mut self,
        router: &mut Router,
        interface: IpAddr,
        confirmed: impl Fn(NodeId) -> Option<BarrierId>,
    ) {
        let address_in_view = |receiver: &ReceiverState| {
            // Once a node has confirmed joining, what it says of a later view is about this
            // receiver, and not about an earlier one of the same node.
            let has_joined = receiver.joined_at <= confirmed(receiver.node)?;
            let address = receiver.udp_address()?;
            let peers_reach_it = !address.ip().is_loopback() || interface.is_loopback();
            let is_eligible = receiver.multicast.has_joined && receiver.node != self.publisher;
            (has_joined && receiver.departure.is_none() && peers_reach_it && is_eligible)
                .then_some(address)
        };
        self.regions.retain(|&slot, region| lane_of(&router.lanes, slot, region).is_some());
        for (slot, lane) in router.lanes.with_slots() {
            let Some(lane) = lane.as_network_mut() else { continue };
            let new_region = || TxRegion::new(lane.socket.core.id, self.settings);
            let region = self.regions.entry(slot).or_insert_with(new_region);
            region.renew_view(lane, address_in_view, &mut router.pool);
        }
    }

    /// Sends the ack requests that are due, and with them any that can share their aggregate.
    pub fn send(&mut self, now: Time, lanes: &mut DataLanes, tx: &mut TxContext<'_>) {
        if now < self.next_request(lanes) {
            return;
        }
        self.hops.clear();
        for (&slot, region) in &self.regions {
            let lane = lane_of(lanes, slot, region);
            self.hops.extend(lane.and_then(|lane| region.aggregation_hop(now, lane)));
        }
        if self.hops.len() < MIN_AGGREGATED_REGIONS {
            self.hops.clear();
        }
        for (&slot, region) in &mut self.regions {
            let Some(lane) = lane_of_mut(lanes, slot, region) else { continue };
            let aggregated = self.hops.iter().any(|hop| hop.lane == region.lane);
            if aggregated || now >= region.request_due(lane) {
                region.request_ack(now, aggregated, lane, tx);
            }
        }
        self.start_aggregates(tx);
    }

    /// Divides the hops evenly among as few aggregates as will hold them.
    fn start_aggregates(&mut self, tx: &mut TxContext<'_>) {
        let count = self.hops.len().div_ceil(self.max_hops).max(1);
        for chunk in self.hops.chunks(self.hops.len().div_ceil(count).max(1)) {
            let hops = List::of(chunk.iter().copied(), &mut self.buffer);
            let aggregate = Aggregate { publisher: self.publisher, hops, acks: List::EMPTY };
            let packet = Packet::Regional(Regional::Aggregate(aggregate));
            tx.send(Route::Unicast(chunk[0].address), &packet);
        }
    }

    pub fn on_aggregate(&mut self, now: Time, aggregate: &Aggregate<'_>, lanes: &mut DataLanes) {
        for ack in aggregate.acks.iter().filter(|ack| ack.view.publisher == self.publisher) {
            let mut regions = self.regions.iter_mut();
            if let Some((&slot, region)) = regions.find(|(_, region)| region.lane == ack.view.lane)
                && let Some(lane) = lane_of_mut(lanes, slot, region)
            {
                region.on_ack(now, &ack, lane);
            }
        }
    }

    pub fn deadline(&self, lanes: &DataLanes) -> Time {
        self.views_due.unwrap_or(Time::NEVER).min(self.next_request(lanes))
    }

    fn next_request(&self, lanes: &DataLanes) -> Time {
        let due = |(&slot, region): (&LaneSlot, &TxRegion)| {
            Some(region.request_due(lane_of(lanes, slot, region)?))
        };
        self.regions.iter().filter_map(due).min().unwrap_or(Time::NEVER)
    }
}

/// `None` if the region's lane has closed, even if another lane has taken its slot.
fn lane_of<'a>(lanes: &'a DataLanes, slot: LaneSlot, region: &TxRegion) -> Option<&'a NetworkLane> {
    lanes.get(slot)?.as_network().filter(|lane| lane.socket.core.id == region.lane)
}

fn lane_of_mut<'a>(
    lanes: &'a mut DataLanes,
    slot: LaneSlot,
    region: &TxRegion,
) -> Option<&'a mut NetworkLane> {
    lanes.get_mut(slot)?.as_network_mut().filter(|lane| lane.socket.core.id == region.lane)
}
