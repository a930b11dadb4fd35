//! What an application does with a subscription that it has. Each call is entered in the oracle too.

use fanwire_proto::SubscriptionId;

use super::Sim;
use super::access::trace;
use crate::base::keys::{NodeKey, SubscriptionKey};

#[derive(Debug)]
pub struct SubscriptionHandle<'a> {
    sim: &'a mut Sim,
    key: SubscriptionKey,
    node: NodeKey,
    /// The name by which the subscription's node knows it.
    pub id: SubscriptionId,
}

impl<'a> SubscriptionHandle<'a> {
    pub(super) fn new(sim: &'a mut Sim, key: SubscriptionKey) -> Self {
        let record = &sim.checkers.oracle.subscriptions[key.0];
        Self { node: record.node, id: record.id, sim, key }
    }

    pub fn add_patterns(self, patterns: &[&str]) {
        let Self { sim, key, node, id } = self;
        trace(sim, || format!("{key:?} adds {patterns:?}"));
        assert!(sim.call(node, |node| node.add_patterns(id, patterns)), "patterns were refused");
        sim.checkers.oracle.add_patterns(key, patterns);
        sim.checkers.traffic.on_call();
    }

    /// The streams that no other pattern matches stop, and [`Sim::stream`] forgets them.
    pub fn remove_patterns(self, patterns: &[&str]) {
        let Self { sim, key, node, id } = self;
        trace(sim, || format!("{key:?} removes {patterns:?}"));
        let removed = sim.call(node, |node| node.remove_patterns(id, patterns));
        let held = sim.checkers.on_patterns_removed(key, patterns);
        assert_eq!(removed, held, "{key:?} miscounts the patterns that it removed");
    }

    pub fn unsubscribe(self) {
        let Self { sim, key, node, id } = self;
        trace(sim, || format!("{key:?} is removed"));
        sim.checkers.on_unsubscribe(key);
        sim.call(node, |node| node.unsubscribe(id));
        sim.processes[node.0].queues.remove(&id);
    }
}
