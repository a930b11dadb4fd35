//! Evidence from the running kernel. What cannot be read is left out.

use std::path::Path;
use std::{fs, io};

use fanwire_sys::nic;

use crate::evidence::{Counter, EthtoolQuery, Evidence};
use crate::{report, rules};

fn file(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn tables(evidence: &mut Evidence, names: &[&str]) {
    for text in names.iter().filter_map(|name| file(format!("/proc/net/{name}"))) {
        report::read(&text, evidence);
    }
}

/// Takes one reading of every counter.
pub(super) fn counters(evidence: &mut Evidence) {
    let names = ["snmp", "snmp6", "netstat", "udp", "udp6", "softnet_stat", "igmp", "dev"];
    tables(evidence, &names);
}

/// The packets that `rp_filter` has dropped.
pub(crate) fn reverse_path_drops() -> Option<u64> {
    let mut evidence = Evidence::default();
    tables(&mut evidence, &["netstat"]);
    Some(evidence.counter(Counter::ReversePathDrops)?.value)
}

pub(crate) fn reverse_path_mode(interface: &str) -> Option<u64> {
    let mut evidence = Evidence::default();
    for name in ["all", interface] {
        tunable(&mut evidence, format!("/proc/sys/net/ipv4/conf/{name}/rp_filter"));
    }
    evidence.reverse_path_mode(interface)
}

fn tunable(evidence: &mut Evidence, path: String) {
    if let Some(value) = file(&path) {
        evidence.tunables.insert(path, value.trim().into());
    }
}

pub(super) fn tunables(evidence: &mut Evidence, interface: &str) {
    for pattern in rules::TUNABLES {
        let names = match pattern.split_once('*') {
            None => vec![String::new()],
            Some(_) if pattern.starts_with("/proc") => vec!["all".into(), interface.into()],
            Some((folder, _)) => entries(folder).collect(),
        };
        names.iter().for_each(|name| tunable(evidence, pattern.replace('*', name)));
    }
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

pub(super) fn card(evidence: &mut Evidence, interface: &str) {
    let card = evidence.card(interface);
    card.driver = nic::driver(interface).ok();
    let answers: [(EthtoolQuery, io::Result<nic::Fields>); 5] = [
        (EthtoolQuery::Link, nic::link(interface)),
        (EthtoolQuery::Rings, nic::rings(interface)),
        (EthtoolQuery::Coalescing, nic::coalescing(interface)),
        (EthtoolQuery::Pause, nic::pause(interface)),
        (EthtoolQuery::Offloads, nic::offloads(interface)),
    ];
    for (query, answer) in answers {
        match answer {
            Ok(fields) => {
                let fields = fields.into_iter().map(|(name, value)| (name.into(), value.into()));
                card.answers.insert(query, fields.collect());
            }
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                card.errors.insert(query, "the driver has no such setting".into());
            }
            Err(error) => drop(card.errors.insert(query, error.to_string())),
        }
    }
    if card.drops.is_empty() {
        card.errors.insert(EthtoolQuery::Statistics, "it is not in /proc/net/dev".into());
    }
}

/// Names the programs whose sockets have dropped, as far as this user may see them.
pub(super) fn socket_owners(evidence: &mut Evidence) {
    let Some(sockets) = &mut evidence.sockets else { return };
    sockets.retain(|_, socket| socket.drops.value > 0);
    if sockets.is_empty() {
        return;
    }
    for pid in entries("/proc").filter_map(|name| name.parse::<u32>().ok()) {
        let inodes = entries(format!("/proc/{pid}/fd")).filter_map(|descriptor| {
            let target = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
            target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
        });
        for inode in inodes {
            if let Some(socket) = sockets.get_mut(&inode) {
                socket.owner = file(format!("/proc/{pid}/comm")).map(|n| (n.trim().into(), pid));
            }
        }
    }
}
