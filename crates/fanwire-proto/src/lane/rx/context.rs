//! What a receiving lane borrows from its session and its node for the length of one call.

use std::time::Duration;

use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::transport::{TransportKind, TxContext};

/// What a lane needs to take in packets.
pub(crate) struct LaneContext<'a> {
    pub now: Time,
    pub telemetry: &'a mut Telemetry,
    /// Buffers for the packets that cannot be read yet.
    pub pool: &'a mut Pool,
    pub rng: &'a mut Rng,
}

/// What a lane needs to send NAKs and statuses.
pub(crate) struct FeedbackContext<'a, 'tx> {
    pub now: Time,
    pub tx: &'a mut TxContext<'tx>,
    pub rng: &'a mut Rng,
    /// Scratch space for encoding the ranges of a NAK.
    pub nak_buffer: &'a mut Vec<u8>,
}

/// The path from one publisher, which the lanes of a session share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RxPath {
    pub round_trip: RttEstimator,
    /// The size of the publisher's largest packet.
    pub datagram: usize,
    /// Several tries of a NAK must fit this: the publisher's `max-stall`, or `node-timeout` if less.
    pub repair_time: Duration,
    pub kind: TransportKind,
    /// The publisher sends a lane by unicast while multicast is down.
    pub falls_back: bool,
}
