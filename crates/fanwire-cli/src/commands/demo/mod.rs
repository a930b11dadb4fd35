//! `fanwire demo`: multicast a stream to subscriber processes over a lossy loopback, and verify it.

mod input;
mod report;
mod subscriber;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fanwire::units::{format_percent, parse_percent};
use fanwire::{Node, Settings, Transport};
use fanwire_bench::copy::{CopySender, Original};
use fanwire_bench::{DeliveryStats, Error, Limit, RunOptions, WaitMode, Workload, process};
use fanwire_framing::Framing;

use crate::common::io::{Totals, print_result, say};
use crate::common::text::quantity;
use crate::common::{Failure, Outcome, interrupt};
use input::DemoInput;
use report::DemoResults;
use subscriber::SubscriberProcess;

const TIMEOUT: Duration = Duration::from_secs(30);
const OPTIONS: RunOptions<'static> = RunOptions {
    topic: "demo",
    idle: WaitMode::Block,
    timeout: Some(TIMEOUT),
    stop: interrupt::requested,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Send the messages in this file (- is standard input) [default: a generated market feed]
    #[arg(long)]
    file: Option<PathBuf>,
    /// One message a line, or each after a big-endian length (ITCH files are len16)
    #[arg(long, default_value_t)]
    framing: Framing,
    /// How many subscriber processes to start
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    subscribers: u8,
    /// The share of its packets that each subscriber drops
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = parse_loss)]
    loss: f64,
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
    /// Be one of the subscribers of the demonstration in this domain.
    #[arg(long, hide = true)]
    subscriber_in: Option<u32>,
}

fn parse_loss(text: &str) -> Result<f64, String> {
    match parse_percent(text).map_err(|error| error.to_string())? {
        1.0.. => Err("nothing would ever arrive; give less than 100%".to_owned()),
        share => Ok(share),
    }
}

/// The settings of the demonstration's nodes. The environment is ignored, so that a demonstration
/// stays on this host.
fn settings(domain: u32) -> Settings {
    // The publisher waits for a known count of subscribers, so it needs no discovery hold.
    let settings = Settings::new().transport(Transport::Multicast).domain(domain);
    settings.discovery_hold(Duration::ZERO).linger(TIMEOUT)
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    if let Some(domain) = args.subscriber_in {
        return subscriber::run(domain, args.loss);
    }
    let input = DemoInput::open(args.file.as_deref(), args.framing)?;
    let domain = process::run_id()?;
    interrupt::install()?;
    if !args.json {
        let (to, loss) =
            (quantity(args.subscribers.into(), "subscriber"), format_percent(args.loss));
        say!("multicasting {} to {to} on this host, with {loss} packet loss", input.name());
    }
    let start = |_| SubscriberProcess::start(domain, args.loss);
    let mut subscribers = (0..args.subscribers).map(start).collect::<Result<Vec<_>, _>>()?;

    let (original, repairs) = send_with_progress(input, domain, subscribers.len())?;
    let copies: Vec<_> = subscribers.iter_mut().map(SubscriberProcess::result).collect();
    let paced = time_paced_stream(domain, copies.iter().flatten().count());
    drop(subscribers);
    if interrupt::requested() {
        return Err(interrupted());
    }

    let results = DemoResults { original, repairs, copies, paced, loss: args.loss };
    print_result(&results.text(), &results.record(), args.json)?;
    Ok(if results.is_flawless() { Outcome::Done } else { Outcome::Lost })
}

fn interrupted() -> Failure {
    Failure::error("interrupted before the demonstration was over")
}

/// Returns what was sent, and how many packets were sent again.
fn send_with_progress(
    input: DemoInput,
    domain: u32,
    subscribers: usize,
) -> Result<(Original, u64), Failure> {
    let progress = input.progress();
    let totals = Arc::new(Totals::default());
    let work = {
        let totals = totals.clone();
        move || {
            let node = Node::open(settings(domain))?;
            let original = send(&node, input, subscribers, &totals);
            node.close_within(Duration::ZERO);
            Ok((original?, node.counters().repair_packets_sent))
        }
    };
    match interrupt::supervise(work, || progress.show(&totals))? {
        Some(sent) if !interrupt::requested() => sent,
        _ => Err(interrupted()),
    }
}

fn send(
    node: &Node,
    mut input: DemoInput,
    subscribers: usize,
    totals: &Totals,
) -> Result<Original, Failure> {
    let mut sender = CopySender::open(node, &OPTIONS, subscribers)?;
    let mut messages = 0;
    while let Some(message) = input.next_message()? {
        if interrupt::requested() {
            return Err(interrupted());
        }
        sender.publish(message)?;
        messages += 1;
        totals.set(messages, input.offset());
    }
    Ok(sender.finish()?)
}

/// Flat out, a message's age is only the length of a queue, so latency gets a phase of its own.
fn paced(subscribers: usize) -> Workload {
    // Each message wakes every subscriber, and they all share this host's cores.
    const WAKE_UPS_PER_SECOND: u64 = 15_000;
    Workload {
        size: 64,
        topics: 1,
        audiences: 1,
        rate: Some(WAKE_UPS_PER_SECOND / subscribers.max(3) as u64),
        warmup: Duration::from_millis(100),
        limit: Limit::duration(Duration::from_secs(1)),
    }
}

/// The worst subscriber's latency, or why there is none.
fn time_paced_stream(domain: u32, subscribers: usize) -> Result<DeliveryStats, String> {
    let stream = || -> Result<_, Error> {
        process::tighten_timers();
        let node = Node::open(settings(domain))?;
        let deliveries = fanwire_bench::send(&node, &OPTIONS, paced(subscribers), subscribers)
            .map(|stream| stream.deliveries);
        node.close_within(Duration::ZERO);
        Ok(deliveries?.into_values().reduce(DeliveryStats::worst))
    };
    stream().map_err(|error| error.to_string())?.ok_or("no subscriber was left".to_owned())
}
