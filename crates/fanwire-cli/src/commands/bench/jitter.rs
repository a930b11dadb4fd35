//! `fanwire bench jitter`: scheduling latency over time.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use fanwire::Priority;
use fanwire::units::parse_duration;
use fanwire_bench::jitter::{self, JitterCase, JitterResult};
use fanwire_bench::{Error, Percentile};
use serde::Serialize;

use super::comparison::{OutputFlags, compare};
use super::histogram::LatencyRecord;
use crate::common::io::{print_result, say};
use crate::common::json::nanos;
use crate::common::parse::parse_per_second;
use crate::common::plot::{LinePlot, Series};
use crate::common::text::{nanoseconds, quantity};
use crate::common::{Failure, Outcome, interrupt};

/// The default number of cores. More cores would only take more receivers to crowd them.
const USUAL_CORES: usize = 4;
const USUAL_RATE: u64 = 1000;
const SPARKLINE_COLUMNS: usize = 50;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The priorities to compare, written as for the setting
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(default_value = "normal,raised:20,real-time:1")]
    priority: Vec<Priority>,
    /// The numbers of receivers to compare [default: one fewer than the cores, and 2.5 times as many]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = up_to(1, 256))]
    receivers: Vec<usize>,
    /// Run on the first N of this process's cores [default: at most 4]
    #[arg(long, value_name = "N", value_parser = up_to(1, 1024))]
    cores: Option<usize>,
    /// Keep N threads of normal priority busy on the same cores
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = up_to(0, 256))]
    load: usize,
    /// Messages a second [default: 1000, or fewer for very many receivers]
    #[arg(long, value_name = "N", value_parser = parse_per_second)]
    rate: Option<u64>,
    /// Measure each case for this long
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_duration)]
    duration: Duration,
    #[command(flatten)]
    output: OutputFlags,
}

fn up_to(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    (least..=most).into()
}

impl Args {
    /// The cases to run. They all have one rate, so that they can be compared.
    fn cases(&self) -> Result<Vec<JitterCase>, Failure> {
        let available = jitter::available_cores()?;
        let cores = self.cores.unwrap_or(available.min(USUAL_CORES));
        if cores > available {
            return Err(Failure::usage(format_args!(
                "this process has {}; give --cores {available} or fewer",
                quantity(available as u64, "core")
            )));
        }
        let usual = [(cores - 1).max(1), (cores * 5 / 2).min(256)];
        let receiver_counts = if self.receivers.is_empty() { &usual[..] } else { &self.receivers };
        let Args { load, duration, .. } = *self;
        let case = |priority, receivers| JitterCase {
            priority,
            receivers,
            cores,
            load,
            rate: 0,
            duration,
        };
        let mut cases: Vec<JitterCase> = (receiver_counts.iter())
            .flat_map(|&count| self.priority.iter().map(move |&priority| case(priority, count)))
            .collect();
        let usual_rate = cases.iter().map(JitterCase::rate_limit).fold(USUAL_RATE, u64::min);
        for case in &mut cases {
            case.rate = self.rate.unwrap_or(usual_rate);
            case.check()?;
        }
        Ok(cases)
    }
}

#[derive(Serialize)]
struct JitterRecord {
    cores: usize,
    load: usize,
    rate: u64,
    cases: Vec<CaseRecord>,
}

#[derive(Serialize)]
struct CaseRecord {
    priority: String,
    receivers: usize,
    #[serde(flatten)]
    result: CaseResult,
}

#[derive(Serialize)]
#[serde(untagged)]
enum CaseResult {
    Measured {
        lost: u64,
        pauses: u64,
        slice_ns: u64,
        worst_ns: Vec<u64>,
        #[serde(flatten)]
        latency: LatencyRecord,
    },
    Refused {
        refused: String,
    },
}

impl From<&JitterResult> for CaseResult {
    fn from(found: &JitterResult) -> Self {
        Self::Measured {
            lost: found.lost,
            pauses: found.pauses,
            slice_ns: nanos(found.slice),
            worst_ns: found.worst_ns.clone(),
            latency: LatencyRecord::of_case(&found.latency),
        }
    }
}

