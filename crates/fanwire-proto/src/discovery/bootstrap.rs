//! Whether the seeds or the membership service have ever answered. Until they have, finding no
//! other node does not show that there is none (wire format, "Seeds").

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use super::Discovery;
use crate::base::ids::NodeId;
use crate::base::time::Time;

/// How long after the first answer the nodes that it leads to may still be unknown.
const SETTLING: Duration = Duration::from_millis(250);

/// The most addresses that a message names.
const SHOWN: usize = 8;

/// Why a node has not been able to look for other nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiscoveryError {
    /// The node's interface has never had an address, or there has never been a route to a peer.
    NoAddress,
    /// No name in the setting `peer`, other than this node's own, has been resolved.
    PeersUnresolved,
    /// No node of this domain has ever answered at these addresses of the setting `peer`.
    PeersSilent(Vec<SocketAddr>),
    /// etcd has never answered.
    EtcdSilent,
    /// etcd lists other nodes at these addresses, and none of them has ever answered.
    RegisteredSilent(Vec<SocketAddr>),
}

impl fmt::Display for DiscoveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |addresses: &[SocketAddr]| {
            addresses.iter().take(SHOWN).map(SocketAddr::to_string).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::NoAddress => f.write_str(
                "it has had no address on its network; bring the interface up with one, or correct \
                 the setting `interface`",
            ),
            Self::PeersUnresolved => f.write_str(
                "a name in the setting `peer` has not been resolved; correct it, or check DNS",
            ),
            Self::PeersSilent(seeds) => write!(
                f,
                "no peer has answered at {}; check that a node runs there with that `port`, an \
                 `interface`, this domain and this key, and that UDP reaches it",
                list(seeds)
            ),
            Self::EtcdSilent => {
                f.write_str("etcd has not answered; check the cluster and the `etcd` settings")
            }
            Self::RegisteredSilent(nodes) => write!(
                f,
                "the nodes that etcd lists have not answered at {}; check that UDP reaches them",
                list(nodes)
            ),
        }
    }
}

impl std::error::Error for DiscoveryError {}

#[derive(Debug, Default)]
pub(crate) struct Bootstrap {
    /// Some seeds have a name and no address yet.
    has_unresolved_seeds: bool,
    /// The membership service has yet to give its first list.
    awaits_register: bool,
    /// The seeds at which this node has found itself.
    own_seeds: BTreeSet<SocketAddr>,
    has_answer: bool,
    /// The node opened before it had an address, and still has none.
    lacks_address: bool,
    /// `None` until the turn after the first answer.
    settled_at: Option<Time>,
}

impl Bootstrap {
    pub fn new(has_address: bool) -> Self {
        Self { lacks_address: !has_address, ..Self::default() }
    }

    /// Returns whether this is the node's first address.
    pub fn note_address(&mut self) -> bool {
        std::mem::take(&mut self.lacks_address)
    }

    #[inline]
    pub fn note_time(&mut self, now: Time) {
        if self.has_answer && self.settled_at.is_none() {
            self.settled_at = Some(now + SETTLING);
        }
    }
}

impl Discovery {
    pub fn set_unresolved_seeds(&mut self, any: bool) {
        self.bootstrap.has_unresolved_seeds = any;
    }

    pub fn await_register(&mut self) {
        self.register.get_or_insert_default();
        self.bootstrap.awaits_register = true;
    }

    /// The membership service has given a list.
    pub(crate) fn note_register(&mut self) {
        let Some(register) = &self.register else { return };
        let is_alone = register.addresses().next().is_none();
        let knows_one = self.company().any(|peer| register.has(peer.id));
        self.bootstrap.awaits_register = false;
        self.bootstrap.has_answer |= is_alone || knows_one;
    }

    /// A node of this domain, which has these addresses, has sent a beacon by unicast.
    pub(crate) fn note_answer(&mut self, node: NodeId, addresses: [SocketAddr; 3]) {
        let state = &mut self.bootstrap;
        if state.has_answer {
            return;
        }
        let mut seeds = self.seed_candidates.seeds().filter(|seed| addresses.contains(seed));
        if node == self.id {
            state.own_seeds.extend(seeds);
        } else {
            let is_registered = self.register.as_ref().is_some_and(|register| register.has(node));
            state.has_answer = is_registered || seeds.next().is_some();
        }
        // Other nodes call a seed, so a seed that has been reached has done its part.
        let is_only_seed = !state.has_unresolved_seeds
            && self.seed_candidates.seeds().all(|seed| state.own_seeds.contains(&seed));
        let has_company = self.has_had_company || node != self.id;
        state.has_answer |= !state.own_seeds.is_empty() && (is_only_seed || has_company);
    }

    pub fn discovery_error(&self) -> Option<DiscoveryError> {
        let state = &self.bootstrap;
        if state.has_answer {
            return None;
        }
        if state.lacks_address {
            return Some(DiscoveryError::NoAddress);
        }
        if state.awaits_register {
            return Some(DiscoveryError::EtcdSilent);
        }
        if let Some(register) = &self.register {
            return Some(DiscoveryError::RegisteredSilent(register.addresses().collect()));
        }
        let others = self.seed_candidates.seeds().filter(|seed| !state.own_seeds.contains(seed));
        let others: Vec<_> = others.collect();
        if others.is_empty() {
            return state.has_unresolved_seeds.then_some(DiscoveryError::PeersUnresolved);
        }
        Some(DiscoveryError::PeersSilent(others))
    }

    /// Whether the seeds or the membership service may be about to lead to more nodes.
    pub fn is_searching(&self, now: Time) -> bool {
        let Bootstrap { has_answer, settled_at, .. } = self.bootstrap;
        match has_answer {
            true => settled_at.is_none_or(|at| now < at),
            false => now < self.search.until,
        }
    }
}
