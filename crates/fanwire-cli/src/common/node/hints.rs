//! Likely reasons why a node has found nobody to talk to.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use fanwire::{Node, NodeInfo, SettingError, Settings};

use crate::common::io::stderr::counted;
use crate::common::outcome::Failure;

/// The domain that these settings choose.
pub fn domain_of(settings: &Settings) -> Result<u32, SettingError> {
    Ok(settings.get("domain")?.and_then(|domain| domain.parse().ok()).unwrap_or_default())
}

/// What to try, given the nodes that were heard.
pub fn why_alone(node: &Node, domain: u32, heard: &[NodeInfo]) -> String {
    let mut hints = Vec::new();
    let neighbours = heard.iter().filter(|peer| peer.domain == domain).count() as u64;
    if neighbours > 0 {
        let nodes = counted(neighbours, "other node");
        hints.push(format!("heard {nodes}, whose topics and patterns `fanwire ls` shows"));
    }
    let others: BTreeSet<u32> =
        heard.iter().map(|peer| peer.domain).filter(|other| *other != domain).collect();
    if !others.is_empty() {
        let flags: Vec<_> =
            others.iter().take(5).map(|other| format!("--domain {other}")).collect();
        let flags = flags.join(" or ");
        hints.push(format!("this is domain {domain}, and there are nodes in others: try {flags}"));
    }
    let outsiders = node.outsiders().iter().filter(|other| other.domain == domain).count() as u64;
    if outsiders > 0 {
        let nodes = counted(outsiders, "node");
        hints.push(format!("heard {nodes} whose key differs: give all the same --key-file"));
    }
    let interface = node.interface();
    if node.uses_etcd() && heard.is_empty() {
        hints.push("none was found through etcd; check that the others have the same --etcd, --domain and --key-file".into());
    } else if interface.is_host_only() {
        hints.push("this host only; try --interface, or --interface lo on both sides for another user's nodes".into());
    } else if heard.is_empty() && outsiders == 0 {
        hints.push(format!(
            "no other node is heard on {interface} now; if one is running, check that it names an \
             interface on this network, with the same --groups and --beacon-port, and that the \
             network carries multicast; if it does not, name that node with --peer HOST:PORT"
        ));
    }
    hints.join("; ")
}

/// The failure for a request or a map that found nobody.
pub fn nobody(what: impl Display, node: &Node, domain: u32) -> Failure {
    if let Err(error) = node.wait_for_discovery(Duration::ZERO) {
        return Failure::error(format_args!("{what} ({error})"));
    }
    let hint = why_alone(node, domain, &node.peers());
    let hint = if hint.is_empty() { hint } else { format!(" ({hint})") };
    Failure::error(format_args!("{what}{hint}"))
}
