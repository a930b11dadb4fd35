//! An idle node has no more groups, links and rings than it can need.

use std::collections::{BTreeMap, BTreeSet};

use super::progress::owed_streams;
use crate::base::keys::{NodeKey, TopicKey};
use crate::sim::Sim;

pub(super) fn check(sim: &Sim, node: NodeKey) {
    let wanted_by = |node| owed_streams(sim, node).map(|(_, topic)| topic);
    let (rings, groups) = (sim.rings.counts(node), sim.groups_joined(node));
    let (readers, most) = (rings.readers, most_lanes(sim, wanted_by(node)));
    assert!(
        groups + readers <= most,
        "{node:?} is still in {groups} groups and {readers} rings, and needs at most {most}"
    );

    let neighbours =
        sim.running().filter(|&other| sim.spec(other).place().host == sim.spec(node).place().host);
    let is_own = |topic: &TopicKey| sim.checkers.oracle.topics[topic.0].node == node;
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

/// The most lanes on which running publishers can have these topics.
fn most_lanes(sim: &Sim, topics: impl Iterator<Item = TopicKey>) -> usize {
    let oracle = &sim.checkers.oracle;
    let mut counts = BTreeMap::<NodeKey, usize>::new();
    for topic in topics.collect::<BTreeSet<_>>() {
        *counts.entry(oracle.topics[topic.0].node).or_default() += 1;
    }
    let lanes = |node: NodeKey| {
        counts.get(&node).map_or(0, |&count| count.min(oracle.nodes[node.0].config.max_lanes))
    };
    sim.running().map(lanes).sum()
}
