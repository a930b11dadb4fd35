//! A node's counters in Prometheus's text format.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use fanwire_proto::{Counters, NodeId, Reception, SubscriberStats};

use crate::runtime::reactor::Reactor;

/// The most topics, and the most subscribers, that have series of their own.
const MAX_TOPICS: usize = 256;
const MAX_SUBSCRIBERS: usize = 64;

type Reading = fn(&SubscriberStats) -> f64;

const SUBSCRIBER_FAMILIES: [(&str, &str, Reading); 8] = [
    ("lag_packets", "Packets from the oldest that it has not confirmed.", |s| s.lag_packets as f64),
    ("naks_total", "Its requests for repair.", |s| s.naks as f64),
    ("naks_refused_total", "Its requests that were refused.", |s| s.naks_refused as f64),
    ("requested_packets_total", "Packets that it asked for, each once.", |s| {
        s.requested_packets as f64
    }),
    ("repair_packets_total", "Packets sent again at its request.", |s| s.repair_packets as f64),
    ("round_trip_seconds", "The time that its requests take.", |s| s.round_trip.as_secs_f64()),
    ("held_back_seconds_total", "Time spent waiting for its credit.", |s| {
        s.held_back.as_secs_f64()
    }),
    ("left_behind_total", "Times that it was left behind.", |s| s.left_behind as f64),
];

pub(crate) struct MetricsSnapshot {
    id: NodeId,
    domain: u32,
    counters: Counters,
    peers: usize,
    topic_count: usize,
    topics: Vec<(Arc<str>, u64)>,
    subscribers: Vec<SubscriberStats>,
    /// The subscribers' names and addresses, from their beacons. A connection's address would say
    /// less.
    names: BTreeMap<NodeId, (String, SocketAddr)>,
}

impl MetricsSnapshot {
    /// The reactor is locked meanwhile, so this only copies, and formats nothing.
    pub fn copy(reactor: &mut Reactor, domain: u32) -> Self {
        let (counters, node) = (reactor.counters(), &reactor.node);
        let subscribers = node.stats().subscribers();
        let subscribes = |id| subscribers.binary_search_by_key(&id, |stats| stats.id).is_ok();
        let named = node.peers().iter().filter(|peer| subscribes(peer.id));
        Self {
            id: node.id(),
            domain,
            counters,
            peers: node.peers().iter().filter(|peer| peer.domain == domain).count(),
            topic_count: node.publications().topic_count(),
            topics: node.publications().published().take(MAX_TOPICS).collect(),
            names: named.map(|peer| (peer.id, (peer.name.clone(), peer.address))).collect(),
            subscribers,
        }
    }

    pub fn into_text(mut self) -> String {
        let mut page = MetricsPage::default();
        page.family("node_info", "This node.");
        let version = env!("CARGO_PKG_VERSION");
        page.sample(&[("node", &self.id), ("domain", &self.domain), ("version", &version)], 1);
        let present = self.subscribers.iter().filter(|s| s.reception != Reception::Absent);
        for (name, help, value) in [
            ("peers", "The other nodes of this domain that are heard.", self.peers),
            ("topics", "The topics that this node publishes.", self.topic_count),
            ("subscribers", "The nodes that subscribe to them.", present.count()),
        ] {
            page.family(name, help);
            page.sample(&[], value);
        }
        self.write_counters(&mut page);
        page.family("topic_messages_published_total", "Messages of each of the first topics.");
        for (topic, published) in &self.topics {
            page.sample(&[("topic", topic)], published);
        }
        self.write_subscribers(&mut page);
        page.text
    }

    /// Counters that differ only in a transport or a stage become one family with a label.
    fn write_counters(&self, page: &mut MetricsPage) {
        let (mut transports, mut longest, mut breaches) = (Vec::new(), Vec::new(), Vec::new());
        for ((name, value), meaning) in self.counters.iter().zip(Counters::meanings()) {
            let label = |prefix| Some(name.strip_prefix(prefix)?.replace('_', "-"));
            if let Some(transport) = label("delivered_") {
                transports.push((transport, value as f64));
            } else if let Some(stage) = label("longest_") {
                longest.push((stage.trim_end_matches("-ns").into(), value as f64 / 1e9));
            } else if let Some(stage) = label("breaches_") {
                breaches.push((stage, value as f64));
            } else if name.ends_with("_nodes_down") {
                page.family(name, meaning);
                page.sample(&[], value);
            } else {
                page.family(&format!("{name}_total"), meaning);
                page.sample(&[], value);
            }
        }
        for (name, help, label, samples) in [
            ("messages_received_total", "Messages by the way they came.", "transport", transports),
            ("longest_delay_seconds", "The longest wait so far in each stage.", "stage", longest),
            ("budget_breaches_total", "Waits that broke the latency budget.", "stage", breaches),
        ] {
            page.family(name, help);
            samples.iter().for_each(|(text, value)| page.sample(&[(label, text)], value));
        }
    }

    fn write_subscribers(&mut self, page: &mut MetricsPage) {
        // If there are too many subscribers, those that have cost the most are kept. Ranking by
        // totals keeps the set of series stable.
        self.subscribers.sort_by_key(|s| {
            let is_absent = s.reception == Reception::Absent;
            (is_absent, Reverse((s.left_behind, s.held_back.as_secs(), s.requested_packets)))
        });
        self.subscribers.truncate(MAX_SUBSCRIBERS);
        page.family("subscriber_info", "A subscribing node, and how packets reach it.");
        for stats in &self.subscribers {
            let unnamed = (String::new(), stats.address);
            let (name, address) = self.names.get(&stats.id).unwrap_or(&unnamed);
            let labels: [(_, &dyn Display); 4] = [
                ("subscriber", &stats.id),
                ("name", name),
                ("address", address),
                ("reception", &stats.reception),
            ];
            page.sample(&labels, 1);
        }
        for (name, help, read) in SUBSCRIBER_FAMILIES {
            page.family(&format!("subscriber_{name}"), help);
            self.subscribers.iter().for_each(|s| page.sample(&[("subscriber", &s.id)], read(s)));
        }
    }
}

#[derive(Default)]
struct MetricsPage {
    text: String,
    family: String,
}

impl MetricsPage {
    fn family(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.family = format!("fanwire_{name}");
        let _ = writeln!(self.text, "# HELP {0} {help}\n# TYPE {0} {kind}", self.family);
    }

    fn sample(&mut self, labels: &[(&str, &dyn Display)], value: impl Display) {
        let pair =
            |(name, text): &(_, &dyn Display)| format!("{name}=\"{}\"", quote(&text.to_string()));
        let labels = labels.iter().map(pair).collect::<Vec<_>>().join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let _ = writeln!(self.text, "{}{labels} {value}", self.family);
    }
}

/// Escapes a label's value. What cannot be printed is spelt out, as `\u{1b}`; a backslash is
/// doubled first, so that two names never become one. The format's own escapes are applied last.
fn quote(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_alphanumeric() || c == '"' || c == '\'' {
            plain.push(c);
        } else {
            plain.extend(c.escape_debug());
        }
    }
    plain.replace('\\', r"\\").replace('"', "\\\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label_or_pass_for_another() {
        assert_eq!(quote("börse.BRK/B'"), "börse.BRK/B'");
        assert_eq!(quote("a\"} 1\n\x1b\u{202e}"), r#"a\"} 1\\n\\u{1b}\\u{202e}"#);
        assert_ne!(quote("\u{202e}"), quote(r"\u{202e}"));
    }
}
