//! What a server received.

use std::collections::BTreeMap;
use std::ops::Add;
use std::time::Duration;

use fanwire::NodeId;
use serde::{Deserialize, Serialize};

use super::raw_setup::CastMode;
use crate::stats::per_second;
use crate::{Distribution, Latency, Resident, SendProgress, Usage};

/// Everything that can be wrong with a run's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults {
    /// Sent and not delivered.
    pub lost: u64,
    /// Repeats, steps backwards, and gaps that no loss event announced.
    pub disordered: u64,
    /// Delivered with the wrong content or length.
    pub damaged: u64,
}

impl Faults {
    pub fn is_none(&self) -> bool {
        *self == Faults::default()
    }
}

impl Add for Faults {
    type Output = Faults;

    fn add(self, other: Faults) -> Faults {
        Faults {
            lost: self.lost.saturating_add(other.lost),
            disordered: self.disordered.saturating_add(other.disordered),
            damaged: self.damaged.saturating_add(other.damaged),
        }
    }
}

/// The time from when each message was due to be sent until it was delivered, or why it is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OneWay {
    Measured(Latency),
    FlatOut,
    DifferentClocks,
    NothingArrived,
}

impl OneWay {
    /// The percentiles, or a phrase that says why there are none.
    pub fn latency(self) -> Result<Latency, &'static str> {
        match self {
            OneWay::Measured(latency) => Ok(latency),
            OneWay::FlatOut => Err("flat out it would only measure queues; give a rate"),
            OneWay::DifferentClocks => Err("the halves do not share a clock; use round trips"),
            OneWay::NothingArrived => Err("no message arrived"),
        }
    }

    fn worst(self, other: OneWay) -> OneWay {
        match (self, other) {
            (OneWay::Measured(a), OneWay::Measured(b)) => OneWay::Measured(a.worst(b)),
            (OneWay::Measured(_), absent) | (absent, _) => absent,
        }
    }
}

/// What one receiver measured of a stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveryStats {
    pub size: usize,
    /// The rate that the sender aimed for.
    pub rate: Option<u64>,
    /// To all receivers. With several audiences, only some of these are for this one.
    pub sent: u64,
    pub messages: u64,
    pub faults: Faults,
    /// From just before the first message was sent until just after the last arrived.
    pub elapsed: Duration,
    pub one_way: OneWay,
    /// The samples behind `one_way`, if that was measured.
    pub distribution: Distribution,
    /// How far the sender had got, over time.
    pub progress: SendProgress,
    /// The receiver's memory.
    pub resident: Resident,
    /// Set if the messages travelled over raw UDP.
    pub raw: Option<CastMode>,
}

impl DeliveryStats {
    pub fn messages_per_second(&self) -> f64 {
        per_second(self.messages, self.elapsed)
    }

    pub fn sent_per_second(&self) -> f64 {
        per_second(self.sent, self.elapsed)
    }

    pub fn bytes_per_second(&self) -> f64 {
        self.messages_per_second() * self.size as f64
    }

    /// Merges the results of two receivers of one stream: the worse of each measurement, and the
    /// sum of the faults. The distribution is that of the receiver with the higher 99th percentile.
    pub fn worst(self, other: DeliveryStats) -> DeliveryStats {
        let tail = |it: &DeliveryStats| it.one_way.latency().ok().map(|latency| latency.p99_ns);
        DeliveryStats {
            messages: self.messages.min(other.messages),
            faults: self.faults + other.faults,
            elapsed: self.elapsed.max(other.elapsed),
            one_way: self.one_way.worst(other.one_way),
            resident: Resident {
                start: self.resident.start.max(other.resident.start),
                end: self.resident.end.max(other.resident.end),
            },
            ..if tail(&other) > tail(&self) { other } else { self }
        }
    }
}

/// Both ends of a measured stream.
#[derive(Debug)]
pub struct StreamResult {
    pub deliveries: BTreeMap<NodeId, DeliveryStats>,
    /// What the sending process used, until every receiver had reported.
    pub sender: Usage,
}
