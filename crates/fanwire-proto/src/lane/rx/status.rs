//! What a subscriber reports to its publisher.

use std::ops::Range;

use super::receive_window::RxProgress;
use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId};
use crate::base::rtt::RttEstimator;
use crate::transport::Route;
use crate::wire::{List, Nak, Status};

/// What every report to a publisher says, and where it goes.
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
        let Self { publisher, session, barrier, round_trip, .. } = *self;
        Nak {
            publisher,
            session,
            barrier,
            lane,
            round_trip: round_trip.get(),
            ranges,
            for_region: false,
        }
    }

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
            skips: self.skips,
            round_trip: self.round_trip.get(),
        }
    }
}
