//! `fanwire plan`: buffer sizes, latency budgets and multicast addresses.

mod buffer;
mod groups;
mod latency;

use crate::common::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    subject: Subject,
    /// Write one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Subject {
    /// The socket buffer that outlasts a pause, and the delay of a full one
    Buffer(buffer::Args),
    /// Add up a message's way: links, distances and stages
    Latency(latency::Args),
    /// Check multicast addresses for flooding, overlap and scope, and propose safe ones
    Groups(groups::Args),
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    match args.subject {
        Subject::Buffer(buffer) => buffer::run(&buffer, args.json),
        Subject::Latency(latency) => latency::run(latency, args.json),
        Subject::Groups(groups) => groups::run(&groups, args.json),
    }
}
