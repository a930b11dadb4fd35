//! How what a lane sends is measured and counted.

use std::ops::Add;

use crate::telemetry::counters::Counters;

/// What a lane carries. That decides its heartbeat intervals, and the counters of its packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaneRole {
    Control,
    Data,
    History,
}

impl LaneRole {
    #[inline]
    pub(super) fn count(self, sent: Volume, counters: &mut Counters) {
        match self {
            Self::Control => counters.control_packets_sent += sent.packets,
            Self::History => counters.history_packets_sent += sent.packets,
            Self::Data => {
                counters.data_packets_sent += sent.packets;
                counters.data_bytes_sent += sent.bytes;
            }
        }
    }
}

/// A number of packets, or of a ring's records, and their total size.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Volume {
    pub packets: u64,
    pub bytes: u64,
}

impl Add for Volume {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { packets: self.packets + other.packets, bytes: self.bytes + other.bytes }
    }
}

/// The result of one attempt to send a batch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SendOutcome {
    /// At least one packet or copy was sent.
    pub any: bool,
    /// Another attempt would send more at once.
    pub more: bool,
    /// Some packet waits for room in a link.
    pub is_link_full: bool,
}
