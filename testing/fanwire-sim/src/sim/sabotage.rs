//! Makes one node misbehave as a bug in the product would, so that a test can expect a checker to
//! catch it.

use fanwire_proto::{Config, Delivery, TopicPolicy};

use crate::base::keys::{NodeKey, TopicKey};
use crate::check::Oracle;
use crate::network::datagram::Datagram;
use crate::process::Process;
use crate::process::defects::Defect;

#[derive(Debug)]
pub struct Sabotage<'a> {
    process: &'a mut Process,
    node: NodeKey,
    oracle: &'a mut Oracle,
}

impl<'a> Sabotage<'a> {
    pub(super) fn new(process: &'a mut Process, node: NodeKey, oracle: &'a mut Oracle) -> Self {
        Self { process, node, oracle }
    }

    /// Changes the settings that the checkers go by. The node keeps those that it started with, and
    /// so seems to disobey.
    pub fn expect_config(self, change: impl FnOnce(&mut Config)) {
        let record = &mut self.oracle.nodes[self.node.0];
        let before = record.config.topic_policy();
        change(&mut record.config);
        let after = record.config.topic_policy();
        for topic in record.topics.values().copied().collect::<Vec<_>>() {
            if self.oracle.topics[topic.0].policy == before {
                self.oracle.set_policy(topic, after.clone());
            }
        }
    }

    /// The same for the policy of one of the node's topics.
    pub fn expect_policy(self, topic: TopicKey, change: impl FnOnce(&mut TopicPolicy)) {
        let mut policy = self.oracle.topics[topic.0].policy.clone();
        change(&mut policy);
        self.oracle.set_policy(topic, policy);
    }

    /// `tamper` is given each delivery, and calls its second argument with whatever the application
    /// is to get instead.
    pub fn tamper_with_deliveries(
        self,
        tamper: impl FnMut(Delivery<'_>, &mut dyn FnMut(Delivery<'_>)) + 'static,
    ) {
        self.process.defects.deliveries = Some(Box::new(tamper));
    }

    /// `tamper` may change the UDP datagrams of each duty cycle before they leave the node.
    pub fn tamper_with_sends(self, tamper: impl FnMut(&mut Vec<Datagram>) + 'static) {
        self.process.defects.sends = Some(Box::new(tamper));
    }

    /// The node's sockets hold only this many bytes, while it gives credit for `socket-buffer`.
    pub fn shrink_sockets(self, bytes: usize) {
        self.process.io.sockets.capacity = bytes;
    }

    pub fn act_out(self, defect: Defect) {
        self.process.defects.acted_out = Some(defect);
    }
}
