//! What applications do: publish, subscribe and close. Each call is entered in the oracle too.

use fanwire_proto::{EndReason, Node, TopicPolicy};

use super::Sim;
use super::access::{trace, wake};
use super::subscription::SubscriptionHandle;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::process::defects::CommonDefect;
use crate::process::outbox::Message;
use crate::process::queues::{Consumer, Queue};

impl Sim {
    /// Calls a node directly. The checkers learn nothing of what such a call does.
    pub fn call<T>(&mut self, node: NodeKey, call: impl FnOnce(&mut Node) -> T) -> T {
        wake(self, node, self.now);
        self.processes[node.0].called = true;
        call(&mut self.processes[node.0].node)
    }

    /// The topic of this name. A new one gets the node's own policy.
    pub fn topic(&mut self, node: NodeKey, name: &str) -> TopicKey {
        open_topic(self, node, name, None)
    }

    pub fn topic_with(&mut self, node: NodeKey, name: &str, policy: &TopicPolicy) -> TopicKey {
        open_topic(self, node, name, Some(policy))
    }

    /// Publishes each message as soon as the node takes it. A plain length stands for a message
    /// that is flushed.
    pub fn publish(&mut self, topic: TopicKey, messages: impl IntoIterator<Item: Into<Message>>) {
        let node = self.checkers.oracle.topics[topic.0].node;
        let process = &mut self.processes[node.0];
        process.outbox.waiting.extend(messages.into_iter().map(|message| (topic, message.into())));
        if process.paused_until <= self.now {
            process.outbox.drain(self.now, &mut process.node, &mut self.checkers, &mut self.totals);
        }
        wake(self, node, self.now);
    }

    /// Publishes `count` messages, each only when the node says that the message would leave at
    /// once.
    pub fn feed(&mut self, topic: TopicKey, count: usize, len: usize) {
        let node = self.checkers.oracle.topics[topic.0].node;
        self.processes[node.0].feeds.add(topic, count, len);
        wake(self, node, self.now);
    }

    /// The topic's last sequence number.
    pub fn published(&self, topic: TopicKey) -> u64 {
        self.checkers.oracle.topics[topic.0].head()
    }

    pub fn subscribers(&self, topic: TopicKey) -> usize {
        let topic = &self.checkers.oracle.topics[topic.0];
        self.node(topic.node).publications().subscribers(topic.id)
    }

    pub fn subscribe(&mut self, node: NodeKey, patterns: &[&str]) -> SubscriptionKey {
        self.subscribe_as(node, patterns, Consumer::default())
    }

    pub fn subscribe_as(
        &mut self,
        node: NodeKey,
        patterns: &[&str],
        consumer: Consumer,
    ) -> SubscriptionKey {
        let options = consumer.options();
        let id = self.call(node, |node| node.subscribe(patterns, options));
        let id = id.expect("a subscription was refused");
        let key = self.checkers.oracle.subscribed(self.now, node, id, patterns, options);
        trace(self, || format!("{node:?} adds {key:?} as {id:?}: {patterns:?} {consumer:?}"));
        self.checkers.traffic.on_call();
        self.processes[node.0].queues.insert(id, Queue::new(key, consumer));
        key
    }

    pub fn subscription(&mut self, key: SubscriptionKey) -> SubscriptionHandle<'_> {
        SubscriptionHandle::new(self, key)
    }

    /// As [`close`](Self::close), for an application whose input is not done.
    pub fn abort(&mut self, node: NodeKey) {
        self.processes[node.0].aborts = true;
        self.checkers.oracle.nodes[node.0].end_reason = EndReason::Aborted;
        self.close(node);
    }

    /// Begins to close a node. Messages that the node has not taken yet are never published.
    pub fn close(&mut self, node: NodeKey) {
        trace(self, || format!("{node:?} closes"));
        let now = self.now;
        self.processes[node.0].outbox.waiting.clear();
        self.processes[node.0].feeds.clear();
        self.processes[node.0].program.iter_mut().for_each(|program| program.close());
        self.checkers.on_close(now, node);
        self.call(node, |_| ());
        self.processes[node.0].is_draining = true;
        self.processes[node.0].close_if_drained(now);
    }
}

fn open_topic(sim: &mut Sim, node: NodeKey, name: &str, own: Option<&TopicPolicy>) -> TopicKey {
    let (now, record) = (sim.now, &mut sim.checkers.oracle.nodes[node.0]);
    if record.topics.is_empty() {
        record.may_hold_from(now);
    }
    let policy = own.cloned().unwrap_or_else(|| record.config.topic_policy());
    let mut given = own.cloned();
    if sim.common_defect == Some(CommonDefect::SplitsOrderGroups)
        && record.topics.len() % 2 == 1
        && !record.topics.contains_key(name)
    {
        // A limit that is never reached makes another group, and changes nothing else.
        given.insert(policy.clone()).flow.data_limit.get_or_insert(1 << 50);
    }
    let id = sim.call(node, |node| match &given {
        Some(policy) => node.publish_path().topic_with(now, name, policy),
        None => node.publish_path().topic(now, name),
    });
    let id = id.expect("a topic was refused");
    sim.checkers.traffic.on_call();
    let wire_group = sim.node(node).publications().order_group(id);
    let key = sim.checkers.oracle.created(node, name, (id, wire_group), &policy);
    let policy = &sim.checkers.oracle.topics[key.0].policy;
    trace(sim, || format!("{node:?} has the topic {name} as {id:?}: {policy:?}"));
    key
}
