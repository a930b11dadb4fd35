//! `fanwire bench scale`: the simulated experiments, as tables, JSON and plots.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser};
use fanwire::units::parse_bit_rate;
use fanwire_bench::scale::{Curve, Experiment, MESSAGE_SIZE, Metric, ResultCache, ScaleCase};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::common::io::{print, print_result};
use crate::common::json::nanos;
use crate::common::plot::{LinePlot, PlotFile, Series};
use crate::common::text::{Column, bit_rate, grouped, plain_table, rate};
use crate::common::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The experiments to run [default: all, which takes some minutes]
    #[arg(value_name = "EXPERIMENT", value_parser = experiment_names())]
    experiments: Vec<String>,
    /// The speed of every host's link, in all experiments but `gigabit`
    #[arg(long, value_name = "RATE", default_value = "100Mbit", value_parser = link_speed)]
    link: u64,
    /// Run only a few small cases of each experiment
    #[arg(long)]
    quick: bool,
    /// Print one line of JSON for each experiment
    #[arg(long)]
    json: bool,
    /// Draw the curves into this directory, as scale-EXPERIMENT-FIGURE.svg
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
}

fn experiment_names() -> PossibleValuesParser {
    PossibleValuesParser::new(Experiment::ALL.map(|it| PossibleValue::new(it.name).help(it.title)))
}

fn link_speed(text: &str) -> Result<u64, String> {
    let speed = parse_bit_rate(text).map_err(|error| error.to_string())?;
    let is_modelled = (10_000_000..=10_000_000_000).contains(&speed);
    if is_modelled { Ok(speed) } else { Err("choose a speed from 10Mbit to 10Gbit".into()) }
}

pub fn run(args: &Args) -> Result<Outcome, Failure> {
    let is_chosen = |it: &&Experiment| {
        args.experiments.is_empty() || args.experiments.iter().any(|name| name == it.name)
    };
    let with_files = |experiment| Ok((experiment, plot_files(experiment, args.plots.as_deref())?));
    let chosen = Experiment::ALL.iter().filter(is_chosen).map(with_files);
    let chosen = chosen.collect::<Result<Vec<_>, Failure>>()?;
    if !args.json {
        let link = bit_rate(args.link as f64);
        print(&format!(
            "Simulated: messages of {MESSAGE_SIZE} B on links of {link}, and nodes whose work takes \
             no time.\nA case is shown only if every receiver got every message.\n"
        ))?;
    }
    let mut results = ResultCache::default();
    for (experiment, files) in chosen {
        let curves = experiment.curves(args.link, args.quick);
        measure(&mut results, &curves)?;
        let found = ExperimentReport { experiment, curves: &curves, results: &results };
        print_result(&found.text(), &found.record(), args.json)?;
        for (metric, file) in experiment.plots.iter().zip(files) {
            file.write(&found.plot(metric))?;
        }
    }
    Ok(Outcome::Done)
}

/// Checks the plots' paths. Call it before measuring, so that a bad path costs no run.
fn plot_files(experiment: &Experiment, folder: Option<&Path>) -> Result<Vec<PlotFile>, Failure> {
    let Some(folder) = folder else { return Ok(Vec::new()) };
    fs::create_dir_all(folder).map_err(|error| {
        let folder = folder.display();
        Failure::error(format_args!("cannot make {folder}: {error}; give --plots a directory"))
    })?;
    let name = |metric: &Metric| format!("scale-{}-{}.svg", experiment.name, metric.name);
    experiment.plots.iter().map(|metric| PlotFile::check(&folder.join(name(metric)))).collect()
}

fn measure(results: &mut ResultCache, curves: &[Curve]) -> Result<(), Failure> {
    let bar = if io::stderr().is_terminal() { ProgressBar::new(1) } else { ProgressBar::hidden() };
    let measured = results.measure(curves, |done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    Ok(measured?)
}

#[derive(Serialize)]
struct ExperimentRecord {
    experiment: &'static str,
    simulated: bool,
    size: usize,
    cases: Vec<PointRecord>,
}

#[derive(Serialize)]
struct PointRecord {
    curve: String,
    repair: &'static str,
    receivers: usize,
    senders: usize,
    topics: usize,
    link_bits_per_second: u64,
    socket_buffer: usize,
    rate: Option<u64>,
    replicas: u16,
    token_interval_ns: u64,
    seconds: Option<f64>,
    /// Each of [`Metric::ALL`], under its key.
    #[serde(flatten)]
    metrics: BTreeMap<&'static str, Option<f64>>,
}

struct ExperimentReport<'a> {
    experiment: &'a Experiment,
    curves: &'a [Curve],
    results: &'a ResultCache,
}

