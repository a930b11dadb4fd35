//! `fanwire ls`: list nodes, topics, subscriptions, views and regions.

mod listing;
mod records;
mod tables;
mod watch;

use std::time::Duration;

use fanwire::units::parse_duration;

use crate::common::io::{print_result, say};
use crate::common::node::{Hints, ObserverArgs, SEED_TIMEOUT};
use crate::common::{Failure, Outcome, interrupt};
use listing::DomainListing;
use records::ListingRecord;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long to listen for answers
    #[arg(long, value_name = "TIME", default_value = "300ms", value_parser = parse_duration)]
    listen: Duration,
    /// Print each view of this topic as it comes, until interrupted
    #[arg(long, value_name = "TOPIC", conflicts_with = "listen")]
    watch: Option<String>,
    /// Write one JSON object, or with --watch one for each view
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: ObserverArgs,
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let settings = args.node.settings()?;
    let hints = Hints::new(&settings)?;
    args.watch.as_deref().map(fanwire::check_topic).transpose()?;
    interrupt::install()?;

    args.node.with_node(settings, |node| {
        if let Some(topic) = &args.watch {
            return watch::run(node, topic, args.json);
        }
        let (observer, listen) = (node.clone(), args.listen);
        let survey = move || (observer.wait_for_discovery(SEED_TIMEOUT), observer.survey(listen));
        let Some((discovery, heard)) = interrupt::supervise(survey, || {})? else {
            return Ok(interrupted());
        };
        let mut heard = heard?;
        heard.sort_by_key(|peer| (peer.domain, peer.address, peer.id));
        heard.iter_mut().for_each(|peer| peer.patterns.sort());
        let Some(listing) = DomainListing::gather(node, hints.domain, &heard)? else {
            return Ok(interrupted());
        };

        print_result(&tables::describe(&listing), &ListingRecord::new(&listing), args.json)?;
        discovery?;
        if listing.nodes.is_empty() {
            say!("no nodes were found ({})", hints.why_alone(node, &heard));
        }
        let mut outcome = Outcome::Done;
        for peer in listing.nodes.iter().filter(|peer| !peer.complete) {
            say!("node {} did not send all its topics and patterns; try again", peer.id);
            outcome = Outcome::Lost;
        }
        Ok(outcome)
    })
}

fn interrupted() -> Outcome {
    say!("interrupted before the list was complete");
    Outcome::Lost
}
