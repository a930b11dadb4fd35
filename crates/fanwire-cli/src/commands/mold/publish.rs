//! `fanwire mold pub`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use fanwire::units::{parse_bit_rate, parse_count, parse_duration};
use fanwire_framing::Framing;
use fanwire_mold::{Publisher, PublisherBuilder, Session};

use super::network::{MoldSettings, NetworkArgs, With};
use super::{metrics, stats};
use crate::common::io::{Input, Totals, say, say_ready};
use crate::common::node::SETTINGS_HEADING;
use crate::common::parse::parse_per_second;
use crate::common::text::counted;
use crate::common::{Failure, Outcome, interrupt};

/// How long an interrupted publisher stays for requests.
const INTERRUPTED_LINGER: Duration = Duration::from_millis(300);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// One message to publish; without it, --file or standard input is read
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    message: Option<OsString>,
    /// Answer requests for missing messages on this UDP port
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    request_port: Option<u16>,
    /// Up to 10 characters, new for each run [default: the Unix time]
    #[arg(long, value_name = "NAME")]
    session: Option<Session>,
    /// Publish the messages in this file (- is standard input)
    #[arg(long)]
    file: Option<PathBuf>,
    /// One message a line, or each after a big-endian length (ITCH files are len16)
    #[arg(long, default_value_t)]
    framing: Framing,
    /// Publish N messages a second, such as 500k
    #[arg(long, value_name = "N", value_parser = parse_per_second)]
    rate: Option<u64>,
    /// The sequence number of the first message
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_count)]
    first_seq: u64,
    #[command(flatten)]
    network: NetworkArgs,
    /// How long to repeat the end of session and answer requests; each reply starts it afresh
    /// [default: 5s]
    #[arg(long, value_name = "TIME", help_heading = SETTINGS_HEADING)]
    linger: Option<String>,
    /// The most bandwidth for new data [default: none]
    #[arg(long, value_name = "RATE|none", help_heading = SETTINGS_HEADING)]
    data_limit: Option<String>,
    /// The most bandwidth for replies, shared fairly among those who ask [default: 200Mbit]
    #[arg(long, value_name = "RATE", help_heading = SETTINGS_HEADING)]
    repair_limit: Option<String>,
}

impl Args {
    fn network(&self) -> Result<MoldSettings, Failure> {
        self.network.load(&[
            ("linger", &self.linger),
            ("data-limit", &self.data_limit),
            ("repair-limit", &self.repair_limit),
        ])
    }

    fn builder(&self, network: &MoldSettings, session: Session) -> PublisherBuilder {
        Publisher::builder(network.feed_a(), session)
            .first_seq(self.first_seq)
            .with(network.feed_b(), PublisherBuilder::redundant)
            .with(self.request_port, PublisherBuilder::request_port)
            .with(self.rate, PublisherBuilder::rate)
            .with(network.get("linger", parse_duration), PublisherBuilder::linger)
            .with(network.get("data-limit", parse_bit_rate), PublisherBuilder::data_limit)
            .with(network.get("repair-limit", parse_bit_rate), PublisherBuilder::repair_limit)
            .with(network.size("memory"), PublisherBuilder::memory)
    }
}

