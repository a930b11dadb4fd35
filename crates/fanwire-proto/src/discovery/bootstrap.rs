//! Finds a node's first peers through seeds or a registry, and knows whether those have ever
//! answered. Until they have, finding no other node does not show that there is none (wire format,
//! "Seeds").

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use super::error::DiscoveryError;
use super::peer::Peer;
use super::peer_table::PeerTable;
use super::registry_peers::RegistryPeers;
use super::search::SeedSearch;
use super::seed_candidates::SeedCandidates;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::Notice;
use crate::transport::TxContext;
use crate::wire::ListedNode;

/// How long after the first answer the nodes that it leads to may still be unknown.
const SETTLING: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Bootstrap {
    own_id: NodeId,
    beacon_interval: Duration,
    pub(super) seeds: SeedCandidates,
    /// With a registry, multicast beacons are neither sent nor heeded.
    registry: Option<Box<RegistryPeers>>,
    pub search: SeedSearch,
    /// Some seeds have a name and no address yet.
    pub has_unresolved_seeds: bool,
    /// The registry has yet to give its first list.
    awaits_registry: bool,
    /// The seeds at which this node has found itself.
    own_seeds: BTreeSet<SocketAddr>,
    has_answer: bool,
    /// The node opened before it had an address, and still has none.
    lacks_address: bool,
    /// `None` until the duty cycle after the first answer.
    settled_at: Option<Time>,
}

impl Bootstrap {
    pub fn new(config: &Config, own_id: NodeId, has_address: bool) -> Self {
        Self {
            own_id,
            beacon_interval: config.beacon_interval(),
            seeds: SeedCandidates::default(),
            registry: None,
            search: SeedSearch::default(),
            has_unresolved_seeds: false,
            awaits_registry: false,
            own_seeds: BTreeSet::new(),
            has_answer: false,
            lacks_address: !has_address,
            settled_at: None,
        }
    }

    pub fn is_seed(&self, address: SocketAddr) -> bool {
        self.seeds.seeds().any(|seed| seed == address)
    }

    pub fn has_registry(&self) -> bool {
        self.registry.is_some()
    }

    fn is_registered(&self, node: NodeId) -> bool {
        self.registry.as_ref().is_some_and(|registry| registry.has(node))
    }

    pub fn await_registry(&mut self) {
        self.registry.get_or_insert_default();
        self.awaits_registry = true;
    }

    pub fn set_registered(&mut self, nodes: &[ListedNode], peers: &PeerTable) {
        let registry = self.registry.get_or_insert_default();
        registry.set(nodes.iter().copied().filter(|node| node.id != self.own_id));
        let is_alone = registry.addresses().next().is_none();
        self.awaits_registry = false;
        self.has_answer |= is_alone || peers.in_domain().any(|peer| registry.has(peer.id));
    }

    /// The node has an address on a network.
    pub fn on_address(&mut self, now: Time) {
        if std::mem::take(&mut self.lacks_address) {
            self.search.on_first_address(now);
        }
    }

    #[inline]
    pub fn on_time(&mut self, now: Time) {
        if self.has_answer && self.settled_at.is_none() {
            self.settled_at = Some(now + SETTLING);
        }
    }

    /// A node of any domain, which has these addresses, has sent a beacon by unicast.
    pub fn on_unicast_beacon(
        &mut self,
        now: Time,
        node: NodeId,
        addresses: [SocketAddr; 3],
        peers: &PeerTable,
    ) {
        // A node that is one of its own seeds waits for the other seeds.
        let is_sender = |seed| addresses.contains(&seed);
        let is_awaited = node != self.own_id || self.seeds.seeds().all(is_sender);
        if self.is_registered(node) || (is_awaited && self.seeds.seeds().any(is_sender)) {
            self.search.on_answer(now);
        }
        if peers.get(node).is_none() {
            self.search.on_step(now);
        }
    }

    /// The sender of that beacon is of this domain, and is not leaving.
    pub fn on_answer(&mut self, node: NodeId, addresses: [SocketAddr; 3], peers: &PeerTable) {
        if self.has_answer {
            return;
        }
        let mut seeds = self.seeds.seeds().filter(|seed| addresses.contains(seed));
        if node == self.own_id {
            self.own_seeds.extend(seeds);
        } else {
            self.has_answer = self.is_registered(node) || seeds.next().is_some();
        }
        // Other nodes call a seed, so a seed that has been reached has done its part.
        let is_only_seed = !self.has_unresolved_seeds
            && self.seeds.seeds().all(|seed| self.own_seeds.contains(&seed));
        let has_peer = peers.has_ever_heard_another || node != self.own_id;
        self.has_answer |= !self.own_seeds.is_empty() && (is_only_seed || has_peer);
    }

    /// Keeps calling a peer that has fallen silent, as nothing else would end a partition where
    /// there is no multicast and no seed is left.
    pub fn on_silent(&mut self, now: Time, peer: &Peer) {
        self.registry.iter_mut().for_each(|registry| registry.call_again(peer.id));
        let had_multicast = peer.is_heard_by_multicast(peer.heard, self.beacon_interval);
        if peer.validated && !peer.closed && !had_multicast {
            self.seeds.remember(now, ListedNode { id: peer.id, address: peer.address });
        }
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let registry = self.registry.as_ref().map_or(Time::NEVER, |registry| registry.deadline());
        self.seeds.deadline().min(registry)
    }

    /// Gives `call` each seed and registered address that is due a beacon and has no known node.
    #[cold]
    pub fn call_absent(
        &mut self,
        now: Time,
        peers: &PeerTable,
        tx: &mut TxContext<'_>,
        mut call: impl FnMut(SocketAddr),
    ) {
        if now >= self.seeds.deadline() {
            self.seeds.call_absent(now, peers, &mut call);
            for seed in self.seeds.seeds() {
                tx.amplification.trust(seed);
                self.search.on_call(now);
            }
        }
        let due = self.registry.as_mut().filter(|registry| now >= registry.deadline());
        let Some(registry) = due else { return };
        for address in registry.take_due(now, peers) {
            tx.amplification.trust(address);
            call(address);
            self.search.on_call(now);
        }
        // By then a node that had crashed would be out of the registry.
        for node in registry.unanswered(now, peers.timeout * 2 + self.beacon_interval * 3) {
            tx.telemetry.report(Notice::NoAnswer { node: node.id, address: node.address });
        }
    }

    pub fn error(&self) -> Option<DiscoveryError> {
        if self.has_answer {
            return None;
        }
        if self.lacks_address {
            return Some(DiscoveryError::NoAddress);
        }
        if self.awaits_registry {
            return Some(DiscoveryError::EtcdSilent);
        }
        if let Some(registry) = &self.registry {
            return Some(DiscoveryError::RegisteredSilent(registry.addresses().collect()));
        }
        let others: Vec<_> = self.seeds.seeds().filter(|at| !self.own_seeds.contains(at)).collect();
        if others.is_empty() {
            return self.has_unresolved_seeds.then_some(DiscoveryError::PeersUnresolved);
        }
        Some(DiscoveryError::PeersSilent(others))
    }

    /// Whether the seeds or the registry may be about to lead to more nodes.
    pub fn is_searching(&self, now: Time) -> bool {
        match self.has_answer {
            true => self.settled_at.is_none_or(|at| now < at),
            false => now < self.search.until,
        }
    }
}
