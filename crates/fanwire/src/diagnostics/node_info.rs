//! What one node can learn of another.

use std::net::SocketAddr;

use fanwire_proto::{Lists, NodeId, Peer, Statistics, SurveyedLane, SurveyedTopic};

use crate::settings::Transport;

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
    /// The id of the key that it encrypts with, or 0 for none.
    pub key_id: u32,
    /// Whether it has a topic, which is known even if the topics are not.
    pub publishes: bool,
    /// Its setting `transport`.
    pub transport: Transport,
    /// What it publishes.
    pub topics: Vec<TopicInfo>,
    /// What it subscribes to.
    pub patterns: Vec<String>,
    /// Its data lanes. From [`Node::survey`](crate::Node::survey) only.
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

/// One of a publisher's data lanes, with the subscribers that are sent its packets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionInfo {
    /// The lane's number, which its publisher never uses again.
    pub lane: u32,
    /// Where it is multicast; `None` if every subscriber is sent copies of its own, or reads a
    /// ring.
    pub group: Option<SocketAddr>,
    /// Whether it is a ring in shared memory.
    pub shared_memory: bool,
    /// The subscribing nodes, in order of id.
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