pub fn run(args: &Args) -> Result<Outcome, Failure> {
    let (cases, plot_file) = (args.cases()?, args.output.plot_file()?);
    let JitterCase { cores, load, rate, .. } = cases[0];
    interrupt::install()?;
    let setting = format!(
        "{} a second on {}, beside {}",
        quantity(rate, "message"),
        quantity(cores as u64, "core"),
        quantity(load as u64, "busy thread")
    );
    args.output
        .show(&format!("From when a message is due until a receiver runs: {setting}\n\n"))?;

    let (mut measured, mut records, mut denied) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases.iter().take_while(|_| !interrupt::requested()) {
        let JitterCase { priority, receivers, .. } = *case;
        let result = match case.measure(interrupt::requested) {
            Ok(found) => {
                let name = format!("{priority}, {}", quantity(receivers as u64, "receiver"));
                args.output.show_case(&name, &found.latency)?;
                let result = CaseResult::from(&found);
                measured.push((name, found));
                result
            }
            Err(Error::Priority(error)) => {
                if !denied.contains(&priority) {
                    denied.push(priority);
                    say!("the priority {priority} is left out: {error}");
                }
                CaseResult::Refused { refused: error.to_string() }
            }
            Err(Error::Interrupted) => break,
            Err(error) => return Err(error.into()),
        };
        records.push(CaseRecord { priority: priority.to_string(), receivers, result });
    }
    if measured.is_empty() {
        return Err(match interrupt::requested() {
            true => Error::Interrupted.into(),
            false => Failure::error("nothing was measured; add normal to --priority"),
        });
    }

    let record = JitterRecord { cores, load, rate, cases: records };
    print_result(&summary(&measured, &denied), &record, args.output.json)?;
    if let Some(file) = plot_file {
        let lines = measured.iter().map(over_time).collect();
        file.write(&LinePlot::latency_over_time(&setting, "worst latency", lines))?;
    }
    let is_whole = measured.iter().all(|(_, found)| found.lost == 0);
    Ok(if is_whole { Outcome::Done } else { Outcome::Lost })
}

fn summary(measured: &[(String, JitterResult)], denied: &[Priority]) -> String {
    let rows: Vec<_> =
        measured.iter().map(|(name, found)| (name.clone(), &found.latency)).collect();
    let mut text = compare(&rows, &Percentile::ALL[..4], []);
    for priority in denied {
        text += &format!("{priority}: not permitted\n");
    }
    let all = || measured.iter().flat_map(|(_, found)| &found.worst_ns).filter(|&&worst| worst > 0);
    if let (Some(&least), Some(&most)) = (all().min(), all().max()) {
        let (low, high) = (nanoseconds(least), nanoseconds(most));
        text += &format!("\nThe worst over time, on a log scale from {low} to {high}\n");
        let width = measured.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        for (name, found) in measured {
            text += &format!("{name:width$}  {}\n", sparkline(&found.worst_ns, least, most));
        }
    }
    for (name, JitterResult { lost, pauses, .. }) in measured {
        if *lost > 0 {
            text += &format!("{name}: {} lost\n", quantity(*lost, "message"));
        }
        if *pauses > 0 {
            let pauses = quantity(*pauses, "pause");
            text += &format!("{name}: includes {pauses} to let ordinary threads run\n");
        }
    }
    text
}

/// A bar for each stretch of time, as high as its worst latency.
fn sparkline(worst_ns: &[u64], least: u64, most: u64) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let above_least = |time: u64| (time as f64 / least as f64).ln();
    let bar = |interval: &[u64]| {
        let height = above_least(interval.iter().copied().fold(0, u64::max)) / above_least(most);
        BARS[((height * BARS.len() as f64) as usize).min(BARS.len() - 1)]
    };
    worst_ns.chunks(worst_ns.len().div_ceil(SPARKLINE_COLUMNS).max(1)).map(bar).collect()
}

fn over_time((name, found): &(String, JitterResult)) -> Series {
    let slices = (1..).zip(&found.worst_ns).filter(|(_, worst)| **worst > 0);
    let points = slices.map(|(nth, &worst)| ((found.slice * nth).as_secs_f64(), worst as f64));
    Series { name: name.clone(), points: points.collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_keeps_a_lone_spike_and_its_place() {
        assert_eq!(sparkline(&[10, 110, 1000], 10, 1000), "▁▅█");
        let mut quiet = [10; 200];
        quiet[101] = 1000;
        assert_eq!(sparkline(&quiet, 10, 1000), format!("{}█{}", "▁".repeat(25), "▁".repeat(24)));
        assert_eq!(sparkline(&[7], 7, 7), "▁");
    }
}
