//! Whether each network still brings each node's packets. Each network is compared with the other,
//! so this costs no traffic, and a node that is merely quiet or gone counts against neither.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::address_pairs::Addresses;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::network::Network;
use crate::base::time::Time;
use crate::telemetry::counters::Counters;
use crate::telemetry::{Notice, Telemetry};

/// The rounds in a row that it takes to call a path down or back. An idle node's round is one
/// beacon.
const ROUNDS_TO_FAIL: u8 = 4;
const ROUNDS_TO_RETURN: u8 = 2;

/// When this node's own link fails, every node goes at once. Only this many are named.
const MAX_REPORTED: u64 = 8;

/// One network's counters.
struct LineCounters<'a> {
    received: &'a mut u64,
    first: &'a mut u64,
    missed: &'a mut u64,
    failures: &'a mut u64,
    nodes_down: &'a mut u64,
}

fn line_counters(counters: &mut Counters, network: Network) -> LineCounters<'_> {
    match network {
        Network::A => LineCounters {
            received: &mut counters.primary_path_packets_received,
            first: &mut counters.primary_path_packets_first,
            missed: &mut counters.primary_path_packets_missed,
            failures: &mut counters.primary_path_failures,
            nodes_down: &mut counters.primary_path_nodes_down,
        },
        Network::B => LineCounters {
            received: &mut counters.redundant_path_packets_received,
            first: &mut counters.redundant_path_packets_first,
            missed: &mut counters.redundant_path_packets_missed,
            failures: &mut counters.redundant_path_failures,
            nodes_down: &mut counters.redundant_path_nodes_down,
        },
    }
}

/// The path from one node over one network.
#[derive(Clone, Copy, Debug, Default)]
struct PathState {
    /// Whether a copy arrived, and whether one was missed, in this round.
    arrived: bool,
    missed: bool,
    is_down: bool,
    /// A notice told of its failure, so another must tell of its return.
    is_reported: bool,
    /// The rounds in a row that contradicted `is_down`.
    contrary_rounds: u8,
}

impl PathState {
    /// Returns whether `is_down` changes.
    fn end_round(&mut self) -> bool {
        let (arrived, missed) =
            (std::mem::take(&mut self.arrived), std::mem::take(&mut self.missed));
        if arrived || missed {
            self.contrary_rounds =
                if arrived == self.is_down { self.contrary_rounds + 1 } else { 0 };
        }
        let changes =
            self.contrary_rounds == if self.is_down { ROUNDS_TO_RETURN } else { ROUNDS_TO_FAIL };
        if changes {
            (self.is_down, self.contrary_rounds) = (!self.is_down, 0);
        }
        changes
    }
}

#[derive(Debug)]
struct MonitoredNode {
    addresses: Addresses,
    paths: [PathState; 2],
    heard: Time,
}

impl MonitoredNode {
    fn uncount(&self, telemetry: &mut Telemetry) {
        for (network, path) in Network::BOTH.into_iter().zip(self.paths) {
            *line_counters(&mut telemetry.counters, network).nodes_down -= u64::from(path.is_down);
        }
    }

    fn end_round(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        for (network, path) in Network::BOTH.into_iter().zip(&mut self.paths) {
            if !path.end_round() {
                continue;
            }
            let (address, line_counters) =
                (self.addresses[network as usize], line_counters(&mut telemetry.counters, network));
            let notice = if path.is_down {
                *line_counters.failures += 1;
                *line_counters.nodes_down += 1;
                path.is_reported = *line_counters.nodes_down <= MAX_REPORTED;
                Notice::PathDown { network, node, address, name: String::new() }
            } else {
                *line_counters.nodes_down -= 1;
                Notice::PathBack { network, node, address, name: String::new() }
            };
            if path.is_reported {
                telemetry.report(notice);
            }
        }
    }
}

/// The nodes that are on both networks and have lately been heard.
#[derive(Debug, Default)]
pub(crate) struct LineHealth {
    nodes: BTreeMap<NodeId, MonitoredNode>,
}

impl LineHealth {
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
            let new = MonitoredNode { addresses, paths: Default::default(), heard: now };
            self.nodes.entry(node).or_insert(new).addresses = addresses;
        }
    }

    pub fn forget(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        self.nodes.remove(&node).into_iter().for_each(|monitored| monitored.uncount(telemetry));
    }

    /// A node's own packets come back to it without crossing a `network`.
    pub fn on_first_copy(
        &mut self,
        now: Time,
        node: NodeId,
        network: Option<Network>,
        telemetry: &mut Telemetry,
    ) {
        let Some(monitored) = self.nodes.get_mut(&node) else { return };
        monitored.heard = now;
        if let Some(network) = network {
            monitored.paths[network as usize].arrived = true;
            let line_counters = line_counters(&mut telemetry.counters, network);
            *line_counters.received += 1;
            *line_counters.first += 1;
        }
    }

    pub fn on_second_copy(&mut self, node: NodeId, network: Network, telemetry: &mut Telemetry) {
        *line_counters(&mut telemetry.counters, network).received += 1;
        if let Some(monitored) = self.nodes.get_mut(&node) {
            monitored.paths[network as usize].arrived = true;
        }
    }

    pub fn on_missed(&mut self, node: NodeId, network: Network, telemetry: &mut Telemetry) {
        *line_counters(&mut telemetry.counters, network).missed += 1;
        if let Some(monitored) = self.nodes.get_mut(&node) {
            monitored.paths[network as usize].missed = true;
        }
    }

    pub fn end_round(&mut self, now: Time, node_timeout: Duration, telemetry: &mut Telemetry) {
        self.nodes.retain(|&node, monitored| {
            let is_present = now - monitored.heard < node_timeout;
            if is_present {
                monitored.end_round(node, telemetry)
            } else {
                monitored.uncount(telemetry)
            }
            is_present
        });
    }
}
