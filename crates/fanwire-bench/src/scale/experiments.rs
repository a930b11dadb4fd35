//! The experiments. Each sweeps one quantity, along one curve or several.

use fanwire_sim::millis;

use super::{Fault, LARGE_BUFFER, MESSAGE_SIZE, Metric, ScaleCase};

const GIGABIT: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Experiment {
    pub name: &'static str,
    pub title: &'static str,
    /// What is swept.
    pub axis: &'static str,
    pub columns: &'static [Metric],
    pub plots: &'static [Metric],
    /// Whether each curve's last value is also shown as a ratio to its first.
    pub shows_ratios: bool,
    curves: fn(SweepScope) -> Vec<Curve>,
}

#[derive(Debug)]
pub struct Curve {
    pub name: String,
    pub points: Vec<(f64, ScaleCase)>,
}

#[derive(Clone, Copy)]
struct SweepScope {
    link: u64,
    quick: bool,
}

impl Experiment {
    pub const ALL: [Experiment; 11] = [
        Experiment {
            name: "growth",
            title: "from 10 to 200 receivers",
            axis: "receivers",
            columns: &[
                Metric::THROUGHPUT,
                Metric::CONTROL_IN_STREAM,
                Metric::CONTROL_WITH_JOINS,
                Metric::CACHE,
            ],
            plots: &[],
            shows_ratios: true,
            curves: growth,
        },
        Experiment {
            name: "receivers",
            title: "one sender, flat out",
            axis: "receivers",
            columns: STREAM_COLUMNS,
            plots: &[Metric::CONTROL, Metric::TOKEN_ROUND],
            shows_ratios: false,
            curves: |scope| {
                both(
                    "",
                    by_receivers(scope, &[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000], |case| case),
                )
            },
        },
        Experiment {
            name: "gigabit",
            title: "1 Gbit/s, with small and large socket buffers",
            axis: "receivers",
            columns: STREAM_COLUMNS,
            plots: &[Metric::THROUGHPUT],
            shows_ratios: false,
            curves: |scope| gigabit(scope, &[1, 10, 50, 200, 1000]),
        },
        Experiment {
            name: "senders",
            title: "one sender, and two that share the link",
            axis: "receivers",
            columns: &[Metric::THROUGHPUT, Metric::CONTROL, Metric::TOKENS, Metric::UNACKNOWLEDGED],
            plots: &[Metric::THROUGHPUT],
            shows_ratios: false,
            curves: senders,
        },
        Experiment {
            name: "rate",
            title: "one sender at a steady rate",
            axis: "offered/s",
            columns: &[
                Metric::THROUGHPUT,
                Metric::MEDIAN,
                Metric::P99,
                Metric::TOKEN_ROUND,
                Metric::UNACKNOWLEDGED,
                Metric::CACHE,
            ],
            plots: &[Metric::P99, Metric::UNACKNOWLEDGED],
            shows_ratios: false,
            curves: rate,
        },
        Experiment {
            name: "tokens",
            title: "the setting token-interval",
            axis: "interval ms",
            columns: &[
                Metric::THROUGHPUT,
                Metric::CONTROL,
                Metric::TOKENS,
                Metric::UNACKNOWLEDGED,
                Metric::CACHE,
            ],
            plots: &[Metric::UNACKNOWLEDGED],
            shows_ratios: false,
            curves: tokens,
        },
        Experiment {
            name: "replicas",
            title: "how many cache each packet",
            axis: "replicas",
            columns: &[
                Metric::THROUGHPUT,
                Metric::TOKEN_ROUND,
                Metric::UNACKNOWLEDGED,
                Metric::CACHE,
            ],
            plots: &[Metric::TOKEN_ROUND],
            shows_ratios: false,
            curves: replicas,
        },
        Experiment {
            name: "sleep",
            title: "one receiver sleeps for 0.5 s in every 5 s",
            axis: "receivers",
            columns: FAULT_COLUMNS,
            plots: &[Metric::THROUGHPUT],
            shows_ratios: false,
            curves: |scope| with_fault(scope, Fault::Sleep),
        },
        Experiment {
            name: "drop",
            title: "one receiver drops everything for 10 ms each second",
            axis: "receivers",
            columns: FAULT_COLUMNS,
            plots: &[Metric::LONGEST],
            shows_ratios: false,
            curves: |scope| with_fault(scope, Fault::Drop),
        },
        Experiment {
            name: "loss",
            title: "every receiver loses 1% of its packets",
            axis: "receivers",
            columns: &[
                Metric::THROUGHPUT,
                Metric::CONTROL,
                Metric::REPAIRS,
                Metric::PEER_REPAIRS,
                Metric::P99,
            ],
            plots: &[Metric::THROUGHPUT],
            shows_ratios: false,
            curves: |scope| with_fault(scope, Fault::Loss),
        },
        Experiment {
            name: "groups",
            title: "topics that take turns",
            axis: "topics",
            columns: &[Metric::THROUGHPUT, Metric::CONTROL, Metric::TOKEN_ROUND, Metric::CACHE],
            plots: &[Metric::THROUGHPUT],
            shows_ratios: false,
            curves: groups,
        },
    ];

    /// `link` is in bits a second. A `quick` sweep has fewer and smaller cases.
    pub fn curves(&self, link: u64, quick: bool) -> Vec<Curve> {
        (self.curves)(SweepScope { link, quick })
    }
}

