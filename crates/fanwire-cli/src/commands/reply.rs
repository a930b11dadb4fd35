//! `fanwire reply`: answer each request, and write it to standard output.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use fanwire::units::{parse_count, parse_duration};
use fanwire::{Error, Node, Request, Responder};

use crate::common::io::{Stdout, say, say_ready};
use crate::common::json::{BytesField, MessageRecord};
use crate::common::node::{ServiceArgs, close_node, print_notices};
use crate::common::{Failure, Outcome, interrupt};

/// Lets a seed answer a responder that is stopped as soon as it has started.
const DISCOVERY_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A topic, in which * stands for one part and a final ** for the rest
    pattern: String,
    /// The reply to every request
    #[arg(
        required_unless_present = "echo",
        conflicts_with = "echo",
        allow_negative_numbers = true
    )]
    message: Option<OsString>,
    /// Reply with the request itself
    #[arg(long)]
    echo: bool,
    /// Stop after N requests
    #[arg(long, value_name = "N", value_parser = parse_count)]
    count: Option<u64>,
    /// Exit 4 after this long without a request
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Write each request as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: ServiceArgs,
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let settings = args.node.settings()?;
    let mut out = Stdout::open()?;
    interrupt::install()?;

    args.node.clone().with_node(settings, |node| {
        let mut responder = node.responder(&args.pattern)?;
        say_ready();
        let (server, tick) = (node.clone(), || print_notices(node));
        let work = move || args.serve(&server, &mut responder, &mut out);
        let outcome = interrupt::supervise(work, tick)?.unwrap_or_else(|| {
            say!("interrupted in the middle of a request");
            Ok(Outcome::Lost)
        })?;
        // The last reply may be long, and is still on its way.
        let closed = close_node(node, tick)?;
        if outcome == Outcome::Done && interrupt::requested() && !closed.unconfirmed.is_empty() {
            say!("interrupted before every reply had arrived");
            return Ok(Outcome::Lost);
        }
        Ok(outcome)
    })
}

impl Args {
    fn serve(
        &self,
        node: &Node,
        responder: &mut Responder,
        out: &mut Stdout,
    ) -> Result<Outcome, Failure> {
        let (mut served, mut idle_since) = (0, Instant::now());
        while self.count != Some(served) && !interrupt::requested() && !out.has_no_reader() {
            match responder.recv_timeout(interrupt::TICK) {
                Ok(request) => {
                    self.answer(&request, out)?;
                    (served, idle_since) = (served + 1, Instant::now());
                }
                Err(Error::TimedOut) if self.timeout.is_some_and(|t| idle_since.elapsed() >= t) => {
                    say!("timed out waiting for a request on {}", self.pattern);
                    node.wait_for_discovery(Duration::ZERO).unwrap_or_else(|error| say!("{error}"));
                    return Ok(Outcome::TimedOut);
                }
                Err(Error::TimedOut) => {}
                Err(error) => return Err(error.into()),
            }
        }
        if served == 0 {
            node.wait_for_discovery(DISCOVERY_TIMEOUT)?;
        }
        if let Some(count) = self.count.filter(|count| served < *count && interrupt::requested()) {
            say!("interrupted after {served} of {count} requests");
            return Ok(Outcome::Lost);
        }
        Ok(Outcome::Done)
    }

    fn answer(&self, request: &Request, out: &mut Stdout) -> Result<(), Failure> {
        match request.reply(self.message.as_deref().map_or(request.data(), OsStrExt::as_bytes)) {
            // A requester with more memory must not be able to end the responder.
            Err(error @ Error::MessageTooLarge { .. }) => {
                say!("a request was not answered: {error}")
            }
            result => result?,
        }
        if self.json {
            out.json(&MessageRecord {
                event: "request",
                topic: request.topic(),
                source: request.source().to_string(),
                data: BytesField::new("data", request.data()),
            })?;
        } else {
            out.cells(&[request.data()])?;
        }
        out.flush()
    }
}
