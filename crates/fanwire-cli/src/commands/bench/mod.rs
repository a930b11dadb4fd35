//! `fanwire bench`: round trips, one-way streams, and instruments for the host. The workloads are
//! in the crate `fanwire-bench`; here are their flags and their output.

mod comparison;
mod histogram;
mod jitter;
mod pubsub;
mod scale;
mod tcp;

use crate::common::{Failure, Outcome};
use pubsub::{ClientFlags, PlotFlag, SharedFlags, hide_workload};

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
    Pong(SharedFlags),
    /// Measure a one-way stream, flat out or at --rate
    Send {
        /// Stream to N receivers
        #[arg(long, value_name = "N", default_value_t = 1)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
        wait_for: u16,
        /// Send on N topics, which take turns
        #[arg(long, value_name = "N", default_value = "1", conflicts_with = "raw", value_parser = fanwire::units::parse_count)]
        topics: u64,
        /// Divide the topics among N different sets of the receivers
        #[arg(long, value_name = "N", default_value = "1", conflicts_with = "raw", value_parser = fanwire::units::parse_count)]
        audiences: u64,
        #[command(flatten)]
        flags: ClientFlags,
    },
    /// Receive from a `bench send --remote`, which chooses the workload
    #[command(mut_args = hide_workload)]
    Recv {
        #[command(flatten)]
        plot: PlotFlag,
        #[command(flatten)]
        flags: SharedFlags,
    },
    /// Measure how long receivers wait for a CPU, at each priority
    Jitter(jitter::Args),
    /// Compare ways of making calls over plain TCP
    Tcp(tcp::Args),
    /// Simulate up to 1,000 receivers, with repair by the sender and by peers
    Scale(scale::Args),
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let to_usize = |count: u64| count.try_into().unwrap_or(usize::MAX);
    match args.mode {
        Mode::Ping { in_flight, flags } => pubsub::ping(&flags, to_usize(in_flight)),
        Mode::Pong(flags) => pubsub::pong(&flags),
        Mode::Send { wait_for, topics, audiences, flags } => {
            pubsub::send(&flags, wait_for.into(), to_usize(topics), to_usize(audiences))
        }
        Mode::Recv { plot, flags } => pubsub::recv(&flags, &plot),
        Mode::Jitter(args) => jitter::run(&args),
        Mode::Tcp(args) => tcp::run(&args),
        Mode::Scale(args) => scale::run(&args),
    }
}
