//! An idle node has no more groups, links and rings than it can need.

use std::collections::{BTreeMap, BTreeSet};

use super::progress::owed_streams;
use crate::base::keys::{GroupKey, NodeKey, SubscriptionKey, TopicKey};
use crate::sim::Sim;

pub(super) fn check(sim: &Sim, node: NodeKey) {
    let wanted_by = |node| owed_streams(sim, node);
    let (rings, groups) = (sim.rings.counts(node), sim.groups_joined(node));
    let (readers, most) = (rings.readers, most_lanes(sim, wanted_by(node)));
    assert!(
        groups + readers <= most,
        "{node:?} is still in {groups} groups and {readers} rings, and needs at most {most}"
    );

    let neighbours =
        sim.running().filter(|&other| sim.spec(other).place().host == sim.spec(node).place().host);
    let is_own = |(_, topic): &(_, TopicKey)| sim.checkers.oracle.topics[topic.0].node == node;
    let (writers, most) =
        (rings.writers, most_lanes(sim, neighbours.flat_map(wanted_by).filter(is_own)));
    assert!(writers <= most, "{node:?} still has {writers} rings, and needs at most {most}");

    let mut dialled = BTreeSet::new();
    for (link, end) in sim.links.of(node) {
        let other = end.far.0;
        assert!(sim.links.get(end.far).is_some(), "{node:?} still has {link:?} to {other:?}");
        assert!(!end.dialled || dialled.insert(other), "{node:?} has two links to {other:?}");
    }
}

/// The most lanes on which running publishers can have these streams. A subscription is on one lane
/// of each order group.
fn most_lanes(sim: &Sim, streams: impl Iterator<Item = (SubscriptionKey, TopicKey)>) -> usize {
    let oracle = &sim.checkers.oracle;
    let mut groups = BTreeMap::<GroupKey, BTreeSet<SubscriptionKey>>::new();
    for (key, topic) in streams {
        groups.entry(oracle.topics[topic.0].group).or_default().insert(key);
    }
    let lanes = groups.iter().filter_map(|(group, subscriptions)| {
        let publisher = oracle.groups[group.0].0;
        let most = oracle.nodes[publisher.0].config.max_lanes;
        sim.processes[publisher.0].running.then_some(subscriptions.len().min(most))
    });
    lanes.sum()
}
