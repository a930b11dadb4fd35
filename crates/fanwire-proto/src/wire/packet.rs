//! The kinds of packet, and their fields (wire format, "Packets").

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use super::frame::Frames;
use super::history::Fetch;
use super::hold::Hold;
use super::list::{CounterValue, List, ListedNode, ListedSubscriber, ListedTopic, Pattern};
use super::membership::{Answer, Inquiry, ListedLane};
use super::path_mtu::{MtuAck, MtuProbe, Segment};
use super::reachability::{PathProbe, StalledSet};
use super::region::Regional;
use crate::base::config::Transport;
use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId, Version};

/// The optional features of this wire version that this release has. No bit is assigned yet.
pub const CAPABILITIES: u64 = 0;

/// A numbered packet of a lane. A repair is the same bytes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data<'a> {
    pub lane: LaneId,
    pub number: u64,
    pub frames: Frames<'a>,
}

/// Tells subscribers how far a lane has been sent, so that they notice a lost last packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub lane: LaneId,
    /// Every packet below this has been sent.
    pub sent: u64,
    /// How many nodes follow the lane's group.
    pub members: u16,
    /// The publisher is waiting for a status.
    pub reply: bool,
    /// Some subscription on the lane does not want all of its topics.
    pub shared: bool,
    /// The lane is held back, and so is a subscriber that could take more.
    pub others_wait: bool,
}

/// A subscriber's acknowledgement and receive window for one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub publisher: NodeId,
    pub session: SessionId,
    /// The last barrier that the subscriber completed.
    pub barrier: BarrierId,
    pub lane: LaneId,
    /// Every packet below this has arrived.
    pub received: u64,
    /// There is room for every packet below this.
    pub credit: u64,
    /// The lane waits for the application or at a barrier, and not for the network.
    pub held: bool,
    /// A subscription that is not passive has lost messages by not being polled.
    pub dropped_as_slow: bool,
    /// The subscriber has skipped packets of this lane that the publisher no longer had for it.
    pub overrun: bool,
    /// A heartbeat came by unicast, and nothing by multicast since the one before.
    pub multicast_suspect: bool,
    /// The lane's group does not reach the subscriber.
    pub multicast_down: bool,
    /// A subscription on the lane has messages waiting in its backlog.
    pub backlogged: bool,
    /// Grows whenever the subscriber needs a sequence snapshot, having skipped packets.
    pub skips: u64,
    pub round_trip: Duration,
}

/// Asks the publisher to send ranges of packets again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nak<'a> {
    pub publisher: NodeId,
    pub session: SessionId,
    pub barrier: BarrierId,
    pub lane: LaneId,
    pub round_trip: Duration,
    pub ranges: List<'a, Range<u64>>,
    /// Every member that caches these packets lacks them, so the whole region probably does.
    pub for_region: bool,
}

/// Answers a NAK that cannot be met, or not yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused {
    pub session: SessionId,
    pub lane: LaneId,
    /// No packet below this is held any more.
    pub gone: u64,
    /// Ask for nothing on this lane for this long. What was asked for is still queued.
    pub pause: Duration,
}

/// One page of a node's patterns, or of the changes to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscribe<'a> {
    pub publisher: NodeId,
    pub challenge: u64,
    pub cookie: u64,
    /// The sender's clock, echoed to measure the round trip.
    pub stamp: u64,
    /// The subscriber has given up every session up to this one.
    pub abandoned: SessionId,
    pub interface: IpAddr,
    /// The subscriber's own setting.
    pub transport: Option<Transport>,
    /// The subscriber has heard the publisher's beacons by multicast.
    pub hears_multicast: bool,
    /// The subscriber could not map a ring, so its lanes are to come over the link.
    pub no_rings: bool,
    /// The subscriber is private to its user, and reads only multicast that is encrypted for that
    /// user.
    pub private: bool,
    /// The optional features that the subscriber has, one for each bit.
    pub capabilities: u64,
    pub version: Version,
    pub page: u16,
    pub pages: u16,
    pub patterns: List<'a, Pattern<'a>>,
    /// If not 0, the pages list only what has changed since this version.
    pub base: Version,
    /// The subscribing node's name; empty until it has a cookie.
    pub name: &'a str,
}

