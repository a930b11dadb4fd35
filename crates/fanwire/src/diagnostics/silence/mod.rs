//! Why a subscription gets nothing.

mod near;
#[cfg(test)]
mod tests;
mod wildcards;
mod wording;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::{OtherVersion, matches};

pub use self::wildcards::wildcard_hint;
use crate::error::{Result, check_pattern};
use crate::runtime::reactor::now;
use crate::{InterfaceInfo, Node, NodeId, NodeInfo, Outsider, Reception, Transport};

const LISTEN: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_millis(500);

/// A younger node may have missed a publisher's beacons by chance.
const THREE_BEACONS: Duration = Duration::from_millis(3500);

/// The most topics of one node that are searched.
const TOPICS: usize = 10_000;

/// The most clues of each sort: about publishers, near names, other domains, and so on.
const MOST: usize = 3;

/// One thing that a node has seen, from [`Node::explain_silence`]. It displays as one sentence
/// with the remedy, in plain text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Clue {
    /// A node publishes a matching topic.
    #[non_exhaustive]
    Publisher {
        /// That node.
        node: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// The first of its topics that match.
        topic: String,
        /// Why nothing comes of it.
        obstacle: Obstacle,
    },
    /// A pattern has a wildcard of NATS, MQTT or AMQP, which is an ordinary character here.
    #[non_exhaustive]
    ForeignWildcard {
        /// The pattern.
        pattern: String,
        /// The nearest pattern with Fanwire's wildcards.
        suggestion: String,
    },
    /// A topic that does not match, but nearly.
    #[non_exhaustive]
    NearTopic {
        /// Its name.
        topic: String,
    },
    /// A publishing node is heard, but does not answer by unicast.
    #[non_exhaustive]
    NoAnswer {
        /// That node.
        node: NodeId,
        /// Where it is.
        address: SocketAddr,
    },
    /// A node of this domain has another key, or one of the two has none.
    #[non_exhaustive]
    OtherKey {
        /// That node.
        node: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// The id of its key, or 0 for none.
        key_id: u32,
        /// The same for this node.
        own: u32,
    },
    /// A node of this domain speaks another version of the wire format.
    #[non_exhaustive]
    OtherVersion {
        /// That node.
        node: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// Its wire version.
        version: u8,
    },
    /// Nodes of another domain are heard.
    #[non_exhaustive]
    OtherDomain {
        /// Their domain.
        domain: u32,
        /// How many.
        nodes: usize,
        /// This node's domain.
        own: u32,
    },
    /// Nodes of this domain answer, and none has a matching topic.
    #[non_exhaustive]
    NoMatch {
        /// How many answered.
        nodes: usize,
        /// How many topics were searched.
        topics: u64,
        /// How many more they have.
        unsearched: u64,
    },
    /// No node of any domain is heard on the network.
    #[non_exhaustive]
    NoNode {
        /// Where this node listens.
        interface: InterfaceInfo,
        /// The addresses of the setting `peer`.
        seeds: Vec<SocketAddr>,
    },
    /// No node that is registered in etcd is heard.
    NoneRegistered,
    /// No interface is named, so publishers on other hosts cannot be heard.
    #[non_exhaustive]
    HostOnly {
        /// Whether no node is heard on this host either.
        alone: bool,
    },
}

/// What stands between a publisher of a matching topic and this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// Nothing: it has nothing more to send.
    #[non_exhaustive]
    Idle {
        /// The topic's messages so far.
        published: u64,
    },
    /// Its multicast does not arrive, though its unicast does.
    #[non_exhaustive]
    NoMulticast {
        /// Whether its messages come by unicast instead.
        falls_back: bool,
    },
    /// It has packets that this node has not confirmed.
    #[non_exhaustive]
    Unconfirmed {
        /// How many.
        packets: u64,
    },
    /// The two cannot agree on a transport.
    #[non_exhaustive]
    NoTransport {
        /// This node's setting.
        own: Transport,
        /// The publisher's.
        other: Transport,
    },
    /// It does not count this node among its subscribers.
    NotJoined,
}

