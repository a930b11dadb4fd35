//! How far each of two networks has carried a lane. The redundancy stage reports it, and a
//! subscriber uses it to tell a real gap from one that the other network may yet fill.

use std::time::Duration;

use super::io::Via;
use crate::base::ids::{LaneId, NodeId};
use crate::base::network::Network;
use crate::wire::Packet;

/// Every packet of `lane` with a number below `sent` left before the packet that showed this.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HighWater {
    pub lane: LaneId,
    pub sent: u64,
}

impl HighWater {
    pub fn of(packet: &Packet<'_>) -> Option<Self> {
        match packet {
            Packet::Data(data) => Some(Self { lane: data.lane, sent: data.number }),
            Packet::Heartbeat(beat) => Some(Self { lane: beat.lane, sent: beat.sent }),
            _ => None,
        }
    }
}

/// One network has carried one publisher's lane up to `high_water`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineProgress {
    pub publisher: NodeId,
    pub high_water: HighWater,
    pub network: Network,
    pub via: Via,
    /// How long to wait for the other network; `None` if the publisher is not on both.
    pub max_skew: Option<Duration>,
}
