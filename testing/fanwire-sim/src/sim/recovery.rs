//! What must come about once the faults have stopped.

use std::time::Duration;

use fanwire_proto::limits::MAX_TOPICS;
use fanwire_proto::wire::Packet;
use fanwire_proto::{EndReason, Node, Repair, Transport};

use super::Sim;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::check::FaultHistory;
use crate::network::{SendReason, time_to_send};
use crate::{millis, seconds, trace};

/// A beacon a second would do. Short time-outs make them more frequent.
const BEACONS_PER_TIMEOUT: u32 = 5;

const SEED_INTERVAL: Duration = millis(100);

/// The headers of a message that has a packet to itself.
const MESSAGE_OVERHEAD: usize = 50;

impl Sim {
    /// Runs until every subscription has all that it is owed, or has been told what it lost.
    pub fn run_until_caught_up(&mut self) {
        self.demand("caught up", Self::laggard);
    }

    /// Runs until the publisher counts this many subscriptions to the topic.
    pub fn wait_for_subscribers(&mut self, topic: TopicKey, count: usize) {
        self.demand("subscribed", |sim| {
            let counted = sim.subscribers(topic);
            (counted != count).then(|| format!("{topic:?} has {counted} subscribers of {count}"))
        });
    }

    /// Runs until a closing node has stopped, and returns whom it left unconfirmed.
    pub fn run_until_stopped(&mut self, node: NodeKey) -> Vec<NodeKey> {
        self.demand("stopped", |sim| sim.processes[node.0].running.then(|| format!("{node:?}")));
        let unconfirmed = self.node(node).closed().unwrap_or_default();
        unconfirmed.iter().filter_map(|&id| self.checkers.oracle.key(id)).collect()
    }

    /// Stops the faults, and demands that all catch up, that new messages then flow without
    /// loss, that the network goes quiet, and that each node in turn closes cleanly.
    pub fn finish(&mut self) {
        self.heal();
        let open = |sim: &Self| sim.running().filter(|&n| sim.is_callable(n)).collect::<Vec<_>>();
        for node in open(self) {
            let waiting = &mut self.processes[node.0].outbox.waiting;
            waiting.iter_mut().for_each(|(_, message)| message.flush = true);
            self.call(node, Node::flush);
        }
        // The faults are over when the last stale packet has landed. That may bring back a node
        // that is gone, for one more time-out.
        self.run_for(self.network.last_arrival - self.now);
        self.run_until_caught_up();
        // All have caught up in spite of it, but multicast that is relied on and does not work
        // delays each new lane, and so is a fault.
        let insists = |node| self.config(node).transport == Some(Transport::Multicast);
        if self.running().any(insists) || !self.network.has_uniform_multicast() {
            self.network.enable_multicast();
        }
        self.run_for(self.longest_timeout() * 2);
        self.run_until_caught_up();
        self.settle_services();

        // A path is measured only once it drops a packet, which a `max-delay` may not outlast.
        self.mtus.0.clear();
        self.checkers.fault_history = FaultHistory::none_since(self.now);
        for topic in (0..self.checkers.oracle.topics.len()).map(TopicKey) {
            if self.is_callable(self.checkers.oracle.topics[topic.0].node) {
                self.publish(topic, [100]);
            }
        }
        self.run_until_caught_up();
        self.demand_quiet();
        self.retire_services();
        for node in open(self) {
            self.running().for_each(|node| self.check_leftovers(node));
            self.close(node);
            let unconfirmed = self.run_until_stopped(node);
            assert!(unconfirmed.is_empty(), "{node:?} closed with {unconfirmed:?} unconfirmed");
            self.run_until_caught_up();
            self.run_for(seconds(1) / 10);
        }
        self.checkers.loss_accounting.check(&self.checkers.oracle);
    }

    pub(super) fn longest_timeout(&self) -> Duration {
        let timeouts = self.running().map(|node| self.config(node).node_timeout);
        timeouts.max().unwrap_or_default()
    }

    /// The bound allows for noticing silence, for lingering, and for a backlog that leaves at two
    /// packets a round trip and within the limits.
    fn demand(&mut self, what: &str, obstacle: impl Fn(&Self) -> Option<String>) {
        let oracle = &self.checkers.oracle;
        let closing = self.running().filter(|&node| !oracle.is_open(node));
        let linger = closing.map(|node| self.config(node).linger).max().unwrap_or_default();
        let backlog = self.running().map(|node| self.time_for_backlog(node)).sum::<Duration>();
        let bound = seconds(2) + self.longest_timeout() * 2 + linger + backlog;
        if !self.run_until(bound, |sim| obstacle(sim).is_none()) {
            panic!("not {what} within {bound:?}: {}", obstacle(self).unwrap_or_default());
        }
    }