const STREAM_COLUMNS: &[Metric] = &[
    Metric::THROUGHPUT,
    Metric::CONTROL,
    Metric::TOKEN_ROUND,
    Metric::UNACKNOWLEDGED,
    Metric::CACHE,
];
const FAULT_COLUMNS: &[Metric] = &[
    Metric::THROUGHPUT,
    Metric::REPAIRS,
    Metric::PEER_REPAIRS,
    Metric::UNACKNOWLEDGED,
    Metric::LONGEST,
];

impl SweepScope {
    fn pick<T>(self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// The base case of a sweep over anything but the number of receivers.
    fn with_receivers(self, count: usize) -> ScaleCase {
        ScaleCase::new(self.pick(count, 10), self.link)
    }
}

type Points = Vec<(f64, ScaleCase)>;

fn by_receivers(
    scope: SweepScope,
    counts: &[usize],
    vary: impl Fn(ScaleCase) -> ScaleCase,
) -> Points {
    let point = |&count: &usize| (count as f64, vary(ScaleCase::new(count, scope.link)));
    scope.pick(counts, &[2, 10]).iter().map(point).collect()
}

fn by_peers(detail: &str, points: Points) -> Curve {
    Curve { name: format!("peers{detail}"), points }
}

/// The same cases under each kind of repair.
fn both(detail: &str, points: Points) -> Vec<Curve> {
    let plain =
        points.iter().map(|&(x, case)| (x, ScaleCase { by_peers: false, ..case })).collect();
    vec![by_peers(detail, points), Curve { name: format!("sender{detail}"), points: plain }]
}

fn growth(scope: SweepScope) -> Vec<Curve> {
    let full = SweepScope { quick: false, ..scope };
    let mut curves = both("", by_receivers(full, &[10, 200], |case| case));
    curves.extend(gigabit(full, &[10, 200]).into_iter().filter(|curve| curve.points[0].1.by_peers));
    curves.truncate(scope.pick(usize::MAX, 1));
    curves
}

fn gigabit(scope: SweepScope, counts: &[usize]) -> Vec<Curve> {
    let stock = |case| ScaleCase { link: GIGABIT, ..case };
    let large = |case| ScaleCase { socket_buffer: LARGE_BUFFER, ..stock(case) };
    let mut curves = both(", 1 Gbit/s, 416 KiB", by_receivers(scope, counts, stock));
    curves.extend(both(", 1 Gbit/s, 8 MiB", by_receivers(scope, counts, large)));
    curves
}

fn senders(scope: SweepScope) -> Vec<Curve> {
    let points =
        |senders| by_receivers(scope, &[1, 10, 50, 200], |case| ScaleCase { senders, ..case });
    let mut curves = vec![by_peers(", one sender", points(1))];
    curves.extend(both(", two senders", points(2)));
    curves
}

fn rate(scope: SweepScope) -> Vec<Curve> {
    let usual = scope.with_receivers(100);
    let point = |&percent: &u64| {
        let rate = scope.link / (8 * MESSAGE_SIZE as u64) * percent / 100;
        (rate as f64, ScaleCase { rate: Some(rate), ..usual })
    };
    let percents: &[u64] = scope.pick(&[8, 16, 32, 64, 88], &[8, 88]);
    both(&format!(", {} receivers", usual.receivers), percents.iter().map(point).collect())
}

fn tokens(scope: SweepScope) -> Vec<Curve> {
    // With a stock buffer, credit would call for tokens before most of these intervals were over.
    let usual = ScaleCase { socket_buffer: LARGE_BUFFER, ..scope.with_receivers(200) };
    let point = |&ms: &u64| (ms as f64, ScaleCase { token_interval: millis(ms), ..usual });
    let intervals: &[u64] = scope.pick(&[1, 2, 5, 10, 20, 50, 100], &[2, 20]);
    let detail = format!(", {} receivers, 8 MiB", usual.receivers);
    vec![by_peers(&detail, intervals.iter().map(point).collect())]
}

fn replicas(scope: SweepScope) -> Vec<Curve> {
    let usual = scope.with_receivers(192);
    let point = |&replicas: &u16| (replicas.into(), ScaleCase { replicas, ..usual });
    let counts: &[u16] = scope.pick(&[1, 2, 5, 12, 24, 48, 96], &[2, 5]);
    vec![by_peers(&format!(", {} receivers", usual.receivers), counts.iter().map(point).collect())]
}

fn with_fault(scope: SweepScope, fault: Fault) -> Vec<Curve> {
    let mut points =
        by_receivers(scope, &[10, 50, 200], |case| ScaleCase { fault: Some(fault), ..case });
    if scope.quick && fault == Fault::Sleep {
        points.truncate(1);
    }
    both("", points)
}

fn groups(scope: SweepScope) -> Vec<Curve> {
    // This is fewer receivers than the paper's 110, because the simulator keeps a record for every
    // topic at every receiver.
    let usual = scope.with_receivers(20);
    let point = |&topics: &usize| (topics as f64, ScaleCase { topics, ..usual });
    let counts: &[usize] = scope.pick(&[1, 16, 256, 2048, 8192], &[1, 256]);
    both(&format!(", {} receivers", usual.receivers), counts.iter().map(point).collect())
}
