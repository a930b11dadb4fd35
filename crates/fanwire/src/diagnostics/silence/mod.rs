//! Why a subscription gets nothing.
//!
//! `Node::explain_silence` gathers what the node can see, and [`SilenceAnalysis`] turns that into
//! clues, with no I/O.

mod analysis;
mod near_topics;
mod wildcards;
mod wording;

use std::net::SocketAddr;

use fanwire_proto::NodeId;

pub(crate) use self::analysis::SilenceAnalysis;
pub use self::wildcards::wildcard_hint;
use crate::io::interface_info::InterfaceInfo;
use crate::settings::Transport;

/// The most clues of each sort: about publishers, near names, other domains, and so on.
const MAX_CLUES: usize = 3;

/// One thing that a node has seen, from [`Node::explain_silence`](crate::Node::explain_silence). It
/// displays as one sentence with the remedy, in plain text.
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
