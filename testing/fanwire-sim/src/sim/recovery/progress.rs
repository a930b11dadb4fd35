//! Whether every subscription has caught up.

use fanwire_proto::EndReason;

use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::sim::Sim;

/// Describes something that has yet to be published or delivered.
pub(super) fn first_outstanding(sim: &Sim) -> Option<String> {
    sim.running().find_map(|node| unpublished(sim, node).or_else(|| undelivered(sim, node)))
}

/// Each subscription of a node, with each matching topic whose publisher can serve that node.
pub(super) fn owed_streams(
    sim: &Sim,
    node: NodeKey,
) -> impl Iterator<Item = (SubscriptionKey, TopicKey)> {
    let (oracle, network) = (&sim.checkers.oracle, &sim.network);
    let streams = sim.processes[node.0].queues.values().flat_map(|queue| {
        oracle.subscriptions[queue.key.0].matching.keys().map(|&topic| (queue.key, topic))
    });
    streams.filter(move |(_, topic)| {
        network.spec(oracle.topics[topic.0].node).serves(network.spec(node))
    })
}

fn unpublished(sim: &Sim, node: NodeKey) -> Option<String> {
    let process = &sim.processes[node.0];
    if !process.outbox.waiting.is_empty() || !sim.checkers.oracle.is_open(node) {
        return Some(format!("{node:?} is still busy or closing"));
    }
    // A feed that nobody wants is never called.
    let is_wanted = |&topic: &TopicKey| {
        sim.running().flat_map(|node| owed_streams(sim, node)).any(|(_, owed)| owed == topic)
    };
    let topic = process.feeds.topics().find(is_wanted)?;
    Some(format!("the feed of {topic:?} on {node:?} is still waiting"))
}

fn undelivered(sim: &Sim, node: NodeKey) -> Option<String> {
    owed_streams(sim, node).find_map(|(key, topic)| {
        let shortfall = shortfall(sim, key, topic)?;
        Some(format!("{} {shortfall}", sim.checkers.oracle.name(key, topic)))
    })
}

fn shortfall(sim: &Sim, key: SubscriptionKey, topic: TopicKey) -> Option<String> {
    let (publisher, head) = (sim.checkers.oracle.topics[topic.0].node, sim.published(topic));
    match (sim.stream(key, topic), sim.processes[publisher.0].running) {
        (None, true) => Some("has not started".into()),
        (Some(stream), true) if stream.next <= head => {
            Some(format!("lacks {} to {head}", stream.next))
        }
        (Some(stream), false) if stream.ended.is_none() => Some("has not ended".into()),
        (Some(stream), false)
            if stream.ended == Some(EndReason::Timeout) && closed_after_faults(sim, publisher) =>
        {
            Some("has not ended as closed".into())
        }
        _ => None,
    }
}

/// A stream that timed out earlier must still learn of a close on a healed network.
fn closed_after_faults(sim: &Sim, publisher: NodeKey) -> bool {
    let oracle = &sim.checkers.oracle;
    oracle.lossless_since.is_some()
        && oracle.nodes[publisher.0].closing_since >= oracle.lossless_since
}
