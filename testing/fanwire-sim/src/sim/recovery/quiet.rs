//! Once all is delivered, the nodes send nothing but their beacons.

use std::time::Duration;

use fanwire_proto::Repair;
use fanwire_proto::limits::MAX_TOPICS;
use fanwire_proto::wire::Packet;

use super::deadline;
use crate::base::keys::NodeKey;
use crate::network::datagram::{Datagram, SendReason};
use crate::sim::Sim;
use crate::{millis, seconds, trace};

/// How long the network is watched.
const WINDOW: Duration = seconds(2);

const SEED_INTERVAL: Duration = millis(100);

pub(super) fn require(sim: &mut Sim) {
    // A subscriber may still be fetching packets of topics that it does not want.
    deadline::require(sim, "confirmed", |sim| {
        let lags = |&node: &NodeKey| {
            sim.node(node).stats().subscribers().iter().any(|stats| stats.lag_packets > 0)
        };
        sim.running().find(lags).map(|node| format!("{node:?} has unacknowledged packets"))
    });
    // The last tokens may have several subscribers to skip.
    let has_regions = sim.running().any(|node| sim.config(node).repair == Repair::Peers);
    sim.run_for(if has_regions { seconds(1) } else { millis(250) });

    let sent = record_window(sim);
    if let Some(datagram) = sent.iter().find(|datagram| !is_discovery(datagram)) {
        panic!("not quiet: {:?} sent {}", datagram.from, trace::datagram(datagram));
    }
    assert!(sent.len() <= most_beacons(sim), "not quiet: {} beacons in {WINDOW:?}", sent.len());
}

fn record_window(sim: &mut Sim) -> Vec<Datagram> {
    let earlier = sim.taps.recording.replace(Vec::new());
    sim.run_for(WINDOW);
    let mut sent = std::mem::replace(&mut sim.taps.recording, earlier).unwrap_or_default();
    sent.retain(|datagram| datagram.reason != SendReason::RedundantCopy);
    sent
}

fn is_discovery(datagram: &Datagram) -> bool {
    match datagram.packet() {
        Some(Packet::Beacon(_)) => true,
        // An address that is at its anti-amplification limit gets this query, which validates it,
        // in place of a beacon, and answers it.
        Some(Packet::Query(query)) => query.from > MAX_TOPICS as u64,
        Some(Packet::Listing(listing)) => listing.from > MAX_TOPICS as u64,
        _ => false,
    }
}

/// A node solicits each peer whose beacons are slower than its own, and is answered. It also
/// solicits its seeds, and the nodes that fell silent.
fn most_beacons(sim: &Sim) -> usize {
    let intervals = sim.running().map(|node| sim.checkers.oracle.nodes[node.0].beacon_interval());
    let interval = intervals.min().unwrap_or(WINDOW);
    let rounds = |interval| WINDOW.div_duration_f64(interval) as usize + 1;
    let nodes = sim.running().count();
    let gone = sim.processes.len() - nodes;
    let seeds: usize = sim.running().map(|node| sim.spec(node).seeds.len()).sum();
    nodes * (2 * nodes + gone) * rounds(interval) + seeds * rounds(interval.min(SEED_INTERVAL))
}
