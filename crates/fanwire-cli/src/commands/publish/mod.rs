//! `fanwire pub`: publish a message, a file or standard input.

mod job;
mod schedule;

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fanwire::Node;
use fanwire::units::{parse_duration, parse_size};
use fanwire_framing::Framing;

use crate::common::io::{Input, Totals, say};
use crate::common::node::{Hints, PublisherArgs, end_node, print_notices, report_incomplete_close};
use crate::common::parse::parse_per_second;
use crate::common::text::counted;
use crate::common::{Failure, Outcome, interrupt};
use job::{PublishEnd, PublishJob};

/// A one-shot publisher has one chance to find its subscribers. This leaves room for a busy
/// host and for several lost solicitations, and still feels immediate.
const DISCOVERY_HOLD: Duration = Duration::from_millis(150);

const RETENTION_FLAGS: [&str; 2] = ["retain-bytes", "history-limit"];

#[derive(Debug, clap::Args)]
#[command(mut_arg("discovery-hold", |arg| arg.help(
    "How long to hold the first messages, so that running subscribers can join \
     [default: 150ms, or 20ms with --wait-for]"
)))]
#[command(mut_arg("max-stall", |arg| arg.help(
    "Leave behind a subscriber that holds the publisher back without progress for this long \
     [default: 10s, and only if that frees another subscriber]"
)))]
pub struct Args {
    /// A dotted name, such as prices.XNAS.AAPL
    topic: String,
    /// One message to publish; without it, --file or standard input is read
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    message: Option<OsString>,
    /// Publish the messages in this file (- is standard input)
    #[arg(long)]
    file: Option<PathBuf>,
    /// One message a line, or each after a big-endian length (ITCH files are len16)
    #[arg(long, default_value_t)]
    framing: Framing,
    /// Start once N subscribers have joined; all N get the first message
    #[arg(long, value_name = "N")]
    wait_for: Option<usize>,
    /// Exit 4 if --wait-for takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Publish N messages a second, such as 500k
    #[arg(long, value_name = "N", value_parser = parse_rate)]
    rate: Option<NonZeroU64>,
    #[command(flatten)]
    node: PublisherArgs,
}

fn parse_rate(text: &str) -> Result<NonZeroU64, String> {
    let rate = parse_per_second(text).map_err(|error| error.to_string())?;
    NonZeroU64::new(rate).ok_or("it must be at least 1; leave --rate out for full speed".into())
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    fanwire::check_topic(&args.topic)?;
    let mut settings = args.node.settings()?;
    let policy = settings.policy_for(&args.topic, &args.node.policy()?)?;
    if policy.get("max-stall")?.is_none() {
        settings = settings.wait_for_sole_subscriber();
    }
    if policy.get("retain")?.is_none()
        && let Some(flag) = RETENTION_FLAGS.into_iter().find(|flag| args.node.has_flag(flag))
    {
        let advice = format_args!("--{flag} has no effect without retain; set that too");
        return Err(Failure::usage(advice));
    }
    let wait_for = args.wait_for.unwrap_or(0);
    if wait_for == 0 && !settings.is_set("discovery-hold") {
        settings = settings.discovery_hold(DISCOVERY_HOLD);
    }
    if args.wait_for.is_none() && args.timeout.is_some() {
        say!("--timeout bounds only the wait of --wait-for, which is not given");
    }
    let hints = Hints::new(&settings)?;
    let min_batch = settings.get("min-batch")?;
    let node_batches = min_batch.is_some_and(|size| parse_size(&size).is_ok_and(|size| size > 0));
    let retains = policy.get("retain")?.is_some_and(|count| count != "0");
    let linger = settings
        .get("linger")?
        .filter(|time| retains && parse_duration(time).is_ok_and(|t| !t.is_zero()));
    let input = Input::open(args.message, args.file.as_deref(), args.framing)?;
    interrupt::install()?;

    args.node.with_node(settings, |node| {
        let (progress, input_is_live) = (input.progress(), input.is_live());
        let totals = Arc::new(Totals::default());
        let job = PublishJob {
            node: node.clone(),
            publisher: node.publisher_with(&args.topic, &args.node.policy()?)?,
            input,
            wait_for,
            timeout: args.timeout.unwrap_or(Duration::MAX),
            rate: args.rate,
            node_batches,
            totals: totals.clone(),
        };
        let tick = || {
            print_notices(node);
            progress.show(&totals);
        };
        let end = match interrupt::supervise(|| job.run(), tick)? {
            Some(Ok(PublishEnd::InputDone)) if input_is_live && interrupt::requested() => None,
            end => end,
        };
        let end = end.unwrap_or(Ok(PublishEnd::Interrupted));
        if let Some(time) = linger.filter(|_| totals.messages() > 0 && !interrupt::requested()) {
            say!("staying {time} for late subscribers; --linger sets how long");
        }
        let is_whole = matches!(end, Ok(PublishEnd::InputDone));
        let closed =
            end_node(node, if is_whole { Node::close_within } else { Node::abort_within }, tick)?;
        let heard = node.peers();
        drop(progress);
        print_notices(node);
        report_incomplete_close(&closed, &heard);

        let end = end?;
        report_end(end, node, &args.topic, wait_for, &|| hints.why_alone(node, &heard))?;
        Ok(match end {
            PublishEnd::InputDone if closed.is_complete() => Outcome::Done,
            PublishEnd::WaitTimedOut => Outcome::TimedOut,
            _ => Outcome::Lost,
        })
    })
}

/// Says why the run fell short, if it did. `why_alone` gives hints on finding subscribers.
fn report_end(
    end: PublishEnd,
    node: &Node,
    topic: &str,
    wait_for: usize,
    why_alone: &dyn Fn() -> String,
) -> Result<(), Failure> {
    let counters = node.counters();
    let report_unmet = |what: &str| {
        let (joined, hint) = (counters.subscribers_joined, why_alone());
        let wanted = counted(wait_for as u64, "subscriber");
        let hint = if hint.is_empty() { hint } else { format!(" ({hint})") };
        say!("{what} waiting for {wanted} to {topic}; {joined} joined{hint}");
        if let Err(error) = node.wait_for_discovery(Duration::ZERO) {
            say!("{error}");
        }
    };
    match end {
        PublishEnd::WaitTimedOut => report_unmet("timed out"),
        PublishEnd::WaitInterrupted => report_unmet("interrupted while"),
        PublishEnd::Interrupted => {
            let published = counted(counters.messages_published, "message");
            say!("interrupted before the end of the input; aborted {topic} after {published}");
        }
        PublishEnd::InputDone => {
            // If --wait-for was met, no subscriber can be missing for want of discovery.
            if wait_for == 0 {
                node.wait_for_discovery(Duration::ZERO)?;
            }
            if counters.subscribers_joined == 0 {
                say!("no subscriber to {topic} was found ({})", why_alone());
            }
        }
    }
    Ok(())
}
