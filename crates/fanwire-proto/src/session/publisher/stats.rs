//! What a publisher can tell of its members and topics, for those who watch it.

use std::sync::Arc;

use super::Outbound;
use crate::base::ids::NodeId;
use crate::base::reception::Reception;
use crate::lane::tx::route::DeliveryMode;
use crate::transport::Route;
use crate::wire::{List, ListWriter, ListedLane};

/// The members in one item of the list of lanes, so that it fits the smallest datagram.
const MEMBERS_IN_ITEM: usize = 32;

impl Outbound {
    pub fn reception(&self, node: NodeId) -> Reception {
        let Some(member) = self.members.get(&node).filter(|member| member.session.is_some()) else {
            return Reception::Absent;
        };
        let mut seats = self.lanes.iter().flat_map(|lane| lane.seats());
        let deaf = seats.any(|seat| seat.node == node && seat.departure.is_none() && seat.deaf);
        match (member.reach.way, member.reach.route) {
            (DeliveryMode::Group { falls_back: true }, _) if deaf => Reception::Fallback,
            (DeliveryMode::Group { .. }, _) if deaf => Reception::RepairsOnly,
            (DeliveryMode::Group { .. }, _) => Reception::Multicast,
            (DeliveryMode::Direct, Route::Unicast(_)) => Reception::Unicast,
            // A local link has no port.
            (DeliveryMode::Direct, _) if member.reach.address.port() != 0 => Reception::Tcp,
            (DeliveryMode::Direct | DeliveryMode::Ring, _) => Reception::Shm,
        }
    }

    pub fn has_topic(&self, name: &str) -> bool {
        self.topics.find(name).is_some()
    }

    /// Lists the data lanes from an item on, and returns whether more remain.
    pub fn list_lanes(&self, from: usize, list: &mut ListWriter<'_>) -> bool {
        let (mut skipped, mut buffer) = (0..from, Vec::new());
        !self.lanes.iter().all(|lane| {
            let staying = lane.seats().iter().filter(|seat| seat.departure.is_none());
            let nodes: Vec<_> = staying.map(|seat| seat.node).collect();
            nodes.chunks(MEMBERS_IN_ITEM).filter(|_| skipped.next().is_none()).all(|nodes| {
                list.push(&ListedLane {
                    lane: lane.id,
                    ring: lane.group.is_none(),
                    group: lane.group_in_use(),
                    members: List::of(nodes.iter().copied(), &mut buffer),
                })
            })
        })
    }

    /// Each topic with its messages so far, oldest first.
    pub fn published(&self) -> impl Iterator<Item = (Arc<str>, u64)> {
        self.topics.iter_from(0).map(|(_, topic)| (topic.name.clone(), topic.next - 1))
    }
}
