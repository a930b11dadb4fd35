//! A distribution in a report: its percentiles, its histogram, and any sign of a timer. Every line
//! fits 80 columns.

use fanwire_bench::{Distribution, Latency, TimerSpike};
use serde::Serialize;

use crate::common::plot::LogSteps;
use crate::common::text::{Page, grouped, nanoseconds};

const MOST_ROWS: usize = 14;
/// The slowest of every so many samples go to one last row, so that they do not squeeze the other
/// rows.
const TAIL_ONE_IN: u64 = 1000;
const BAR_COLUMNS: usize = 28;

/// The keys that give a latency, to be flattened into a record.
#[derive(Serialize)]
#[serde(untagged)]
pub enum LatencyRecord {
    Timed {
        #[serde(flatten)]
        percentiles: Latency,
        samples: u64,
        /// Only the buckets that are not empty.
        histogram: Vec<Bucket>,
    },
    NotTimed {
        latency_absent: &'static str,
    },
    /// A case of an instrument that ended before its first sample.
    Empty {
        samples: u64,
    },
}

impl LatencyRecord {
    /// `latency` is the percentiles, or why there are none.
    pub fn new(latency: Result<Latency, &'static str>, distribution: &Distribution) -> Self {
        latency.map_or_else(
            |reason| Self::NotTimed { latency_absent: reason },
            |percentiles| Self::timed(percentiles, distribution),
        )
    }

    pub fn of_case(distribution: &Distribution) -> Self {
        let timed = |percentiles| Self::timed(percentiles, distribution);
        distribution.summary().map_or(Self::Empty { samples: 0 }, timed)
    }

    fn timed(percentiles: Latency, distribution: &Distribution) -> Self {
        let edges =
            distribution.summary().map(|all| LogSteps::FINEST.edges(all.min_ns, all.max_ns));
        let mut histogram = buckets(distribution, &edges.unwrap_or_default());
        histogram.retain(|bucket| bucket.count > 0);
        Self::Timed { percentiles, samples: distribution.samples(), histogram }
    }
}

/// Adds the table of percentiles under `label`.
pub fn add_percentiles(page: &mut Page, label: &str, latency: &Latency, samples: u64) {
    let (mut names, mut times, mut unmeasured) = (String::new(), String::new(), None);
    for (percentile, time) in latency.percentiles() {
        let is_measured = samples >= percentile.samples_needed();
        names += &format!("{:<9}", percentile.name);
        times += &format!("{:<9}", if is_measured { nanoseconds(time) } else { "-".into() });
        unmeasured = unmeasured.or((!is_measured).then_some(percentile));
    }
    page.line(label, format_args!("{names}max"));
    page.line("", format_args!("{times}{}", nanoseconds(latency.max_ns)));
    if let Some(first) = unmeasured {
        let (name, needed) = (first.name, grouped(first.samples_needed()));
        page.line("", format_args!("(too few samples for {name}, which needs {needed})"));
    }
}

/// Adds the histogram's bars, unless there are no samples.
pub fn add_histogram(page: &mut Page, distribution: &Distribution) {
    let Some(Latency { min_ns, max_ns, .. }) = distribution.summary() else { return };
    let body_end = distribution.exceeded_by_one_in(TAIL_ONE_IN).unwrap_or(max_ns);
    let mut edges = LogSteps::fit(min_ns, body_end, MOST_ROWS);
    if edges.last().is_some_and(|&edge| edge <= max_ns) {
        edges.push(max_ns.saturating_add(1));
    }
    let rows = buckets(distribution, &edges);
    let tallest = rows.iter().map(|row| row.count).max().unwrap_or(0);
    let samples = distribution.samples() as f64;
    for (index, Bucket { from_ns, to_ns, count }) in rows.into_iter().enumerate() {
        let span = format!("{:>7} - {:<7}", nanoseconds(from_ns), nanoseconds(to_ns));
        let (bar, percent) = (bar(count as f64, tallest as f64), 100.0 * count as f64 / samples);
        let label = if index == 0 { "histogram" } else { "" };
        page.line(label, format_args!("{span} {bar} {percent:5.1}% {}", grouped(count)));
    }
}

