//! `fanwire bench`: round trips, one-way streams, and instruments for the host.

mod charts;
mod comparison;
pub mod flags;
mod histogram;
mod jitter;
mod report;
mod scale;
mod tcp;

use std::time::Duration;

use fanwire::Node;
use fanwire_bench::{Delivery, Error, Faults, Options, Workload, process, raw};

use crate::common::io::stderr::{say, say_ready};
use crate::common::outcome::{Failure, Outcome};
use crate::common::plot::{Plot, PlotFile};
use crate::common::text::format;
use crate::common::{child, interrupt};
use flags::{ClientFlags, Flags, PlotFlag, hide_workload};

/// A half that was started here is known to be listening, so a long wait for it is a fault.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Debug, clap::Subcommand)]
enum Mode {
    /// Time round trips, serial or under load
    Ping {
        /// Keep up to N pings on their way, instead of waiting for each echo
        #[arg(long, value_name = "N", default_value = "1", value_parser = fanwire::units::parse_count)]
        in_flight: u64,
        #[command(flatten)]
        flags: ClientFlags,
    },
    /// Echo for a `bench ping --remote`, which chooses the workload
    #[command(mut_args = hide_workload)]
    Pong(Flags),
    /// Measure a one-way stream, flat out or at --rate
    Send {
        /// Stream to N receivers
        #[arg(long, value_name = "N", default_value_t = 1)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
        wait_for: u16,
        /// Send on N topics, which take turns
        #[arg(long, value_name = "N", default_value = "1", conflicts_with = "raw", value_parser = fanwire::units::parse_count)]
        topics: u64,
        #[command(flatten)]
        flags: ClientFlags,
    },
    /// Receive from a `bench send --remote`, which chooses the workload
    #[command(mut_args = hide_workload)]
    Recv {
        #[command(flatten)]
        plot: PlotFlag,
        #[command(flatten)]
        flags: Flags,
    },
    /// Measure how long receivers wait for a CPU, at each priority
    Jitter(jitter::Args),
    /// Compare ways of making calls over plain TCP
    Tcp(tcp::Args),
    /// Simulate up to 1,000 receivers, with repair by the sender and by peers
    Scale(scale::Args),
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    match args.mode {
        Mode::Ping { in_flight, flags } => ping(&flags, in_flight.try_into().unwrap_or(usize::MAX)),
        Mode::Send { wait_for, topics, flags } => {
            send(&flags, wait_for.into(), topics.try_into().unwrap_or(usize::MAX))
        }
        Mode::Jitter(flags) => jitter::run(&flags),
        Mode::Tcp(flags) => tcp::run(&flags),
        Mode::Scale(flags) => scale::run(&flags),
        Mode::Pong(flags) => run_server(&flags, None, |node, options| {
            let echoed = fanwire_bench::pong(node, options, say_ready)?;
            Ok(Findings { report: report::echoes(&echoed), faults: echoed.faults, plot: None })
        }),
        Mode::Recv { plot, flags } => run_server(&flags, plot.file()?, |node, options| {
            let delivery = fanwire_bench::recv(node, options, say_ready)?;
            let plot = Some(charts::stream(&delivery, vec![(node.id().to_string(), &delivery)]));
            Ok(Findings { report: report::received(&delivery), faults: delivery.faults, plot })
        }),
    }
}

struct Findings {
    report: format::Report,
    faults: Faults,
    plot: Option<Plot>,
}

type Measured = Result<Findings, Error>;

fn ping(flags: &ClientFlags, in_flight: usize) -> Result<Outcome, Failure> {
    let workload = flags.common.workload(|workload| match in_flight {
        1 => workload.check(),
        _ => workload.check_overlapped(in_flight),
    })?;
    let setup = flags.common.raw()?;
    run_client(flags, "pong", 1, |node, options| {
        let trips = match &setup {
            Some(setup) => raw::ping(node, options, workload, in_flight, setup),
            None if in_flight == 1 => fanwire_bench::ping(node, options, workload),
            None => fanwire_bench::ping_overlapped(node, options, workload, in_flight),
        }?;
        let cast = setup.as_ref().map(raw::RawSetup::cast);
        Ok(Findings {
            report: report::round_trips(&workload, in_flight, cast, &trips),
            faults: trips.faults,
            plot: charts::round_trips(&workload, in_flight, cast, &trips),
        })
    })
}

