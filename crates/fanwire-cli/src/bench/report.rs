//! What each half of a benchmark prints.

use std::collections::BTreeMap;

use fanwire::NodeId;
use fanwire_bench::{Delivery, Faults, Latency, RoundTrips, Workload};
use serde_json::json;

use super::format::{Report, bytes, kept_up, many, nanoseconds, rate, time};

pub fn round_trips(workload: &Workload, trips: &RoundTrips) -> Report {
    let (size, per_second) = (workload.size, trips.per_second());
    let mut report = Report::default();
    let count = many(trips.completed, "round trip");
    report.line("measured", format_args!("{count} of {size} B in {}", time(trips.elapsed)));
    let shortfall = shortfall(per_second, workload.rate);
    report.line("rate", format_args!("{} round trips/s{shortfall}", rate(per_second)));
    report.fields(json!({
        "size": size,
        "rate": workload.rate,
        "round_trips": trips.completed,
        "round_trips_per_second": per_second,
        "seconds": trips.elapsed.as_secs_f64(),
    }));
    add_latency(&mut report, "round trip", trips.latency.ok_or("no echo came back"));
    add_faults(&mut report, trips.faults);
    report
}

pub fn echoes(echoed: &Delivery) -> Report {
    let mut report = Report::default();
    report
        .line("echoed", format_args!("{} of {} B", many(echoed.messages, "message"), echoed.size));
    report.fields(json!({ "size": echoed.size, "messages": echoed.messages }));
    add_faults(&mut report, echoed.faults);
    report
}

pub fn stream(delivery: &Delivery) -> Report {
    let (size, per_second) = (delivery.size, delivery.messages_per_second());
    let bytes_per_second = per_second * size as f64;
    let mut report = Report::default();
    let count = many(delivery.messages, "message");
    report.line("received", format_args!("{count} of {size} B in {}", time(delivery.elapsed)));
    let (messages, payload) = (rate(per_second), bytes(bytes_per_second));
    let shortfall = shortfall(per_second, delivery.rate);
    report.line("rate", format_args!("{messages} messages/s, {payload}/s{shortfall}"));
    report.fields(json!({
        "size": size,
        "rate": delivery.rate,
        "sent": delivery.sent,
        "messages": delivery.messages,
        "messages_per_second": per_second,
        "bytes_per_second": bytes_per_second,
        "seconds": delivery.elapsed.as_secs_f64(),
    }));
    add_latency(&mut report, "one way", delivery.one_way.latency());
    add_faults(&mut report, delivery.faults);
    report
}

pub fn streams(worst: &Delivery, deliveries: &BTreeMap<NodeId, Delivery>) -> Report {
    let mut report = stream(worst);
    if deliveries.len() > 1 {
        let count = deliveries.len();
        report
            .line("receivers", format_args!("{count}; above are the worst figures and all faults"));
        deliveries.iter().for_each(|(node, delivery)| report.line("", summary(*node, delivery)));
    }
    let describe = |(node, delivery): (&NodeId, &Delivery)| {
        let mut own = stream(delivery);
        own.fields(json!({ "node": node.to_string() }));
        own.into_json()
    };
    report.fields(json!({ "receivers": deliveries.iter().map(describe).collect::<Vec<_>>() }));
    report
}

fn summary(node: NodeId, delivery: &Delivery) -> String {
    let latency = delivery.one_way.latency().map_or(String::new(), |latency| {
        format!(", p50 {}, p99 {}", nanoseconds(latency.p50_ns), nanoseconds(latency.p99_ns))
    });
    let per_second = rate(delivery.messages_per_second());
    format!("{node}: {per_second} messages/s{latency}, {} lost", delivery.faults.lost)
}

fn shortfall(reached: f64, wanted: Option<u64>) -> String {
    match wanted {
        Some(asked) if !kept_up(reached, wanted) => {
            format!(" (short of the {} asked for)", rate(asked as f64))
        }
        _ => String::new(),
    }
}

fn add_latency(report: &mut Report, label: &str, latency: Result<Latency, &str>) {
    match latency {
        Ok(latency) => {
            let figures = [
                ("p50", latency.p50_ns),
                ("p90", latency.p90_ns),
                ("p99", latency.p99_ns),
                ("p99.9", latency.p999_ns),
                ("max", latency.max_ns),
            ];
            let figures = figures.map(|(name, value)| format!("{name} {}", nanoseconds(value)));
            report.line(label, figures.join(", "));
            report.fields(json!(latency));
        }
        Err(reason) => {
            report.line(label, format_args!("not timed: {reason}"));
            report.fields(json!({ "latency_absent": reason }));
        }
    }
}

fn add_faults(report: &mut Report, faults: Faults) {
    let Faults { lost, disordered, damaged } = faults;
    report.line("checked", format_args!("{lost} lost, {disordered} disordered, {damaged} damaged"));
    report.fields(json!(faults));
}
