//! What a scenario's applications do.

use fanwire_proto::{Node, WhenFull};

use super::Scenario;
use super::setup::Climate;
use crate::outbox::{Manner, Message};
use crate::sim::NodeKey;

/// Names are drawn from few parts, so that patterns overlap.
const PARTS: [&str; 3] = ["a", "b", "c"];

impl Scenario {
    pub(super) fn work(&mut self) {
        let Some(node) = self.any_node() else { return self.start_node() };
        match self.dice.below(100) {
            0..55 => self.publish(),
            55..67 => {
                let callable = self.publishers.iter().filter(|&&node| self.sim.is_callable(node));
                if let Some(&node) = self.dice.pick_any(callable) {
                    self.create_topic(node);
                }
            }
            67..82 => self.subscribe(node),
            82..92 => self.unsubscribe(),
            92..95 => self.sim.call(node, Node::flush),
            95..97 => self.start_node(),
            97 => self.sim.set_weather(self.setup.weather(&mut self.dice)),
            _ if self.setup.climate == Climate::Calm => {}
            98 => self.sim.abort(node),
            _ => {
                self.sim.totals.count("nodes: closed in mid-run");
                self.sim.close(node);
            }
        }
    }

    fn name(&mut self) -> Vec<String> {
        let mut parts: Vec<_> = (0..2).map(|_| self.dice.pick(&PARTS).to_owned()).collect();
        match self.dice.below(8) {
            0 => parts.truncate(1),
            1 => parts.push(self.dice.pick(&PARTS).to_owned()),
            // The longest name, so that tables and pages run over several packets.
            2 => parts.push(self.dice.pick(&PARTS).repeat(251)),
            _ => {}
        }
        parts
    }

    fn pattern(&mut self) -> String {
        let mut parts = self.name();
        let index = self.dice.below(parts.len());
        match self.dice.below(3) {
            0 => parts[index] = "*".into(),
            1 => drop(parts.splice(index.., ["**".into()])),
            _ => {}
        }
        parts.join(".")
    }

    pub(super) fn create_topic(&mut self, node: NodeKey) {
        let name = self.name().join(".");
        self.topics.push((node, self.sim.topic(node, &name)));
    }

    pub(super) fn subscribe(&mut self, node: NodeKey) {
        let count = self.dice.pick(&[1, 1, 1, 2, 3, 8]);
        let patterns: Vec<String> = (0..count).map(|_| self.pattern()).collect();
        let patterns: Vec<&str> = patterns.iter().map(String::as_str).collect();
        let reader = self.setup.reader(&mut self.dice);
        self.subscriptions.push((node, self.sim.subscribe_as(node, &patterns, reader)));
    }

    fn unsubscribe(&mut self) {
        let callable = |&index: &usize| self.sim.is_callable(self.subscriptions[index].0);
        if let Some(index) = self.dice.pick_any((0..self.subscriptions.len()).filter(callable)) {
            self.sim.unsubscribe(self.subscriptions.swap_remove(index).1);
        }
    }

    /// Now and then, publishes more than a small ring or link holds. In the middle of it comes a
    /// message on each other topic of the node, whose loss nothing that follows would reveal.
    pub(super) fn flood(&mut self) {
        let callable = self.topics.iter().filter(|(node, _)| self.sim.is_callable(*node));
        let topic = self.dice.pick_any(callable).filter(|_| self.dice.chance(0.4));
        let Some(&(node, topic)) = topic else { return };
        self.sim.publish(topic, [10_000; 5]);
        for &(_, other) in self.topics.iter().filter(|(owner, _)| *owner == node) {
            self.sim.publish(other, [10]);
        }
        self.sim.publish(topic, [10_000; 35]);
    }

    fn publish(&mut self) {
        let callable = self.topics.iter().filter(|(node, _)| self.sim.is_callable(*node));
        let Some(&(node, topic)) = self.dice.pick_any(callable) else { return };
        let datagram = self.sim.config(node).datagram;
        let (count, lengths) = match self.dice.below(20) {
            0 => (2, 0..=self.sim.node(node).max_message().min(400_000)),
            1..3 => (8, datagram - 80..=datagram),
            3..5 => (8, 0..=datagram * 4),
            5..8 => (200, 0..=1500),
            8..12 => (100, 0..=140),
            12 => (3, 0..=0),
            _ => (3, 0..=300),
        };
        let count = self.dice.within(1..=count);
        if self.dice.chance(0.15) {
            let len = self.dice.within(lengths).min((self.bytes_left / count).max(20));
            self.bytes_left = self.bytes_left.saturating_sub(len * count);
            return self.sim.feed(topic, count, len);
        }
        let (flush_each, flush_last) = (self.dice.chance(0.3), self.dice.chance(0.8));
        let mut messages = Vec::new();
        for index in 1..=count {
            let len = self.dice.within(lengths.clone()).min(self.bytes_left.max(20));
            self.bytes_left = self.bytes_left.saturating_sub(len);
            let manner = match self.dice.below(20) {
                0 => Manner::Abandon,
                1..5 => Manner::Commit,
                5..8 => Manner::Publish(WhenFull::Accept),
                _ => Manner::Publish(WhenFull::Refuse),
            };
            let flush = flush_each || (flush_last && index == count);
            messages.push(Message { len, manner, flush });
        }
        self.sim.post(topic, messages);
    }
}