impl ExperimentReport<'_> {
    fn value(&self, case: &ScaleCase, metric: &Metric) -> Option<f64> {
        Some(self.results.get(case).and_then(metric.of)? / metric.unit)
    }

    /// A cell for each point of each curve, and one for its ratio if that is shown.
    fn cells(
        &self,
        point: impl Fn(&Curve, usize) -> String,
        ratio: impl Fn(&Curve) -> String,
    ) -> impl Iterator<Item = String> {
        let of_curve = move |curve: &Curve| {
            let points = (0..curve.points.len()).map(|index| point(curve, index));
            points.chain(self.experiment.shows_ratios.then(|| ratio(curve))).collect::<Vec<_>>()
        };
        self.curves.iter().flat_map(of_curve)
    }

    fn ratio(&self, curve: &Curve, metric: &Metric) -> Option<f64> {
        let first = self.value(&curve.points.first()?.1, metric).filter(|&first| first > 0.0)?;
        Some(self.value(&curve.points.last()?.1, metric)? / first)
    }

    fn text(&self) -> String {
        let Experiment { name, title, axis, columns: metrics, .. } = *self.experiment;
        let label = |curve: &Curve, index| if index == 0 { curve.name.clone() } else { "".into() };
        let labels: Vec<_> = self.cells(label, |_| String::new()).collect();
        let place = |curve: &Curve, index: usize| number(curve.points[index].0);
        let mut columns = vec![
            Column::words("repair", labels.into_iter()),
            Column::numbers(axis, self.cells(place, |_| "ratio".into())),
        ];
        columns.extend(metrics.iter().map(|metric| {
            let cells = self.cells(
                |curve, index| {
                    self.value(&curve.points[index].1, metric).map_or("-".into(), number)
                },
                |curve| self.ratio(curve, metric).map_or("-".into(), |it| format!("{it:.3}")),
            );
            Column::numbers(metric.heading, cells)
        }));
        format!("\n{name}: {title} (simulated)\n{}", plain_table(columns))
    }

    fn record(&self) -> ExperimentRecord {
        let describe = |curve: &Curve, case: &ScaleCase| {
            let result = self.results.get(case);
            let metrics = Metric::ALL.iter().map(|metric| (metric.key, result.and_then(metric.of)));
            PointRecord {
                curve: curve.name.clone(),
                repair: if case.by_peers { "peers" } else { "sender" },
                receivers: case.receivers,
                senders: case.senders,
                topics: case.topics,
                link_bits_per_second: case.link,
                socket_buffer: case.socket_buffer,
                rate: case.rate,
                replicas: case.replicas,
                token_interval_ns: nanos(case.token_interval),
                seconds: result.map(|result| result.seconds),
                metrics: metrics.collect(),
            }
        };
        let cases = (self.curves.iter())
            .flat_map(|curve| curve.points.iter().map(move |(_, case)| describe(curve, case)));
        let experiment = self.experiment.name;
        ExperimentRecord { experiment, simulated: true, size: MESSAGE_SIZE, cases: cases.collect() }
    }

    fn plot(&self, metric: &Metric) -> LinePlot {
        let line = |curve: &Curve| {
            let point = |(x, case): &(f64, ScaleCase)| Some((*x, self.value(case, metric)?));
            Series {
                name: curve.name.clone(),
                points: curve.points.iter().filter_map(point).collect(),
            }
        };
        let series = self.curves.iter().map(line).filter(|line| !line.points.is_empty());
        let title = format!("Simulated: {}", self.experiment.title);
        LinePlot::sweep(&title, self.experiment.axis, metric.meaning, series.collect())
    }
}

fn number(value: f64) -> String {
    if value.fract() == 0.0 { grouped(value as u64) } else { rate(value) }
}
