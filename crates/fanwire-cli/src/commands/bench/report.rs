//! What each half of a benchmark prints.

use fanwire::NodeId;
use fanwire_bench::raw::CastMode;
use fanwire_bench::{
    Delivery, Distribution, Faults, Latency, Resident, RoundTrips, SendProgress, StreamResult,
    Workload,
};
use serde_json::json;

use super::histogram::{add_histogram, add_percentiles, add_timer_spike, bar};
use crate::common::text::format::{Report, bytes, kept_up, many, nanoseconds, rate, time};

const RATE_ROWS: usize = 10;

pub fn round_trips(
    workload: &Workload,
    in_flight: usize,
    raw: Option<CastMode>,
    trips: &RoundTrips,
) -> Report {
    let (size, per_second) = (workload.size, trips.per_second());
    let mut report = Report::default();
    add_carrier(&mut report, raw, trips.completed);
    let count = many(trips.completed, "round trip");
    report.line("measured", format_args!("{count} of {size} B in {}", time(trips.elapsed)));
    if in_flight > 1 {
        report.line("load", format_args!("up to {} in flight", many(in_flight as u64, "ping")));
    }
    let shortfall = shortfall(per_second, workload.rate);
    report.line("rate", format_args!("{} round trips/s{shortfall}", rate(per_second)));
    report.fields(json!({
        "size": size,
        "rate": workload.rate,
        "in_flight": in_flight,
        "round_trips": trips.completed,
        "round_trips_per_second": per_second,
        "seconds": trips.elapsed.as_secs_f64(),
    }));
    let latency = trips.latency.ok_or("no echo came back");
    add_latency(&mut report, "round trip", latency, &trips.distribution);
    // Behind a window that is always full, every ping waits equally long, with no timer to blame.
    if in_flight == 1 || workload.rate.is_some() {
        add_timer_spike(&mut report, &trips.distribution);
    }
    add_faults(&mut report, trips.faults);
    report
}

pub fn echoes(echoed: &Delivery) -> Report {
    let mut report = Report::default();
    add_carrier(&mut report, echoed.raw, echoed.messages);
    report
        .line("echoed", format_args!("{} of {} B", many(echoed.messages, "message"), echoed.size));
    report.fields(json!({ "size": echoed.size, "messages": echoed.messages }));
    add_faults(&mut report, echoed.faults);
    report
}

pub fn received(delivery: &Delivery) -> Report {
    let mut report = stream(delivery);
    add_rate_over_time(&mut report, &delivery.progress, delivery.one_way.latency().is_err());
    add_faults(&mut report, delivery.faults);
    add_resident(&mut report, "receiver", delivery.resident);
    report
}

fn stream(delivery: &Delivery) -> Report {
    let (size, per_second) = (delivery.size, delivery.messages_per_second());
    let bytes_per_second = per_second * size as f64;
    let mut report = Report::default();
    add_carrier(&mut report, delivery.raw, delivery.messages);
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
    add_latency(&mut report, "one way", delivery.one_way.latency(), &delivery.distribution);
    add_timer_spike(&mut report, &delivery.distribution);
    report
}

pub fn sent(
    worst: &Delivery,
    StreamResult { deliveries, sender }: &StreamResult,
    topics: usize,
) -> Report {
    let mut report = received(worst);
    if topics > 1 {
        report.line("topics", format_args!("{}, by turns", many(topics as u64, "topic")));
    }
    report.fields(json!({ "topics": topics }));
    if deliveries.len() > 1 {
        let count = deliveries.len();
        report
            .line("receivers", format_args!("{count}; above are the worst figures and all faults"));
        deliveries.iter().for_each(|(node, delivery)| report.line("", summary(*node, delivery)));
    }
    // This replaces the keys of the worst receiver.
    add_resident(&mut report, "sender", sender.resident);
    let cpu = (worst.sent > 0).then(|| sender.cpu.as_nanos() as f64 / worst.sent as f64);
    if let Some(cpu) = cpu {
        let each = nanoseconds(cpu.round() as u64);
        report.line("CPU", format_args!("{each} a message at the sender, over all its threads"));
    }
    report.fields(json!({ "cpu_ns_per_message": cpu }));
    let describe = |(node, delivery): (&NodeId, &Delivery)| {
        let mut own = stream(delivery);
        add_faults(&mut own, delivery.faults);
        add_resident(&mut own, "receiver", delivery.resident);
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

fn add_carrier(report: &mut Report, raw: Option<CastMode>, arrived: u64) {
    report.fields(json!({ "raw": raw }));
    let Some(cast) = raw else { return };
    report.line("baseline", format_args!("{cast}, with no repair or flow control"));
    if arrived == 0 {
        report.line("", "(nothing came: it needs a path with no firewall or NAT)");
    }
}

fn add_rate_over_time(report: &mut Report, progress: &SendProgress, is_shown: bool) {
    report.fields(json!({ "sent_over_time": progress.intervals(usize::MAX) }));
    let rows = progress.intervals(RATE_ROWS);
    if !is_shown || rows.len() < 2 {
        return;
    }
    let fastest = rows.iter().map(|row| row.messages_per_second).fold(0.0, f64::max);
    for (index, row) in rows.iter().enumerate() {
        let span = format!("{:>7.2} - {:.2} s", row.from_seconds, row.to_seconds);
        let (bar, per_second) =
            (bar(row.messages_per_second, fastest), rate(row.messages_per_second));
        report.line(
            if index == 0 { "sent" } else { "" },
            format_args!("{span:<19} {bar} {per_second}/s"),
        );
    }
}

fn add_resident(report: &mut Report, mode: &str, Resident { start, end }: Resident) {
    if let (Some(start), Some(end)) = (start, end) {
        let (start, end) = (bytes(start as f64), bytes(end as f64));
        report.line(
            "memory",
            format_args!("{mode}: {start} resident at the start, {end} at the end"),
        );
    }
    report.fields(json!({ "resident_bytes_start": start, "resident_bytes_end": end }));
}

fn add_latency(
    report: &mut Report,
    label: &str,
    latency: Result<Latency, &str>,
    distribution: &Distribution,
) {
    match latency {
        Ok(latency) => {
            add_percentiles(report, label, &latency, distribution.samples());
            add_histogram(report, distribution);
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