fn send(flags: &ClientFlags, receivers: usize, topics: usize) -> Result<Outcome, Failure> {
    let workload = Workload { topics, ..flags.common.workload(Workload::check_stream)? };
    workload.check_stream().map_err(failure)?;
    let setup = flags.common.raw()?;
    run_client(flags, "recv", receivers, |node, options| {
        let stream = match &setup {
            Some(setup) => raw::send(node, options, workload, receivers, setup),
            None => fanwire_bench::send(node, options, workload, receivers),
        }?;
        let worst = stream.deliveries.values().cloned().reduce(Delivery::worst);
        let worst = worst.expect("there is at least one receiver");
        let named = stream.deliveries.iter().map(|(node, delivery)| (node.to_string(), delivery));
        Ok(Findings {
            report: report::sent(&worst, &stream, topics),
            faults: worst.faults,
            plot: Some(charts::stream(&worst, named.collect())),
        })
    })
}

fn run_client(
    ClientFlags { remote, plot, common: flags }: &ClientFlags,
    server_mode: &str,
    count: usize,
    measure: impl FnOnce(&Node, &Options<'_>) -> Measured,
) -> Result<Outcome, Failure> {
    let settings = flags.settings()?;
    let plot_file = plot.file()?;
    let mut options = flags.options();
    // Runs that start their own halves never meet, even in one domain.
    let private_topic = format!("{}-{:x}", flags.topic, process::run_id().map_err(failure)?);
    let mut children = Vec::new();
    interrupt::install_without_thread()?;
    if *remote {
        say!("waiting for `fanwire bench {server_mode}`");
    } else {
        options.topic = &private_topic;
        options.timeout = flags.timeout.or(Some(LOCAL_TIMEOUT));
        children = child::start_servers(server_mode, count, options.topic, flags, &settings)?;
    }
    flags.prepare_thread()?;
    let measured = flags.node.with_node(settings, |node| {
        let measured = measure(node, &options);
        if measured.is_err() {
            children.clear();
        }
        Ok(measured)
    })?;
    children.into_iter().for_each(|child| child.finish(EXIT_GRACE));
    finish(measured, flags, plot_file)
}

fn run_server(
    flags: &Flags,
    plot_file: Option<PlotFile>,
    measure: impl FnOnce(&Node, &Options<'_>) -> Measured,
) -> Result<Outcome, Failure> {
    let settings = flags.settings()?;
    if flags.child {
        child::bind_to_parent()?;
    } else {
        interrupt::install_without_thread()?;
    }
    flags.prepare_thread()?;
    match flags.node.with_node(settings, |node| Ok(measure(node, &flags.options())))? {
        Err(Error::Interrupted) => Ok(Outcome::Done),
        measured => finish(measured, flags, plot_file),
    }
}

fn finish(
    measured: Measured,
    flags: &Flags,
    plot_file: Option<PlotFile>,
) -> Result<Outcome, Failure> {
    let (error, outcome) = match measured {
        Ok(Findings { report, faults, plot }) => {
            report.print(flags.json)?;
            match (plot_file, plot) {
                (Some(file), Some(plot)) => file.write(&plot)?,
                (Some(_), None) => say!("nothing was timed, so no plot was written"),
                (None, _) => {}
            }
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
        | Error::TooSmallToNumber(_)
        | Error::InFlight(_)
        | Error::Topics(_)
        | Error::BeyondDatagram { .. }
        | Error::RawTransport(_)
        | Error::RawInjectedLoss
        | Error::Rate(_)
        | Error::WakeRate { .. }
        | Error::NothingToMeasure
        | Error::NoSuchCpu { .. } => Failure::usage(error),
        _ => Failure::error(error),
    }
}
