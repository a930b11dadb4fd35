//! The settings of the protocol, which the caller has already checked.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::groups::GroupRange;
use super::keys::Keys;
use super::policy::{FlowPolicy, Pace, TopicPolicy, TrafficClass};

/// Who repairs loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    Sender,
    Peers,
}

/// How messages travel. Where it is optional, `None` is `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Multicast = 1,
    Unicast = 2,
    Tcp = 3,
    Shm = 4,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Multicast => "multicast",
            Self::Unicast => "unicast",
            Self::Tcp => "tcp",
            Self::Shm => "shm",
        })
    }
}

/// What a publisher has counted before it starts. It lets a test reach the numbers of one that has
/// run for months.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InitialSequence {
    /// Its barriers, and the packets and views of each data lane.
    pub packets: u64,
    /// The messages of each topic. Nothing may be retained then.
    pub messages: u64,
    pub lanes: u32,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub domain: u32,
    /// Shown to people by other nodes; cut to 64 bytes.
    pub name: String,
    pub pid: u32,
    /// The address of the interface that this node multicasts on; unspecified while that has none.
    pub interface: IpAddr,
    /// The node's address on a second network, where it has the same port.
    pub redundant: Option<IpAddr>,
    /// Only nodes of the same user reach this node. The caller enforces that.
    pub private: bool,
    /// The port of this node's own unicast socket.
    pub port: u16,
    /// Where others are to reach this node, if not where its packets come from.
    pub advertise: Option<SocketAddr>,
    pub transport: Option<Transport>,
    /// With `auto`, nodes on this host are reached through shared memory.
    pub shares_memory: bool,
    pub groups: GroupRange,
    pub data_port: u16,
    /// With these, every packet is encrypted, and nothing else is accepted.
    pub keys: Option<Keys>,
    /// The largest UDP payload that this node sends.
    pub datagram: usize,
    /// The bytes that the kernel will charge to a receiving socket before it drops.
    pub socket_buffer: usize,
    /// The node's whole memory budget, in bytes. `node/memory.rs` divides it.
    pub memory: usize,
    pub node_timeout: Duration,
    /// These four and `retain` are the policy of a topic that has none of its own.
    pub pace: Pace,
    pub max_stall: Option<Duration>,
    pub traffic_class: TrafficClass,
    pub paced_by: Vec<String>,
    /// A live subscriber is left behind after `max_stall` only if that frees another subscriber.
    pub waits_for_sole_subscriber: bool,
    /// The most bytes that are kept for subscribers that have stopped. At most a quarter of
    /// `memory` is used.
    pub backlog: usize,
    /// In bits a second, over all topics.
    pub data_limit: Option<u64>,
    /// In bits a second.
    pub repair_limit: u64,
    /// A lane's messages wait for this many bytes, but no longer than `max_batch_delay`.
    pub min_batch: usize,
    pub max_batch_delay: Duration,
    /// A stage that takes longer is reported.
    pub max_delay: Option<Duration>,
    /// The most messages of each topic, and bytes of all, that are kept for late subscriptions.
    pub retain: u64,
    pub retain_bytes: usize,
    /// In bits a second.
    pub history_limit: u64,
    pub linger: Duration,
    pub discovery_hold: Duration,
    pub max_lanes: usize,
    /// The most topics that one barrier goes through, which bounds the time that a join takes from
    /// the other subscribers. It also scales how large a plan is made afresh for one new topic.
    pub topics_per_barrier: usize,
    pub repair: Repair,
    /// Under `repair = peers`: about how many members cache each packet, and the longest time
    /// between two tokens.
    pub replicas: u16,
    pub token_interval: Duration,
    pub initial_sequence: InitialSequence,
}

impl Config {
    /// The policy of a topic that has none of its own.
    pub fn topic_policy(&self) -> TopicPolicy {
        let (pace, class, paced_by) = (self.pace, self.traffic_class, self.paced_by.clone());
        let flow = FlowPolicy { pace, data_limit: None, class, paced_by };
        TopicPolicy { flow, max_stall: self.max_stall, retain: self.retain }
    }

    /// The most bytes that are kept for all the subscribers that have stopped.
    pub(crate) fn total_backlog(&self) -> usize {
        self.backlog.min(self.memory / 4)
    }

    /// The time between a node's beacons, once it has settled.
    pub(crate) fn beacon_interval(&self) -> Duration {
        (self.node_timeout / 5).min(Duration::from_secs(1))
    }

    /// The furthest that one network may lag behind the other, and so the longest wait for a copy.
    pub(crate) fn max_skew(&self) -> Duration {
        (self.node_timeout / 16).min(Duration::from_millis(100))
    }

    /// The most bytes that encryption adds to a packet.
    pub(crate) fn key_overhead(&self) -> usize {
        self.keys.as_ref().map_or(0, |_| Keys::OVERHEAD)
    }

    /// The id of the key that encrypts; 0 for none.
    pub fn key_id(&self) -> u32 {
        self.keys.as_ref().map_or(0, Keys::id)
    }
}

impl Default for Config {
    /// A node on a stock kernel and an Ethernet.
    fn default() -> Self {
        Self {
            domain: 0,
            name: String::new(),
            pid: 0,
            interface: Ipv4Addr::LOCALHOST.into(),
            redundant: None,
            private: false,
            port: 0,
            advertise: None,
            transport: None,
            shares_memory: true,
            groups: GroupRange::default(),
            data_port: 7641,
            keys: None,
            datagram: 1472,
            socket_buffer: 425_984,
            memory: 512 << 20,
            node_timeout: Duration::from_secs(5),
            pace: Pace::Slowest,
            max_stall: Some(Duration::from_secs(10)),
            traffic_class: TrafficClass::Normal,
            paced_by: Vec::new(),
            waits_for_sole_subscriber: false,
            backlog: 64 << 20,
            data_limit: None,
            repair_limit: 200_000_000,
            min_batch: 0,
            max_batch_delay: Duration::from_micros(200),
            max_delay: None,
            retain: 0,
            retain_bytes: 64 << 20,
            history_limit: 200_000_000,
            linger: Duration::from_secs(5),
            discovery_hold: Duration::from_millis(20),
            max_lanes: 32,
            topics_per_barrier: 2048,
            repair: Repair::Sender,
            replicas: 5,
            token_interval: Duration::from_millis(10),
            initial_sequence: InitialSequence::default(),
        }
    }
}