impl Node {
    /// Says what this node can see of why nothing arrives for these patterns, the likeliest cause
    /// first. There is always at least one clue. It takes up to about half a second.
    ///
    /// Call it while still subscribed, since it asks each publisher how this node is faring.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let node = fanwire::Node::new()?;
    /// let mut prices = node.subscribe("prices.XNYS.*")?;
    /// if let Err(fanwire::Error::TimedOut) = prices.recv_timeout(Duration::from_millis(10)) {
    ///     for clue in node.explain_silence(["prices.XNYS.*"])? {
    ///         eprintln!("{clue}");
    ///     }
    /// }
    /// # Ok::<(), fanwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Pattern`](crate::Error::Pattern) or [`Error::Closed`](crate::Error::Closed).
    pub fn explain_silence(
        &self,
        patterns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<Clue>> {
        let patterns: Vec<String> = patterns.into_iter().map(|p| p.as_ref().into()).collect();
        patterns.iter().try_for_each(|pattern| check_pattern(pattern))?;
        self.discover(LISTEN)?;
        let heard = self.sample(TOPICS, PATIENCE)?;
        let mut clues = wildcards::clues(&patterns, &heard);
        if self.uses_etcd() && heard.is_empty() {
            clues.push(Clue::NoneRegistered);
            return Ok(clues);
        }
        let can_tell = !self.uses_etcd() && self.opened.elapsed() > THREE_BEACONS;
        let reactor = self.driver.lock()?;
        let ids = heard.iter().map(|node| node.id);
        let unheard = ids
            .filter(|id| can_tell && !reactor.node.peers().hears_multicast_of(now(), *id))
            .collect();
        let seeds = reactor.node.discovery().silent_seeds();
        let (key_id, outsiders) =
            (reactor.node.key_id(), reactor.node.peers().outsiders(now()).collect());
        let other_version = reactor.node.peers().other_version(now());
        drop(reactor);
        let (id, interface) = (self.id(), self.interface().clone());
        let (domain, transport) = (self.domain, self.transport);
        let asker =
            Asker { id, domain, key_id, transport, interface, seeds, unheard, outsiders, patterns };
        clues.extend(asker.clues(&heard));
        if let Some(OtherVersion { node, address, version }) = other_version {
            clues.retain(|clue| !matches!(clue, Clue::NoNode { .. } | Clue::HostOnly { .. }));
            clues.insert(0, Clue::OtherVersion { node, address, version });
        }
        Ok(clues)
    }
}

/// The node that gets nothing.
struct Asker {
    id: NodeId,
    domain: u32,
    key_id: u32,
    transport: Transport,
    interface: InterfaceInfo,
    seeds: Vec<SocketAddr>,
    /// The nodes whose beacons do not come by multicast.
    unheard: Vec<NodeId>,
    outsiders: Vec<Outsider>,
    patterns: Vec<String>,
}

impl Asker {
    fn clues(self, heard: &[NodeInfo]) -> Vec<Clue> {
        let neighbours = heard.iter().filter(|node| node.domain == self.domain);
        let (answered, mute): (Vec<&NodeInfo>, Vec<_>) =
            neighbours.partition(|node| node.statistics.is_some());

        let mut clues: Vec<_> = answered.iter().filter_map(|node| self.publisher(node)).collect();
        let has_publisher = !clues.is_empty();
        clues.sort_by_key(|c| matches!(c, Clue::Publisher { obstacle: Obstacle::Idle { .. }, .. }));
        clues.truncate(MOST);
        let topics = answered.iter().flat_map(|node| &node.topics).map(|topic| &*topic.name);
        if !has_publisher {
            let near = near::nearest(&self.patterns, topics.clone()).into_iter().take(MOST);
            clues.extend(near.map(|topic| Clue::NearTopic { topic: topic.into() }));
        }
        let mute = mute.iter().filter(|node| node.publishes).take(MOST);
        clues.extend(mute.map(|node| Clue::NoAnswer { node: node.id, address: node.address }));
        if has_publisher {
            return clues;
        }

        let outsiders = self.outsiders.iter().filter(|node| node.domain == self.domain);
        clues.extend(outsiders.take(MOST).map(|node| Clue::OtherKey {
            node: node.id,
            address: node.address,
            key_id: node.key_id,
            own: self.key_id,
        }));
        clues.extend(self.other_domains(heard));
        let is_alone = heard.is_empty() && self.outsiders.is_empty();
        let is_near = matches!(clues.first(), Some(Clue::NearTopic { .. }));
        if !is_near && (!answered.is_empty() || (clues.is_empty() && !is_alone)) {
            let counts = answered.iter().filter_map(|node| node.statistics.as_ref());
            let all = counts.fold(0, |all, own| own.topic_count.saturating_add(all));
            let (nodes, topics) = (answered.len(), topics.count() as u64);
            clues.push(Clue::NoMatch { nodes, topics, unsearched: all.saturating_sub(topics) });
        }
        if self.interface.is_host_only() && self.seeds.is_empty() {
            clues.push(Clue::HostOnly { alone: is_alone });
        } else if is_alone {
            clues.push(Clue::NoNode { interface: self.interface, seeds: self.seeds });
        }
        clues
    }

