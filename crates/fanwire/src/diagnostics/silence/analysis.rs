//! Works out clues from what a node has heard.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fanwire_proto::{NodeId, OtherVersion, Outsider, Reception, matches};

use super::{Clue, MAX_CLUES, Obstacle, near_topics, wildcards};
use crate::diagnostics::node_info::NodeInfo;
use crate::io::interface_info::InterfaceInfo;
use crate::settings::Transport;

/// What the node that gets nothing knows of itself and of the network.
pub(crate) struct SilenceAnalysis {
    pub id: NodeId,
    pub domain: u32,
    pub key_id: u32,
    pub transport: Transport,
    pub interface: InterfaceInfo,
    pub seeds: Vec<SocketAddr>,
    /// The nodes whose beacons do not come by multicast.
    pub unheard: Vec<NodeId>,
    pub outsiders: Vec<Outsider>,
    pub other_version: Option<OtherVersion>,
    pub uses_etcd: bool,
    pub patterns: Vec<String>,
}

impl SilenceAnalysis {
    /// The clues, with the likeliest cause first. `heard` has the other nodes.
    pub fn clues(self, heard: &[NodeInfo]) -> Vec<Clue> {
        let mut clues = wildcards::clues(&self.patterns, heard);
        if self.uses_etcd && heard.is_empty() {
            clues.push(Clue::NoneRegistered);
            return clues;
        }
        clues.extend(self.node_clues(heard));
        if let Some(OtherVersion { node, address, version }) = self.other_version {
            clues.retain(|clue| !matches!(clue, Clue::NoNode { .. } | Clue::HostOnly { .. }));
            clues.insert(0, Clue::OtherVersion { node, address, version });
        }
        clues
    }

    fn node_clues(&self, heard: &[NodeInfo]) -> Vec<Clue> {
        let neighbours = heard.iter().filter(|node| node.domain == self.domain);
        let (answered, silent): (Vec<&NodeInfo>, Vec<_>) =
            neighbours.partition(|node| node.statistics.is_some());

        let mut clues: Vec<_> = answered.iter().filter_map(|node| self.publisher(node)).collect();
        let has_publisher = !clues.is_empty();
        clues.sort_by_key(|c| matches!(c, Clue::Publisher { obstacle: Obstacle::Idle { .. }, .. }));
        clues.truncate(MAX_CLUES);
        let topics = answered.iter().flat_map(|node| &node.topics).map(|topic| &*topic.name);
        if !has_publisher {
            let near =
                near_topics::nearest(&self.patterns, topics.clone()).into_iter().take(MAX_CLUES);
            clues.extend(near.map(|topic| Clue::NearTopic { topic: topic.into() }));
        }
        let silent = silent.iter().filter(|node| node.publishes).take(MAX_CLUES);
        clues.extend(silent.map(|node| Clue::NoAnswer { node: node.id, address: node.address }));
        if has_publisher {
            return clues;
        }

        let outsiders = self.outsiders.iter().filter(|node| node.domain == self.domain);
        clues.extend(outsiders.take(MAX_CLUES).map(|node| Clue::OtherKey {
            node: node.id,
            address: node.address,
            key_id: node.key_id,
            own: self.key_id,
        }));
        clues.extend(self.other_domains(heard));
        let is_alone = heard.is_empty() && self.outsiders.is_empty();
        let is_near = matches!(clues.first(), Some(Clue::NearTopic { .. }));
        if !is_near && (!answered.is_empty() || (clues.is_empty() && !is_alone)) {
            let counts = answered.iter().filter_map(|node| node.statistics.as_ref());
            let all = counts.fold(0, |all, own| own.topic_count.saturating_add(all));
            let (nodes, topics) = (answered.len(), topics.count() as u64);
            clues.push(Clue::NoMatch { nodes, topics, unsearched: all.saturating_sub(topics) });
        }
        if self.interface.is_host_only() && self.seeds.is_empty() {
            clues.push(Clue::HostOnly { alone: is_alone });
        } else if is_alone {
            clues.push(Clue::NoNode {
                interface: self.interface.clone(),
                seeds: self.seeds.clone(),
            });
        }
        clues
    }

