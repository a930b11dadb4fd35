//! A node at rest has no more groups, links and rings than it can need.

use std::collections::{BTreeMap, BTreeSet};

use super::Sim;
use crate::base::keys::{NodeKey, TopicKey};

impl Sim {
    pub(super) fn check_leftovers(&self, node: NodeKey) {
        let (followed, rings) = (self.most_lanes(self.wanted_by(node)), self.rings.holdings(node));
        let (groups, readers) = (self.groups_joined(node), rings.readers);
        assert!(
            groups + readers <= followed,
            "{node:?} is still in {groups} groups and {readers} rings, and needs at most {followed}"
        );

        let neighbours = self.running().filter(|&n| self.place(n).host == self.place(node).host);
        let wanted = neighbours.flat_map(|neighbour| self.wanted_by(neighbour));
        let own = wanted.filter(|topic| self.checkers.oracle.topics[topic.0].node == node);
        let (writers, most) = (rings.writers, self.most_lanes(own));
        assert!(writers <= most, "{node:?} still has {writers} rings, and needs at most {most}");

        let mut dialled = BTreeSet::new();
        for (link, end) in self.links.of(node) {
            let other = end.far.0;
            assert!(self.links.get(end.far).is_some(), "{node:?} still has {link:?} to {other:?}");
            assert!(!end.dialled || dialled.insert(other), "{node:?} has two links to {other:?}");
        }
    }

    fn wanted_by(&self, node: NodeKey) -> impl Iterator<Item = TopicKey> {
        self.processes[node.0].queues.values().flat_map(|queue| self.topics_for(queue.key))
    }

    /// The most lanes on which running publishers can have these topics.
    fn most_lanes(&self, topics: impl Iterator<Item = TopicKey>) -> usize {
        let mut counts = BTreeMap::<NodeKey, usize>::new();
        for topic in topics.collect::<BTreeSet<_>>() {
            *counts.entry(self.checkers.oracle.topics[topic.0].node).or_default() += 1;
        }
        let lanes = |node| counts.get(&node).map_or(0, |&n| n.min(self.config(node).max_lanes));
        self.running().map(lanes).sum()
    }
}
