//! What a node records for people: counts, and incidents.

pub(crate) mod counters;
pub(crate) mod short_histories;
pub(crate) mod stage;
pub(crate) mod statistics;
pub(crate) mod subscriber_stats;

use std::collections::VecDeque;
use std::mem::{Discriminant, discriminant};
use std::net::SocketAddr;
use std::time::Duration;

use self::counters::Counters;
use self::short_histories::ShortHistories;
use self::stage::Stage;
use self::subscriber_stats::SubscriberStatsTable;
use crate::base::budget::Shortage;
use crate::base::config::Transport;
use crate::base::ids::NodeId;
use crate::base::network::Network;
use crate::base::time::Time;
use crate::pipeline::path_mtu::MtuChecks;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incident {
    /// This node, as a publisher, went on without a subscriber.
    LeftBehind {
        subscriber: NodeId,
        address: SocketAddr,
        cause: LeftBehindCause,
    },
    /// A publisher went on without this node, which is joining it again.
    Rejoining {
        publisher: NodeId,
    },
    /// A subscription asked for more history than the publisher has kept of what it published.
    HistoryCutShort {
        publisher: NodeId,
        topic: String,
        asked: u64,
        retained: u64,
        first: u64,
    },
    /// The same holds for this many further topics, of one publisher or else of several.
    MoreHistoriesCutShort {
        publisher: Option<NodeId>,
        topics: u64,
    },
    /// A subscriber asks for this many repairs for each hundred packets, far more than the others.
    Crybaby {
        subscriber: NodeId,
        address: SocketAddr,
        percent: u64,
    },
    /// One subscriber holds the publisher back for this share of the time.
    Laggard {
        subscriber: NodeId,
        address: SocketAddr,
        percent: u64,
    },
    /// The path to a node, or to it as a member of the group at `address`, carries IP packets of
    /// no more than `mtu` bytes.
    PacketsShrunk {
        node: NodeId,
        address: SocketAddr,
        mtu: usize,
    },
    /// A node answers small probes, but none of the least size that a path must carry. The size is
    /// that of the IP packet.
    LargePacketsLost {
        subscriber: NodeId,
        address: SocketAddr,
        size: usize,
    },
    /// This node has opened as many lanes as it ever may, and has turned a subscription away.
    LanesUsedUp,
    /// This node knows as many others as it may, and has ignored one more.
    TooManyNodes,
    /// This node had no memory for something of another node's.
    OutOfMemory {
        node: NodeId,
        shortage: Shortage,
    },
    /// A stage took longer than the latency budget.
    Breach {
        stage: Stage,
        delay: Duration,
    },
    /// A publisher's multicast does not reach this node, though its unicast does.
    MulticastLost {
        publisher: NodeId,
        group: SocketAddr,
        falls_back: bool,
    },
    MulticastBack {
        publisher: NodeId,
        group: SocketAddr,
    },
    /// This node's multicast does not reach a subscriber.
    MulticastUnheard {
        subscriber: NodeId,
        address: SocketAddr,
        falls_back: bool,
    },
    /// A node's packets come on the other network, and no longer on this one.
    PathDown {
        network: Network,
        node: NodeId,
        address: SocketAddr,
    },
    PathBack {
        network: Network,
        node: NodeId,
        address: SocketAddr,
    },
    /// A publisher and a subscriber of its topics have no transport in common. Both report it.
    NoTransport {
        node: NodeId,
        address: SocketAddr,
        own: Option<Transport>,
        other: Option<Transport>,
    },
    /// Shared memory with a node on this host cannot be used.
    NoSharedMemory {
        node: NodeId,
        error: String,
    },
    /// A node that the membership service lists has never answered.
    NoAnswer {
        node: NodeId,
        address: SocketAddr,
    },
    /// A node of this domain says that it has another key. An id of 0 stands for no key.
    OtherKey {
        node: NodeId,
        address: SocketAddr,
        key_id: u32,
        own: u32,
    },
    /// A node of this domain speaks another version of the wire format.
    OtherVersion {
        node: NodeId,
        address: SocketAddr,
        version: u8,
    },
    /// A publisher's beacons are heard, but it has not answered for `node-timeout`.
    Unreachable {
        publisher: NodeId,
        address: SocketAddr,
    },
    /// A publisher's TCP port does not answer, or the connection broke.
    NoConnection {
        publisher: NodeId,
        address: SocketAddr,
        error: String,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Telemetry {
    pub counters: Counters,
    pub subscriber_stats: SubscriberStatsTable,
    pub mtu_checks: MtuChecks,
    pub short_histories: ShortHistories,
    /// A stage that takes this long is in breach.
    pub budget: Option<Duration>,
    incidents: VecDeque<Incident>,
    /// When each stage's next breach may be reported.
    quiet_until: [Time; Stage::COUNT],
    /// The last shortage that was reported, and when the same may be reported again.
    last_shortage: Option<(Discriminant<Shortage>, Time)>,
}

impl Telemetry {
    /// The newest incidents are kept until they are read.
    const KEPT: usize = 256;

    pub fn new(budget: Option<Duration>) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn report(&mut self, incident: Incident) {
        if self.incidents.len() == Self::KEPT {
            self.incidents.pop_front();
        }
        self.incidents.push_back(incident);
    }

    /// Reports a kind of shortage at most once a second.
    #[cold]
    pub fn report_shortage(&mut self, now: Time, node: NodeId, shortage: Shortage) {
        let kind = discriminant(&shortage);
        if self.last_shortage.is_none_or(|(last, until)| last != kind || now >= until) {
            self.last_shortage = Some((kind, now + Duration::from_secs(1)));
            self.report(Incident::OutOfMemory { node, shortage });
        }
    }

    #[inline]
    pub fn delay(&mut self, now: Time, stage: Stage, delay: Duration) {
        let breach = self.budget.is_some_and(|budget| delay >= budget);
        self.delays(now, stage, delay, breach.into());
    }

    /// Notes the longest of several delays, and how many of them were breaches.
    #[inline]
    pub fn delays(&mut self, now: Time, stage: Stage, delay: Duration, breaches: u64) {
        let (longest, total) = stage.counters(&mut self.counters);
        *longest = (*longest).max(delay.as_nanos() as u64);
        *total += breaches;
        if breaches > 0 && now >= self.quiet_until[stage as usize] {
            self.quiet_until[stage as usize] = now + Duration::from_secs(1);
            self.report(Incident::Breach { stage, delay });
        }
    }

    /// Names the subscriber that has lately stood out, if one has.
    pub fn review(&mut self, now: Time) {
        if let Some(incident) = self.subscriber_stats.review(now, self.counters.data_packets_sent) {
            self.report(incident);
        }
    }

    pub fn charge(&mut self, now: Time, subscriber: NodeId, asked: u64, held: Duration) {
        self.subscriber_stats.charge(now, self.counters.data_packets_sent, subscriber, asked, held);
    }

    pub fn next_incident(&mut self) -> Option<Incident> {
        self.incidents.pop_front().or_else(|| self.short_histories.next_incident())
    }
}
