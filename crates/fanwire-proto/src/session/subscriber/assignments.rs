//! Keeps a subscription in order when it moves between lanes (wire format, "Barriers").
//!
//! A reader that skips a gap may skip a Barrier frame too, and deliver messages from beyond it. If
//! the subscription then moves, its new lane would begin with earlier messages. So it is *deferred*:
//! the new lane serves it only after a sequence snapshot, which lies behind all that it has had.

use std::collections::BTreeSet;

use crate::base::ids::{LaneId, SubscriptionId};

#[derive(Debug, Default)]
pub(super) struct Assignments {
    /// The lanes that the present barrier awaits, each with the packet in which it lies.
    awaited: Vec<(LaneId, u64)>,
    deferred: BTreeSet<(LaneId, SubscriptionId)>,
}

impl Assignments {
    pub fn on_barrier_begun(&mut self) {
        self.awaited.clear();
    }

    pub fn on_awaited(&mut self, lane: LaneId, packet: u64) {
        self.awaited.retain(|(other, _)| *other != lane);
        self.awaited.push((lane, packet));
    }

    /// A subscription moves, having been read its old lane up to the packet `last_read`. Returns
    /// whether its new lane may serve it at once.
    pub fn on_move(
        &mut self,
        subscription: SubscriptionId,
        [from, to]: [LaneId; 2],
        last_read: u64,
    ) -> bool {
        let was_deferred = self.deferred.remove(&(from, subscription));
        let has_overshot =
            self.awaited.iter().any(|&(lane, packet)| lane == from && last_read > packet);
        let defers = (was_deferred || has_overshot) && to != LaneId::NONE;
        self.deferred.extend(defers.then_some((to, subscription)));
        !defers
    }

    pub fn on_leave(&mut self, lane: LaneId) {
        self.deferred.retain(|(other, _)| *other != lane);
    }

    /// A slice of a sequence snapshot is complete. Returns what its lanes are now to serve.
    pub fn on_snapshot(&mut self) -> BTreeSet<(LaneId, SubscriptionId)> {
        std::mem::take(&mut self.deferred)
    }
}
