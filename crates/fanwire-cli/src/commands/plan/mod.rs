//! `fanwire plan`: buffer sizes, latency budgets and multicast addresses.

mod buffer;
mod latency;

use fanwire::units::parse_bit_rate;
use fanwire_inspect::plan::groups::{self, Block, MOST_PROPOSED};
use serde_json::{Value, json};

use crate::common::checks as output;
use crate::common::outcome::{Failure, Outcome};
use crate::common::text::format::many;

/// A proposal of up to this many groups is also listed one by one.
const LISTED: u32 = 256;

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
    Groups {
        /// The groups or blocks that will share a network, such as 239.1.2.3 or 239.192.1.0/24
        #[arg(value_name = "GROUP", value_delimiter = ',')]
        blocks: Vec<Block>,
        /// Propose this many safe groups beside them [default: 256 if none is given]
        #[arg(long, value_name = "N")]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_PROPOSED)))]
        count: Option<u32>,
    },
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    match args.subject {
        Subject::Buffer(buffer) => buffer::run(&buffer, args.json),
        Subject::Latency(latency) => latency::run(latency, args.json),
        Subject::Groups { blocks, count } => check_groups(&blocks, count, args.json),
    }
}

fn check_groups(blocks: &[Block], count: Option<u32>, json: bool) -> Result<Outcome, Failure> {
    let (mut more, mut closing) = (json!({}), String::new());
    if let Some(count) = count.or(blocks.is_empty().then_some(LISTED)) {
        let wanted = many(count.into(), "safe group");
        let block = groups::propose(count, blocks).ok_or_else(|| {
            Failure::error(format_args!(
                "239.192.0.0/14 has no block of {wanted} beside the given ones; lower --count"
            ))
        })?;
        more["proposal"] = block.to_string().into();
        if count <= LISTED {
            let groups = block.addresses().take(count as usize);
            more["groups"] = groups.map(|group| group.to_string()).collect::<Value>();
        }
        let gap = if blocks.is_empty() { "" } else { "\n" };
        closing = format!("{gap}For {wanted}, take {block}: give every node --groups {block}\n");
    }
    output::finish(&groups::evaluate(blocks), more, &closing, json)
}

/// A bit rate that can be divided by.
pub fn parse_rate(text: &str) -> Result<u64, String> {
    above_zero(parse_bit_rate(text))
}

fn above_zero(parsed: Result<u64, impl ToString>) -> Result<u64, String> {
    match parsed.map_err(|error| error.to_string())? {
        0 => Err("it must be more than 0".into()),
        value => Ok(value),
    }
}

fn nanos(time: std::time::Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// "100 Mbit/s".
fn bit_rate(bits: u64) -> String {
    crate::common::text::format::bytes(bits as f64).replace('B', "bit/s")
}
