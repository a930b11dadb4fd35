//! `fanwire request`: send one request, and write its reply.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fanwire::units::parse_duration;
use fanwire::{Error, MAX_MESSAGE, Node, Reply};

use crate::common::io::{Stdout, open_file_flag, say, unreadable};
use crate::common::json::{BytesField, MessageRecord};
use crate::common::node::{Hints, ServiceArgs, print_notices};
use crate::common::text::counted;
use crate::common::{Failure, Outcome, interrupt};

/// With one chance to hear from every responder, this leaves room for a busy host and for loss.
const HOLD_FOR_ALL: Duration = Duration::from_millis(150);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A dotted name, such as quotes.AAPL
    topic: String,
    /// The request
    #[arg(
        required_unless_present = "file",
        conflicts_with = "file",
        allow_negative_numbers = true
    )]
    message: Option<OsString>,
    /// Send all of this file as the request (- is standard input)
    #[arg(long)]
    file: Option<PathBuf>,
    /// Exit 4 if the reply takes longer than this
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration)]
    timeout: Duration,
    /// Write every responder's reply, and not only the first
    #[arg(long)]
    all: bool,
    /// Send the request once N responders are listening
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    wait_for: usize,
    /// Write each reply as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: ServiceArgs,
}

/// Reads at most one byte more than a request may have, which is enough for it to be refused.
fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let ((name, file), mut data) = (open_file_flag(Some(path))?, Vec::new());
    let read = file.take(MAX_MESSAGE as u64 + 1).read_to_end(&mut data);
    read.map(|_| data).map_err(|error| unreadable(&name, error))
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    fanwire::check_name(&args.topic)?;
    let mut settings = args.node.settings()?;
    if args.all && args.wait_for == 0 && !settings.is_set("discovery-hold") {
        settings = settings.discovery_hold(HOLD_FOR_ALL.min(args.timeout / 2));
    }
    let hints = Hints::new(&settings)?;
    let message = args.message.as_ref().map(|message| message.as_bytes().to_vec());
    let data = args.file.as_deref().map(read).transpose()?.or(message).unwrap_or_default();
    let mut out = Stdout::open()?;
    interrupt::install()?;

    args.node.clone().with_node(settings, |node| {
        let requester = node.clone();
        let work = move || args.ask(&requester, &data, hints, &mut out);
        interrupt::supervise(work, || print_notices(node))?.unwrap_or_else(|| {
            say!("interrupted before the request had ended; it may have been acted on");
            Ok(Outcome::Lost)
        })
    })
}

impl Args {
    fn ask(
        &self,
        node: &Node,
        data: &[u8],
        hints: Hints,
        out: &mut Stdout,
    ) -> Result<Outcome, Failure> {
        let (topic, began) = (&self.topic, Instant::now());
        match node.wait_for_responders(topic, self.wait_for, self.timeout) {
            Err(Error::TimedOut) => {
                let wanted = counted(self.wait_for as u64, "responder");
                let what = format!("timed out waiting for {wanted} on {topic}");
                say!("{}", hints.nobody(what, node));
                return Ok(Outcome::TimedOut);
            }
            result => result?,
        }
        let mut replies = node.ask(topic, data, self.timeout.saturating_sub(began.elapsed()))?;
        let mut answered = false;
        while self.all || !answered {
            match replies.recv() {
                Ok(Some(reply)) => self.write(&reply, out)?,
                Ok(None) if answered => break,
                Ok(None) => {
                    let cause =
                        format!("the responders on {topic} dropped the request or went away");
                    return Err(Failure::error(format_args!("{cause}; try again")));
                }
                Err(Error::NoResponders { .. }) => {
                    let remedy = "start a responder, such as `fanwire reply`";
                    let what = format!("nobody is listening for requests on {topic}; {remedy}");
                    return Err(hints.nobody(what, node));
                }
                Err(Error::TimedOut) => {
                    let which = if answered { "the other replies" } else { "a reply" };
                    say!("timed out waiting for {which} on {topic}; --timeout allows longer");
                    return Ok(Outcome::TimedOut);
                }
                Err(error) => return Err(error.into()),
            }
            answered = true;
        }
        if self.all
            && self.wait_for == 0
            && let Err(error) = node.wait_for_discovery(Duration::ZERO)
        {
            say!("there may be more responders: {error}");
            return Ok(Outcome::Lost);
        }
        Ok(Outcome::Done)
    }

    fn write(&self, reply: &Reply, out: &mut Stdout) -> Result<(), Failure> {
        if self.json {
            out.json(&MessageRecord {
                event: "reply",
                topic: &self.topic,
                source: reply.source.to_string(),
                data: BytesField::new("data", &reply.data),
            })?;
        } else {
            out.cells(&[&reply.data])?;
        }
        out.flush()
    }
}