/// Points out a very thin peak at a round period, which suggests a timer.
pub fn add_timer_spike(page: &mut Page, distribution: &Distribution) {
    let spike = TimerSpike::find(distribution);
    let Some(TimerSpike { at_ns, within_ns, share }) = spike else { return };
    let (at, within, percent) = (nanoseconds(at_ns), nanoseconds(within_ns), 100.0 * share);
    page.line("timer?", format_args!("{percent:.0}% of the samples are within {within} of {at}."));
    for line in [
        "So thin a peak at a round figure is likely a timer or interrupt",
        "coalescing. Run `fanwire doctor` on both hosts, which checks",
        "`ethtool -c`; then look at --min-batch and any traffic shaping.",
    ] {
        page.line("", line);
    }
}

/// A bar of constant width, in eighths of a column. Anything above zero shows.
pub fn bar(value: f64, full: f64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = ((value / full).min(1.0) * (8 * BAR_COLUMNS) as f64).ceil() as usize;
    format!("{:<BAR_COLUMNS$}", "█".repeat(eighths / 8) + PARTS[eighths % 8])
}

/// A bucket includes `from_ns`, and excludes `to_ns`.
#[derive(Serialize)]
pub struct Bucket {
    from_ns: u64,
    to_ns: u64,
    count: u64,
}

fn buckets(distribution: &Distribution, edges: &[u64]) -> Vec<Bucket> {
    let bucket = |pair: &[u64]| {
        let (from_ns, to_ns) = (pair[0], pair[1]);
        Bucket { from_ns, to_ns, count: distribution.samples_within(from_ns..=to_ns - 1) }
    };
    edges.windows(2).map(bucket).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_of(counts: &[(u64, u64)]) -> serde_json::Value {
        serde_json::to_value(LatencyRecord::of_case(&counts.to_vec().into())).unwrap()
    }

    fn shown(counts: &[(u64, u64)]) -> String {
        let (mut page, all) = (Page::default(), Distribution::from(counts.to_vec()));
        add_percentiles(&mut page, "round trip", &all.summary().unwrap(), all.samples());
        add_histogram(&mut page, &all);
        add_timer_spike(&mut page, &all);
        page.into_text()
    }

    #[test]
    fn a_percentile_with_too_few_samples_is_left_blank() {
        let page = shown(&[(210, 989), (3000, 11)]);
        let lines: Vec<_> = page.lines().map(|line| &line[12..]).collect();
        assert_eq!(lines[0], "p50      p90      p99      p99.9    p99.99   p99.999  max");
        assert_eq!(lines[1], "210 ns   210 ns   3.00 µs  -        -        -        3.00 µs");
        assert_eq!(lines[2], "(too few samples for p99.9, which needs 10,000)");
        assert!(!shown(&[(210, 1_000_000)]).contains("too few"));
    }

    #[test]
    fn an_outlier_gets_one_row_and_leaves_the_rest_their_detail() {
        let page = shown(&[(205, 6000), (230, 3999), (9_000_000, 1)]);
        let rows: Vec<_> = page.lines().filter(|line| line.contains('%')).collect();
        let expected = [
            "histogram    200 ns - 220 ns  ████████████████████████████  60.0% 6,000",
            "             220 ns - 240 ns  ██████████████████▊           40.0% 3,999",
            "             240 ns - 9.00 ms ▏                              0.0% 1",
        ];
        assert_eq!(rows, expected);
    }

    #[test]
    fn any_distribution_fits_the_terminal_and_its_buckets_hold_every_sample() {
        let wide: Vec<_> = (0..42).map(|power| (1 << power, 1_000_000_000)).collect();
        for counts in [&wide[..], &[(0, 1)], &[(100_000, 9_000_000_000)]] {
            let page = shown(counts);
            assert!(page.lines().all(|line| line.chars().count() <= 80), "{page:?}");
            assert!(page.lines().count() <= 24, "{page:?}");
            let json = record_of(counts);
            let buckets = json["histogram"].as_array().unwrap();
            let total: u64 = buckets.iter().map(|bucket| bucket["count"].as_u64().unwrap()).sum();
            assert_eq!(json["samples"], total);
        }
    }

    #[test]
    fn a_timer_spike_is_pointed_out_with_what_to_check() {
        let page = shown(&[(100_300, 900), (140_000, 100)]);
        assert!(page.contains("90% of the samples are within 2.00 µs of 100 µs"));
        assert!(page.contains("fanwire doctor"));
        assert!(!shown(&[(300, 1000)]).contains("timer"));
    }
}