fn session_of_this_second() -> Session {
    let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() % 10_000_000_000;
    format!("{seconds:010}").parse().expect("ten digits name a session")
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let network = args.network()?;
    let session = args.session.unwrap_or_else(session_of_this_second);
    let builder = args.builder(&network, session);
    let input = Input::open(args.message, args.file.as_deref(), args.framing)?;
    interrupt::install()?;
    let publisher = builder.open()?;
    let monitor = publisher.monitor();
    let _serving = metrics::serve(network.metrics(), &monitor)?;

    stats::record(args.network.stats.as_deref(), &monitor, || {
        if args.session.is_none() {
            say!("publishing session {session}");
        }
        say_ready();
        let (publisher, totals) = (Arc::new(Mutex::new(publisher)), Arc::new(Totals::default()));
        let (progress, input_is_live) = (input.progress(), input.is_live());
        let job = MoldPublishJob { publisher: publisher.clone(), input, totals: totals.clone() };
        let published = interrupt::supervise(|| job.run(), || progress.show(&totals))?;
        drop(progress);

        let is_whole =
            matches!(published, Some(Ok(true))) && !(input_is_live && interrupt::requested());
        let mut publisher = lock(&publisher);
        linger(
            &mut publisher,
            if is_whole { Publisher::close_within } else { Publisher::abort_within },
        );
        if args.session.is_none() {
            // A run that began within this second would take the same name.
            while session_of_this_second() == session {
                std::thread::sleep(interrupt::TICK);
            }
        }
        if !is_whole {
            let next = args.first_seq + publisher.counters().messages_published;
            say!(
                "stopped before the end of the input, so the session is not ended; --session \
                 {session} --first-seq {next} goes on with it"
            );
        }
        published.transpose()?;
        let is_recoverable = args.request_port.is_some() || network.feed_b().is_some();
        let outcome = report_send_errors(&publisher, is_recoverable)?;
        Ok(if is_whole { outcome } else { Outcome::Lost })
    })
}

/// The publisher is locked except while the input is awaited, so that an interrupt can end the
/// session although the read cannot be broken.
struct MoldPublishJob {
    publisher: Arc<Mutex<Publisher>>,
    input: Input,
    totals: Arc<Totals>,
}

impl MoldPublishJob {
    /// Publishes the input, and returns whether it reached the end.
    fn run(mut self) -> Result<bool, Failure> {
        let name = self.input.name().to_owned();
        let (mut held, mut published, mut has_reported_error) = (None, 0, false);
        loop {
            if !self.input.has_message() {
                let mut publisher = held.take().unwrap_or_else(|| lock(&self.publisher));
                publisher.flush();
                if !has_reported_error && publisher.counters().send_errors > 0 {
                    has_reported_error = report_send_error(&mut publisher);
                }
            }
            let offset = self.input.offset();
            let Some(message) = self.input.next_message()? else { return Ok(true) };
            if interrupt::requested() {
                return Ok(false);
            }
            published += 1;
            let publisher = held.get_or_insert_with(|| lock(&self.publisher));
            publisher.publish_more(message).map_err(|error| {
                Failure::error(format_args!(
                    "{name}, message {published}, at byte {offset}: {error}"
                ))
            })?;
            self.totals.set(published, self.input.offset());
        }
    }
}

fn lock(publisher: &Mutex<Publisher>) -> MutexGuard<'_, Publisher> {
    publisher.lock().unwrap_or_else(PoisonError::into_inner)
}

fn linger(publisher: &mut Publisher, end_within: fn(&mut Publisher, Duration) -> bool) {
    while !interrupt::requested() {
        if end_within(publisher, interrupt::TICK) {
            return;
        }
    }
    end_within(publisher, INTERRUPTED_LINGER);
}

fn report_send_error(publisher: &mut Publisher) -> bool {
    let error = publisher.take_send_error();
    error
        .inspect(|error| say!("cannot multicast: {error}; check the interface and any firewall"))
        .is_some()
}

fn report_send_errors(publisher: &Publisher, is_recoverable: bool) -> Result<Outcome, Failure> {
    let counters = publisher.counters();
    if counters.messages_published > 0 && counters.data_packets_sent == 0 {
        let remedy = "check that the interface is up, and any firewall";
        return Err(Failure::error(format_args!("no message could be multicast; {remedy}")));
    }
    if counters.send_errors > 0 {
        say!("the kernel refused to send {}", counted(counters.send_errors, "packet"));
    }
    Ok(if counters.send_errors == 0 || is_recoverable { Outcome::Done } else { Outcome::Lost })
}
