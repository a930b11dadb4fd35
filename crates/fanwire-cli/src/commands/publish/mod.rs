//! `fanwire pub`: publish a message, a file or standard input.

mod schedule;

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanwire::units::{UnitError, parse_count, parse_duration, parse_size};
use fanwire::{Error, Node, NodeInfo, Publisher};
use fanwire_framing::Framing;

use crate::common::interrupt;
use crate::common::io::input::Input;
use crate::common::io::progress::Totals;
use crate::common::io::stderr::{counted, say};
use crate::common::node::args::{PublisherArgs, QUICK_CLOSE_TIMEOUT, print_notices};
use crate::common::node::hints;
use crate::common::outcome::{Failure, Outcome};
use schedule::Schedule;

/// A one-shot publisher has one chance to find its subscribers. This leaves room for a busy
/// host and for several lost solicitations, and still feels immediate.
const DISCOVERY_HOLD: Duration = Duration::from_millis(150);

#[derive(Debug, clap::Args)]
#[command(mut_arg("discovery-hold", |arg| arg.help(
    "How long to hold the first messages, so that running subscribers can join \
     [default: 150ms, or 20ms with --wait-for]"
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

/// A count of messages a second, which may end in `/s`.
pub fn parse_per_second(text: &str) -> Result<u64, UnitError> {
    parse_count(text.trim_end_matches("/s"))
}

fn parse_rate(text: &str) -> Result<NonZeroU64, String> {
    let rate = parse_per_second(text).map_err(|error| error.to_string())?;
    NonZeroU64::new(rate).ok_or("it must be at least 1; leave --rate out for full speed".into())
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    fanwire::check_topic(&args.topic)?;
    let mut settings = args.node.settings()?;
    let wait_for = args.wait_for.unwrap_or(0);
    if wait_for == 0 && !settings.is_set("discovery-hold") {
        settings = settings.discovery_hold(DISCOVERY_HOLD);
    }
    if args.wait_for.is_none() && args.timeout.is_some() {
        say!("--timeout bounds only the wait of --wait-for, which is not given");
    }
    let domain = hints::domain_of(&settings)?;
    let min_batch = settings.get("min-batch")?;
    let node_batches = min_batch.is_some_and(|size| parse_size(&size).is_ok_and(|size| size > 0));
    let retains = settings.get("retain")?.is_some_and(|count| count != "0");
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
            publisher: node.publisher(&args.topic)?,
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
        let stop = match interrupt::supervise(|| job.run(), tick)? {
            Some(Ok(PublishEnd::InputDone)) if input_is_live && interrupt::requested() => None,
            stop => stop,
        };
        let stop = stop.unwrap_or(Ok(PublishEnd::Interrupted));
        if let Some(time) = linger.filter(|_| totals.messages() > 0 && !interrupt::requested()) {
            say!("staying {time} for late subscribers; --linger sets how long");
        }
        let is_whole = matches!(stop, Ok(PublishEnd::InputDone));
        let closed =
            end(node, if is_whole { Node::close_within } else { Node::abort_within }, tick)?;
        let heard = node.peers();
        drop(progress);
        print_notices(node);
        report_incomplete_close(&closed, &heard);

        let (topic, counters) = (&args.topic, node.counters());
        let hint = || hints::why_alone(node, domain, &heard);
        let report_unmet = |what: &str| {
            let (joined, hint) = (counters.subscribers_joined, hint());
            let wanted = counted(wait_for as u64, "subscriber");
            let hint = if hint.is_empty() { hint } else { format!(" ({hint})") };
            say!("{what} waiting for {wanted} to {topic}; {joined} joined{hint}");
            if let Err(error) = node.wait_for_discovery(Duration::ZERO) {
                say!("{error}");
            }
        };
        Ok(match stop? {
            PublishEnd::WaitTimedOut => {
                report_unmet("timed out");
                Outcome::TimedOut
            }
            PublishEnd::WaitInterrupted => {
                report_unmet("interrupted while");
                Outcome::Lost
            }
            PublishEnd::Interrupted => {
                let published = counted(counters.messages_published, "message");
                say!("interrupted before the end of the input; aborted {topic} after {published}");
                Outcome::Lost
            }
            PublishEnd::InputDone => {
                // A --wait-for that was met has said how many subscribers there are.
                if wait_for == 0 {
                    node.wait_for_discovery(Duration::ZERO)?;
                }
                if counters.subscribers_joined == 0 {
                    say!("no subscriber to {topic} was found ({})", hint());
                }
                if closed.is_complete() { Outcome::Done } else { Outcome::Lost }
            }
        })
    })
}

enum PublishEnd {
    InputDone,
    Interrupted,
    WaitInterrupted,
    WaitTimedOut,
}

