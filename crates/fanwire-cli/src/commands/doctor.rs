//! `fanwire doctor`: check this host, a saved report, or the path to another host.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Arg;
use fanwire::units::parse_duration;
use fanwire_inspect::path::{Listener, PathError, Probe};
use fanwire_inspect::report::{MAX_BYTES, Report};
use fanwire_inspect::{Setup, host};
use serde_json::json;

use super::plan::parse_rate;
use crate::common::interrupt;
use crate::common::interrupt::TICK;
use crate::common::io::stderr::{say, say_ready};
use crate::common::node::args::ObserverArgs;
use crate::common::outcome::{Failure, Outcome};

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
#[command(mut_args = trim, after_help = "It changes nothing. It exits 1 if a check fails.")]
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
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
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

fn trim(flag: Arg) -> Arg {
    let name = flag.get_id().as_str();
    if name == "stats" {
        let refuse = |_: &str| Err::<PathBuf, _>("doctor has no counters; use --json");
        return flag.hide(true).value_parser(refuse);
    }
    let is_idle = flag.get_help_heading().is_some() && !SHOWN_SETTINGS.contains(&name);
    if is_idle { flag.hide(true) } else { flag }
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let setup = Setup::new(&args.node.settings()?, args.rate, args.pause)?;
    if args.listen {
        return listen(&setup);
    }
    let (checks, more) = if let Some(host) = &args.probe {
        let probe = Probe::open(&setup, host).map_err(failure)?;
        interrupt::install()?;
        if args.watch {
            say!("watching the path to {host}; Ctrl-C ends it and gives the result");
        }
        let duration = if args.watch { Duration::MAX } else { args.duration };
        let found = probe.run(args.timeout, duration, interrupt::requested, |line| say!("{line}"));
        let found = found.map_err(failure)?;
        (found.checks, json!({"losses": found.losses}))
    } else if args.report.is_empty() {
        (host::examine(&setup, args.sample).map_err(Failure::usage)?, json!({}))
    } else {
        (read_reports(&args.report)?.evaluate(&setup).map_err(Failure::error)?, json!({}))
    };
    crate::common::checks::finish(&checks, more, "", args.json)
}

fn read_reports(paths: &[PathBuf]) -> Result<Report, Failure> {
    let mut report = Report::default();
    for path in paths {
        let name = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
        let bytes = read(path).map_err(|error| {
            Failure::error(format_args!(
                "cannot read {name}: {error}; give --report a saved report"
            ))
        })?;
        let remarks = (report.add(&bytes))
            .map_err(|error| Failure::error(format_args!("cannot use {name}: {error}")))?;
        remarks.iter().for_each(|remark| say!("{name}, {remark}"));
    }
    Ok(report)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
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
