//! The key `details` of a check's JSON: what the check measured besides its main value.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use serde::Serialize;

/// Serializes as one flat object, which may be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub(crate) measurements: Option<Measurements>,
    /// For a check of a card: what the driver reported, under `ethtool`'s names.
    #[serde(flatten)]
    pub(crate) card_fields: BTreeMap<String, u64>,
    /// For a check of a card: its name, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) interface: Option<String>,
}

/// Each variant is named for the check that has it. A `rise` is a counter's growth between
/// readings, and is `None` if there was only one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Measurements {
    Interface {
        nodes_by_interface: BTreeMap<String, usize>,
    },
    Domain {
        nodes_by_domain: BTreeMap<u32, usize>,
    },
    Key {
        nodes_by_key: BTreeMap<String, usize>,
    },
    Multicast {
        groups: Vec<Ipv4Addr>,
    },
    SocketBuffer {
        asked: u64,
        needed: Option<u64>,
    },
    UdpDrops {
        received: Option<u64>,
        receive_errors: Option<u64>,
        buffer_overflows: Option<u64>,
        sockets: Vec<DroppingSocket>,
        /// The key is left out if the host does not count drops at all.
        #[serde(skip_serializing_if = "Option::is_none")]
        rise: Option<Option<u64>>,
    },
    BacklogDrops {
        drops_by_cpu: Vec<u64>,
        squeezes: u64,
        rise: Option<u64>,
    },
    NicDrops {
        counters: BTreeMap<String, u64>,
    },
    Coalescing {
        dynamic: bool,
    },
    RpFilter {
        dropped: Option<u64>,
        rise: Option<u64>,
    },
    TcpOutOfOrder {
        out_of_order: Option<u64>,
        received: Option<u64>,
    },
    RealTime {
        sched_rt_runtime_us: Option<u64>,
    },
    /// `unicast-out` and the other three legs of the path test.
    Leg {
        sent: u64,
        lost: u64,
    },
    PathMtu {
        out: u16,
        back: u16,
    },
    RoundTrip {
        min_ns: u64,
        p50_ns: u64,
        max_ns: u64,
    },
    /// `group-flooding`, `group-overlap` and `group-scope`.
    Group {
        group: String,
        ethernet: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct DroppingSocket {
    pub address: SocketAddr,
    pub drops: u64,
    pub rise: Option<u64>,
    pub queued: u64,
    pub program: Option<String>,
    pub pid: Option<u32>,
}
