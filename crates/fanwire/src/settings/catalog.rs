//! The table of settings. An entry gives a setting its field, default, method, flag, variable
//! and key in the file.

use std::collections::BTreeMap;
use std::net::{SocketAddr, SocketAddrV4};
use std::path::PathBuf;
use std::time::Duration;

use fanwire_proto::limits::MAX_LANES;
use fanwire_proto::{GroupRange, Keys};

use super::error::SettingSource;
use super::kinds::addresses::{AdvertisedAddress, Endpoints, ListenAddress, Peers};
use super::kinds::choices::{Batching, Pace, Reactor, Repair, TRANSPORTS, TrafficClass, Transport};
use super::kinds::files::{KeyFiles, PemFile};
use super::kinds::node_names::{NamePatterns, NodeName};
use super::kinds::scheduling::{Idle, IdleStrategies, Priorities, Priority};
use super::kinds::{
    BitRate, Count, Groups, Integer, InterfaceSpec, Kind, MAX_STALL, OneOf, Percentage, SizeRange,
    Switch, TimeRange, Ttl, YEAR, or_auto, or_never, or_none,
};
use super::sections::Sections;

/// Which side of a node a setting affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Every node.
    Node,
    /// A node that publishes.
    Publisher,
    /// A node that subscribes.
    Subscriber,
}

/// The description of one setting, from [`Settings::catalog`].
#[derive(Debug)]
pub struct SettingInfo {
    /// The name, with hyphens: `max-stall`.
    pub name: &'static str,
    /// What stands for the value in a usage line: `TIME`.
    pub value_name: &'static str,
    /// What the setting does.
    pub help: &'static str,
    /// The default, in a form that [`Settings::set`] takes.
    pub default: &'static str,
    /// Which side of a node it affects.
    pub scope: Scope,
    pub(super) parse: fn(&mut Settings, &str) -> Result<(), String>,
    pub(super) check: fn(&Settings) -> Result<(), String>,
    pub(super) show: fn(&Settings) -> Option<String>,
    #[cfg(test)]
    pub(super) accepts: fn() -> String,
}

macro_rules! settings {
    ($(
        $scope:ident $name:literal $value_name:literal = $default:literal,
        $field:ident: $type:ty = $kind:expr, $(fn($argument:ty),)?
        $help:literal;
    )*) => {
        /// How a node is set up.
        ///
        /// ```
        /// use std::time::Duration;
        ///
        /// let settings = fanwire::Settings::new()
        ///     .domain(3)
        ///     .linger(Duration::from_secs(1))
        ///     .set("receive-buffer", "8MiB")?;
        /// assert_eq!(settings.get("linger")?.as_deref(), Some("1s"));
        /// # Ok::<(), fanwire::SettingError>(())
        /// ```
        ///
        /// Values given to the typed methods are checked when the node opens.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $(pub(crate) $field: $type,)*
            /// What `key-file` holds. It is read once, as the node opens.
            pub(crate) keys: Option<Keys>,
            /// The file's `[[topic]]` sections.
            pub(super) sections: Sections,
            /// Set by [`wait_for_sole_subscriber`](Self::wait_for_sole_subscriber).
            pub(crate) waits_for_sole_subscriber: bool,
            pub(super) given: BTreeMap<&'static str, SettingSource>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Settings {
                    $($field: $kind.parse($default).expect("the table's defaults are valid"),)*
                    keys: None,
                    sections: Sections::default(),
                    waits_for_sole_subscriber: false,
                    given: BTreeMap::new(),
                }
            }
        }

        impl Settings {
            $($(
                #[doc = concat!($help, ". The default is `", $default, "`.")]
                #[must_use]
                pub fn $field(mut self, $field: $argument) -> Settings {
                    self.$field = $field.into();
                    self.given.insert($name, SettingSource::Call);
                    self
                }
            )?)*
        }

        pub(super) const CATALOG: &[SettingInfo] = &[$(SettingInfo {
            name: $name,
            value_name: $value_name,
            help: $help,
            default: $default,
            scope: Scope::$scope,
            parse: |settings, text| {
                let value: $type = $kind.parse(text)?;
                $kind.check(&value)?;
                settings.$field = value;
                Ok(())
            },
            check: |settings| $kind.check(&settings.$field),
            show: |settings| $kind.show(&settings.$field),
            #[cfg(test)]
            accepts: || $kind.accepts(),
        }),*];
    };
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

