//! Which subscriptions each publisher has honoured. A publisher tells only how many, so this
//! reads it off the wire: a subscriber's status confirms a cut, whose `Begin` named a version.

use std::collections::BTreeMap;

use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{CutId, SessionId, Version};

use super::ledger::Ledger;
use crate::sim::{NodeKey, SubscriptionKey, TopicKey};

#[derive(Debug, Default)]
pub(super) struct Honours {
    begun: BTreeMap<(NodeKey, SessionId, CutId), Version>,
    /// For a publisher and a subscriber.
    confirmed: BTreeMap<(NodeKey, NodeKey), Version>,
    /// The next number of each topic that the publisher had when it honoured the subscription.
    heads: BTreeMap<(NodeKey, SubscriptionKey), BTreeMap<TopicKey, u64>>,
}

impl Honours {
    pub fn watch(&mut self, from: NodeKey, packet: &Packet<'_>, ledger: &Ledger) {
        match packet {
            Packet::Data(data) => {
                for frame in data.frames {
                    if let Frame::Begin { cut, version } = frame {
                        self.begun.insert((from, data.lane, cut), version);
                    }
                }
            }
            Packet::Status(status) => {
                if let Some(publisher) = ledger.key(status.publisher)
                    && let Some(&version) = self.begun.get(&(publisher, status.session, status.cut))
                {
                    self.confirm(publisher, from, version, ledger);
                }
            }
            _ => {}
        }
    }

    fn confirm(&mut self, publisher: NodeKey, node: NodeKey, version: Version, ledger: &Ledger) {
        let known = self.confirmed.entry((publisher, node)).or_default();
        if version <= *known {
            return;
        }
        for (index, subscription) in ledger.subscriptions.iter().enumerate() {
            if subscription.node == node && *known < subscription.id && subscription.id <= version {
                let next = |&topic: &TopicKey| (topic, ledger.topics[topic.0].head() + 1);
                let heads = subscription.matching.iter().map(next).collect();
                self.heads.insert((publisher, SubscriptionKey(index)), heads);
            }
        }
        *known = version;
    }

    /// `None` until the subscription is honoured; 1 for a topic that is created after that.
    pub fn latest_start(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        ledger: &Ledger,
    ) -> Option<u64> {
        let heads = self.heads.get(&(ledger.topics[topic.0].node, key))?;
        Some(heads.get(&topic).copied().unwrap_or(1))
    }
}
