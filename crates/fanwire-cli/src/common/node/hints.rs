//! Likely reasons why a node has found nobody to talk to.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use fanwire::{Node, NodeInfo, SettingError, Settings};

use crate::common::Failure;
use crate::common::text::counted;

/// How long a command waits for a seed's first answer.
pub const SEED_TIMEOUT: Duration = Duration::from_secs(1);

/// The most other domains that a hint names.
const NAMED_DOMAINS: usize = 5;

/// The user's settings that bear on the hints.
#[derive(Clone, Copy, Debug)]
pub struct Hints {
    pub domain: u32,
    is_interface_named: bool,
}

impl Hints {
    pub fn new(settings: &Settings) -> Result<Self, SettingError> {
        let domain = settings.get("domain")?.and_then(|domain| domain.parse().ok());
        let is_interface_named = settings.get("interface")?.is_some();
        Ok(Self { domain: domain.unwrap_or_default(), is_interface_named })
    }

    /// What to try, given the nodes that were heard. The text may be empty.
    pub fn why_alone(self, node: &Node, heard: &[NodeInfo]) -> String {
        let (domain, mut hints) = (self.domain, Vec::new());
        let neighbours = heard.iter().filter(|peer| peer.domain == domain).count() as u64;
        if neighbours > 0 {
            let nodes = counted(neighbours, "other node");
            hints.push(format!("heard {nodes}, whose topics and patterns `fanwire ls` shows"));
        }
        let others: BTreeSet<u32> =
            heard.iter().map(|peer| peer.domain).filter(|other| *other != domain).collect();
        if !others.is_empty() {
            let flags = others.iter().take(NAMED_DOMAINS).map(|other| format!("--domain {other}"));
            let flags = flags.collect::<Vec<_>>().join(" or ");
            hints.push(format!(
                "this is domain {domain}, and there are nodes in others: try {flags}"
            ));
        }
        let outsiders =
            node.outsiders().iter().filter(|other| other.domain == domain).count() as u64;
        if outsiders > 0 {
            let nodes = counted(outsiders, "node");
            hints.push(format!("heard {nodes} whose key differs: give all the same --key-file"));
        }
        hints.extend(self.about_network(node, heard.is_empty(), outsiders > 0));
        hints.join("; ")
    }

    /// The failure of a request or a map that found nobody.
    pub fn nobody(self, what: impl Display, node: &Node) -> Failure {
        let why = match node.wait_for_discovery(Duration::ZERO) {
            Err(error) => error.to_string(),
            Ok(()) => self.why_alone(node, &node.peers()),
        };
        let why = if why.is_empty() { why } else { format!(" ({why})") };
        Failure::error(format_args!("{what}{why}"))
    }

    fn about_network(self, node: &Node, has_no_peer: bool, has_outsider: bool) -> Option<String> {
        let interface = node.interface();
        let hint = if node.uses_etcd() && has_no_peer {
            "none was found through etcd; check that the others have the same --etcd, --domain and \
             --key-file"
        } else if interface.is_host_only() && self.is_interface_named {
            "this host only; to reach other hosts, give --interface a network in place of loopback"
        } else if interface.is_host_only() {
            "this host only; try --interface, or --interface lo on both sides for another user's nodes"
        } else if has_no_peer && !has_outsider {
            &format!(
                "no other node is heard on {interface} now; if one is running, check that it names \
                 an interface on this network, with the same --groups and --beacon-port, and that \
                 the network carries multicast; if it does not, name that node with --peer HOST:PORT"
            )
        } else {
            return None;
        };
        Some(hint.into())
    }
}