// An entry has three lines:
//
//     Scope "name" "VALUE IN A USAGE LINE" = "default",
//     field: Type = kind, fn(Argument),
//     "Help";
//
// The scope decides which commands get the flag. The kind, from `kinds`, parses, checks and shows
// the value. `fn(Argument),` is optional, and adds a method of `Settings` with the field's name.
settings! {
    Node "interface" "NAME|IP|CIDR" = "none",
    interface: Option<String> = InterfaceSpec,
    "The network to use; with none, the route to a peer or to etcd, or else only this user on this host";

    Node "redundant-interface" "NAME|IP|CIDR" = "none",
    redundant_interface: Option<String> = InterfaceSpec,
    "A second network: everything is sent on both, and the first copy is delivered";

    Node "peer" "HOST:PORT" = "none",
    peers: Vec<String> = Peers,
    "Nodes through which to find the rest where there is no multicast; one live one is enough";

    Node "etcd" "URL[,URL]" = "none",
    etcd: Vec<String> = Endpoints,
    "Keep membership in this etcd cluster in place of beacons, so that all nodes see the same views";

    Node "etcd-ca" "FILE" = "none",
    etcd_ca: Option<std::path::PathBuf> = PemFile, fn(std::path::PathBuf),
    "The certificate of the authority that signed etcd's; with none, the public authorities";

    Node "etcd-cert" "FILE" = "none",
    etcd_cert: Option<std::path::PathBuf> = PemFile, fn(std::path::PathBuf),
    "The client certificate to show to etcd";

    Node "etcd-key" "FILE" = "none",
    etcd_key: Option<std::path::PathBuf> = PemFile, fn(std::path::PathBuf),
    "The private key of that certificate";

    Node "advertise" "IP[:PORT]" = "none",
    advertise: Option<SocketAddrV4> = AdvertisedAddress, fn(SocketAddrV4),
    "Where other nodes are to reach this one, if not at the address that its packets come from";

    Node "domain" "N" = "0",
    domain: u32 = Integer(0..=u32::MAX), fn(u32),
    "Nodes of different domains never exchange messages";

    Node "name" "NAME" = "auto",
    name: Option<String> = or_auto(NodeName),
    "What ls, top, metrics, notices and a publisher's paced-by call this node; auto is program@host";

    Node "key-file" "FILE" = "none",
    key_files: Vec<PathBuf> = KeyFiles,
    "Encrypt and authenticate everything with this key from `fanwire keygen`; a second one is accepted too, for rotation";

    Node "port" "N" = "0",
    port: u16 = Integer(0..=u16::MAX), fn(u16),
    "This node's own port, UDP and TCP, which a seed needs fixed; 0 takes any free one";

    Node "groups" "CIDR" = "239.192.0.0/14",
    groups: GroupRange = Groups,
    "The multicast addresses to draw from; beacons use the first, so all nodes need the same";

    Node "beacon-port" "N" = "7640",
    beacon_port: u16 = Integer(1..=u16::MAX), fn(u16),
    "The UDP port on which nodes find each other; all nodes need the same";

    Node "data-port" "N" = "7641",
    data_port: u16 = Integer(1..=u16::MAX), fn(u16),
    "The UDP port for multicast data; it must differ from the beacon port";

    Node "ttl" "N" = "16",
    ttl: u8 = Ttl, fn(u8),
    "The time to live of multicast packets; 1 keeps them within the subnet";

    Node "mtu" "N" = "auto",
    mtu: Option<u16> = or_auto(Integer(576..=u16::MAX)), fn(u16),
    "The largest IP packet to send, where the path carries it; auto is the interface's MTU, at most 1500";

    Node "transport" "auto|multicast|unicast|tcp|shm" = "auto",
    transport: Transport = OneOf(TRANSPORTS), fn(Transport),
    "How messages travel; auto takes the other side's choice, or else the best for each subscriber";

    Node "tcp-buffer" "SIZE|auto" = "128KiB",
    tcp_buffer: Option<usize> = or_auto(SizeRange(4 * KIB..=GIB)), fn(impl Into<Option<usize>>),
    "The kernel's buffers for each TCP connection; more adds delay, but a long path needs it";

    Node "tcp-nodelay" "true|false" = "true",
    tcp_nodelay: bool = Switch, fn(bool),
    "Whether small TCP segments leave at once, without Nagle's algorithm";

    Node "reactor" "thread|caller" = "thread",
    reactor: Reactor = OneOf(Reactor::CHOICES), fn(Reactor),
    "Whether the node runs on its own thread or inside the application's calls";

    Node "cpu" "N" = "auto",
    cpu: Option<usize> = or_auto(Integer(0..=1023usize)), fn(impl Into<Option<usize>>),
    "The core for the node's own thread; auto leaves that to the kernel";

    Node "priority" "normal|raised[:N]|real-time[:N]" = "normal",
    priority: Priority = Priorities, fn(Priority),
    "How urgently the node's own thread runs: raised is a nice value of -N and real-time is SCHED_FIFO; N is 10 unless given";

    Node "idle" "sleep|spin|yield|spin:TIME" = "sleep",
    idle: Idle = IdleStrategies, fn(Idle),
    "What the node and a waiting subscriber do between messages; spin:TIME spins for that long and then sleeps";

    Node "batching" "offload|mmsg|none" = "offload",
    batching: Batching = OneOf(Batching::CHOICES), fn(Batching),
    "The most that the socket path may batch; it falls back when the kernel refuses";

    Node "receive-buffer" "SIZE" = "4MiB",
    receive_buffer: usize = SizeRange(64 * KIB..=GIB), fn(usize),
    "The socket buffer to ask for; the kernel caps it at net.core.rmem_max";

    Node "memory" "SIZE" = "512MiB",
    memory: usize = SizeRange(4 * MIB..=usize::MAX), fn(usize),
    "The most to hold in packets, streams and all else that other nodes cause, taken only as needed";

    Node "backlog" "SIZE" = "64MiB",
    backlog: usize = SizeRange(0..=usize::MAX), fn(usize),
    "The most to keep for subscribers that have stopped, so that the others go on; at most a quarter of memory";

    Node "node-timeout" "TIME" = "5s",
    node_timeout: Duration = TimeRange(Duration::from_millis(50)..=YEAR), fn(Duration),
    "Declare a node gone after it has been silent for this long";

    Node "inject-loss" "PERCENT" = "0%",
    inject_loss: f64 = Percentage, fn(f64),
    "Drop this share of received datagrams, for tests; auto then shares no memory (in Rust, 0.02 is 2%)";

    Node "max-delay" "TIME|never" = "never",
    max_delay: Option<Duration> = or_never(TimeRange(Duration::from_micros(1)..=YEAR)),
    fn(impl Into<Option<Duration>>),
    "The latency budget: give up on a gap after this long, and report any stage that takes longer";

    Node "metrics" "ADDR:PORT" = "none",
    metrics: Option<SocketAddr> = ListenAddress, fn(impl Into<Option<SocketAddr>>),
    "Serve Prometheus metrics at /metrics, to anyone who can reach this address; port 0 takes any free one";

    Publisher "pace" "slowest|fastest|source" = "slowest",
    pace: Pace = OneOf(Pace::CHOICES), fn(Pace),
    "Who may hold the publisher back: the slowest subscriber, the fastest, or nobody";

    Publisher "max-stall" "TIME|never" = "10s",
    max_stall: Option<Duration> = MAX_STALL, fn(impl Into<Option<Duration>>),
    "Leave behind a subscriber that holds the publisher back without progress for this long";

    Publisher "data-limit" "RATE|none" = "none",
    data_limit: Option<u64> = or_none(BitRate), fn(impl Into<Option<u64>>),
    "The most bandwidth for new data, over all topics (in Rust, bits a second)";

    Publisher "traffic-class" "urgent|normal|bulk" = "normal",
    traffic_class: TrafficClass = OneOf(TrafficClass::CHOICES), fn(TrafficClass),
    "Which of the node's topics are sent first when they compete";

    Publisher "paced-by" "NAME[,NAME]" = "*",
    paced_by: Vec<String> = NamePatterns,
    "The nodes that may hold the publisher back, by name; any other loses what it cannot keep up with";

    Publisher "repair" "sender|peers" = "sender",
    repair: Repair = OneOf(Repair::CHOICES), fn(Repair),
    "Who repairs loss: the publisher, or the subscribers of each region among themselves";

    Publisher "replicas" "N" = "5",
    replicas: u16 = Integer(1..=1000u16), fn(u16),
    "With repair by peers, about how many subscribers cache each packet";

    Publisher "token-interval" "TIME" = "10ms",
    token_interval: Duration = TimeRange(Duration::from_micros(100)..=Duration::from_secs(1)), fn(Duration),
    "With repair by peers, the longest time between a region's tokens while messages flow";

    Node "repair-limit" "RATE" = "200Mbit",
    repair_limit: u64 = BitRate, fn(u64),
    "The most bandwidth for the repairs that this node sends, shared fairly among subscribers (in Rust, bits a second)";

    Publisher "min-batch" "SIZE" = "0",
    min_batch: usize = SizeRange(0..=64 * KIB), fn(usize),
    "Hold messages until this much is waiting on their lane; 0 batches only what already is";

    Publisher "max-batch-delay" "TIME" = "200us",
    max_batch_delay: Duration = TimeRange(Duration::from_micros(1)..=Duration::from_secs(10)), fn(Duration),
    "The longest that min-batch may hold a message";

    Publisher "retain" "N" = "0",
    retain: u64 = Count, fn(u64),
    "Keep the last N messages of each topic for late subscribers; 1 is a last-value cache";

    Publisher "retain-bytes" "SIZE" = "64MiB",
    retain_bytes: usize = SizeRange(KIB..=usize::MAX), fn(usize),
    "The most to retain over all topics; the topic that holds the most gives way first";

    Publisher "history-limit" "RATE" = "200Mbit",
    history_limit: u64 = BitRate, fn(u64),
    "The most bandwidth for retained messages, shared fairly among late subscribers (in Rust, bits a second)";

    Publisher "linger" "TIME" = "5s",
    linger: Duration = TimeRange(Duration::ZERO..=YEAR), fn(Duration),
    "How long a closing node waits for its subscribers to confirm everything, and with retain for late ones";

    Publisher "discovery-hold" "TIME" = "20ms",
    discovery_hold: Duration = TimeRange(Duration::ZERO..=Duration::from_secs(10)), fn(Duration),
    "How long a new publishing node holds its first messages, so that running subscribers can join";

    Publisher "max-lanes" "N" = "32",
    max_lanes: usize = Integer(1..=MAX_LANES), fn(usize),
    "The most packet streams for the topics of one policy; beyond it, subscriptions that want different topics share one";

    Subscriber "history" "N" = "0",
    history: u64 = Count, fn(u64),
    "Begin each subscription with up to N of the messages that a publisher retains of each topic";

    Subscriber "queue" "SIZE" = "1MiB",
    queue: usize = SizeRange(64 * KIB..=GIB), fn(usize),
    "The size of each subscription's queue of undelivered messages";
}
