//! The JSON of `ping`, `pong`, `send` and `recv`.

use fanwire_bench::raw::CastMode;
use fanwire_bench::{
    DeliveryStats, Faults, RateInterval, Resident, StreamResult, TimerSpike, Workload,
};
use serde::Serialize;

use super::PingRun;
use crate::commands::bench::histogram::LatencyRecord;

#[derive(Serialize)]
pub struct RoundTripsRecord {
    raw: Option<CastMode>,
    size: usize,
    rate: Option<u64>,
    in_flight: usize,
    round_trips: u64,
    round_trips_per_second: f64,
    seconds: f64,
    #[serde(flatten)]
    latency: LatencyRecord,
    /// Null if no timer shows. The key is left out if this kind of run could not show a timer.
    #[serde(skip_serializing_if = "Option::is_none")]
    timer_peak_ns: Option<Option<u64>>,
    #[serde(flatten)]
    faults: Faults,
}

impl RoundTripsRecord {
    pub(super) fn new(run: &PingRun) -> Self {
        let &PingRun { workload, in_flight, raw, ref trips } = run;
        let timer_peak = || TimerSpike::find(&trips.distribution).map(|spike| spike.at_ns);
        Self {
            raw,
            size: workload.size,
            rate: workload.rate,
            in_flight,
            round_trips: trips.completed,
            round_trips_per_second: trips.per_second(),
            seconds: trips.elapsed.as_secs_f64(),
            latency: LatencyRecord::new(run.latency(), &trips.distribution),
            timer_peak_ns: run.can_show_a_timer().then(timer_peak),
            faults: trips.faults,
        }
    }
}

#[derive(Serialize)]
pub struct EchoRecord {
    raw: Option<CastMode>,
    size: usize,
    messages: u64,
    #[serde(flatten)]
    faults: Faults,
}

impl EchoRecord {
    pub fn new(&DeliveryStats { raw, size, messages, faults, .. }: &DeliveryStats) -> Self {
        Self { raw, size, messages, faults }
    }
}

/// What one receiver measured, or the worst of several.
#[derive(Serialize)]
struct StreamRecord {
    raw: Option<CastMode>,
    size: usize,
    rate: Option<u64>,
    sent: u64,
    messages: u64,
    messages_per_second: f64,
    bytes_per_second: f64,
    seconds: f64,
    #[serde(flatten)]
    latency: LatencyRecord,
    timer_peak_ns: Option<u64>,
    #[serde(flatten)]
    faults: Faults,
    resident_bytes_start: Option<u64>,
    resident_bytes_end: Option<u64>,
}

impl StreamRecord {
    fn new(delivery: &DeliveryStats, resident: Resident) -> Self {
        let &DeliveryStats { raw, size, rate, sent, messages, faults, .. } = delivery;
        Self {
            raw,
            size,
            rate,
            sent,
            messages,
            messages_per_second: delivery.messages_per_second(),
            bytes_per_second: delivery.bytes_per_second(),
            seconds: delivery.elapsed.as_secs_f64(),
            latency: LatencyRecord::new(delivery.one_way.latency(), &delivery.distribution),
            timer_peak_ns: TimerSpike::find(&delivery.distribution).map(|spike| spike.at_ns),
            faults,
            resident_bytes_start: resident.start,
            resident_bytes_end: resident.end,
        }
    }
}

#[derive(Serialize)]
pub struct RecvRecord {
    #[serde(flatten)]
    stream: StreamRecord,
    sent_over_time: Vec<RateInterval>,
}

impl RecvRecord {
    /// `resident` is the memory of the process that prints the record.
    pub fn new(delivery: &DeliveryStats, resident: Resident) -> Self {
        let sent_over_time = delivery.progress.intervals(usize::MAX);
        Self { stream: StreamRecord::new(delivery, resident), sent_over_time }
    }
}

#[derive(Serialize)]
pub struct SendRecord {
    #[serde(flatten)]
    worst: RecvRecord,
    topics: usize,
    audiences: usize,
    cpu_ns_per_message: Option<f64>,
    receivers: Vec<ReceiverRecord>,
}

#[derive(Serialize)]
struct ReceiverRecord {
    node: String,
    #[serde(flatten)]
    stream: StreamRecord,
}

impl SendRecord {
    pub fn new(worst: &DeliveryStats, stream: &StreamResult, workload: &Workload) -> Self {
        let receivers = stream.deliveries.iter().map(|(node, delivery)| ReceiverRecord {
            node: node.to_string(),
            stream: StreamRecord::new(delivery, delivery.resident),
        });
        Self {
            worst: RecvRecord::new(worst, stream.sender.resident),
            topics: workload.topics,
            audiences: workload.audiences,
            cpu_ns_per_message: stream.sender.cpu_ns_per_message(worst.sent),
            receivers: receivers.collect(),
        }
    }
}
