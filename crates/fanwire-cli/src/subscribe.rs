//! `fanwire sub`: write the messages of matching topics to standard output.

mod output;
mod streams;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanwire::units::{parse_count, parse_duration};
use fanwire::{Clue, Error, Event, Node, Subscriber, Subscription};

use crate::framing::Framing;
use crate::interrupt;
use crate::node_args::{SubscriberArgs, print_notices};
use crate::outcome::{Failure, Outcome};
use crate::progress::Tally;
use crate::terminal::{counted, say, say_ready};
use output::{Format, Output};
use streams::{Harm, Streams};

/// The most events to take before looking for a reason to stop.
const BATCH: u64 = 1024;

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

    fn format(&self) -> Result<Format, Failure> {
        let has_wildcard = self.patterns.iter().any(|pattern| pattern.contains('*'));
        let show_topic = self.show_topic || (has_wildcard && io::stdout().is_terminal());
        match self.framing {
            Framing::Lines if self.json => Ok(Format::Json),
            Framing::Lines => Ok(Format::Lines { show_topic }),
            framing if self.json || self.show_topic => {
                let flag = if self.json { "--json" } else { "--show-topic" };
                let clash = format!("{flag} writes lines, not --framing {framing}; leave one out");
                Err(Failure::usage(clash))
            }
            framing => Ok(Format::Prefixed(framing)),
        }
    }
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    for pattern in &args.patterns {
        fanwire::check_pattern(pattern)?;
    }
    let mut output = Output::open(args.format()?)?;
    if args.latest {
        output.keep_fresh();
    }
    let settings = args.node.settings()?;
    interrupt::install()?;

    args.node.with_node(settings, |node| {
        let subscriber = node.subscribe_with(args.subscription())?;
        let progress = output.progress();
        let (tally, harm) = (Arc::new(Tally::default()), Arc::new(Harm::default()));
        let mut job = Job {
            subscriber,
            output,
            streams: Streams::new(harm.clone()),
            count: args.count.unwrap_or(u64::MAX),
            until_end: args.until_end,
            timeout: args.timeout.unwrap_or(Duration::MAX),
            tally: tally.clone(),
        };
        say_ready();
        let tick = || {
            print_notices(node);
            progress.show(&tally);
        };
        // The job comes back still subscribed, so that publishers can be asked about it.
        let work = move || (job.run(), Some(job));
        let (stop, job) =
            interrupt::supervise(work, tick)?.unwrap_or((Ok(Stop::Interrupted), None));
        drop(progress);

        // A blocked run has not seen the losses that wait in its queue.
        let counted_by_node = match stop {
            Ok(Stop::Interrupted) => node.counters().messages_lost,
            _ => 0,
        };
        let lost = harm.messages_lost().max(counted_by_node);
        if lost > 0 {
            say!("lost {} in all", counted(lost, "message"));
        }
        match stop? {
            Stop::TimedOut => explain_timeout(
                node,
                &args.patterns,
                job.as_ref().is_some_and(|job| job.streams.any_seen()),
            )?,
            _ if lost > 0 || harm.publisher_vanished() => return Ok(Outcome::Lost),
            _ => return Ok(Outcome::Done),
        }
        Ok(Outcome::TimedOut)
    })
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

enum Stop {
    Finished,
    Interrupted,
    TimedOut,
}

/// Everything that may block: the wait for events, and the output.
struct Job {
    subscriber: Subscriber,
    output: Output,
    streams: Streams,
    count: u64,
    until_end: bool,
    timeout: Duration,
    tally: Arc<Tally>,
}

impl Job {
    fn run(&mut self) -> Result<Stop, Failure> {
        let stop = self.receive();
        let flushed = self.output.flush();
        stop.and_then(|stop| flushed.map(|()| stop))
    }

    fn receive(&mut self) -> Result<Stop, Failure> {
        let (mut messages, mut bytes) = (0, 0);
        while messages < self.count && !self.output.is_closed() {
            if interrupt::requested() {
                return Ok(Stop::Interrupted);
            }
            self.output.await_reader()?;
            let limit = BATCH.min(self.count - messages) as usize;
            let mut failure = None;
            let events = self.subscriber.poll(limit, |event| {
                if let Event::Message(message) = &event {
                    messages += 1;
                    bytes += message.data.len() as u64;
                }
                if failure.is_none() {
                    failure = self.output.write(&event).err();
                    self.streams.follow(&event);
                }
            })?;
            self.tally.set(messages, bytes);
            if let Some(failure) = failure {
                return Err(failure);
            }
            if events == 0
                && let Some(stop) = self.wait_for_event()?
            {
                return Ok(stop);
            }
        }
        Ok(Stop::Finished)
    }

    fn wait_for_event(&mut self) -> Result<Option<Stop>, Failure> {
        // Asked only of an empty queue: the start of another topic may follow the last end.
        if self.until_end && self.streams.have_all_ended() {
            return Ok(Some(Stop::Finished));
        }
        self.output.flush()?;
        let idle_since = Instant::now();
        loop {
            let left = self.timeout.saturating_sub(idle_since.elapsed());
            match self.subscriber.wait(left.min(interrupt::TICK)) {
                Err(Error::TimedOut) => {}
                result => return Ok(result.map(|()| None)?),
            }
            if interrupt::requested() {
                return Ok(Some(Stop::Interrupted));
            } else if self.output.has_hung_up() {
                return Ok(Some(Stop::Finished));
            } else if left <= interrupt::TICK {
                return Ok(Some(Stop::TimedOut));
            }
        }
    }
}
