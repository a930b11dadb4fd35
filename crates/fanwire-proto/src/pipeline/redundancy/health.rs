//! Whether each network still brings each node's packets. The other network is the witness, so
//! this costs no traffic, and a node that is merely quiet or gone blames neither.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::book::Addresses;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::network::Network;
use crate::base::time::Time;
use crate::telemetry::counters::Counters;
use crate::telemetry::{Notice, Telemetry};

/// The rounds in a row that it takes to change a verdict. An idle node's round is one beacon.
const ROUNDS_TO_FAIL: u8 = 4;
const ROUNDS_TO_RETURN: u8 = 2;

/// When this node's own link fails, every node goes at once. Only this many are named.
const MOST_NAMED: u64 = 8;

/// One network's counters.
struct Tally<'a> {
    received: &'a mut u64,
    first: &'a mut u64,
    missed: &'a mut u64,
    failures: &'a mut u64,
    nodes_down: &'a mut u64,
}

fn tally(counters: &mut Counters, network: Network) -> Tally<'_> {
    match network {
        Network::A => Tally {
            received: &mut counters.primary_path_packets_received,
            first: &mut counters.primary_path_packets_first,
            missed: &mut counters.primary_path_packets_missed,
            failures: &mut counters.primary_path_failures,
            nodes_down: &mut counters.primary_path_nodes_down,
        },
        Network::B => Tally {
            received: &mut counters.redundant_path_packets_received,
            first: &mut counters.redundant_path_packets_first,
            missed: &mut counters.redundant_path_packets_missed,
            failures: &mut counters.redundant_path_failures,
            nodes_down: &mut counters.redundant_path_nodes_down,
        },
    }
}

/// The way from one node over one network.
#[derive(Clone, Copy, Debug, Default)]
struct Path {
    /// In this round.
    arrived: bool,
    missed: bool,
    is_down: bool,
    is_named: bool,
    /// The rounds in a row that spoke against the verdict.
    dissent: u8,
}

impl Path {
    /// Returns whether the verdict changes.
    fn end_round(&mut self) -> bool {
        let (arrived, missed) =
            (std::mem::take(&mut self.arrived), std::mem::take(&mut self.missed));
        if arrived || missed {
            self.dissent = if arrived == self.is_down { self.dissent + 1 } else { 0 };
        }
        let changes = self.dissent == if self.is_down { ROUNDS_TO_RETURN } else { ROUNDS_TO_FAIL };
        if changes {
            (self.is_down, self.dissent) = (!self.is_down, 0);
        }
        changes
    }
}

#[derive(Debug)]
struct Watched {
    addresses: Addresses,
    paths: [Path; 2],
    heard: Time,
}

impl Watched {
    fn withdraw(&self, telemetry: &mut Telemetry) {
        for (network, path) in Network::BOTH.into_iter().zip(self.paths) {
            *tally(&mut telemetry.counters, network).nodes_down -= u64::from(path.is_down);
        }
    }

    fn end_round(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        for (network, path) in Network::BOTH.into_iter().zip(&mut self.paths) {
            if !path.end_round() {
                continue;
            }
            let (address, tally) =
                (self.addresses[network as usize], tally(&mut telemetry.counters, network));
            let notice = if path.is_down {
                *tally.failures += 1;
                *tally.nodes_down += 1;
                path.is_named = *tally.nodes_down <= MOST_NAMED;
                Notice::PathDown { network, node, address }
            } else {
                *tally.nodes_down -= 1;
                Notice::PathBack { network, node, address }
            };
            if path.is_named {
                telemetry.report(notice);
            }
        }
    }
}

/// The nodes that are on both networks and have lately been heard.
#[derive(Debug, Default)]
pub(crate) struct Health {
    nodes: BTreeMap<NodeId, Watched>,
}

impl Health {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.nodes.contains_key(&node)
    }

    /// Lanes leave from another port than the node's own.
    pub fn is_at(&self, node: NodeId, host: IpAddr) -> bool {
        self.nodes.get(&node).is_some_and(|node| node.addresses.iter().any(|at| at.ip() == host))
    }

    pub fn watch(&mut self, now: Time, node: NodeId, addresses: Addresses) {
        if self.nodes.len() < MAX_PEERS || self.knows(node) {
            let new = Watched { addresses, paths: Default::default(), heard: now };
            self.nodes.entry(node).or_insert(new).addresses = addresses;
        }
    }

    pub fn forget(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        self.nodes.remove(&node).into_iter().for_each(|watched| watched.withdraw(telemetry));
    }

    /// A node's own packets come back to it without crossing a `network`.
    pub fn on_first_copy(
        &mut self,
        now: Time,
        node: NodeId,
        network: Option<Network>,
        telemetry: &mut Telemetry,
    ) {
        let Some(watched) = self.nodes.get_mut(&node) else { return };
        watched.heard = now;
        if let Some(network) = network {
            watched.paths[network as usize].arrived = true;
            let tally = tally(&mut telemetry.counters, network);
            *tally.received += 1;
            *tally.first += 1;
        }
    }

    pub fn on_second_copy(&mut self, node: NodeId, network: Network, telemetry: &mut Telemetry) {
        *tally(&mut telemetry.counters, network).received += 1;
        if let Some(watched) = self.nodes.get_mut(&node) {
            watched.paths[network as usize].arrived = true;
        }
    }

    pub fn on_missed(&mut self, node: NodeId, network: Network, telemetry: &mut Telemetry) {
        *tally(&mut telemetry.counters, network).missed += 1;
        if let Some(watched) = self.nodes.get_mut(&node) {
            watched.paths[network as usize].missed = true;
        }
    }

    pub fn end_round(&mut self, now: Time, node_timeout: Duration, telemetry: &mut Telemetry) {
        self.nodes.retain(|&node, watched| {
            let is_present = now - watched.heard < node_timeout;
            if is_present {
                watched.end_round(node, telemetry)
            } else {
                watched.withdraw(telemetry)
            }
            is_present
        });
    }
}
