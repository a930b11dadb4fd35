//! What a publisher can tell of its members and topics, for those who watch it.

use std::sync::Arc;

use super::Outbound;
use super::reach::Way;
use crate::ids::NodeId;
use crate::io::Route;
use crate::ledger::Reception;

impl Outbound {
    pub fn reception(&self, node: NodeId) -> Reception {
        let Some(member) = self.members.get(&node).filter(|member| member.session.is_some()) else {
            return Reception::Absent;
        };
        let mut seats = self.lanes.iter().flat_map(|lane| lane.seats());
        let deaf = seats.any(|seat| seat.node == node && seat.departure.is_none() && seat.deaf);
        match (member.reach.way, member.reach.route) {
            (Way::Group { falls_back: true }, _) if deaf => Reception::Fallback,
            (Way::Group { .. }, _) if deaf => Reception::RepairsOnly,
            (Way::Group { .. }, _) => Reception::Multicast,
            (Way::Direct, Route::Unicast(_)) => Reception::Unicast,
            // A local link has no port.
            (Way::Direct, _) if member.reach.address.port() != 0 => Reception::Tcp,
            (Way::Direct | Way::Ring, _) => Reception::Shm,
        }
    }

    /// Each topic with its messages so far, oldest first.
    pub fn published(&self) -> impl Iterator<Item = (Arc<str>, u64)> {
        self.topics.iter_from(0).map(|(_, topic)| (topic.name.clone(), topic.next - 1))
    }
}