    fn publisher(&self, node: &NodeInfo) -> Option<Clue> {
        let is_wanted = |name| self.patterns.iter().any(|pattern| matches(pattern, name));
        let topic = node.topics.iter().find(|topic| is_wanted(&topic.name))?;
        let subscribers = &node.statistics.as_ref()?.subscribers;
        let seat = subscribers.iter().find(|s| s.id == self.id && s.reception != Reception::Absent);
        let (own, other) = (self.transport, node.transport);
        let differ = own != other && own != Transport::Auto && other != Transport::Auto;
        let obstacle = match seat {
            Some(seat) if seat.reception.lacks_multicast() => {
                Obstacle::NoMulticast { falls_back: seat.reception == Reception::Fallback }
            }
            // A quiet lane is not tested, so its publisher cannot know.
            Some(seat)
                if seat.reception == Reception::Multicast && self.unheard.contains(&node.id) =>
            {
                Obstacle::NoMulticast { falls_back: own == Transport::Auto && own == other }
            }
            Some(seat) if seat.lag_packets > 0 => {
                Obstacle::Unconfirmed { packets: seat.lag_packets }
            }
            Some(_) => Obstacle::Idle { published: topic.published },
            None if differ || [own, other].contains(&Transport::Shm) => {
                Obstacle::NoTransport { own, other }
            }
            None => Obstacle::NotJoined,
        };
        let topic = topic.name.clone();
        Some(Clue::Publisher { node: node.id, address: node.address, topic, obstacle })
    }

    /// Those with the most publishers first.
    fn other_domains(&self, heard: &[NodeInfo]) -> impl Iterator<Item = Clue> + use<> {
        let (own, mut domains) = (self.domain, BTreeMap::<u32, (usize, usize)>::new());
        for node in heard.iter().filter(|node| node.domain != own) {
            let (publishers, nodes) = domains.entry(node.domain).or_default();
            *publishers += usize::from(node.publishes);
            *nodes += 1;
        }
        for outsider in self.outsiders.iter().filter(|node| node.domain != own) {
            domains.entry(outsider.domain).or_default().1 += 1;
        }
        let mut domains = Vec::from_iter(domains);
        domains.sort_by_key(|(_, counts)| std::cmp::Reverse(*counts));
        let clue = move |(domain, (_, nodes))| Clue::OtherDomain { domain, nodes, own };
        domains.into_iter().take(MOST).map(clue)
    }
}
