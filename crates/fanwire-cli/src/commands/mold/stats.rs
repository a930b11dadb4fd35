//! `--stats` for the `mold` commands.

use std::collections::BTreeMap;
use std::path::Path;

use fanwire_mold::{Counters, Monitor};

use crate::common::Failure;
use crate::common::node::StatsFile;

/// Runs `work`, and writes the counters however it ends.
pub fn record<T>(
    path: Option<&Path>,
    monitor: &Monitor,
    work: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    let Some(path) = path else { return work() };
    let file = StatsFile::create(path)?;
    let result = work();
    file.finish(&by_name(monitor.counters()), result)
}

fn by_name(counters: Counters) -> BTreeMap<String, u64> {
    // The counters also appear under a node's names, so that one script reads the file of any
    // command.
    let as_a_node = [
        ("naks_sent", counters.requests_sent),
        ("control_packets_received", counters.requests_received + counters.heartbeats_received),
        ("delivered_multicast", counters.messages_delivered),
        ("delivered_unicast", 0),
        ("delivered_tcp", 0),
        ("delivered_shm", 0),
        ("peer_repair_packets_sent", 0),
    ];
    counters.iter().chain(as_a_node).map(|(name, value)| (name.to_owned(), value)).collect()
}
