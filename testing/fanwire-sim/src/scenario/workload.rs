//! What a scenario's applications do.

use fanwire_proto::WhenFull;

use super::RandomScenario;
use super::setup::FaultProfile;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::process::outbox::{Message, PublishCall};

/// Names are drawn from few parts, so that patterns overlap.
const PARTS: [&str; 3] = ["a", "b", "c"];

fn draw_name(rng: &mut Rng) -> Vec<String> {
    let mut parts: Vec<_> = (0..2).map(|_| rng.pick(&PARTS).to_owned()).collect();
    match rng.below(8) {
        0 => parts.truncate(1),
        1 => parts.push(rng.pick(&PARTS).to_owned()),
        // The longest name, so that sequence snapshots and pages run over several packets.
        2 => parts.push(rng.pick(&PARTS).repeat(251)),
        _ => {}
    }
    parts
}

pub(super) fn draw_pattern(rng: &mut Rng) -> String {
    let mut parts = draw_name(rng);
    let index = rng.below(parts.len());
    match rng.below(3) {
        0 => parts[index] = "*".into(),
        1 => drop(parts.splice(index.., ["**".into()])),
        _ => {}
    }
    parts.join(".")
}

impl RandomScenario {
    pub(super) fn act_as_application(&mut self) {
        let Some(node) = self.any_node() else { return self.start_node() };
        match self.rng.below(100) {
            0..55 => self.publish(),
            55..67 => {
                let callable = self.publishers.iter().filter(|&&node| self.sim.is_callable(node));
                if let Some(&node) = self.rng.pick_any(callable) {
                    self.create_topic(node);
                }
            }
            67..82 => self.subscribe(node),
            82..92 => self.unsubscribe(),
            92..95 => self.sim.call(node, |node| node.publish_path().flush()),
            95..97 => self.start_node(),
            97 => self.sim.faults().set_conditions(self.setup.conditions(&mut self.rng)),
            _ if self.setup.profile == FaultProfile::Calm => {}
            98 => self.sim.abort(node),
            _ => {
                self.sim.totals.count("nodes: closed in mid-run");
                self.sim.close(node);
            }
        }
    }

    pub(super) fn create_topic(&mut self, node: NodeKey) {
        let name = draw_name(&mut self.rng).join(".");
        let topic = self.topic_with_any_policy(node, &name);
        self.topics.push((node, topic));
    }

    pub(super) fn subscribe(&mut self, node: NodeKey) {
        let count = self.rng.pick(&[1, 1, 1, 2, 3, 8]);
        let patterns: Vec<String> = (0..count).map(|_| draw_pattern(&mut self.rng)).collect();
        let patterns: Vec<&str> = patterns.iter().map(String::as_str).collect();
        let consumer = self.setup.consumer(&mut self.rng);
        self.subscriptions.push((node, self.sim.subscribe_as(node, &patterns, consumer)));
    }

    fn unsubscribe(&mut self) {
        let callable = |&index: &usize| self.sim.is_callable(self.subscriptions[index].0);
        if let Some(index) = self.rng.pick_any((0..self.subscriptions.len()).filter(callable)) {
            self.sim.subscription(self.subscriptions.swap_remove(index).1).unsubscribe();
        }
    }

    /// Now and then, publishes more than a small ring or link holds. In the middle of it comes a
    /// message on each other topic of the node, whose loss nothing that follows would reveal.
    pub(super) fn flood(&mut self) {
        let callable = self.topics.iter().filter(|(node, _)| self.sim.is_callable(*node));
        let topic = self.rng.pick_any(callable).filter(|_| self.rng.chance(0.4));
        let Some(&(node, topic)) = topic else { return };
        self.sim.publish(topic, [10_000; 5]);
        for &(_, other) in self.topics.iter().filter(|(owner, _)| *owner == node) {
            self.sim.publish(other, [10]);
        }
        self.sim.publish(topic, [10_000; 35]);
    }

    fn publish(&mut self) {
        let callable = self.topics.iter().filter(|(node, _)| self.sim.is_callable(*node));
        let Some(&(node, topic)) = self.rng.pick_any(callable) else { return };
        let datagram = self.sim.config(node).datagram;
        let (count, lengths) = match self.rng.below(20) {
            0 => (2, 0..=self.sim.node(node).publications().max_message().min(400_000)),
            1..3 => (8, datagram - 80..=datagram),
            3..5 => (8, 0..=datagram * 4),
            5..8 => (200, 0..=1500),
            8..12 => (100, 0..=140),
            12 => (3, 0..=0),
            _ => (3, 0..=300),
        };
        let count = self.rng.within(1..=count);
        if self.rng.chance(0.15) {
            let len = self.rng.within(lengths).min((self.bytes_left / count).max(20));
            self.bytes_left = self.bytes_left.saturating_sub(len * count);
            return self.sim.feed(topic, count, len);
        }
        let (flush_each, flush_last) = (self.rng.chance(0.3), self.rng.chance(0.8));
        let mut messages = Vec::new();
        for index in 1..=count {
            let len = self.rng.within(lengths.clone()).min(self.bytes_left.max(20));
            self.bytes_left = self.bytes_left.saturating_sub(len);
            let call = match self.rng.below(20) {
                0 => PublishCall::Abandon,
                1..5 => PublishCall::Commit,
                5..8 => PublishCall::Publish(WhenFull::Accept),
                _ => PublishCall::Publish(WhenFull::Refuse),
            };
            let flush = flush_each || (flush_last && index == count);
            messages.push(Message { len, call, flush });
        }
        self.sim.publish(topic, messages);
    }
}
