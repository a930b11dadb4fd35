//! A publisher's end of one session: its control lane, and how far the subscriber has followed the
//! barriers on it.

use std::collections::BTreeMap;

use super::sequence_snapshot::SnapshotSchedule;
use super::topic_scan::TopicScan;
use crate::base::ids::{BarrierId, SessionId, Version};
use crate::base::time::Time;
use crate::lane::tx::ControlLane;
use crate::wire::Begin;

/// What a subscriber has reported of its barriers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Confirmed {
    /// The last barrier that is complete.
    pub barrier: BarrierId,
    /// Every subscription up to this version has started.
    pub started: Version,
}

#[derive(Debug)]
pub(super) struct TxSession {
    pub lane: ControlLane,
    /// The last barrier that was written to the control lane.
    last_barrier: BarrierId,
    /// For all order groups, and for those that are ahead of that.
    pub confirmed: Confirmed,
    ahead: BTreeMap<usize, Confirmed>,
    /// The last version of the patterns that has been applied to every topic, and the barrier that
    /// completed it.
    pub applied_version: Version,
    applied_at: BarrierId,
    /// The topics that later versions have yet to be applied to.
    pub scan: TopicScan,
    pub snapshots: SnapshotSchedule,
    /// The stamp of the latest Hold.
    pub hold_stamp: u64,
    /// The subscriber has been counted as left behind, though the session goes on.
    pub loss_reported: bool,
    /// One past the last packet with part of a direct message that a closing node waits for.
    pub direct_end: u64,
}

impl TxSession {
    pub fn new(lane: ControlLane) -> Self {
        Self {
            lane,
            last_barrier: BarrierId::default(),
            confirmed: Confirmed::default(),
            ahead: BTreeMap::new(),
            applied_version: Version::default(),
            applied_at: BarrierId::default(),
            snapshots: SnapshotSchedule::default(),
            scan: TopicScan::everything(),
            hold_stamp: 0,
            loss_reported: false,
            direct_end: 0,
        }
    }

    pub fn id(&self) -> SessionId {
        self.lane.session()
    }

    /// Whether the subscriber has completed a barrier. Until then, the Welcome may have been lost,
    /// or the session may yet be given up for another transport.
    pub fn is_established(&self) -> bool {
        self.confirmed.barrier > BarrierId::default()
    }

    /// A barrier has been written to the control lane.
    pub fn on_barrier_written(&mut self, Begin { barrier, version, partial, .. }: Begin) {
        self.last_barrier = barrier;
        self.lane.socket.core.awaiting_ack = true;
        if !partial && self.applied_version < version {
            (self.applied_version, self.applied_at) = (version, barrier);
        }
    }

    pub fn confirmed_in(&self, order_group: usize) -> Confirmed {
        self.ahead.get(&order_group).copied().unwrap_or(self.confirmed)
    }

    /// Notes the last barrier that is complete in one order group, or else in all. Returns whether
    /// that is new.
    pub fn confirm(&mut self, order_group: Option<usize>, barrier: BarrierId) -> bool {
        let known = order_group.map_or(self.confirmed, |group| self.confirmed_in(group));
        if barrier <= known.barrier || barrier > self.last_barrier {
            return false;
        }
        let started = if barrier >= self.applied_at { self.applied_version } else { known.started };
        if let Some(order_group) = order_group {
            self.ahead.insert(order_group, Confirmed { barrier, started });
        } else {
            self.confirmed = Confirmed { barrier, started };
            self.ahead.retain(|_, ahead| *ahead > self.confirmed);
            self.lane.socket.core.awaiting_ack = barrier < self.last_barrier;
        }
        true
    }

    /// When the next slice of the scan, or else of a sequence snapshot, is due. A snapshot must lie
    /// behind all that any order group has had. A scan goes at the pace of the fastest group.
    pub fn slice_due(&self) -> Time {
        let is_current = |confirmed: &Confirmed| confirmed.barrier == self.last_barrier;
        let may_scan = || !self.snapshots.owes_empty_slice() && self.ahead.values().any(is_current);
        match (is_current(&self.confirmed), self.scan.is_done()) {
            (true, true) => self.snapshots.due(),
            (true, false) => Time::ZERO,
            (false, false) if may_scan() => Time::ZERO,
            (false, _) => Time::NEVER,
        }
    }
}
