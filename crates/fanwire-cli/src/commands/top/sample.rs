//! One sample, with the rates since an earlier one.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fanwire::{Counters, NodeId, NodeInfo, Reception, Statistics, SubscriberStats, TopicInfo};

use super::problem::Problem;

#[derive(Default)]
pub struct Sample {
    pub domain: u32,
    pub interface: String,
    pub nodes: Vec<NodeRow>,
    /// The subscribers of one publisher are next to each other.
    pub subscribers: Vec<SubscriberRow>,
    pub topics: Vec<TopicRow>,
    /// Includes the topics that were not fetched.
    pub topic_count: u64,
    pub problems: Vec<Problem>,
    /// How many nodes are heard in other domains.
    pub in_other_domains: usize,
    pub why_empty: Option<String>,
}

pub struct NodeRow {
    pub info: NodeInfo,
    /// `None` until the node has answered twice.
    pub rates: Option<NodeRates>,
}

/// A node's rates, each for one second.
#[derive(Clone, Copy)]
pub struct NodeRates {
    pub published: f64,
    pub delivered: f64,
    pub lost: f64,
    pub bytes_sent: f64,
    pub repairs_sent: f64,
    pub naks_sent: f64,
    packets_sent: f64,
    packets_received: f64,
}

pub struct SubscriberRow {
    pub publisher: NodeId,
    /// Empty if the subscriber is not heard here.
    pub name: String,
    pub address: SocketAddr,
    pub stats: SubscriberStats,
    pub recent: Option<SubscriberRates>,
}

/// What one subscriber has cost its publisher since the earlier sample.
#[derive(Clone, Copy, Default)]
pub struct SubscriberRates {
    pub requested_packets: u64,
    /// The share of its packets that the subscriber had to ask for.
    pub loss: f64,
    pub repairs_per_second: f64,
    /// The share of the time for which the publisher waited for the subscriber.
    pub held: f64,
    pub left_behind: u64,
}

pub struct TopicRow {
    pub publisher: NodeId,
    pub info: TopicInfo,
    pub per_second: Option<f64>,
}

/// Two answers of one node. Its own clock gives the time between them, so delay on the way
/// does not bend a rate.
#[derive(Clone, Copy)]
struct Interval<'a> {
    before: &'a Statistics,
    after: &'a Statistics,
    topics_before: &'a [TopicInfo],
    seconds: f64,
}

impl<'a> Interval<'a> {
    fn new(earlier: &'a NodeInfo, later: &'a NodeInfo) -> Option<Self> {
        let (before, after) = (earlier.statistics.as_ref()?, later.statistics.as_ref()?);
        let seconds = after.clock.saturating_sub(before.clock).as_secs_f64();
        (seconds > 0.0).then_some(Self { before, after, topics_before: &earlier.topics, seconds })
    }

    fn rate(&self, count: fn(&Counters) -> u64) -> f64 {
        count(&self.after.counters).saturating_sub(count(&self.before.counters)) as f64
            / self.seconds
    }

    fn node(&self) -> NodeRates {
        NodeRates {
            published: self.rate(|c| c.messages_published),
            delivered: self.rate(|c| c.messages_delivered),
            lost: self.rate(|c| c.messages_lost),
            bytes_sent: self.rate(|c| c.data_bytes_sent),
            repairs_sent: self.rate(|c| c.repair_packets_sent),
            naks_sent: self.rate(|c| c.naks_sent),
            packets_sent: self.rate(|c| c.data_packets_sent),
            packets_received: self
                .rate(|c| c.data_packets_received.saturating_sub(c.duplicate_packets_received)),
        }
    }

    /// A topic's rate. A node's topics keep their indices, because new topics go last.
    fn topic(&self, index: usize, topic: &TopicInfo) -> Option<f64> {
        let is_new = index as u64 >= self.before.topic_count;
        let before = self.topics_before.get(index).map(|t| t.published).or(is_new.then_some(0))?;
        Some(topic.published.saturating_sub(before) as f64 / self.seconds)
    }

    fn subscriber(&self, stats: &SubscriberStats, own: Option<NodeRates>) -> SubscriberRates {
        let earlier = &self.before.subscribers;
        let before = earlier.binary_search_by_key(&stats.id, |s| s.id).ok().map(|at| &earlier[at]);
        let growth = |count: fn(&SubscriberStats) -> u64| {
            count(stats).saturating_sub(before.map_or(0, count))
        };
        // What the publisher sent includes other subscribers' packets, and what the subscriber
        // got includes other publishers', so the smaller is nearer to the truth.
        let received = own.map_or(f64::INFINITY, |rates| rates.packets_received);
        let packets = self.node().packets_sent.min(received) * self.seconds;
        let requested_packets = growth(|s| s.requested_packets);
        SubscriberRates {
            requested_packets,
            loss: (requested_packets as f64 / packets.max(1.0)).min(1.0),
            repairs_per_second: growth(|s| s.repair_packets) as f64 / self.seconds,
            held: (growth(|s| s.held_back.as_micros() as u64) as f64 / 1e6 / self.seconds).min(1.0),
            left_behind: growth(|s| s.left_behind),
        }
    }
}

impl Sample {
    pub fn new<'a>(
        domain: u32,
        interface: String,
        heard: &'a [NodeInfo],
        earlier: impl Fn(NodeId) -> Option<&'a NodeInfo>,
    ) -> Self {
        let mut nodes: Vec<_> = heard.iter().filter(|node| node.domain == domain).collect();
        nodes.sort_by_key(|node| (!node.publishes, node.address, node.id));
        let by_id: BTreeMap<_, _> = nodes.iter().map(|node| (node.id, *node)).collect();
        let interval = |id| Interval::new(earlier(id)?, by_id.get(&id)?);
        let rates = |id| interval(id).map(|interval| interval.node());
        let in_other_domains = heard.len() - nodes.len();
        let mut sample = Self { domain, interface, in_other_domains, ..Self::default() };
        for node in nodes {
            let (publisher, interval) = (node.id, interval(node.id));
            sample.nodes.push(NodeRow { info: node.clone(), rates: rates(node.id) });
            sample.topics.extend(node.topics.iter().enumerate().map(|(index, info)| TopicRow {
                publisher,
                info: info.clone(),
                per_second: interval.and_then(|interval| interval.topic(index, info)),
            }));
            let Some(own) = &node.statistics else { continue };
            sample.topic_count = sample.topic_count.saturating_add(own.topic_count);
            let first = sample.subscribers.len();
            for stats in &own.subscribers {
                let known = by_id.get(&stats.id);
                let row = SubscriberRow {
                    publisher,
                    name: known.map(|known| known.name.clone()).unwrap_or_default(),
                    address: known.map_or(stats.address, |known| known.address),
                    stats: stats.clone(),
                    recent: interval.map(|interval| interval.subscriber(stats, rates(stats.id))),
                };
                // A publisher still lists the subscribers that have closed or unsubscribed.
                let wants_nothing = |known: &&NodeInfo| known.complete && known.patterns.is_empty();
                let has_left = stats.reception == Reception::Absent
                    && known.map_or(stats.left_behind == 0, wants_nothing);
                sample.subscribers.extend((!has_left).then_some(row));
            }
            sample.subscribers[first..].sort_by_key(|row| row.address);
        }
        let pace = |row: &TopicRow| row.per_second.unwrap_or_default();
        sample
            .topics
            .sort_by(|a, b| pace(b).total_cmp(&pace(a)).then(a.info.name.cmp(&b.info.name)));
        sample
    }
}
