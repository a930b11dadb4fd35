//! The addresses that are sent beacons until a node answers there: the seeds, the nodes that peers
//! have listed, and the nodes that have fallen silent (wire format, "Seeds").

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::peer::Peer;
use super::peer_table::PeerTable;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::time::{Backoff, Time};
use crate::wire::ListedNode;

const FIRST_RETRY: Duration = Duration::from_millis(2);

/// A seed that starts later, to publish one message, must be found within its discovery hold.
const SEED_INTERVAL: Duration = Duration::from_millis(100);

/// An address from a peer's list gets a few beacons, and a node that fell silent gets many.
const INTRODUCED_FOR: Duration = Duration::from_millis(20);
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

#[derive(Debug)]
struct SeedCandidate {
    /// The node that is expected at the address; `None` for a seed, where any node will do.
    id: Option<NodeId>,
    timer: Backoff,
    until: Time,
}

#[derive(Debug)]
pub(crate) struct SeedCandidates {
    entries: BTreeMap<SocketAddr, SeedCandidate>,
    due: Time,
}

impl Default for SeedCandidates {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), due: Time::NEVER }
    }
}

impl SeedCandidates {
    pub fn seeds(&self) -> impl Iterator<Item = SocketAddr> {
        self.entries.iter().filter(|(_, candidate)| candidate.id.is_none()).map(|(seed, _)| *seed)
    }

    pub fn set_seeds(&mut self, seeds: &[SocketAddr]) {
        self.entries.retain(|address, candidate| candidate.id.is_some() != seeds.contains(address));
        for &seed in seeds {
            self.add(
                seed,
                SeedCandidate {
                    id: None,
                    timer: Backoff::starting_now(FIRST_RETRY),
                    until: Time::NEVER,
                },
            );
        }
    }

    pub fn introduce(&mut self, now: Time, node: ListedNode) {
        let (timer, until) = (Backoff::starting_now(FIRST_RETRY), now + INTRODUCED_FOR);
        self.add(node.address, SeedCandidate { id: Some(node.id), timer, until });
        // A node that fell silent may be back, so its address is tried at once.
        if let Some(candidate) = self.entries.get_mut(&node.address) {
            candidate.timer = timer;
        }
    }

    pub fn remember(&mut self, now: Time, node: ListedNode) {
        let (timer, until) = (Backoff::starting_now(REMEMBERED_FOR), now + REMEMBERED_FOR);
        self.add(node.address, SeedCandidate { id: Some(node.id), timer, until });
    }

    fn add(&mut self, address: SocketAddr, candidate: SeedCandidate) {
        let is_unicast = !address.ip().is_multicast() && !address.ip().is_unspecified();
        if is_unicast && self.entries.len() < MAX_PEERS {
            self.entries.entry(address).or_insert(candidate);
            self.due = Time::ZERO;
        }
    }

    /// Calls the seeds again at once.
    pub fn retry_now(&mut self) {
        for seed in self.entries.values_mut().filter(|candidate| candidate.id.is_none()) {
            seed.timer = Backoff::starting_now(FIRST_RETRY);
            self.due = Time::ZERO;
        }
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Gives `call` each address that is due and has no node known at it.
    pub fn call_absent(&mut self, now: Time, peers: &PeerTable, mut call: impl FnMut(SocketAddr)) {
        let interval = peers.beacon_interval;
        self.due = Time::NEVER;
        self.entries.retain(|&address, candidate| {
            let ceiling =
                if candidate.id.is_none() { SEED_INTERVAL.min(interval) } else { interval };
            if candidate.timer.fire(now, ceiling) {
                // A seed whose multicast is heard may hear nothing in return.
                let is_there = |peer: &Peer| {
                    peer.is_at(address)
                        && (candidate.id.is_some() || peer.is_heard_by_unicast(now, interval))
                };
                let found = candidate.id.is_some_and(|id| peers.get(id).is_some())
                    || peers.open().any(is_there);
                if candidate.id.is_some() && (found || now > candidate.until) {
                    return false;
                }
                if !found {
                    call(address);
                }
            }
            self.due = self.due.min(candidate.timer.due());
            true
        });
    }
}
