//! The nodes that a registry lists. Each is sent beacons until it is known (wire format,
//! "Registered nodes").

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::peer_table::PeerTable;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::time::{Backoff, Time};
use crate::wire::ListedNode;

const FIRST_RETRY: Duration = Duration::from_millis(2);

#[derive(Debug)]
struct RegisteredNode {
    address: SocketAddr,
    /// A node on two networks is listed twice.
    redundant: Option<SocketAddr>,
    /// When the node was first called. `None` once it has answered, or been reported as silent.
    unanswered_since: Option<Time>,
    timer: Backoff,
}

#[derive(Debug, Default)]
pub(crate) struct RegistryPeers {
    entries: BTreeMap<NodeId, RegisteredNode>,
    due: Time,
}

impl RegistryPeers {
    pub fn set(&mut self, nodes: impl Iterator<Item = ListedNode>) {
        let mut before = std::mem::take(&mut self.entries);
        let is_unicast = |at: SocketAddr| !at.ip().is_multicast() && !at.ip().is_unspecified();
        for ListedNode { id, address } in
            nodes.filter(|n| is_unicast(n.address)).take(2 * MAX_PEERS)
        {
            if let Some(entry) = self.entries.get_mut(&id) {
                entry.redundant =
                    Some(address).filter(|&at| at != entry.address).or(entry.redundant);
                continue;
            }
            if self.entries.len() == MAX_PEERS {
                break;
            }
            let timer = Backoff::starting_now(FIRST_RETRY);
            let new = RegisteredNode {
                address,
                redundant: None,
                unanswered_since: Some(Time::NEVER),
                timer,
            };
            let unmoved = before.remove(&id).filter(|entry| entry.address == address);
            self.entries.insert(id, unmoved.unwrap_or(new));
        }
        self.due = Time::ZERO;
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.entries.contains_key(&node)
    }

    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.entries.values().map(|entry| entry.address)
    }

    /// The node has been given up for its silence.
    pub fn call_again(&mut self, node: NodeId) {
        if let Some(entry) = self.entries.get_mut(&node) {
            (entry.timer, self.due) = (Backoff::starting_now(FIRST_RETRY), Time::ZERO);
        }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// The addresses that are due to be called.
    pub fn take_due(&mut self, now: Time, peers: &PeerTable) -> Vec<SocketAddr> {
        let mut calls = Vec::new();
        self.due = Time::NEVER;
        for (id, entry) in &mut self.entries {
            if peers.get(*id).is_some_and(|peer| peer.has_beaconed() && peer.is_at(entry.address)) {
                (entry.timer, entry.unanswered_since) = (Backoff::STOPPED, None);
            } else if entry.timer.fire(now, peers.beacon_interval) {
                entry.unanswered_since = entry.unanswered_since.map(|since| since.min(now));
                calls.extend([entry.address].into_iter().chain(entry.redundant));
            }
            self.due = self.due.min(entry.timer.due());
        }
        calls
    }

    /// The nodes that have not answered within `timeout` of their first call. Each is given once.
    pub fn unanswered(&mut self, now: Time, timeout: Duration) -> impl Iterator<Item = ListedNode> {
        self.entries.iter_mut().filter_map(move |(&id, entry)| {
            entry.unanswered_since.take_if(|since| now - *since >= timeout)?;
            Some(ListedNode { id, address: entry.address })
        })
    }
}
