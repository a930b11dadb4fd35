//! The JSON of `fanwire top`.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Serialize;

use super::problem::Problem;
use super::sample::{NodeRow, Sample, SubscriberRow, TopicRow};
use crate::common::node::{NodeIdentity, subscriber_counters};

#[derive(Serialize)]
pub struct SampleRecord<'a> {
    domain: u32,
    problems: Vec<ProblemRecord>,
    nodes: Vec<NodeRecord<'a>>,
    subscribers: Vec<SubscriberRecord<'a>>,
    topics: Vec<TopicRecord<'a>>,
    topic_count: u64,
}

impl<'a> From<&'a Sample> for SampleRecord<'a> {
    fn from(sample: &'a Sample) -> Self {
        Self {
            domain: sample.domain,
            problems: sample.problems.iter().map(Into::into).collect(),
            nodes: sample.nodes.iter().map(Into::into).collect(),
            subscribers: sample.subscribers.iter().map(Into::into).collect(),
            topics: sample.topics.iter().map(Into::into).collect(),
            topic_count: sample.topic_count,
        }
    }
}

#[derive(Serialize)]
struct ProblemRecord {
    kind: &'static str,
    node: String,
    address: SocketAddr,
    publisher: Option<String>,
    text: String,
}

impl From<&Problem> for ProblemRecord {
    fn from(problem: &Problem) -> Self {
        Self {
            kind: problem.kind.name(),
            node: problem.node.to_string(),
            address: problem.address,
            publisher: problem.publisher.map(|id| id.to_string()),
            text: problem.text(),
        }
    }
}

#[derive(Serialize)]
struct NodeRecord<'a> {
    #[serde(flatten)]
    identity: NodeIdentity<'a>,
    counters: Option<BTreeMap<&'static str, u64>>,
    per_second: Option<RatesRecord>,
}

/// Each rate has the name of its counter.
#[derive(Serialize)]
struct RatesRecord {
    messages_published: f64,
    messages_delivered: f64,
    messages_lost: f64,
    data_bytes_sent: f64,
    repair_packets_sent: f64,
    naks_sent: f64,
}

impl<'a> From<&'a NodeRow> for NodeRecord<'a> {
    fn from(NodeRow { info, rates }: &'a NodeRow) -> Self {
        Self {
            identity: info.into(),
            counters: info.statistics.as_ref().map(|own| own.counters.iter().collect()),
            per_second: rates.map(|rates| RatesRecord {
                messages_published: rates.published,
                messages_delivered: rates.delivered,
                messages_lost: rates.lost,
                data_bytes_sent: rates.bytes_sent,
                repair_packets_sent: rates.repairs_sent,
                naks_sent: rates.naks_sent,
            }),
        }
    }
}

#[derive(Serialize)]
struct SubscriberRecord<'a> {
    id: String,
    name: &'a str,
    address: SocketAddr,
    publisher: String,
    reception: String,
    loss: Option<f64>,
    held: Option<f64>,
    repairs_per_second: Option<f64>,
    #[serde(flatten)]
    counters: BTreeMap<&'static str, u64>,
}

impl<'a> From<&'a SubscriberRow> for SubscriberRecord<'a> {
    fn from(row: &'a SubscriberRow) -> Self {
        Self {
            id: row.stats.id.to_string(),
            name: &row.name,
            address: row.address,
            publisher: row.publisher.to_string(),
            reception: row.stats.reception.to_string(),
            loss: row.recent.map(|recent| recent.loss),
            held: row.recent.map(|recent| recent.held),
            repairs_per_second: row.recent.map(|recent| recent.repairs_per_second),
            counters: subscriber_counters(&row.stats).into_iter().collect(),
        }
    }
}

#[derive(Serialize)]
struct TopicRecord<'a> {
    name: &'a str,
    publisher: String,
    published: u64,
    messages_per_second: Option<f64>,
    subscriber_count: u32,
    group: Option<String>,
}

impl<'a> From<&'a TopicRow> for TopicRecord<'a> {
    fn from(TopicRow { publisher, info, per_second }: &'a TopicRow) -> Self {
        Self {
            name: &info.name,
            publisher: publisher.to_string(),
            published: info.published,
            messages_per_second: *per_second,
            subscriber_count: info.subscriber_count,
            group: info.group.map(|group| group.to_string()),
        }
    }
}
