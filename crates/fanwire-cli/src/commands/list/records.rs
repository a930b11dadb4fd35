//! The JSON of `fanwire ls`.

use fanwire::{NodeId, NodeInfo, View};
use serde::Serialize;

use super::listing::DomainListing;
use crate::common::node::NodeIdentity;

#[derive(Serialize)]
pub struct ListingRecord<'a> {
    domain: u32,
    nodes: Vec<NodeEntry<'a>>,
    topics: Vec<TopicEntry<'a>>,
    views: Vec<ViewEntry<'a>>,
    regions: Vec<RegionEntry>,
    other_domains: Vec<NodeIdentity<'a>>,
}

#[derive(Serialize)]
struct NodeEntry<'a> {
    #[serde(flatten)]
    identity: NodeIdentity<'a>,
    patterns: &'a [String],
    complete: bool,
}

#[derive(Serialize)]
struct TopicEntry<'a> {
    name: &'a str,
    publisher: String,
    published: u64,
    subscribers: Vec<String>,
    subscriber_count: u32,
    group: Option<String>,
}

#[derive(Serialize)]
pub struct ViewEntry<'a> {
    topic: &'a str,
    number: Option<u64>,
    publishers: Vec<String>,
    subscribers: Vec<String>,
    /// Only with `--watch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    after_gap: Option<bool>,
}

#[derive(Serialize)]
struct RegionEntry {
    publisher: String,
    lane: u32,
    group: Option<String>,
    shared_memory: bool,
    members: Vec<String>,
}

impl<'a> ListingRecord<'a> {
    pub fn new(listing: &'a DomainListing<'_>) -> Self {
        let nodes = listing.nodes.iter().map(|&node: &&NodeInfo| NodeEntry {
            identity: node.into(),
            patterns: &node.patterns,
            complete: node.complete,
        });
        let topics = listing.topics().into_iter().map(|(node, topic)| TopicEntry {
            name: &topic.name,
            publisher: node.id.to_string(),
            published: topic.published,
            subscribers: ids(&topic.subscribers),
            subscriber_count: topic.subscriber_count,
            group: topic.group.map(|group| group.to_string()),
        });
        let views = listing.views.iter().map(|(topic, view)| ViewEntry {
            number: listing.number_of(view),
            after_gap: None,
            ..ViewEntry::new(topic, view)
        });
        let regions = listing.regions().map(|(node, region)| RegionEntry {
            publisher: node.id.to_string(),
            lane: region.lane,
            group: region.group.map(|group| group.to_string()),
            shared_memory: region.shared_memory,
            members: ids(&region.members),
        });
        Self {
            domain: listing.domain,
            nodes: nodes.collect(),
            topics: topics.collect(),
            views: views.collect(),
            regions: regions.collect(),
            other_domains: listing.in_other_domains.iter().map(|&node| node.into()).collect(),
        }
    }
}

impl<'a> ViewEntry<'a> {
    pub fn new(topic: &'a str, view: &View) -> Self {
        Self {
            topic,
            number: Some(view.number),
            publishers: ids(&view.publishers),
            subscribers: ids(&view.subscribers),
            after_gap: Some(view.after_gap),
        }
    }
}

fn ids(nodes: &[NodeId]) -> Vec<String> {
    nodes.iter().map(ToString::to_string).collect()
}
