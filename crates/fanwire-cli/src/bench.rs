//! `fanwire bench`: round trips and one-way streams.

pub mod child;
mod flags;
pub mod format;
#[allow(dead_code)]
mod histogram;
mod ladder;
#[allow(dead_code, unused_imports)]
mod plot;
mod report;

use std::time::Duration;

use fanwire::Node;
use fanwire_bench::{Error, Faults, Options, Workload, process};

use crate::interrupt;
use crate::outcome::{Failure, Outcome};
use crate::terminal::{say, say_ready};
use flags::{Flags, LeaderFlags};

/// A half that was started here is known to be listening, so a long wait for it is a fault.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    half: Half,
}

#[derive(Debug, clap::Subcommand)]
enum Half {
    /// Time serial round trips
    Ping(LeaderFlags),
    /// Echo for a `bench ping --remote`, which chooses the workload
    Pong(Flags),
    /// Measure a one-way stream, flat out or at --rate
    Send {
        /// Stream to N receivers
        #[arg(long, value_name = "N", default_value_t = 1)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
        wait_for: u16,
        #[command(flatten)]
        flags: LeaderFlags,
    },
    /// Receive from a `bench send --remote`, which chooses the workload
    Recv(Flags),
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    match args.half {
        Half::Ping(flags) => ping(&flags),
        Half::Send { wait_for, flags } => send(&flags, wait_for.into()),
        Half::Pong(flags) => follow(&flags, |node, options| {
            let echoed = fanwire_bench::pong(node, options, say_ready)?;
            Ok((report::echoes(&echoed), echoed.faults))
        }),
        Half::Recv(flags) => follow(&flags, |node, options| {
            let delivery = fanwire_bench::recv(node, options, say_ready)?;
            Ok((report::stream(&delivery), delivery.faults))
        }),
    }
}

type Measured = Result<(format::Report, Faults), Error>;

fn ping(flags: &LeaderFlags) -> Result<Outcome, Failure> {
    let workload = flags.common.workload(Workload::check)?;
    lead(flags, "pong", 1, |node, options| {
        let trips = fanwire_bench::ping(node, options, workload)?;
        Ok((report::round_trips(&workload, &trips), trips.faults))
    })
}

fn send(flags: &LeaderFlags, receivers: usize) -> Result<Outcome, Failure> {
    let workload = flags.common.workload(Workload::check_stream)?;
    lead(flags, "recv", receivers, |node, options| {
        let deliveries = fanwire_bench::send(node, options, workload, receivers)?;
        let worst = deliveries.values().copied().reduce(fanwire_bench::Delivery::worst);
        let worst = worst.expect("there is at least one receiver");
        Ok((report::streams(&worst, &deliveries), worst.faults))
    })
}

fn lead(
    LeaderFlags { remote, common: flags }: &LeaderFlags,
    other_half: &str,
    count: usize,
    measure: impl FnOnce(&Node, &Options<'_>) -> Measured,
) -> Result<Outcome, Failure> {
    let settings = flags.settings()?;
    let mut options = flags.options();
    // Runs that start their own halves never meet, even in one domain.
    let private_topic = format!("{}-{:x}", flags.topic, process::run_id().map_err(failure)?);
    let mut children = Vec::new();
    interrupt::install()?;
    if *remote {
        say!("waiting for `fanwire bench {other_half}`");
    } else {
        options.topic = &private_topic;
        options.timeout = flags.timeout.or(Some(LOCAL_TIMEOUT));
        children = child::start_halves(other_half, count, options.topic, flags, &settings)?;
    }
    flags.settle()?;
    let measured = flags.node.with_node(settings, |node| {
        let measured = measure(node, &options);
        if measured.is_err() {
            children.clear();
        }
        Ok(measured)
    })?;
    children.into_iter().for_each(|child| child.finish(EXIT_GRACE));
    conclude(measured, flags)
}

fn follow(
    flags: &Flags,
    measure: impl FnOnce(&Node, &Options<'_>) -> Measured,
) -> Result<Outcome, Failure> {
    let settings = flags.settings()?;
    if flags.child {
        child::bind_to_parent()?;
    } else {
        interrupt::install()?;
    }
    flags.settle()?;
    match flags.node.with_node(settings, |node| Ok(measure(node, &flags.options())))? {
        Err(Error::Interrupted) => Ok(Outcome::Done),
        measured => conclude(measured, flags),
    }
}

fn conclude(measured: Measured, flags: &Flags) -> Result<Outcome, Failure> {
    let (error, outcome) = match measured {
        Ok((report, faults)) => {
            report.print(flags.json)?;
            return Ok(if faults.is_none() { Outcome::Done } else { Outcome::Lost });
        }
        Err(error @ (Error::NoPartner { .. } | Error::Stalled(_))) => (error, Outcome::TimedOut),
        Err(error @ Error::PartnerLeft(_)) => (error, Outcome::Lost),
        Err(error) => return Err(failure(error)),
    };
    say!("{error}");
    Ok(outcome)
}

pub fn failure(error: Error) -> Failure {
    match error {
        Error::Node(error) => error.into(),
        // The child has this process's settings, so its complaint about them is ours.
        Error::ChildFailed { exit_code: Some(2), reason } => {
            Failure::usage(reason.trim_start_matches("fanwire: "))
        }
        Error::TooLarge(_)
        | Error::TooSmallToTime(_)
        | Error::Rate(_)
        | Error::NothingToMeasure
        | Error::NoSuchCpu { .. } => Failure::usage(error),
        _ => Failure::error(error),
    }
}
