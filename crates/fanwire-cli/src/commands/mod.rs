//! The subcommands, one module each. A module has its arguments, as `Args`, and its entry point,
//! as `run`. It may use [`crate::common`], and never another subcommand.

mod analyze;
mod bench;
mod completions;
mod demo;
mod doctor;
mod keygen;
mod list;
mod map;
mod mold;
mod plan;
mod publish;
mod reply;
mod request;
mod subscribe;
mod top;

use clap::{CommandFactory, Parser};

use crate::common::{Failure, Outcome};

/// Reliable multicast publish/subscribe with no broker.
#[derive(Debug, Parser)]
#[command(name = "fanwire", version, args_override_self = true, max_term_width = 120)]
#[command(after_help = "Exit codes: 0 done, 1 error, 2 wrong arguments or settings, \
                        3 messages lost or job cut short, 4 timed out.")]
pub enum Command {
    /// Multicast a stream to subscribers on this host, with packet loss, and verify every copy
    Demo(demo::Args),
    /// Publish a message, a file or standard input
    Pub(publish::Args),
    /// Write the messages of matching topics to standard output
    Sub(subscribe::Args),
    /// Send a request to a topic's responders, and write the reply
    Request(request::Args),
    /// Answer the requests on a topic
    Reply(reply::Args),
    /// Keep, read or change a live replicated map
    Map(map::Args),
    /// List nodes, topics and subscriptions
    Ls(list::Args),
    /// Watch rates, loss and lag, and find the subscriber that causes them
    Top(top::Args),
    /// Measure round trips and streams
    Bench(bench::Args),
    /// Publish or receive MoldUDP64
    Mold(mold::Args),
    /// Explain a packet capture
    Analyze(analyze::Args),
    /// Check this host, a saved report, or the path to another host
    Doctor(doctor::Args),
    /// Work out buffer sizes, latency budgets and multicast addresses
    Plan(plan::Args),
    /// Make a key for --key-file
    Keygen(keygen::Args),
    /// Write the script that makes a shell complete commands and flags
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result<Outcome, Failure> {
        match self {
            Self::Demo(args) => demo::run(args),
            Self::Pub(args) => publish::run(args),
            Self::Sub(args) => subscribe::run(args),
            Self::Request(args) => request::run(args),
            Self::Reply(args) => reply::run(args),
            Self::Map(args) => map::run(args),
            Self::Ls(args) => list::run(args),
            Self::Top(args) => top::run(args),
            Self::Bench(args) => bench::run(args),
            Self::Mold(args) => mold::run(args),
            Self::Analyze(args) => analyze::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Plan(args) => plan::run(args),
            Self::Keygen(args) => keygen::run(args),
            Self::Completions(args) => completions::run(args, Self::command()),
        }
    }
}
