//! The control messages that a client and its servers exchange between rounds.
//!
//! Control messages share a topic with the workload, which keeps the two in order. They are told
//! apart by length alone, so the hot path makes one comparison and even an empty message can be
//! measured.

use std::net::SocketAddrV4;

use serde::{Deserialize, Serialize};

use super::raw_setup::RawRoute;
use crate::endpoint::Outbox;
use crate::{DeliveryStats, Result, SendProgress};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ControlMessage {
    /// From the client, repeated until every server is `Ready`.
    Begin(RoundPlan),
    Ready {
        round: Round,
        raw_address: Option<SocketAddrV4>,
    },
    /// From the client, repeated until every server has sent its `Report`.
    End {
        round: Round,
        sent: u64,
        progress: SendProgress,
    },
    Report {
        round: Round,
        delivery: Box<DeliveryStats>,
    },
    /// From `pong`: the pings up to this number were lost, so no echo will come.
    Missed {
        last: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Round {
    Warmup,
    Measured,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RoundPlan {
    pub round: Round,
    pub size: usize,
    pub topics: usize,
    #[serde(default)]
    pub audiences: usize,
    /// With several audiences, the servers' ids once all have answered.
    #[serde(default)]
    pub receivers: Vec<u64>,
    /// Set if the messages carry the time at which they were due.
    pub rate: Option<u64>,
    /// Identifies the client's monotonic clock.
    pub boot_id: Option<String>,
    /// Set if the messages travel over raw UDP.
    pub raw: Option<RawRoute>,
    /// Messages in earlier rounds. Raw datagrams are numbered on from there.
    pub sent_before: u64,
}

impl ControlMessage {
    /// A server's report on a round. The warm-up's report leaves out the samples, which are long
    /// and which nobody reads.
    pub fn report(round: Round, delivery: &DeliveryStats) -> ControlMessage {
        let mut delivery = Box::new(delivery.clone());
        if round == Round::Warmup {
            delivery.distribution = Default::default();
        }
        ControlMessage::Report { round, delivery }
    }

    pub fn send(&self, outbox: &mut Outbox<'_>, workload_size: usize) -> Result<()> {
        outbox.publish(&self.encode(workload_size))
    }

    /// The result is never `workload_size` bytes long.
    fn encode(&self, workload_size: usize) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(self).expect("a control message is plain data");
        if bytes.len() == workload_size {
            bytes.push(b' ');
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<ControlMessage> {
        serde_json::from_slice(bytes).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_message_never_has_the_length_of_the_workload() {
        let control =
            ControlMessage::End { round: Round::Measured, sent: 12, progress: SendProgress::new() };
        for size in 0..100 {
            let bytes = control.encode(size);
            assert_ne!(bytes.len(), size);
            assert_eq!(ControlMessage::decode(&bytes), Some(control.clone()));
        }
    }
}