    /// As if all that a node has published, or is about to, had yet to reach every node.
    fn time_for_backlog(&self, node: NodeKey) -> Duration {
        let (process, config) = (&self.processes[node.0], self.config(node));
        let topics = self.checkers.oracle.topics.iter().filter(|topic| topic.node == node);
        let lengths = (topics.flat_map(|topic| topic.lengths.iter().copied()))
            .chain(process.outbox.waiting.iter().map(|(_, message)| message.len))
            .chain(process.feeds.pending());
        let (count, bytes) = lengths.fold((0, 0), |(count, bytes), len| (count + 1, bytes + len));
        let copies = (bytes + count * MESSAGE_OVERHEAD) * self.running().count();
        let limits = config.data_limit.into_iter().chain([config.repair_limit]);
        let batches = if config.min_batch > 0 { process.feeds.pending().count() } else { 0 };
        let subscriptions = self.checkers.oracle.subscriptions.iter();
        let replays = subscriptions.filter(|s| s.terms.history > 0 && config.retain > 0).count();
        // In a region, the round trip is a token's lap.
        let trips =
            if config.repair == Repair::Peers { self.running().count().div_ceil(2) } else { 1 };
        self.network.conditions.delay * (bytes / 500 * trips) as u32
            + time_to_send((bytes + count * MESSAGE_OVERHEAD) * replays, config.history_limit)
            + limits.map(|limit| time_to_send(copies, limit)).sum()
            + config.max_batch_delay * batches as u32
    }

    /// The topics of the publishers that a subscription can find, which its patterns match.
    pub(super) fn topics_for(&self, key: SubscriptionKey) -> impl Iterator<Item = TopicKey> {
        let oracle = &self.checkers.oracle;
        let subscription = &oracle.subscriptions[key.0];
        subscription.matching.iter().copied().filter(move |topic| {
            let (from, to) = (oracle.topics[topic.0].node, subscription.node);
            self.network.spec(from).serves(self.network.spec(to))
        })
    }

    /// Something that has yet to happen.
    fn laggard(&self) -> Option<String> {
        let oracle = &self.checkers.oracle;
        for node in self.running() {
            let process = &self.processes[node.0];
            if !process.outbox.waiting.is_empty() || !oracle.is_open(node) {
                return Some(format!("{node:?} is still busy or closing"));
            }
            // A feed that nobody wants is never called.
            if let Some(topic) = process.feeds.topics().find(|&topic| self.is_wanted(topic)) {
                return Some(format!("the feed of {topic:?} on {node:?} is still waiting"));
            }
            for key in process.queues.values().map(|queue| queue.key) {
                for topic in self.topics_for(key) {
                    if let Some(lack) = self.lack(key, topic) {
                        return Some(format!("{} {lack}", oracle.name(key, topic)));
                    }
                }
            }
        }
        None
    }

    fn is_wanted(&self, topic: TopicKey) -> bool {
        let mut queues = self.running().flat_map(|node| self.processes[node.0].queues.values());
        queues.any(|queue| self.topics_for(queue.key).any(|wanted| wanted == topic))
    }

    fn lack(&self, key: SubscriptionKey, topic: TopicKey) -> Option<String> {
        let publisher = self.checkers.oracle.topics[topic.0].node;
        let head = self.published(topic);
        match (self.stream(key, topic), self.processes[publisher.0].running) {
            (None, true) => Some("has not started".into()),
            (Some(stream), true) if stream.next <= head => {
                Some(format!("lacks {} to {head}", stream.next))
            }
            (Some(stream), false) if stream.ended.is_none() => Some("has not ended".into()),
            (Some(stream), false)
                if stream.ended == Some(EndReason::Timeout)
                    && self.checkers.must_end_closed(publisher) =>
            {
                Some("has not ended as closed".into())
            }
            _ => None,
        }
    }

    fn demand_quiet(&mut self) {
        // A member may still be fetching packets of topics that it does not want.
        self.demand("confirmed", |sim| {
            let lags = |&node: &NodeKey| {
                sim.node(node).subscriber_stats().iter().any(|member| member.lag_packets > 0)
            };
            sim.running().find(lags).map(|node| format!("{node:?} has packets that are not"))
        });
        // The last tokens may have several members to skip.
        let has_regions = self.running().any(|node| self.config(node).repair == Repair::Peers);
        self.run_for(if has_regions { seconds(1) } else { millis(250) });
        let (earlier, window) = (self.recording.replace(Vec::new()), seconds(2));
        self.run_for(window);
        let mut sent = std::mem::replace(&mut self.recording, earlier).unwrap_or_default();
        sent.retain(|datagram| datagram.reason != SendReason::Copy);
        for datagram in &sent {
            let is_call = match datagram.packet() {
                Some(Packet::Beacon(_)) => true,
                // An address that has used up its allowance is sent a trial in place of a beacon.
                Some(Packet::Query(query)) => query.from > MAX_TOPICS as u64,
                _ => false,
            };
            assert!(is_call, "not quiet: {:?} sent {}", datagram.from, trace::datagram(datagram));
        }
        // A node asks after each peer whose beacons are slower than its own, and is answered.
        let timeouts = self.running().map(|node| self.config(node).node_timeout);
        let interval = (timeouts.min().unwrap_or(window) / BEACONS_PER_TIMEOUT).min(seconds(1));
        let rounds = |interval| window.div_duration_f64(interval) as usize + 1;
        let (nodes, gone) = (self.running().count(), self.processes.len() - self.running().count());
        // It also calls its seeds, and those that fell silent.
        let seeds = self.running().map(|node| self.processes[node.0].spec.seeds.len());
        let most = nodes * (2 * nodes + gone) * rounds(interval)
            + seeds.sum::<usize>() * rounds(interval.min(SEED_INTERVAL));
        assert!(sent.len() <= most, "not quiet: {} beacons in {window:?}", sent.len());
    }
}
