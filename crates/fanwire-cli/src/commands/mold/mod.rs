//! `fanwire mold`: publish and receive MoldUDP64.

mod metrics;
mod network;
mod publish;
mod stats;
mod subscribe;

use crate::common::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: MoldCommand,
}

#[derive(Debug, clap::Subcommand)]
enum MoldCommand {
    /// Multicast a message, a file or standard input as one session, and answer requests
    Pub(publish::Args),
    /// Write a session's messages to standard output, asking for those that are missing
    Sub(subscribe::Args),
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    match args.command {
        MoldCommand::Pub(args) => publish::run(args),
        MoldCommand::Sub(args) => subscribe::run(args),
    }
}
