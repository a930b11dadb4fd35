//! Descriptions of this node's interface, of other nodes, and of how a close went.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use fanwire_proto::{Lists, NodeId, Peer, Statistics, SurveyedLane, SurveyedTopic};
use fanwire_sys::Interface;

use crate::Transport;

/// The network interface that a node uses. It displays as `eth0 (10.77.0.1)`.
#[derive(Clone, Debug)]
pub struct InterfaceInfo(pub(crate) Interface);

impl InterfaceInfo {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The node's address on it, which is unspecified until it has had one.
    pub fn address(&self) -> IpAddr {
        self.0.address.into()
    }

    /// Whether it is loopback, so that nothing leaves this host.
    pub fn is_host_only(&self) -> bool {
        self.0.loopback
    }
}

impl fmt::Display for InterfaceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.has_address() {
            true => write!(f, "{} ({})", self.0.name, self.0.address),
            false => write!(f, "{} (no address yet)", self.0.name),
        }
    }
}

/// The interface that a node uses now. Its earlier ones stay, as the application may have borrowed
/// them.
#[derive(Debug)]
pub(crate) struct CurrentInterface {
    first: Link,
    current: AtomicUsize,
}

#[derive(Debug)]
struct Link {
    info: InterfaceInfo,
    next: OnceLock<Box<Link>>,
}

impl Link {
    fn new(interface: &Interface) -> Self {
        Self { info: InterfaceInfo(interface.clone()), next: OnceLock::new() }
    }
}

impl CurrentInterface {
    pub fn new(interface: &Interface) -> Self {
        Self { first: Link::new(interface), current: AtomicUsize::new(0) }
    }

    pub fn get(&self) -> &InterfaceInfo {
        let mut links = std::iter::successors(Some(&self.first), |link| Some(link.next.get()?));
        &links.nth(self.current.load(Ordering::Acquire)).unwrap_or(&self.first).info
    }

    /// Only a name and an address that are new take more memory.
    pub fn set(&self, new: &Interface) {
        let (mut link, mut index) = (&self.first, 0);
        while (link.info.name(), link.info.0.address) != (&new.name, new.address) {
            (link, index) = (link.next.get_or_init(|| Box::new(Link::new(new))), index + 1);
        }
        self.current.store(index, Ordering::Release);
    }
}

/// Another node. Its texts come from the network, so escape them before showing them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its id, which events give as their source.
    pub id: NodeId,
    /// Its own socket.
    pub address: SocketAddr,
    /// Its domain, which may differ from this node's.
    pub domain: u32,
    /// `program@host`.
    pub name: String,
    /// Its process.
    pub pid: u32,
    /// The id of the key that it seals with, or 0 for none.
    pub key_id: u32,
    /// Whether it has a topic, which is known even if the topics are not.
    pub publishes: bool,
    /// Its setting `transport`.
    pub transport: Transport,
    /// What it publishes.
    pub topics: Vec<TopicInfo>,
    /// What it subscribes to.
    pub patterns: Vec<String>,
    /// Its shared lanes. From [`Node::survey`](crate::Node::survey) only.
    pub regions: Vec<RegionInfo>,
    /// Whether the lists were fetched whole. A node of another domain is never asked.
    pub complete: bool,
    /// From [`Node::sample`](crate::Node::sample) only, and only if it answered.
    pub statistics: Option<Statistics>,
}

/// A topic, as its publisher describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicInfo {
    /// Its name.
    pub name: String,
    /// The messages so far.
    pub published: u64,
    /// The first two dozen of the nodes that receive it.
    pub subscribers: Vec<NodeId>,
    /// How many nodes receive it.
    pub subscriber_count: u32,
    /// Where it is multicast; `None` while nobody receives it.
    pub group: Option<SocketAddr>,
}

/// One of a publisher's shared lanes: the subscribers that are sent the same packets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionInfo {
    /// The lane's number, which its publisher never uses again.
    pub lane: u32,
    /// Where it is multicast; `None` if every member has copies of its own, or reads a ring.
    pub group: Option<SocketAddr>,
    /// Whether it is a ring in shared memory.
    pub shared_memory: bool,
    /// In order of id.
    pub members: Vec<NodeId>,
}

impl NodeInfo {
    pub(crate) fn new(peer: &Peer, lists: Lists) -> Self {
        let topic = |topic: SurveyedTopic| TopicInfo {
            name: topic.name,
            published: topic.published,
            subscribers: topic.subscribers,
            subscriber_count: topic.subscriber_count,
            group: topic.group,
        };
        let region = |lane: SurveyedLane| RegionInfo {
            lane: lane.id.0,
            group: lane.group,
            shared_memory: lane.ring,
            members: lane.members,
        };
        Self {
            id: peer.id,
            address: peer.address,
            domain: peer.domain,
            name: peer.name.clone(),
            pid: peer.pid,
            key_id: peer.key_id,
            publishes: peer.publishes,
            transport: Transport::of(peer.transport),
            topics: lists.topics.into_iter().map(topic).collect(),
            patterns: lists.patterns,
            regions: lists.lanes.into_iter().map(region).collect(),
            complete: lists.complete,
            statistics: lists.statistics,
        }
    }
}

/// What a closed node knows of how its messages fared. Passive subscribers are not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The times that a subscriber was left behind.
    pub left_behind: u64,
    /// The subscribing nodes that had not confirmed everything when the node stopped.
    pub unconfirmed: Vec<NodeId>,
    /// Messages that were accepted but still had no number when their feed was dropped, or when
    /// the time for closing ran out. In the second case the streams ended as aborted.
    /// Messages that the node's thread could not allocate count too.
    pub discarded: u64,
}

impl Outcome {
    /// Whether every subscriber has everything that it was owed.
    pub fn is_complete(&self) -> bool {
        *self == Self::default()
    }
}
