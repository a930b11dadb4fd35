//! `fanwire bench ping`, `pong`, `send` and `recv`. `ping` and `send` are clients, which choose the
//! workload. `pong` and `recv` are their servers.

mod charts;
mod flags;
mod records;
mod text;

use std::time::Duration;

use fanwire::{Node, Settings};
use fanwire_bench::process::{self, Child};
use fanwire_bench::{DeliveryStats, Error, Faults, RoundTrips, RunOptions, Workload, raw};

use crate::common::io::{print, say, say_ready};
use crate::common::plot::{LinePlot, PlotFile};
use crate::common::{Failure, Outcome, child, interrupt, json};
pub use flags::{ClientFlags, PlotFlag, SharedFlags, hide_workload};

/// A server that was started here is known to be listening, so a long wait for it is a fault.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// What a run measured, in each form that may be asked for.
struct Findings {
    text: String,
    json: String,
    faults: Faults,
    plot: Option<LinePlot>,
}

/// A finished `bench ping`.
struct PingRun {
    workload: Workload,
    in_flight: usize,
    raw: Option<raw::CastMode>,
    trips: RoundTrips,
}

impl PingRun {
    /// Whether a thin peak in the times would point to a timer. Behind a window that is always
    /// full, every ping waits equally long even with no timer.
    fn can_show_a_timer(&self) -> bool {
        self.in_flight == 1 || self.workload.rate.is_some()
    }

    fn latency(&self) -> Result<fanwire_bench::Latency, &'static str> {
        self.trips.latency.ok_or("no echo came back")
    }
}

pub fn ping(flags: &ClientFlags, in_flight: usize) -> Result<Outcome, Failure> {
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
        let raw = setup.as_ref().map(raw::RawSetup::cast);
        let run = PingRun { workload, in_flight, raw, trips };
        Ok(Findings {
            text: text::round_trips(&run),
            json: json::line(&records::RoundTripsRecord::new(&run)),
            faults: run.trips.faults,
            plot: charts::round_trips(&run),
        })
    })
}

pub fn send(
    flags: &ClientFlags,
    receivers: usize,
    topics: usize,
    audiences: usize,
) -> Result<Outcome, Failure> {
    let workload = Workload { topics, audiences, ..flags.common.workload(Workload::check_stream)? };
    workload.check_stream()?;
    workload.check_audiences(receivers)?;
    let setup = flags.common.raw()?;
    run_client(flags, "recv", receivers, |node, options| {
        let stream = match &setup {
            Some(setup) => raw::send(node, options, workload, receivers, setup),
            None => fanwire_bench::send(node, options, workload, receivers),
        }?;
        let worst = stream.deliveries.values().cloned().reduce(DeliveryStats::worst);
        let worst = worst.expect("there is at least one receiver");
        let named = stream.deliveries.iter().map(|(node, delivery)| (node.to_string(), delivery));
        Ok(Findings {
            text: text::sent(&worst, &stream, &workload),
            json: json::line(&records::SendRecord::new(&worst, &stream, &workload)),
            faults: worst.faults,
            plot: Some(charts::stream(&worst, named.collect())),
        })
    })
}

pub fn pong(flags: &SharedFlags) -> Result<Outcome, Failure> {
    run_server(flags, None, |node, options| {
        let echoed = fanwire_bench::pong(node, options, say_ready)?;
        Ok(Findings {
            text: text::echoes(&echoed),
            json: json::line(&records::EchoRecord::new(&echoed)),
            faults: echoed.faults,
            plot: None,
        })
    })
}

pub fn recv(flags: &SharedFlags, plot: &PlotFlag) -> Result<Outcome, Failure> {
    run_server(flags, plot.file()?, |node, options| {
        let delivery = fanwire_bench::recv(node, options, say_ready)?;
        Ok(Findings {
            text: text::received(&delivery).into_text(),
            json: json::line(&records::RecvRecord::new(&delivery, delivery.resident)),
            faults: delivery.faults,
            plot: Some(charts::stream(&delivery, vec![(node.id().to_string(), &delivery)])),
        })
    })
}

