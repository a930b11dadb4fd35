//! What a case measures, and the metrics that are shown of it.

use std::time::Duration;

use crate::Latency;

/// Each field covers the measured part of the stream, unless it says otherwise. The senders' counts
/// are summed.
#[derive(Clone, Debug)]
pub struct ScaleResult {
    pub seconds: f64,
    /// The messages that were delivered to the receiver that got the fewest.
    pub messages: u64,
    /// Packets that reached the senders and were neither data nor discovery.
    pub control: u64,
    /// Such packets, from the start until every receiver had joined.
    pub control_in_joins: u64,
    pub repairs: u64,
    pub peer_repairs: u64,
    /// The tokens that a receiver passed on, on average.
    pub tokens_each: f64,
    /// The mean time of a token round. The next two fields are means too.
    pub token_round: Option<Duration>,
    pub unacknowledged_bytes: f64,
    pub acknowledgement: Option<Duration>,
    /// The most that any receiver kept for its peers at one moment.
    pub peak_cache_bytes: usize,
    /// From publication to delivery, over all receivers.
    pub latency: Option<Latency>,
}

/// One column of a table, or the vertical axis of a plot.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    /// The metric's key in JSON.
    pub key: &'static str,
    /// The metric's part of the name of a plot's file.
    pub name: &'static str,
    pub heading: &'static str,
    pub meaning: &'static str,
    /// The value as JSON has it, with times in nanoseconds and sizes in bytes.
    pub of: fn(&ScaleResult) -> Option<f64>,
    /// What the value is divided by in a table or a plot.
    pub unit: f64,
}

const ONE: f64 = 1.0;
const KB: f64 = 1e3;
const MS: f64 = 1e6;

fn nanoseconds(time: Option<Duration>) -> Option<f64> {
    time.map(|time| time.as_nanos() as f64)
}

macro_rules! metrics {
    ($(
        $constant:ident $key:literal $name:literal $heading:literal $meaning:literal
        $unit:ident $of:expr;
    )+) => {
        impl Metric {
            $(pub const $constant: Metric = Metric {
                key: $key, name: $name, heading: $heading, meaning: $meaning, of: $of, unit: $unit,
            };)+
            pub const ALL: &[Metric] = &[$(Metric::$constant),+];
        }
    };
}

metrics! {
    THROUGHPUT "messages_per_second" "throughput" "msgs/s" "messages a second"
        ONE |it| Some(it.messages as f64 / it.seconds);
    CONTROL "control_per_second" "control" "control/s" "control packets a second at the sender"
        ONE |it| Some(it.control as f64 / it.seconds);
    CONTROL_IN_STREAM "control_in_stream" "stream" "in stream" "control packets in the stream"
        ONE |it| Some(it.control as f64);
    CONTROL_WITH_JOINS "control_with_joins" "joins" "with joins" "control packets, with the joins"
        ONE |it| Some((it.control + it.control_in_joins) as f64);
    REPAIRS "sender_repairs" "repairs" "repairs" "repair packets from the sender"
        ONE |it| Some(it.repairs as f64);
    PEER_REPAIRS "peer_repairs" "peer-repairs" "by peers" "repair packets from peers"
        ONE |it| Some(it.peer_repairs as f64);
    TOKENS "tokens_per_receiver_second" "tokens" "tokens/s" "tokens a second from each receiver"
        ONE |it| Some(it.tokens_each / it.seconds);
    TOKEN_ROUND "token_round_ns" "round" "round ms" "token round, in ms"
        MS |it| nanoseconds(it.token_round);
    ACKNOWLEDGEMENT "acknowledgement_ns" "acknowledgement" "ack ms" "time to acknowledge, in ms"
        MS |it| nanoseconds(it.acknowledgement);
    UNACKNOWLEDGED "unacknowledged_bytes" "unacknowledged" "unacked kB" "unacknowledged data, in kB"
        KB |it| Some(it.unacknowledged_bytes);
    CACHE "peak_cache_bytes" "cache" "cache kB" "a receiver's peak cache, in kB"
        KB |it| Some(it.peak_cache_bytes as f64);
    MEDIAN "p50_ns" "median" "p50 ms" "median latency, in ms"
        MS |it| it.latency.map(|latency| latency.p50_ns as f64);
    P99 "p99_ns" "latency" "p99 ms" "99th percentile of latency, in ms"
        MS |it| it.latency.map(|latency| latency.p99_ns as f64);
    LONGEST "max_ns" "longest" "max ms" "longest latency, in ms"
        MS |it| it.latency.map(|latency| latency.max_ns as f64);
}
