//! Liveness: what must come about, within a bound, once the faults have stopped.

mod deadline;
mod leaks;
mod progress;
mod quiet;
mod services;
mod staleness;

use std::time::Duration;

use fanwire_proto::Transport;

use super::Sim;
use crate::base::keys::{NodeKey, TopicKey};
use crate::millis;

impl Sim {
    /// Runs until every subscription has all that it is owed, or has been told what it lost.
    pub fn run_until_caught_up(&mut self) {
        deadline::require(self, "caught up", progress::first_outstanding);
    }

    /// Runs until the publisher counts this many subscriptions to the topic.
    pub fn wait_for_subscribers(&mut self, topic: TopicKey, count: usize) {
        deadline::require(self, "subscribed", |sim| {
            let counted = sim.subscribers(topic);
            (counted != count).then(|| format!("{topic:?} has {counted} subscribers of {count}"))
        });
    }

    /// Runs until a closing node has stopped, and returns the subscribers that it left unconfirmed.
    pub fn run_until_stopped(&mut self, node: NodeKey) -> Vec<NodeKey> {
        deadline::require(self, "stopped", |sim| {
            sim.processes[node.0].running.then(|| format!("{node:?}"))
        });
        let unconfirmed = self.node(node).closed().unwrap_or_default();
        unconfirmed.iter().filter_map(|&id| self.checkers.oracle.key(id)).collect()
    }

    /// Stops the faults, and requires that all subscriptions catch up, that new messages then flow
    /// without loss, that the network goes quiet, and that the nodes close cleanly one by one.
    pub fn finish(&mut self) {
        recover(self);
        services::require(self);
        deliver_without_loss(self);
        quiet::require(self);
        services::retire(self);
        close_all(self);
        self.checkers.on_end_of_run();
    }
}

fn longest_timeout(sim: &Sim) -> Duration {
    sim.running().map(|node| sim.config(node).node_timeout).max().unwrap_or_default()
}

fn callable_nodes(sim: &Sim) -> Vec<NodeKey> {
    sim.running().filter(|&node| sim.is_callable(node)).collect()
}

fn recover(sim: &mut Sim) {
    sim.faults().heal();
    for node in callable_nodes(sim) {
        let waiting = &mut sim.processes[node.0].outbox.waiting;
        waiting.iter_mut().for_each(|(_, message)| message.flush = true);
        sim.call(node, |node| node.publish_path().flush());
    }
    // The faults are over when the last stale packet has arrived. That packet may make a node that
    // is gone seem alive, for one more time-out.
    sim.run_for(sim.network.last_arrival - sim.now);
    sim.run_until_caught_up();
    // Multicast that is relied on and does not work delays each new lane, so it is a fault too.
    // It is mended only here, to show that all catch up in spite of it.
    let insists = |node| sim.config(node).transport == Some(Transport::Multicast);
    if sim.running().any(insists) || !sim.network.has_uniform_multicast() {
        sim.network.enable_multicast();
    }
    sim.run_for(longest_timeout(sim) * 2);
    sim.run_until_caught_up();
}

/// Publishes one more message on every topic, which even a passive subscription must get.
fn deliver_without_loss(sim: &mut Sim) {
    // A path's MTU is measured only once the path drops a packet, and a subscription with a
    // `max-delay` may not wait that long.
    sim.network.mtus.clear();
    sim.checkers.forbid_losses(sim.now);
    for topic in (0..sim.checkers.oracle.topics.len()).map(TopicKey) {
        if sim.is_callable(sim.checkers.oracle.topics[topic.0].node) {
            sim.publish(topic, [100]);
        }
    }
    sim.run_until_caught_up();
}

fn close_all(sim: &mut Sim) {
    for node in callable_nodes(sim) {
        sim.running().for_each(|node| leaks::check(sim, node));
        sim.close(node);
        let unconfirmed = sim.run_until_stopped(node);
        assert!(unconfirmed.is_empty(), "{node:?} closed with {unconfirmed:?} unconfirmed");
        sim.run_until_caught_up();
        sim.run_for(millis(100));
    }
}
