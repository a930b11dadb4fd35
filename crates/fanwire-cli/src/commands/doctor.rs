//! `fanwire doctor`: check this host, a saved report, or the path to another host.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use clap::Arg;
use fanwire::units::parse_duration;
use fanwire_inspect::path::{Listener, LossSummary, PathError, Probe, ProbeResult};
use fanwire_inspect::report::{HostReport, MAX_BYTES};
use fanwire_inspect::{Check, Setup, host};
use serde::Serialize;

use crate::common::interrupt::{self, TICK};
use crate::common::io::{open_input, print_result, say, say_ready};
use crate::common::node::ObserverArgs;
use crate::common::parse::parse_bandwidth;
use crate::common::{Failure, Outcome, checks};

/// The settings that bear on a check. The others are accepted, so that a node's flags can be
/// repeated as they are.
const SHOWN_SETTINGS: [&str; 11] = [
    "interface",
    "domain",
    "key-file",
    "port",
    "groups",
    "beacon-port",
    "data-port",
    "ttl",
    "mtu",
    "receive-buffer",
    "max-delay",
];

#[derive(Debug, clap::Args)]
#[command(mut_args = hide_unused_flag, after_help = "It changes nothing. It exits 1 if a check fails.")]
pub struct Args {
    /// Judge saved output of netstat -s, nstat, ethtool, sysctl or /proc/net; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., group = "mode", conflicts_with = "sample")]
    report: Vec<PathBuf>,
    /// Answer path tests until Ctrl-C, on UDP port 7642 or --port
    #[arg(long, group = "mode", conflicts_with_all = ["rate", "sample", "json"])]
    listen: bool,
    /// Test the path to a host that runs `fanwire doctor --listen`
    #[arg(long, value_name = "HOST[:PORT]", group = "mode")]
    #[arg(conflicts_with_all = ["rate", "sample"])]
    probe: Option<String>,
    /// Probe until Ctrl-C, and log the times of loss
    #[arg(long, requires = "probe", conflicts_with = "duration")]
    watch: bool,
    /// How long to probe
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_duration)]
    #[arg(requires = "probe")]
    duration: Duration,
    /// How long the probe waits for the listener's first answer
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_duration)]
    #[arg(requires = "probe")]
    timeout: Duration,
    /// The bandwidth that this host must receive, such as 500Mbit
    #[arg(long, value_name = "RATE", value_parser = parse_bandwidth)]
    rate: Option<u64>,
    /// The longest pause of a receiver that its buffer must outlast at --rate
    #[arg(long, value_name = "TIME", default_value = "50ms", value_parser = parse_duration)]
    #[arg(requires = "rate")]
    pause: Duration,
    /// How long to watch this host's counters, and listen for nodes
    #[arg(long, value_name = "TIME", default_value = "1200ms", value_parser = parse_duration)]
    sample: Duration,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: ObserverArgs,
}

fn hide_unused_flag(flag: Arg) -> Arg {
    let name = flag.get_id().as_str();
    if name == "stats" {
        let refuse = |_: &str| Err::<PathBuf, _>("doctor has no counters; use --json");
        return flag.hide(true).value_parser(refuse);
    }
    let is_unused = flag.get_help_heading().is_some() && !SHOWN_SETTINGS.contains(&name);
    if is_unused { flag.hide(true) } else { flag }
}

#[derive(Serialize)]
struct DoctorRecord {
    checks: Vec<Check>,
    /// Only from `--probe`.
    #[serde(skip_serializing_if = "Option::is_none")]
    losses: Option<Vec<LossSummary>>,
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let setup = Setup::new(&args.node.settings()?, args.rate, args.pause)?;
    if args.listen {
        return listen(&setup);
    }
    let (checks, losses) = if let Some(host) = &args.probe {
        let ProbeResult { checks, losses } = probe(&args, &setup, host)?;
        (checks, Some(losses))
    } else if args.report.is_empty() {
        (host::examine(&setup, args.sample).map_err(Failure::usage)?, None)
    } else {
        (read_reports(&args.report)?.evaluate(&setup).map_err(Failure::error)?, None)
    };
    let record = DoctorRecord { checks, losses };
    print_result(&checks::describe(&record.checks), &record, args.json)?;
    checks::outcome(&record.checks)
}

fn probe(args: &Args, setup: &Setup, host: &str) -> Result<ProbeResult, Failure> {
    let probe = Probe::open(setup, host).map_err(failure)?;
    interrupt::install()?;
    if args.watch {
        say!("watching the path to {host}; Ctrl-C ends it and gives the result");
    }
    let duration = if args.watch { Duration::MAX } else { args.duration };
    probe.run(args.timeout, duration, interrupt::requested, |line| say!("{line}")).map_err(failure)
}

fn read_reports(paths: &[PathBuf]) -> Result<HostReport, Failure> {
    let mut report = HostReport::default();
    for path in paths {
        let ((name, file), mut bytes) = (open_input(path), Vec::new());
        // One byte over the limit is enough for the report to be refused.
        file.and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)).map_err(
            |error| {
                Failure::error(format_args!(
                    "cannot read {name}: {error}; give --report a saved report"
                ))
            },
        )?;
        let remarks = (report.add(&bytes))
            .map_err(|error| Failure::error(format_args!("cannot use {name}: {error}")))?;
        remarks.iter().for_each(|remark| say!("{name}, {remark}"));
    }
    Ok(report)
}

fn listen(setup: &Setup) -> Result<Outcome, Failure> {
    let mut listener = Listener::open(setup).map_err(failure)?;
    interrupt::install()?;
    for (interface, address) in listener.addresses() {
        say!("listening on {interface}; test it with `fanwire doctor --probe {address}`");
    }
    say_ready();
    while !interrupt::requested() {
        listener.serve(TICK).map_err(failure)?.iter().for_each(|line| say!("{line}"));
    }
    Ok(Outcome::Done)
}

fn failure(error: PathError) -> Failure {
    match error {
        PathError::Interface(_) | PathError::Host { .. } => Failure::usage(error),
        _ => Failure::error(error),
    }
}
