//! Notices: what a person should be told, though no call has failed.
//!
//! The protocol and the runtime around it raise the same type, into one queue for each node.

mod kind;
mod node_name;
mod queue;
mod runtime;
mod wording;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

pub use self::kind::Level;
pub use self::queue::Incident;
pub(crate) use self::queue::NoticeQueue;
pub use self::runtime::*;
pub use self::wording::{foreign_wildcard_text, other_key_text, other_version_text};
use super::stage::Stage;
use crate::base::ids::NodeId;
use crate::base::network::Network;
use crate::base::transport_setting::Transport;

/// Why a publisher went on without a subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeftBehindCause {
    /// It made no progress for `max-stall`.
    Stalled,
    /// Nothing was heard from it for `node-timeout`, or it heard nothing for its own.
    Silent,
    /// It asked for packets that the publisher no longer held.
    Overrun,
    /// Its application took nothing from a full queue for `max-stall`.
    NotPolling,
    /// It was on the publisher's host, and its process ended or gave the publisher up.
    HungUp,
}

/// Something that a person should be told, from `Node::next_notice`.
/// It displays as one sentence with the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// The kernel gave a smaller receive buffer than the setting asks. Credit keeps streams
    /// lossless all the same, but they may be slower.
    #[non_exhaustive]
    ReceiveBufferCapped {
        /// In bytes.
        asked: usize,
        /// In bytes.
        granted: usize,
    },
    /// This node, as a publisher, went on without a subscriber.
    #[non_exhaustive]
    LeftBehind {
        /// The subscribing node.
        subscriber: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is.
        address: SocketAddr,
        /// Why.
        cause: LeftBehindCause,
    },
    /// A publisher went on without this node, which is joining it again.
    #[non_exhaustive]
    Rejoining {
        /// The publishing node.
        publisher: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
    },
    /// A subscription asked for more history of a topic than its publisher has kept, so the
    /// stream starts later than was asked.
    #[non_exhaustive]
    HistoryCutShort {
        /// The publishing node.
        publisher: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// The topic's name.
        topic: String,
        /// How many messages the subscription asked for.
        asked: u64,
        /// How many the publisher had.
        retained: u64,
        /// The number at which the stream starts.
        first: u64,
    },
    /// Stands for further notices of [`HistoryCutShort`](Self::HistoryCutShort) while 16 are
    /// unread. Each stream's start event says where it begins.
    #[non_exhaustive]
    MoreHistoriesCutShort {
        /// The publishing node, for one subscription. While 256 of these notices are unread, the
        /// remaining publishers share one that names none.
        publisher: Option<NodeId>,
        /// How many topics it stands for.
        topics: u64,
    },
    /// One subscriber asks for far more repairs than the others. Told at most twice a minute.
    #[non_exhaustive]
    Crybaby {
        /// The subscribing node.
        subscriber: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is.
        address: SocketAddr,
        /// The packets that it lately asked for, for each hundred that were sent.
        percent: u64,
    },
    /// One subscriber holds back a publisher that the others keep up with. Told at most twice a
    /// minute.
    #[non_exhaustive]
    Laggard {
        /// The subscribing node.
        subscriber: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is.
        address: SocketAddr,
        /// The share of the time, lately, for which the publisher waited for it.
        percent: u64,
    },
    /// The path to a node has a smaller MTU than this node's, so packets that take it are now
    /// smaller. Nothing is lost by that, and they grow again if the path does.
    #[non_exhaustive]
    PacketsShrunk {
        /// The node behind the narrow path. Others may be there too.
        node: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Its address, or the multicast group through which it is reached.
        address: SocketAddr,
        /// The largest IP packet that passes.
        mtu: usize,
    },
    /// A subscriber gets this node's small packets, but none of 576 bytes, which every path must
    /// carry.
    #[non_exhaustive]
    LargePacketsLost {
        /// The subscribing node.
        subscriber: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is.
        address: SocketAddr,
        /// The bytes of the IP packet that does not arrive.
        size: usize,
    },
    /// This node has opened as many lanes as it ever may, some three billion. Its streams go on,
    /// but it takes no new subscription. Told once.
    LanesUsedUp,
    /// This node knows 4,096 others, and ignores further ones until some have gone. Told once.
    TooManyNodes,
    /// This node had no memory for something of another node's, and gave that up.
    #[non_exhaustive]
    OutOfMemory {
        /// Whose it was.
        node: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// What was given up, and the remedy.
        effect: String,
    },
    /// A message that a publish had accepted could not be allocated on the node's thread. Its
    /// subscribers get a loss event, and it counts as `Outcome::discarded`.
    #[non_exhaustive]
    MessageDiscarded {
        /// The message's length.
        size: usize,
    },
    /// One stage took longer than `max-delay`. Told at most once a second for each stage; the
    /// counters have every breach.
    #[non_exhaustive]
    BudgetBreached {
        /// Where the time went.
        stage: Stage,
        /// How long that stage took.
        delay: Duration,
    },
    /// A publisher's multicast does not reach this node, though its unicast does.
    #[non_exhaustive]
    MulticastLost {
        /// The publishing node.
        publisher: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// The group and its port.
        group: SocketAddr,
        /// Whether the stream goes on by unicast. If not, it comes only as repairs.
        falls_back: bool,
    },
    /// The multicast that was lost is heard again.
    #[non_exhaustive]
    MulticastBack {
        /// The publishing node.
        publisher: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// The group and its port.
        group: SocketAddr,
    },
    /// This node's multicast has stopped reaching a subscriber.
    #[non_exhaustive]
    MulticastUnheard {
        /// The subscribing node.
        subscriber: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is.
        address: SocketAddr,
        /// Whether it is now sent its own copies. If not, it gets only repairs.
        falls_back: bool,
    },
    /// One of two networks no longer brings a node's packets, though the other does. At most
    /// eight nodes are named at a time; the counters have them all.
    #[non_exhaustive]
    PathDown {
        /// Which of this node's networks.
        network: Network,
        /// The other node.
        node: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Its address on that network.
        address: SocketAddr,
    },
    /// The path that was down brings packets again.
    #[non_exhaustive]
    PathBack {
        /// Which of this node's networks.
        network: Network,
        /// The other node.
        node: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Its address on that network.
        address: SocketAddr,
    },
    /// One of this node's interfaces is down, has been deleted or has no address.
    #[non_exhaustive]
    InterfaceDown {
        /// Its name.
        name: String,
        /// The node's last address on it; unspecified if it has had none.
        address: IpAddr,
    },
    /// An interface with the node's address is up again, and the node uses it.
    #[non_exhaustive]
    InterfaceBack {
        /// Its name.
        name: String,
        /// The node's address on it.
        address: IpAddr,
    },
    /// This node has its first address on a network, or another one, and its peers follow it there.
    #[non_exhaustive]
    AddressChanged {
        /// The interface's name.
        name: String,
        /// The node's address on it.
        address: IpAddr,
    },
    /// A publisher and a subscriber of its topics cannot agree on a transport, so nothing flows.
    #[non_exhaustive]
    NoTransport {
        /// The other node.
        node: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is.
        address: SocketAddr,
        /// This node's setting.
        own: Transport,
        /// The other node's setting.
        other: Transport,
    },
    /// Shared memory with a node on this host cannot be used.
    #[non_exhaustive]
    NoSharedMemory {
        /// The other node.
        node: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Why.
        error: String,
    },
    /// The TCP connection to a publisher broke or could not be made. Told once for each outage.
    #[non_exhaustive]
    NoConnection {
        /// The publishing node.
        publisher: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is.
        address: SocketAddr,
        /// The system's error.
        error: String,
    },
    /// The kernel would not give this node a subscriber's connection.
    #[non_exhaustive]
    AcceptFailed {
        /// The system's error.
        error: String,
    },
    /// A name in the setting `peer` could not be looked up. Told once for each outage.
    #[non_exhaustive]
    LookupFailed {
        /// The name and its port.
        name: String,
        /// The resolver's error.
        error: String,
    },
    /// Two seconds after opening, a node that has seeds or is on a network knows no other node.
    #[non_exhaustive]
    NoPeerAnswers {
        /// The addresses that are being tried; empty if it only listens for beacons.
        seeds: Vec<SocketAddr>,
    },
    /// No endpoint of the setting `etcd` serves this node. Told once for each outage.
    #[non_exhaustive]
    EtcdUnavailable {
        /// What each endpoint did.
        error: String,
    },
    /// etcd serves this node again.
    EtcdBack,
    /// This node's registration in etcd ran out, so it left every view. It registers again.
    EtcdLeaseExpired,
    /// etcd has been wiped or restored, so the numbers of views go down.
    EtcdRewound,
    /// A record in etcd is not encrypted with this node's key, or is not a record. Told at most
    /// once a minute.
    #[non_exhaustive]
    EtcdRecordRefused {
        /// Its key in etcd.
        key: String,
    },
    /// A node that is registered in etcd has never answered this one. Told once for each.
    #[non_exhaustive]
    NoAnswer {
        /// The other node.
        node: NodeId,
        /// The address that it registered.
        address: SocketAddr,
    },
    /// A node of this domain says that it has another key, or none. That word is not authenticated.
    /// Told once for each key.
    #[non_exhaustive]
    OtherKey {
        /// That node.
        node: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// The id of the key that it encrypts with, or 0 for none.
        key_id: u32,
        /// The same for this node.
        own: u32,
    },
    /// A node of this domain speaks another version of the wire format. That word is not
    /// authenticated. Told once for each version.
    #[non_exhaustive]
    OtherVersion {
        /// That node.
        node: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// Its wire version.
        version: u8,
    },
    /// A publisher's beacons are heard, but it has not answered this node for `node-timeout`. Its
    /// streams end until it does. Told once for each outage.
    #[non_exhaustive]
    Unreachable {
        /// The publishing node.
        publisher: NodeId,
        /// That node's setting `name`, or empty if it is unknown.
        name: String,
        /// Where it is called.
        address: SocketAddr,
    },
    /// Other users can read or change a key file.
    #[non_exhaustive]
    KeyFileExposed {
        /// The file.
        path: PathBuf,
        /// Its permissions.
        mode: u32,
    },
    /// The pattern of a subscription or a responder has a wildcard of NATS, MQTT or AMQP, which is
    /// an ordinary character here. Told of a node's first 16 such patterns.
    #[non_exhaustive]
    ForeignWildcard {
        /// The pattern.
        pattern: String,
        /// The nearest pattern with Fanwire's wildcards.
        suggestion: String,
    },
    /// A feed will not be called again.
    #[non_exhaustive]
    FeedStopped {
        /// Its topic.
        topic: String,
        /// Why.
        error: String,
    },
    /// The kernel would not let this node receive a group.
    #[non_exhaustive]
    JoinFailed {
        /// The group and its port.
        group: SocketAddr,
        /// The system's error.
        error: String,
    },
    /// The kernel would not send a packet. Told once for each outage.
    #[non_exhaustive]
    SendFailed {
        /// Where the packet was going.
        to: SocketAddr,
        /// The system's error.
        error: String,
    },
}

impl Notice {
    pub(crate) fn no_transport(
        node: NodeId,
        address: SocketAddr,
        own: Option<crate::base::config::Transport>,
        other: Option<crate::base::config::Transport>,
    ) -> Self {
        let (own, other) = (Transport::of(own), Transport::of(other));
        Self::NoTransport { node, name: String::new(), address, own, other }
    }
}
