//! Tells the checker of silent stops, at intervals, which nodes could have sent and received.

use std::collections::{BTreeMap, BTreeSet};

use fanwire_proto::{LaneId, Time};

use super::Sim;
use crate::base::keys::NodeKey;

/// The looks in the shortest `node-timeout`.
const LOOKS: u32 = 10;

pub(super) fn check(sim: &mut Sim) {
    let timeouts = sim.running().map(|node| sim.config(node).node_timeout);
    sim.checkers.silence.due = sim.now + timeouts.min().unwrap_or_default() / LOOKS;
    let (processes, checkers) = (&sim.processes, &mut sim.checkers);
    let mut subscribers = BTreeMap::<NodeKey, BTreeSet<NodeKey>>::new();
    for topic in &checkers.oracle.topics {
        // This covers what went into a ring, and what had no subscriber to go to.
        if processes[topic.node.0].node.publications().is_drained() {
            checkers.silence.note_sent(topic.node, topic.id, LaneId::NONE, topic.head());
        }
        let nodes = topic.matching.iter().map(|key| checkers.oracle.subscriptions[key.0].node);
        subscribers.entry(topic.node).or_default().extend(nodes);
    }
    let has_run = |node: NodeKey, since: Time| {
        processes[node.0].running && processes[node.0].paused_until <= since
    };
    let has_room = |node: NodeKey, since| {
        let process = &processes[node.0];
        !process.has_full_queue() && process.last_refusal < Some(since)
    };
    checkers.look_for_silence(
        sim.now,
        |node, since| has_run(node, since) && has_room(node, since),
        |node, since| {
            let process = &processes[node.0];
            has_run(node, since)
                && !process.node.publications().is_holding()
                && !process.outbox.is_unflushed
        },
        // Requests and live objects have subscribers that the ledger does not list.
        |publisher, node| {
            processes[publisher.0].program.is_some()
                || subscribers[&publisher].iter().any(|&other| other != node)
        },
        |publisher| !processes[publisher.0].node.publications().is_drained(),
    );
}
