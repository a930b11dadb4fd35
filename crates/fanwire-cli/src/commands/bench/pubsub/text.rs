//! The results of `ping`, `pong`, `send` and `recv`, as text.

use fanwire::NodeId;
use fanwire_bench::raw::CastMode;
use fanwire_bench::{
    DeliveryStats, Distribution, Faults, Latency, Resident, SendProgress, StreamResult, Workload,
    kept_up,
};

use super::PingRun;
use crate::commands::bench::histogram::{add_histogram, add_percentiles, add_timer_spike, bar};
use crate::common::text::{Page, bytes, nanoseconds, quantity, rate, time};

const RATE_ROWS: usize = 10;

pub(super) fn round_trips(run: &PingRun) -> String {
    let &PingRun { workload, in_flight, raw, ref trips } = run;
    let (size, per_second) = (workload.size, trips.per_second());
    let mut page = Page::default();
    add_baseline(&mut page, raw, trips.completed);
    let count = quantity(trips.completed, "round trip");
    page.line("measured", format_args!("{count} of {size} B in {}", time(trips.elapsed)));
    if in_flight > 1 {
        page.line("load", format_args!("up to {} in flight", quantity(in_flight as u64, "ping")));
    }
    let shortfall = shortfall(per_second, workload.rate);
    page.line("rate", format_args!("{} round trips/s{shortfall}", rate(per_second)));
    add_latency(&mut page, "round trip", run.latency(), &trips.distribution);
    if run.can_show_a_timer() {
        add_timer_spike(&mut page, &trips.distribution);
    }
    add_faults(&mut page, trips.faults);
    page.into_text()
}

pub fn echoes(echoed: &DeliveryStats) -> String {
    let mut page = Page::default();
    add_baseline(&mut page, echoed.raw, echoed.messages);
    let count = quantity(echoed.messages, "message");
    page.line("echoed", format_args!("{count} of {} B", echoed.size));
    add_faults(&mut page, echoed.faults);
    page.into_text()
}

pub fn received(delivery: &DeliveryStats) -> Page {
    let (size, per_second) = (delivery.size, delivery.messages_per_second());
    let mut page = Page::default();
    add_baseline(&mut page, delivery.raw, delivery.messages);
    let count = quantity(delivery.messages, "message");
    page.line("received", format_args!("{count} of {size} B in {}", time(delivery.elapsed)));
    let (messages, payload) = (rate(per_second), bytes(delivery.bytes_per_second()));
    // A receiver that has lost nothing may yet want only some of what was sent.
    let reached = if delivery.faults.lost == 0 { delivery.sent_per_second() } else { per_second };
    let shortfall = shortfall(reached, delivery.rate);
    page.line("rate", format_args!("{messages} messages/s, {payload}/s{shortfall}"));
    let latency = delivery.one_way.latency();
    add_latency(&mut page, "one way", latency, &delivery.distribution);
    add_timer_spike(&mut page, &delivery.distribution);
    if latency.is_err() {
        add_rate_over_time(&mut page, &delivery.progress);
    }
    add_faults(&mut page, delivery.faults);
    add_resident(&mut page, "receiver", delivery.resident);
    page
}

pub fn sent(worst: &DeliveryStats, stream: &StreamResult, workload: &Workload) -> String {
    let &Workload { topics, audiences, .. } = workload;
    let StreamResult { deliveries, sender } = stream;
    let mut page = received(worst);
    if topics > 1 {
        page.line("topics", format_args!("{}, by turns", quantity(topics as u64, "topic")));
    }
    if audiences > 1 {
        let all = rate(worst.sent_per_second());
        page.line("audiences", format_args!("{audiences}, with {all} messages/s among them"));
    }
    if deliveries.len() > 1 {
        let count = deliveries.len();
        page.line("receivers", format_args!("{count}; above are the worst figures and all faults"));
        deliveries.iter().for_each(|(node, delivery)| page.line("", summary(*node, delivery)));
    }
    add_resident(&mut page, "sender", sender.resident);
    if let Some(cpu) = sender.cpu_ns_per_message(worst.sent) {
        let each = nanoseconds(cpu.round() as u64);
        page.line("CPU", format_args!("{each} a message at the sender, over all its threads"));
    }
    page.into_text()
}

fn summary(node: NodeId, delivery: &DeliveryStats) -> String {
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

fn add_baseline(page: &mut Page, raw: Option<CastMode>, arrived: u64) {
    let Some(cast) = raw else { return };
    page.line("baseline", format_args!("{cast}, with no repair or flow control"));
    if arrived == 0 {
        page.line("", "(nothing came: it needs a path with no firewall or NAT)");
    }
}

fn add_rate_over_time(page: &mut Page, progress: &SendProgress) {
    let rows = progress.intervals(RATE_ROWS);
    if rows.len() < 2 {
        return;
    }
    let fastest = rows.iter().map(|row| row.messages_per_second).fold(0.0, f64::max);
    for (index, row) in rows.iter().enumerate() {
        let span = format!("{:>7.2} - {:.2} s", row.from_seconds, row.to_seconds);
        let (bar, speed) = (bar(row.messages_per_second, fastest), rate(row.messages_per_second));
        let label = if index == 0 { "sent" } else { "" };
        page.line(label, format_args!("{span:<19} {bar} {speed}/s"));
    }
}

fn add_resident(page: &mut Page, side: &str, Resident { start, end }: Resident) {
    if let (Some(start), Some(end)) = (start, end) {
        let (start, end) = (bytes(start as f64), bytes(end as f64));
        page.line(
            "memory",
            format_args!("{side}: {start} resident at the start, {end} at the end"),
        );
    }
}

fn add_latency(
    page: &mut Page,
    label: &str,
    latency: Result<Latency, &str>,
    distribution: &Distribution,
) {
    match latency {
        Ok(latency) => {
            add_percentiles(page, label, &latency, distribution.samples());
            add_histogram(page, distribution);
        }
        Err(reason) => page.line(label, format_args!("not timed: {reason}")),
    }
}

fn add_faults(page: &mut Page, Faults { lost, disordered, damaged }: Faults) {
    page.line("checked", format_args!("{lost} lost, {disordered} disordered, {damaged} damaged"));
}
