//! `fanwire sub`: write the messages of matching topics to standard output.

mod job;
mod streams;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanwire::units::{parse_count, parse_duration};
use fanwire::{Clue, Node, Subscription};
use fanwire_framing::Framing;

use crate::common::interrupt::{self, GRACE, Running};
use crate::common::io::{EventFormat, EventPrinter, Totals, say, say_ready};
use crate::common::node::{QUICK_CLOSE_TIMEOUT, SubscriberArgs, print_notices};
use crate::common::text::counted;
use crate::common::{Failure, Outcome};
use job::{SubscribeEnd, SubscribeJob};
use streams::{Losses, StreamTracker};

/// After an interrupt, how long the node stays open for what it holds beyond the queue.
const BACKLOG_TIMEOUT: Duration = Duration::from_millis(500);

/// After an interrupt, how long an output that makes progress is waited for.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A topic, in which * stands for one part and a final ** for the rest: 'prices.**'
    #[arg(required = true, value_name = "PATTERN")]
    patterns: Vec<String>,
    /// One message a line, or each after a big-endian length
    #[arg(long, default_value_t)]
    framing: Framing,
    /// Stop after N messages
    #[arg(long, value_name = "N", value_parser = parse_count)]
    count: Option<u64>,
    /// Stop when a publisher has been seen and all seen have ended
    #[arg(long)]
    until_end: bool,
    /// Exit 4 after this long without an event
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Never hold a publisher back; take loss instead
    #[arg(long)]
    passive: bool,
    /// Deliver in sequence, or as messages arrive while repair goes on
    #[arg(long, value_enum, default_value_t = Order::Sequence)]
    order: Order,
    /// When behind, keep only each topic's newest message; implies --passive
    #[arg(long)]
    latest: bool,
    /// Put the topic before each line; the default on a terminal when a pattern has a wildcard
    #[arg(long)]
    show_topic: bool,
    /// Write every event (start, message, loss, end) as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: SubscriberArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Order {
    Sequence,
    Arrival,
}

impl Args {
    fn subscription(&self) -> Subscription {
        let order = match self.order {
            Order::Sequence => fanwire::Order::Sequence,
            Order::Arrival => fanwire::Order::Arrival,
        };
        Subscription::new(&self.patterns).passive(self.passive).order(order).latest(self.latest)
    }

    fn format(&self) -> Result<EventFormat, Failure> {
        let has_wildcard = self.patterns.iter().any(|pattern| pattern.contains('*'));
        let by_default =
            self.framing == Framing::Lines && has_wildcard && io::stdout().is_terminal();
        EventFormat::choose(self.framing, self.json, self.show_topic || by_default)
    }
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    for pattern in &args.patterns {
        fanwire::check_pattern(pattern)?;
    }
    let mut output = EventPrinter::open(args.format()?)?;
    if args.latest {
        output.keep_fresh();
    }
    let settings = args.node.settings()?;
    interrupt::install()?;

    args.node.with_node(settings, |node| {
        let subscriber = node.subscribe_with(args.subscription())?;
        let progress = output.progress();
        let (totals, losses) = (Arc::new(Totals::default()), Arc::new(Losses::default()));
        let mut job = SubscribeJob {
            subscriber,
            output,
            streams: StreamTracker::new(losses.clone()),
            count: args.count.unwrap_or(u64::MAX),
            until_end: args.until_end,
            timeout: args.timeout.unwrap_or(Duration::MAX),
            totals: totals.clone(),
        };
        say_ready();
        let tick = || {
            print_notices(node);
            progress.show(&totals);
        };
        // The work returns the job still subscribed, so that the publishers can be asked about the
        // subscription.
        let work = move || (job.run(), Some(job));
        let ended = interrupt::supervise_with(work, tick, |work| wind_down(node, work, &totals))?;
        let (end, job) = ended.unwrap_or((Ok(SubscribeEnd::Unwritten), None));
        drop(progress);

        // A blocked run has not seen the losses that wait in its queue.
        let counted_by_node = if job.is_none() { node.counters().messages_lost } else { 0 };
        let lost = losses.messages_lost().max(counted_by_node);
        if lost > 0 {
            say!("lost {} in all", counted(lost, "message"));
        }
        let end = match end? {
            SubscribeEnd::Interrupted if node.has_undelivered() => SubscribeEnd::Unwritten,
            end => end,
        };
        match (end, args.count) {
            (SubscribeEnd::TimedOut, _) => {
                let saw_publisher = job.as_ref().is_some_and(|job| job.streams.any_seen());
                explain_timeout(node, &args.patterns, saw_publisher)?;
                return Ok(Outcome::TimedOut);
            }
            (SubscribeEnd::Unwritten, _) => say!(
                "interrupted before the output had taken every message that arrived; their \
                 publishers may count the rest as delivered"
            ),
            (SubscribeEnd::Interrupted, Some(count)) => {
                say!("interrupted after {} of {}", totals.messages(), counted(count, "message"));
            }
            (SubscribeEnd::Interrupted, None) if args.until_end => {
                say!("interrupted before the end")
            }
            _ if lost > 0 || losses.is_tail_missing() => {}
            (SubscribeEnd::Interrupted, None) => {
                node.wait_for_discovery(Duration::ZERO)?;
                return Ok(Outcome::Done);
            }
            (SubscribeEnd::Finished, _) => return Ok(Outcome::Done),
        }
        Ok(Outcome::Lost)
    })
}

/// Closes the node after an interrupt, so that it confirms nothing more, and lets the job write
/// what the node has confirmed. Returns whether the job has ended.
fn wind_down(node: &Node, job: &Running, totals: &Totals) -> bool {
    let began = Instant::now();
    while node.has_undelivered() && began.elapsed() < BACKLOG_TIMEOUT {
        if job.ends_within(Duration::from_millis(1)) {
            return true;
        }
    }
    node.close_within(QUICK_CLOSE_TIMEOUT);
    loop {
        let before = totals.messages();
        if job.ends_within(GRACE) {
            return true;
        } else if totals.messages() == before || began.elapsed() >= OUTPUT_TIMEOUT {
            return false;
        }
    }
}

fn explain_timeout(node: &Node, patterns: &[String], saw_publisher: bool) -> Result<(), Failure> {
    let mut clues = node.explain_silence(patterns)?;
    if saw_publisher {
        clues.retain(|clue| matches!(clue, Clue::Publisher { .. } | Clue::NoAnswer { .. }));
    }
    if clues.is_empty() {
        say!("timed out waiting for a message; every publisher that was seen has gone");
    } else if saw_publisher || matches!(clues[0], Clue::Publisher { .. }) {
        say!("timed out waiting for a message");
    } else {
        say!("timed out with no publisher of {}", patterns.join(" or "));
    }
    clues.iter().for_each(|clue| say!("{clue}"));
    Ok(())
}
