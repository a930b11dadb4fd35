//! The parts of JSON records that describe a node, in `ls`, `top` and `--stats`.

use std::net::SocketAddr;

use fanwire::{NodeInfo, SubscriberStats};
use serde::Serialize;

use crate::common::json::nanos;

#[derive(Serialize)]
pub struct NodeIdentity<'a> {
    id: String,
    name: &'a str,
    pid: u32,
    address: SocketAddr,
    domain: u32,
}

impl<'a> From<&'a NodeInfo> for NodeIdentity<'a> {
    fn from(node: &'a NodeInfo) -> Self {
        let &NodeInfo { id, ref name, pid, address, domain, .. } = node;
        Self { id: id.to_string(), name, pid, address, domain }
    }
}

/// One subscriber's totals, by their names in JSON.
pub fn subscriber_counters(stats: &SubscriberStats) -> [(&'static str, u64); 8] {
    [
        ("lag_packets", stats.lag_packets),
        ("naks", stats.naks),
        ("naks_refused", stats.naks_refused),
        ("requested_packets", stats.requested_packets),
        ("repair_packets", stats.repair_packets),
        ("round_trip_ns", nanos(stats.round_trip)),
        ("held_back_ns", nanos(stats.held_back)),
        ("left_behind", stats.left_behind),
    ]
}
