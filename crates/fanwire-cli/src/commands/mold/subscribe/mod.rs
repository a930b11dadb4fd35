//! `fanwire mold sub`.

mod job;

use std::net::{SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use fanwire::units::{parse_count, parse_duration, parse_percent};
use fanwire_framing::Framing;
use fanwire_mold::{Counters, Receiver, ReceiverBuilder, Session, StartAt};

use super::network::{MoldSettings, NetworkArgs, With};
use super::{metrics, stats};
use crate::common::io::{EventFormat, EventPrinter, Totals, say, say_ready};
use crate::common::node::SETTINGS_HEADING;
use crate::common::text::counted;
use crate::common::{Failure, Outcome, interrupt};
use job::{MoldSubscribeEnd, MoldSubscribeJob, StopConditions};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A request server to ask for missing messages; repeat it to have others to fail over to
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_server)]
    request: Vec<SocketAddrV4>,
    /// The first message wanted [default: 1 with --request, otherwise live]
    #[arg(long, value_name = "N|live", value_parser = parse_start)]
    from: Option<StartAt>,
    /// Follow only this session [default: the first that is heard]
    #[arg(long, value_name = "NAME")]
    session: Option<Session>,
    /// One message a line, or each after a big-endian length (ITCH files are len16)
    #[arg(long, default_value_t)]
    framing: Framing,
    /// Stop after N messages, without waiting for the end of session
    #[arg(long, value_name = "N", value_parser = parse_count)]
    count: Option<u64>,
    /// Exit 4 after this long without an event; a heartbeat is none
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Put the session's name before each line
    #[arg(long)]
    show_topic: bool,
    /// Write every event (start, message, loss, end) as a line of JSON
    #[arg(long)]
    json: bool,
    /// What it does anyway; taken so that a command line of `sub` carries over
    #[arg(long, hide = true)]
    until_end: bool,
    #[command(flatten)]
    network: NetworkArgs,
    /// Give up on a gap after this long [default: never, or 100ms without --request]
    #[arg(long, value_name = "TIME|never", help_heading = SETTINGS_HEADING)]
    max_delay: Option<String>,
    /// Give up on a feed that is silent, or a request that is unanswered, for this long [default: 5s]
    #[arg(long, value_name = "TIME", help_heading = SETTINGS_HEADING)]
    node_timeout: Option<String>,
    /// Drop this share of received datagrams, for tests and demonstrations [default: 0%]
    #[arg(long, value_name = "PERCENT", help_heading = SETTINGS_HEADING)]
    inject_loss: Option<String>,
}

fn parse_server(text: &str) -> Result<SocketAddrV4, String> {
    let remedy = "give an IPv4 host and its request port, such as 10.1.2.3:26401";
    let mut found = text.to_socket_addrs().map_err(|error| format!("{error}; {remedy}"))?;
    let v4 = |address| if let SocketAddr::V4(address) = address { Some(address) } else { None };
    found.find_map(v4).ok_or(remedy.into())
}

fn parse_start(text: &str) -> Result<StartAt, &'static str> {
    match text {
        "live" => Ok(StartAt::Live),
        _ => parse_count(text).map(StartAt::Seq).map_err(|_| "give a sequence number, or `live`"),
    }
}

impl Args {
    fn network(&self) -> Result<MoldSettings, Failure> {
        self.network.load(&[
            ("max-delay", &self.max_delay),
            ("node-timeout", &self.node_timeout),
            ("inject-loss", &self.inject_loss),
        ])
    }

    fn builder(&self, network: &MoldSettings) -> ReceiverBuilder {
        (self.request.iter().copied())
            .fold(Receiver::builder(network.feed_a()), ReceiverBuilder::request_server)
            .with(network.feed_b(), ReceiverBuilder::redundant)
            .with(self.session, ReceiverBuilder::session)
            .with(self.from, ReceiverBuilder::start_at)
            .with(network.get("max-delay", parse_duration), ReceiverBuilder::max_delay)
            .with(network.get("node-timeout", parse_duration), ReceiverBuilder::node_timeout)
            .with(network.get("inject-loss", parse_percent), ReceiverBuilder::inject_loss)
            .with(network.size("memory"), ReceiverBuilder::memory)
    }

    fn why_lost(&self, counters: &Counters) -> &'static str {
        if self.request.is_empty() {
            "--request names a server to recover them from"
        } else if counters.messages_recovered == 0 {
            "no request was answered in time; check --request, and give --from if the server does \
             not have them"
        } else {
            "the request server did not have them, or did not answer in time"
        }
    }
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let output =
        EventPrinter::open_in_bulk(EventFormat::choose(args.framing, args.json, args.show_topic)?)?;
    let network = args.network()?;
    interrupt::install()?;
    let receiver = args.builder(&network).open()?;
    let monitor = receiver.monitor();
    let _serving = metrics::serve(network.metrics(), &monitor)?;

    stats::record(args.network.stats.as_deref(), &monitor, || {
        let (progress, totals) = (output.progress(), Arc::new(Totals::default()));
        let limits = StopConditions {
            count: args.count.unwrap_or(u64::MAX),
            timeout: args.timeout.unwrap_or(Duration::MAX),
            wrong_session: network.get("node-timeout", parse_duration).unwrap_or(Duration::MAX),
        };
        let job = MoldSubscribeJob::new(output, limits, args.from.is_none(), totals.clone());
        say_ready();
        let ended = interrupt::supervise(|| job.run(receiver), || progress.show(&totals))?;
        drop(progress);

        // A blocked run has not seen the losses that wait in its queue.
        let counters = monitor.counters();
        let (end, lost) =
            ended.unwrap_or((Ok(MoldSubscribeEnd::Interrupted(None)), counters.messages_lost));
        if lost > 0 {
            say!("lost {} in all; {}", counted(lost, "message"), args.why_lost(&counters));
        }
        match end? {
            MoldSubscribeEnd::Finished if lost == 0 => return Ok(Outcome::Done),
            MoldSubscribeEnd::Finished | MoldSubscribeEnd::Vanished => return Ok(Outcome::Lost),
            MoldSubscribeEnd::Interrupted(next) => {
                let remedy = next.map(|seq| format!("; --from {seq} goes on from there"));
                say!("interrupted before the end of the session{}", remedy.unwrap_or_default());
                return Ok(Outcome::Lost);
            }
            MoldSubscribeEnd::AlreadyEnded(session) => {
                say!(
                    "session {session} had already ended, so nothing of it was received; start \
                     before its publisher, or give --request and a --from that it reached"
                );
                return Ok(Outcome::Lost);
            }
            MoldSubscribeEnd::WrongSession(heard) => {
                let wanted = args.session.unwrap_or(heard);
                return Err(Failure::error(format_args!(
                    "the group carries session {heard}, not {wanted}; correct --session, or leave \
                     it out"
                )));
            }
            MoldSubscribeEnd::TimedOut { saw_session: true } => {
                say!("timed out waiting for a message")
            }
            MoldSubscribeEnd::TimedOut { saw_session: false } => {
                say!("timed out with no session to follow ({})", why_unheard(&network, &counters));
            }
        }
        Ok(Outcome::TimedOut)
    })
}

fn why_unheard(network: &MoldSettings, counters: &Counters) -> String {
    if counters.datagrams_rejected > 0 {
        let datagrams = counted(counters.datagrams_rejected, "datagram");
        format!("{datagrams} came that were not MoldUDP64, or were of another session")
    } else if network.is_host_only() {
        "this host only; try --interface".into()
    } else {
        "nothing was heard; check --group, and that the network carries multicast".into()
    }
}
