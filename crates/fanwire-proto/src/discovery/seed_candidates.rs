//! Addresses at which a node may be waiting to be found (wire format, "Seeds").

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::Peer;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::time::{Backoff, Time};
use crate::wire::ListedNode;

const FIRST_RETRY: Duration = Duration::from_millis(2);

/// A seed that starts later, to publish one message, must be found within its discovery hold.
const SEED_INTERVAL: Duration = Duration::from_millis(100);

/// An address that is only hearsay gets a few calls, and a node that fell silent gets many.
const INTRODUCED_FOR: Duration = Duration::from_millis(20);
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

#[derive(Debug)]
struct SeedCandidate {
    /// Who is expected there. For a seed, anyone.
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
        self.entries.iter().filter(|(_, contact)| contact.id.is_none()).map(|(seed, _)| *seed)
    }

    pub fn set_seeds(&mut self, seeds: &[SocketAddr]) {
        self.entries.retain(|address, contact| contact.id.is_some() != seeds.contains(address));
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
        // One that was being waited for may be back.
        if let Some(contact) = self.entries.get_mut(&node.address) {
            contact.timer = timer;
        }
    }

    pub fn remember(&mut self, now: Time, node: ListedNode) {
        let (timer, until) = (Backoff::starting_now(REMEMBERED_FOR), now + REMEMBERED_FOR);
        self.add(node.address, SeedCandidate { id: Some(node.id), timer, until });
    }

    fn add(&mut self, address: SocketAddr, contact: SeedCandidate) {
        let is_unicast = !address.ip().is_multicast() && !address.ip().is_unspecified();
        if is_unicast && self.entries.len() < MAX_PEERS {
            self.entries.entry(address).or_insert(contact);
            self.due = Time::ZERO;
        }
    }

    /// Calls the seeds again at once.
    pub fn hurry(&mut self) {
        for seed in self.entries.values_mut().filter(|contact| contact.id.is_none()) {
            seed.timer = Backoff::starting_now(FIRST_RETRY);
            self.due = Time::ZERO;
        }
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Gives `call` each address that is due and has no node known at it.
    pub fn call_absent(
        &mut self,
        now: Time,
        interval: Duration,
        peers: &BTreeMap<NodeId, Peer>,
        mut call: impl FnMut(SocketAddr),
    ) {
        self.due = Time::NEVER;
        self.entries.retain(|&address, contact| {
            let ceiling = if contact.id.is_none() { SEED_INTERVAL.min(interval) } else { interval };
            if contact.timer.fire(now, ceiling) {
                // A seed whose multicast is heard may hear nothing in return.
                let is_there = |peer: &Peer| {
                    !peer.closed
                        && peer.is_at(address)
                        && (contact.id.is_some() || peer.is_in_touch(now, interval))
                };
                let found = contact.id.is_some_and(|id| peers.contains_key(&id))
                    || peers.values().any(is_there);
                if contact.id.is_some() && (found || now > contact.until) {
                    return false;
                }
                if !found {
                    call(address);
                }
            }
            self.due = self.due.min(contact.timer.due());
            true
        });
    }
}