/// Subscribe again with this cookie, which proves that you receive at your address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub challenge: u64,
    pub stamp: u64,
    pub cookie: u64,
}

/// The publisher's answer to a complete Subscribe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Welcome {
    pub challenge: u64,
    pub stamp: u64,
    pub version: Version,
    /// `NONE` in answer to an empty set of patterns, or if there is no transport in common.
    pub session: SessionId,
    /// The largest packet on the publisher's lanes.
    pub datagram: u16,
    /// How long a full queue may hold back a topic that has no limit of its own; `None` for ever.
    pub max_stall: Option<Duration>,
    /// That limit applies only while heartbeats say that other subscribers wait.
    pub waits_for_sole_subscriber: bool,
    /// The publisher has topics that the subscriber wants, but no transport in common with it.
    pub declined: bool,
    /// Those of the subscriber's capabilities that the publisher has too.
    pub capabilities: u64,
}

/// Resets a subscriber: the publisher knows none of its sessions up to `session`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evicted {
    pub subscriber: NodeId,
    pub session: SessionId,
}

/// Announces a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beacon<'a> {
    /// Answer with a beacon of your own.
    pub solicit: bool,
    pub publishes: bool,
    pub subscribes: bool,
    /// The node has closed.
    pub leaving: bool,
    /// The sender does not hear the receiver's multicast, and wants its beacons by unicast.
    pub direct: bool,
    /// `address` was set by a person, and is to be preferred to where packets come from.
    pub advertised: bool,
    /// The port of the node's own socket.
    pub port: u16,
    /// That socket, as the node knows it or advertises it.
    pub address: SocketAddr,
    pub transport: Option<Transport>,
    /// The peer-list digest: the XOR of the ids of the nodes that the sender knows, itself
    /// included.
    pub peer_list: u64,
    /// Grows when the node's topics or patterns change.
    pub version: u64,
    /// A subscriber that is among these is to show that it still reaches the sender.
    pub stalled: StalledSet,
    /// When this grows, every subscriber is to show the same.
    pub rechecks: u64,
    /// 0 for no key.
    pub key_id: u32,
    pub pid: u32,
    pub name: &'a str,
    /// The node's own socket on its second network.
    pub redundant: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListKind {
    Topics,
    Patterns,
    Nodes,
    Statistics,
    Lanes,
}

/// Asks for a list from an index on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query {
    pub list: ListKind,
    pub from: u64,
    /// The query is padded to this many bytes, and the answer is no longer.
    pub size: usize,
}

/// Part of the list that was asked for; the other lists are empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listing<'a> {
    pub list: ListKind,
    pub from: u64,
    pub more: bool,
    pub topics: List<'a, ListedTopic<'a>>,
    pub patterns: List<'a, Pattern<'a>>,
    pub nodes: List<'a, ListedNode>,
    /// The node's own counters. This list and the next are on the wire for statistics only.
    pub values: List<'a, CounterValue>,
    pub subscribers: List<'a, ListedSubscriber<'a>>,
    /// On the wire for the list of lanes only.
    pub lanes: List<'a, ListedLane<'a>>,
}

impl Listing<'_> {
    /// A last page with nothing on it.
    pub fn empty(list: ListKind, from: u64) -> Self {
        Self {
            list,
            from,
            more: false,
            topics: List::EMPTY,
            patterns: List::EMPTY,
            nodes: List::EMPTY,
            values: List::EMPTY,
            subscribers: List::EMPTY,
            lanes: List::EMPTY,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    Data(Data<'a>),
    Heartbeat(Heartbeat),
    Status(Status),
    Nak(Nak<'a>),
    Refused(Refused),
    Regional(Regional<'a>),
    Fetch(Fetch<'a>),
    Hold(Hold<'a>),
    Subscribe(Subscribe<'a>),
    Retry(Retry),
    Welcome(Welcome),
    Evicted(Evicted),
    Beacon(Beacon<'a>),
    PathChallenge(PathProbe),
    PathResponse(PathProbe),
    Inquiry(Inquiry<'a>),
    Answer(Answer<'a>),
    Query(Query),
    Listing(Listing<'a>),
    MtuProbe(MtuProbe),
    MtuAck(MtuAck),
    Segment(Segment<'a>),
}