/// Everything that may block: the wait for subscribers, the input, the pace and back-pressure.
struct PublishJob {
    node: Arc<Node>,
    publisher: Publisher,
    input: Input,
    wait_for: usize,
    timeout: Duration,
    rate: Option<NonZeroU64>,
    /// `min-batch` is set, so the node decides when messages leave. A flush would override it.
    node_batches: bool,
    totals: Arc<Totals>,
}

impl PublishJob {
    fn run(mut self) -> Result<PublishEnd, Failure> {
        if let Some(unmet) = self.wait_for_subscribers()? {
            return Ok(unmet);
        }
        let stop = self.publish_all();
        let flushed = self.publisher.flush();
        stop.and_then(|stop| Ok(flushed.map(|()| stop)?))
    }

    fn wait_for_subscribers(&self) -> Result<Option<PublishEnd>, Error> {
        let began = Instant::now();
        if self.wait_for == 0 {
            return Ok(None);
        }
        loop {
            let left = self.timeout.saturating_sub(began.elapsed());
            match self.publisher.wait_for_subscribers(self.wait_for, left.min(interrupt::TICK)) {
                Err(Error::TimedOut) if interrupt::requested() => {
                    return Ok(Some(PublishEnd::WaitInterrupted));
                }
                Err(Error::TimedOut) if left <= interrupt::TICK => {
                    return Ok(Some(PublishEnd::WaitTimedOut));
                }
                Err(Error::TimedOut) => {}
                result => return result.map(|()| None),
            }
        }
    }

    fn publish_all(&mut self) -> Result<PublishEnd, Failure> {
        let mut schedule: Option<Schedule> = None;
        let mut published = 0;
        loop {
            let mut waiting_since = None;
            if !self.input.has_message() {
                if !self.node_batches {
                    self.publisher.flush()?;
                }
                waiting_since = Some(Instant::now());
            }
            let Some(message) = self.input.next_message()? else {
                return Ok(PublishEnd::InputDone);
            };
            // Asked after the read: a writer that the signal killed may have left half a line.
            if interrupt::requested() {
                return Ok(PublishEnd::Interrupted);
            }
            if let Some(schedule) = &mut schedule {
                let delay = schedule.delay_of_next(Instant::now(), waiting_since);
                if !delay.is_zero() {
                    if !self.node_batches {
                        self.publisher.flush()?;
                    }
                    std::thread::sleep(delay);
                }
            }
            if self.node_batches {
                self.publisher.publish(message)?;
            } else {
                self.publisher.publish_more(message)?;
            }
            published += 1;
            self.totals.set(published, self.input.offset());

            if let (Some(rate), None) = (self.rate, &schedule) {
                // Start the clock when the discovery hold is over, or it would end in a burst.
                self.publisher.flush()?;
                drain(&self.node)?;
                schedule = Some(Schedule::after_first(Instant::now(), rate));
            }
        }
    }
}

/// Waits until everything published has been sent once, or for an interrupt.
fn drain(node: &Node) -> Result<(), Error> {
    loop {
        match node.drain(interrupt::TICK) {
            Err(Error::TimedOut) if interrupt::requested() => return Ok(()),
            Err(Error::TimedOut) => {}
            result => return result,
        }
    }
}

/// Closes the node: at leisure, unless or until the command is interrupted.
pub fn close(node: &Arc<Node>, tick: impl FnMut()) -> Result<fanwire::Outcome, Failure> {
    end(node, Node::close_within, tick)
}

/// As [`close`], with a choice of [`Node::close_within`] or [`Node::abort_within`].
fn end(
    node: &Arc<Node>,
    end_within: fn(&Node, Duration) -> fanwire::Outcome,
    tick: impl FnMut(),
) -> Result<fanwire::Outcome, Failure> {
    if !interrupt::requested() {
        let closing = node.clone();
        let unbounded = move || end_within(&closing, Duration::MAX);
        if let Some(closed) = interrupt::supervise(unbounded, tick)? {
            return Ok(closed);
        }
    }
    Ok(end_within(node, QUICK_CLOSE_TIMEOUT))
}

pub fn report_incomplete_close(closed: &fanwire::Outcome, heard: &[NodeInfo]) {
    if closed.left_behind > 0 {
        let times = counted(closed.left_behind, "time");
        say!(
            "a subscriber was left behind ({times}) and may have lost messages; see --pace and --max-stall"
        );
    }
    if closed.discarded > 0 {
        say!(
            "the close was cut short or memory ran out, which left {} unsent",
            counted(closed.discarded, "message")
        );
    }
    for id in &closed.unconfirmed {
        let known = heard.iter().find(|peer| peer.id == *id);
        let who = known.map(|peer| format!(" ({} at {})", peer.name, peer.address));
        let remedy = if interrupt::requested() { "" } else { "; --linger sets how long to wait" };
        say!("subscriber {id}{} did not confirm every message{remedy}", who.unwrap_or_default());
    }
}
