//! A sample for scripts.

use serde_json::{Value, json};

use super::sample::{NodeRow, Sample, SubscriberRow, TopicRow};
use crate::commands::list::identity;
use crate::common::io::stderr::plain;
use crate::common::node::args::subscriber_counters;

pub fn line(sample: &Sample) -> String {
    let problems = sample.problems.iter().map(|problem| {
        json!({
            "kind": problem.kind.name(),
            "node": problem.node.to_string(),
            "address": problem.address.to_string(),
            "publisher": problem.publisher.map(|id| id.to_string()),
            "text": problem.text(),
        })
    });
    let taken = json!({
        "domain": sample.domain,
        "problems": problems.collect::<Value>(),
        "nodes": sample.nodes.iter().map(node).collect::<Value>(),
        "subscribers": sample.subscribers.iter().map(subscriber).collect::<Value>(),
        "topics": sample.topics.iter().map(topic).collect::<Value>(),
        "topic_count": sample.topic_count,
    });
    format!("{}\n", plain(&taken.to_string()))
}

fn node(NodeRow { info, rates }: &NodeRow) -> Value {
    let mut object = identity(info);
    object["counters"] =
        info.statistics.as_ref().map(|own| Value::from_iter(own.counters.iter())).into();
    object["per_second"] = (rates.map(|rates| {
        json!({
            "messages_published": rates.published,
            "messages_delivered": rates.delivered,
            "messages_lost": rates.lost,
            "data_bytes_sent": rates.bytes_sent,
            "repair_packets_sent": rates.repairs_sent,
            "naks_sent": rates.naks_sent,
        })
    }))
    .into();
    object
}

fn subscriber(row: &SubscriberRow) -> Value {
    let mut object = json!({
        "id": row.stats.id.to_string(),
        "name": row.name,
        "address": row.address.to_string(),
        "publisher": row.publisher.to_string(),
        "reception": row.stats.reception.to_string(),
        "loss": row.recent.map(|recent| recent.loss),
        "held": row.recent.map(|recent| recent.held),
        "repairs_per_second": row.recent.map(|recent| recent.repairs_per_second),
    });
    for (name, value) in subscriber_counters(&row.stats) {
        object[name] = value.into();
    }
    object
}

fn topic(TopicRow { publisher, info, per_second }: &TopicRow) -> Value {
    json!({
        "name": info.name,
        "publisher": publisher.to_string(),
        "published": info.published,
        "messages_per_second": per_second,
        "subscriber_count": info.subscriber_count,
        "group": info.group.map(|group| group.to_string()),
    })
}