/// Runs `ping` or `send`. Unless it is `--remote`, it first starts `count` servers on this host.
fn run_client(
    ClientFlags { remote, plot, common: flags }: &ClientFlags,
    server_mode: &str,
    count: usize,
    measure: impl FnOnce(&Node, &RunOptions<'_>) -> Result<Findings, Error>,
) -> Result<Outcome, Failure> {
    let settings = flags.settings()?;
    let plot_file = plot.file()?;
    let mut options = flags.options();
    // Runs that start their own servers never meet, even in one domain.
    let private_topic = format!("{}-{:x}", flags.topic, process::run_id()?);
    let mut children = Vec::new();
    interrupt::install_without_thread()?;
    if *remote {
        say!("waiting for `fanwire bench {server_mode}`");
    } else {
        options.topic = &private_topic;
        options.timeout = flags.timeout.or(Some(LOCAL_TIMEOUT));
        children = start_servers(server_mode, count, options.topic, flags, &settings)?;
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
    flags: &SharedFlags,
    plot_file: Option<PlotFile>,
    measure: impl FnOnce(&Node, &RunOptions<'_>) -> Result<Findings, Error>,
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
    measured: Result<Findings, Error>,
    flags: &SharedFlags,
    plot_file: Option<PlotFile>,
) -> Result<Outcome, Failure> {
    let (error, outcome) = match measured {
        Ok(Findings { text, json, faults, plot }) => {
            print(if flags.json { &json } else { &text })?;
            match (plot_file, plot) {
                (Some(file), Some(plot)) => file.write(&plot)?,
                (Some(_), None) => say!("nothing was timed, so no plot was written"),
                (None, _) => {}
            }
            return Ok(if faults.is_none() { Outcome::Done } else { Outcome::Lost });
        }
        Err(error @ (Error::NoPartner { .. } | Error::Stalled(_))) => (error, Outcome::TimedOut),
        Err(error @ Error::PartnerLeft(_)) => (error, Outcome::Lost),
        Err(error) => return Err(error.into()),
    };
    say!("{error}");
    Ok(outcome)
}

/// Starts the servers. Call it before pinning this process, because a child inherits its parent's
/// cores.
fn start_servers(
    mode: &str,
    count: usize,
    topic: &str,
    flags: &SharedFlags,
    settings: &Settings,
) -> Result<Vec<Child>, Failure> {
    let spare_cpus = flags.cpu.map(process::other_cpus).transpose()?;
    let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    if flags.spin && cores <= count {
        say!(
            "{} processes will spin on {cores} of this host's cores, which measures the scheduler; \
             leave out --spin, or use --remote",
            count + 1
        );
    }
    let mut cpus = spare_cpus.iter().flatten().cycle();
    let start = |_| {
        let mut command = child::command()?;
        command.args(["bench", mode, "--child", &format!("--topic={topic}")]);
        command.args(flags.spin.then_some("--spin"));
        command.args(cpus.next().map(|cpu| format!("--cpu={cpu}")));
        // Two nodes of one host cannot share a port, and --spin chooses the reactor.
        let own = ["port", "advertise", "metrics"];
        let is_own = |name| own.contains(&name) || (flags.spin && name == "reactor");
        for name in Settings::catalog().iter().map(|setting| setting.name) {
            if settings.is_set(name) && !is_own(name) {
                // Settings are passed as variables, because a flag that has no effect would be
                // refused.
                let variable = format!("FANWIRE_{}", name.to_uppercase().replace('-', "_"));
                command.envs(settings.get(name)?.map(|value| (variable, value)));
            }
        }
        Ok(Child::start(&mut command)?)
    };
    (0..count).map(start).collect()
}
