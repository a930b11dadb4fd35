//! What a client or a server draws for `--plot`.

use fanwire_bench::DeliveryStats;
use fanwire_bench::raw::CastMode;

use super::PingRun;
use crate::common::plot::{LinePlot, Series};
use crate::common::text::rate;

/// The most receivers that are drawn, one in each colour.
const MOST_RECEIVERS: usize = 7;

/// `None` if no echo came back.
pub(super) fn round_trips(
    &PingRun { ref workload, in_flight, raw, ref trips }: &PingRun,
) -> Option<LinePlot> {
    let title = format!("Round trips of {} B{}", workload.size, pace(workload.rate));
    let load = if in_flight == 1 { "serial".into() } else { format!("{in_flight} in flight") };
    let line = (format!("{}, {load}", carrier(raw)), &trips.distribution);
    trips.latency.map(|_| LinePlot::percentiles(&title, "round trip", [line]))
}

/// The latency at the slowest receivers or, where that is unknown, the rate.
pub fn stream(worst: &DeliveryStats, mut receivers: Vec<(String, &DeliveryStats)>) -> LinePlot {
    let title = format!("{}: a stream of {} B{}", carrier(worst.raw), worst.size, pace(worst.rate));
    if worst.one_way.latency().is_err() {
        let steps = worst.progress.intervals(usize::MAX).into_iter().flat_map(|interval| {
            [interval.from_seconds, interval.to_seconds]
                .map(|at| (at, interval.messages_per_second))
        });
        let line = Series { name: "sent".into(), points: steps.collect() };
        return LinePlot::rate_over_time(&title, "messages a second", vec![line]);
    }
    receivers.sort_by_key(|(_, delivery)| delivery.one_way.latency().map(|it| it.p99_ns).ok());
    let slowest = receivers.into_iter().rev().take(MOST_RECEIVERS);
    LinePlot::percentiles(&title, "one way", slowest.map(|(name, it)| (name, &it.distribution)))
}

fn carrier(raw: Option<CastMode>) -> String {
    raw.map_or("Fanwire".into(), |cast| cast.to_string())
}

fn pace(per_second: Option<u64>) -> String {
    per_second.map_or(String::new(), |count| format!(" at {} a second", rate(count as f64)))
}
