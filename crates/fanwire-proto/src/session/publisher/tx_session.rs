//! A publisher's end of one session: its control lane, and how far the subscriber has followed the
//! barriers on it.

use super::sequence_snapshot::SnapshotSchedule;
use super::topic_scan::TopicScan;
use crate::base::ids::{BarrierId, SessionId, Version};
use crate::base::time::Time;
use crate::lane::tx::ControlLane;
use crate::wire::Begin;

#[derive(Debug)]
pub(super) struct TxSession {
    pub lane: ControlLane,
    /// The last barrier that was written to the control lane, and the last that the subscriber has
    /// reported as complete.
    last_barrier: BarrierId,
    pub confirmed: BarrierId,
    /// The last version of the patterns that has been applied to every topic, and the barrier that
    /// completed it.
    pub applied_version: Version,
    applied_at: BarrierId,
    /// The subscriber is known to have started every subscription up to this version.
    pub started_version: Version,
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
            confirmed: BarrierId::default(),
            applied_version: Version::default(),
            applied_at: BarrierId::default(),
            started_version: Version::default(),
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
        self.confirmed > BarrierId::default()
    }

    /// A barrier has been written to the control lane.
    pub fn on_barrier_written(&mut self, Begin { barrier, version, partial, .. }: Begin) {
        self.last_barrier = barrier;
        self.lane.socket.core.awaiting_ack = true;
        if !partial && self.applied_version < version {
            (self.applied_version, self.applied_at) = (version, barrier);
        }
    }

    /// Notes the last barrier that the subscriber has completed, and returns whether that is new.
    pub fn confirm(&mut self, barrier: BarrierId) -> bool {
        if barrier <= self.confirmed || barrier > self.last_barrier {
            return false;
        }
        self.confirmed = barrier;
        self.lane.socket.core.awaiting_ack = barrier < self.last_barrier;
        if barrier >= self.applied_at {
            self.started_version = self.applied_version;
        }
        true
    }

    /// When the next slice of the scan, or else of a sequence snapshot, is due. A slice waits for
    /// the barriers before it, so at most one is ever under way.
    pub fn slice_due(&self) -> Time {
        match self.confirmed == self.last_barrier {
            true if self.scan.is_done() => self.snapshots.due(),
            true => Time::ZERO,
            false => Time::NEVER,
        }
    }
}
