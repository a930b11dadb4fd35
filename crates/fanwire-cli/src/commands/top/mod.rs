//! `fanwire top`: live rates, loss and lag, fetched from the nodes themselves.

mod detect;
mod layout;
mod live;
mod problem;
mod records;
mod sample;
mod sampler;
mod screen;
mod sections;

use std::io::{self, IsTerminal};
use std::time::Duration;

use fanwire::units::{parse_count, parse_duration};

use crate::common::io::{Stdout, say};
use crate::common::node::{Hints, ObserverArgs};
use crate::common::{Failure, Outcome, interrupt, json};
use sampler::Sampler;

/// The live view's rates are over this long, which steadies those of slow streams.
const LIVE_WINDOW: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
#[command(after_help = "Keys: Tab changes the view, the arrows scroll, q quits.\n\
                        When the output is no terminal, it prints one sample.")]
pub struct Args {
    /// The time between samples
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = parse_interval)]
    interval: Duration,
    /// Print N samples, in place of the live view
    #[arg(long, value_name = "N", value_parser = parse_count)]
    count: Option<u64>,
    /// Print a sample as one line of JSON
    #[arg(long)]
    json: bool,
    /// The most topics to fetch from each node, oldest first
    #[arg(long, value_name = "N", default_value = "1000", value_parser = parse_count)]
    topics: u64,
    #[command(flatten)]
    node: ObserverArgs,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).map_err(|error| error.to_string())?;
    let is_sensible = (Duration::from_millis(50)..=Duration::from_secs(3600)).contains(&interval);
    is_sensible.then_some(interval).ok_or("it must be from 50ms to 1h".into())
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let settings = args.node.settings()?;
    let hints = Hints::new(&settings)?;
    let has_seeds = settings.get("peer")?.or(settings.get("etcd")?).is_some();
    let is_capable =
        io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let is_live = is_capable && !args.json && args.count.is_none();
    interrupt::install()?;

    args.node.with_node(settings, |node| {
        let window = if is_live { LIVE_WINDOW } else { args.interval };
        let topics = args.topics.try_into().unwrap_or(usize::MAX);
        let sampler = Sampler::new(node.clone(), hints, has_seeds, args.interval, window, topics);
        if is_live {
            live::show(sampler)?;
        } else {
            let (count, json) = (args.count.unwrap_or(1), args.json);
            let printed = interrupt::supervise(move || print_samples(sampler, count, json), || {})?;
            if printed.transpose()? != Some(Outcome::Done) {
                say!("interrupted before the last sample");
                return Ok(Outcome::Lost);
            }
        }
        node.wait_for_discovery(Duration::ZERO)?;
        Ok(Outcome::Done)
    })
}

fn print_samples(mut sampler: Sampler, count: u64, as_json: bool) -> Result<Outcome, Failure> {
    let mut stdout = Stdout::open()?;
    sampler.next()?;
    for nth in 0..count {
        let sample = sampler.next()?;
        if interrupt::requested() {
            return Ok(Outcome::Lost);
        }
        let text = match (as_json, nth) {
            (true, _) => json::line(&records::SampleRecord::from(&sample)),
            (false, 0) => layout::report(&sample),
            (false, _) => format!("\n{}", layout::report(&sample)),
        };
        stdout.print(&text)?;
        if stdout.is_closed() {
            break;
        }
        sample.why_empty.iter().filter(|_| nth == 0).for_each(|why| say!("{why}"));
    }
    Ok(Outcome::Done)
}
