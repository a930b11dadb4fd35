//! `fanwire plan groups`.

use std::net::Ipv4Addr;

use fanwire_inspect::Check;
use fanwire_inspect::plan::groups::{Block, MOST_PROPOSED, evaluate, propose};
use serde::Serialize;

use crate::common::io::print_result;
use crate::common::text::quantity;
use crate::common::{Failure, Outcome, checks};

/// A proposal of up to this many groups is also listed one by one.
const LISTED: u32 = 256;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The groups or blocks that will share a network, such as 239.1.2.3 or 239.192.1.0/24
    #[arg(value_name = "GROUP", value_delimiter = ',')]
    blocks: Vec<Block>,
    /// Propose this many safe groups beside them [default: 256 if none is given]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_PROPOSED)))]
    count: Option<u32>,
}

#[derive(Serialize)]
struct GroupsRecord {
    checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Ipv4Addr>>,
}

pub fn run(Args { blocks, count }: &Args, json: bool) -> Result<Outcome, Failure> {
    let mut record = GroupsRecord { checks: evaluate(blocks), proposal: None, groups: None };
    let mut text = checks::describe(&record.checks);
    if let Some(count) = count.or(blocks.is_empty().then_some(LISTED)) {
        let wanted = quantity(count.into(), "safe group");
        let block = propose(count, blocks).ok_or_else(|| {
            Failure::error(format_args!(
                "239.192.0.0/14 has no block of {wanted} beside the given ones; lower --count"
            ))
        })?;
        record.proposal = Some(block.to_string());
        record.groups = (count <= LISTED).then(|| block.addresses().take(count as usize).collect());
        let gap = if blocks.is_empty() { "" } else { "\n" };
        text += &format!("{gap}For {wanted}, take {block}: give every node --groups {block}\n");
    }
    print_result(&text, &record, json)?;
    checks::outcome(&record.checks)
}
