//! The `fanwire` command.

#![forbid(unsafe_code)]

mod analyze;
mod bench;
mod completions;
mod demo;
mod doctor;
mod framing;
mod hints;
mod input;
mod interrupt;
mod keygen;
mod lines;
mod list;
mod map;
mod mold;
mod node_args;
mod outcome;
mod plan;
mod progress;
mod publish;
mod reply;
mod request;
mod stats;
mod stdio;
mod subscribe;
#[cfg(test)]
mod surface;
mod terminal;
mod top;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Reliable multicast publish/subscribe with no broker.
#[derive(Debug, Parser)]
#[command(name = "fanwire", version, args_override_self = true, max_term_width = 120)]
#[command(after_help = "Exit codes: 0 done, 1 error, 2 wrong arguments or settings, \
                        3 messages lost or job cut short, 4 timed out.")]
enum Command {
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

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(args) => demo::run(args),
        Command::Pub(args) => publish::run(args),
        Command::Sub(args) => subscribe::run(args),
        Command::Request(args) => request::run(args),
        Command::Reply(args) => reply::run(args),
        Command::Map(args) => map::run(args),
        Command::Ls(args) => list::run(args),
        Command::Top(args) => top::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Mold(args) => mold::run(args),
        Command::Analyze(args) => analyze::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Keygen(args) => keygen::run(args),
        Command::Completions(args) => completions::run(args, Command::command()),
    };
    match result {
        Ok(outcome) => outcome.exit_code(),
        Err(failure) => {
            terminal::say!("{failure}");
            failure.exit_code()
        }
    }
}
