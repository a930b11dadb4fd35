//! What a subscriber reports to its publisher, and when (wire format, "Flow control").

use std::ops::Range;
use std::time::Duration;

use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId};
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::transport::Route;
use crate::wire::{List, Nak, Status};

/// Progress that frees little credit is reported after this delay, so that one status covers many
/// packets.
const ACK_DELAY: Duration = Duration::from_millis(8);

/// What a lane acknowledges, and the credit that it gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RxProgress {
    /// Every packet below this has arrived or has been given up.
    pub received: u64,
    /// The publisher may send every packet below this.
    pub credit: u64,
}

/// The fields that all statuses and NAKs of a session have in common, and their destination.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StatusHeader {
    pub publisher: NodeId,
    pub route: Route,
    pub session: SessionId,
    pub barrier: BarrierId,
    pub round_trip: RttEstimator,
    pub dropped_as_slow: bool,
    pub skips: u64,
}

impl StatusHeader {
    pub fn nak<'a>(&self, lane: LaneId, ranges: List<'a, Range<u64>>) -> Nak<'a> {
        let Self { publisher, session, barrier, .. } = *self;
        let round_trip = self.round_trip.get();
        Nak { publisher, session, barrier, lane, round_trip, ranges, for_region: false }
    }

    /// A status with none of the lane's own flags set.
    pub fn status(&self, lane: LaneId, progress: RxProgress) -> Status {
        Status {
            publisher: self.publisher,
            session: self.session,
            barrier: self.barrier,
            lane,
            received: progress.received,
            credit: progress.credit,
            held: false,
            dropped_as_slow: self.dropped_as_slow,
            overrun: false,
            multicast_suspect: false,
            multicast_down: false,
            backlogged: false,
            skips: self.skips,
            round_trip: self.round_trip.get(),
        }
    }
}

/// Decides when a lane's progress is worth a status.
#[derive(Debug)]
pub(crate) struct StatusTimer {
    last_sent: RxProgress,
    granted: u64,
    due: Time,
    is_suspended: bool,
}

impl StatusTimer {
    /// The first status is due at once, as the publisher waits for it.
    pub fn new(first: u64) -> Self {
        let last_sent = RxProgress { received: first, credit: first };
        Self { last_sent, granted: first, due: Time::ZERO, is_suspended: false }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// The highest credit that the publisher has been given.
    #[inline]
    pub fn granted(&self) -> u64 {
        self.granted
    }

    pub fn grant(&mut self, credit: u64) {
        self.granted = self.granted.max(credit);
    }

    pub fn send_now(&mut self) {
        self.due = Time::ZERO;
    }

    /// Leaves the reporting of progress to a region's tokens. `send_now` still takes effect.
    pub fn suspend(&mut self) {
        self.is_suspended = true;
        if self.due != Time::ZERO {
            self.due = Time::NEVER;
        }
    }

    /// Ends a suspension with an immediate status.
    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_suspended) {
            self.send_now();
        }
    }

    /// A status is due at once when credit has grown by a quarter of `window`, and after
    /// `ACK_DELAY` for any other progress.
    #[inline]
    pub fn on_progress(&mut self, now: Time, progress: RxProgress, window: u64) {
        if self.is_suspended {
            return;
        }
        if progress.credit >= self.last_sent.credit + window.div_ceil(4) {
            self.send_now();
        } else if self.due == Time::NEVER && progress != self.last_sent {
            self.due = now + ACK_DELAY;
        }
    }

    pub fn on_sent(&mut self, progress: RxProgress) {
        (self.last_sent, self.due) = (progress, Time::NEVER);
        self.grant(progress.credit);
    }
}