    fn publisher(&self, node: &NodeInfo) -> Option<Clue> {
        let is_wanted = |name| self.patterns.iter().any(|pattern| matches(pattern, name));
        let topic = node.topics.iter().find(|topic| is_wanted(&topic.name))?;
        let subscribers = &node.statistics.as_ref()?.subscribers;
        let stats =
            subscribers.iter().find(|s| s.id == self.id && s.reception != Reception::Absent);
        let (own, other) = (self.transport, node.transport);
        let differ = own != other && own != Transport::Auto && other != Transport::Auto;
        let obstacle = match stats {
            Some(stats) if stats.reception.lacks_multicast() => {
                Obstacle::NoMulticast { falls_back: stats.reception == Reception::Fallback }
            }
            // The publisher learns that its multicast fails only once it sends, so on a quiet lane
            // the missing beacons are the evidence.
            Some(stats)
                if stats.reception == Reception::Multicast && self.unheard.contains(&node.id) =>
            {
                Obstacle::NoMulticast { falls_back: own == Transport::Auto && own == other }
            }
            Some(stats) if stats.lag_packets > 0 => {
                Obstacle::Unconfirmed { packets: stats.lag_packets }
            }
            Some(_) => Obstacle::Idle { published: topic.published },
            None if differ || [own, other].contains(&Transport::Shm) => {
                Obstacle::NoTransport { own, other }
            }
            None => Obstacle::NotJoined,
        };
        let topic = topic.name.clone();
        Some(Clue::Publisher { node: node.id, address: node.address, topic, obstacle })
    }

    /// A clue for each of the other domains that are heard, with the most publishers first.
    fn other_domains(&self, heard: &[NodeInfo]) -> impl Iterator<Item = Clue> + use<> {
        let (own, mut domains) = (self.domain, BTreeMap::<u32, (usize, usize)>::new());
        for node in heard.iter().filter(|node| node.domain != own) {
            let (publishers, nodes) = domains.entry(node.domain).or_default();
            *publishers += usize::from(node.publishes);
            *nodes += 1;
        }
        for outsider in self.outsiders.iter().filter(|node| node.domain != own) {
            domains.entry(outsider.domain).or_default().1 += 1;
        }
        let mut domains = Vec::from_iter(domains);
        domains.sort_by_key(|(_, counts)| std::cmp::Reverse(*counts));
        let clue = move |(domain, (_, nodes))| Clue::OtherDomain { domain, nodes, own };
        domains.into_iter().take(MAX_CLUES).map(clue)
    }
}

/// Cases that no real node can be made to show.
#[cfg(test)]
mod tests {
    use fanwire_sys::Interface;

    use super::*;

    fn explain(heard: &[NodeInfo]) -> Vec<String> {
        let analysis = SilenceAnalysis {
            id: 1.into(),
            domain: 0,
            key_id: 0,
            outsiders: Vec::new(),
            transport: Transport::Auto,
            interface: InterfaceInfo(Interface::loopback().unwrap()),
            seeds: Vec::new(),
            unheard: Vec::new(),
            other_version: None,
            uses_etcd: false,
            patterns: vec!["t".into()],
        };
        analysis.clues(heard).iter().map(Clue::to_string).collect()
    }

    fn publisher(domain: u32) -> NodeInfo {
        NodeInfo {
            id: 2.into(),
            address: "127.0.0.1:7700".parse().unwrap(),
            domain,
            name: String::new(),
            pid: 0,
            key_id: 0,
            publishes: true,
            transport: Transport::Auto,
            topics: Vec::new(),
            patterns: Vec::new(),
            regions: Vec::new(),
            complete: false,
            statistics: None,
        }
    }

    #[test]
    fn a_publisher_that_gives_no_statistics_is_said_not_to_answer() {
        assert!(explain(&[publisher(0)])[0].contains("does not answer"));
    }

    #[test]
    fn a_crowd_gives_few_clues_and_domains_that_publish_come_first() {
        let mut crowd: Vec<_> = (1..100).map(publisher).collect();
        crowd.iter_mut().for_each(|node| node.publishes = node.domain == 50);
        let clues = explain(&crowd);
        assert!(clues[0].ends_with("try --domain 50") && clues.len() == MAX_CLUES + 1, "{clues:?}");
    }
}
