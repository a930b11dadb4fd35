//! `fanwire plan latency`.

use std::time::Duration;

use fanwire::units::{parse_count, parse_duration, parse_percent, parse_size};
use fanwire_inspect::plan::latency::{DelayCause, LatencyPath, Part, parse_distance, total};
use serde::Serialize;

use crate::common::io::print_result;
use crate::common::json::nanos;
use crate::common::parse::{above_zero, parse_bandwidth};
use crate::common::text::{Page, bit_rate, quantity, time};
use crate::common::{Failure, Outcome};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("parts").required(true).multiple(true))]
pub struct Args {
    /// A link that the packet crosses, such as 10Gbit (repeatable)
    #[arg(long, value_name = "RATE", value_parser = parse_bandwidth, group = "parts")]
    link: Vec<u64>,
    /// A length of cable, such as 30m or 1200km (repeatable)
    #[arg(long, value_name = "LENGTH", value_parser = parse_distance, group = "parts")]
    distance: Vec<f64>,
    /// Any other delay, such as kernel=8us (repeatable)
    #[arg(long, value_name = "NAME=TIME", value_parser = parse_stage, group = "parts")]
    stage: Vec<(String, Duration)>,
    /// The most interrupts a second of a receiving card (repeatable)
    #[arg(long, value_name = "N", group = "parts")]
    #[arg(value_parser = |text: &str| above_zero(parse_count(text)))]
    interrupts: Vec<u64>,
    /// The packet's size on the wire
    #[arg(long, value_name = "SIZE", default_value = "1500", value_parser = parse_size)]
    size: u64,
    /// The packets of that size that may be waiting ahead at each link
    #[arg(long, value_name = "N", default_value = "0", value_parser = parse_count)]
    #[arg(requires = "link")]
    queue: u64,
    /// The signal's speed in the cable, as a share of light's in a vacuum
    #[arg(long, value_name = "PERCENT", default_value = "65%", value_parser = parse_velocity)]
    velocity: f64,
    /// Exit 1 if the worst case takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    budget: Option<Duration>,
}

fn parse_stage(text: &str) -> Result<(String, Duration), String> {
    let (name, time) =
        text.rsplit_once('=').ok_or("write a name and a time, such as kernel=8us")?;
    Ok((name.trim().into(), parse_duration(time).map_err(|error| error.to_string())?))
}

fn parse_velocity(text: &str) -> Result<f64, String> {
    let share = parse_percent(text).map_err(|error| error.to_string())?;
    if share > 0.0 && share <= 1.0 { Ok(share) } else { Err("write over 0%, up to 100%".into()) }
}

#[derive(Serialize)]
struct BudgetRecord {
    parts: Vec<PartRecord>,
    best_ns: u64,
    worst_ns: u64,
    within_budget: Option<bool>,
}

#[derive(Serialize)]
struct PartRecord {
    kind: &'static str,
    what: String,
    best_ns: u64,
    worst_ns: u64,
}

pub fn run(args: Args, json: bool) -> Result<Outcome, Failure> {
    let Args { link: links, distance: distances, stage: stages, size: packet, .. } = args;
    let Args { interrupts, queue, velocity, budget, .. } = args;
    let route = LatencyPath { packet, links, queue, distances, velocity, interrupts, stages };
    let parts = route.parts();
    let (best, worst) = total(&parts);

    let mut page = Page::default();
    let times = |best, worst| format!("{:>9} {:>9}", time(best), time(worst));
    page.line("", format_args!("{:>9} {:>9}", "best", "worst"));
    let listed = parts.iter().map(|part @ Part { best: least, worst: most, .. }| {
        let (kind, what) = describe(&route, part);
        page.line(kind, format_args!("{}  {what}", times(*least, *most)));
        PartRecord { kind, what, best_ns: nanos(*least), worst_ns: nanos(*most) }
    });
    let listed = listed.collect();
    page.line("one way", times(best, worst));
    page.line("round trip", times(best.saturating_mul(2), worst.saturating_mul(2)));
    let repaired = times(best.saturating_mul(3), worst.saturating_mul(3));
    page.line("repaired", format_args!("{repaired}  a lost message, asked for and sent again"));
    if let Some(spare) = budget.and_then(|budget| budget.checked_sub(worst)) {
        page.line("to spare", format_args!("{:>19}", time(spare)));
    }
    let record = BudgetRecord {
        parts: listed,
        best_ns: nanos(best),
        worst_ns: nanos(worst),
        within_budget: budget.map(|budget| worst <= budget),
    };
    print_result(&page.into_text(), &record, json)?;

    match budget.filter(|budget| worst > *budget).zip(parts.iter().max_by_key(|part| part.worst)) {
        None => Ok(Outcome::Done),
        Some((budget, largest)) => Err(Failure::error(format_args!(
            "the worst case is {} over the budget of {}; the largest part is {}",
            time(worst - budget),
            time(budget),
            describe(&route, largest).1,
        ))),
    }
}

fn describe(route: &LatencyPath, part: &Part) -> (&'static str, String) {
    match &part.cause {
        DelayCause::Serialization(rate) => {
            ("link", format!("{} B at {}", route.packet, bit_rate(*rate as f64)))
        }
        DelayCause::Queue(rate) => (
            "queue",
            format!("{} ahead at {}", quantity(route.queue, "packet"), bit_rate(*rate as f64)),
        ),
        DelayCause::Distance(metres @ ..1000.0) => ("distance", format!("{metres:.0} m of cable")),
        DelayCause::Distance(metres) => ("distance", format!("{:.1} km of cable", metres / 1000.0)),
        DelayCause::Interrupt(rate) => ("interrupt", format!("one of {rate} a second")),
        DelayCause::Stage(name) => ("stage", name.clone()),
    }
}
