//! Which subscriptions each publisher has applied. A publisher tells only how many, so this is read
//! off the wire: a subscriber's status acknowledges a barrier, whose `Begin` frame named a version
//! of the subscriber's patterns.

use std::collections::BTreeMap;

use fanwire_proto::wire::{Begin, Frame, Packet};
use fanwire_proto::{BarrierId, SessionId, Version};

use super::oracle::Oracle;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};

#[derive(Debug, Default)]
pub(super) struct AckedSubscriptions {
    /// The version that each barrier of each publisher's sessions applies.
    begun: BTreeMap<(NodeKey, SessionId, BarrierId), Version>,
    /// The latest acknowledged version, for a publisher and a subscriber.
    confirmed: BTreeMap<(NodeKey, NodeKey), Version>,
    /// The next sequence number of each topic when the subscription was acknowledged.
    heads: BTreeMap<(NodeKey, SubscriptionKey), BTreeMap<TopicKey, u64>>,
}

impl AckedSubscriptions {
    pub fn on_send(&mut self, from: NodeKey, packet: &Packet<'_>, oracle: &Oracle) {
        match packet {
            Packet::Data(data) => {
                for frame in data.frames {
                    if let Frame::Begin(Begin { barrier, version, since, partial, .. }) = frame {
                        self.begun.insert(
                            (from, SessionId::of_control_lane(data.lane), barrier),
                            if partial { since } else { version },
                        );
                    }
                }
            }
            Packet::Status(status) => {
                if let Some(publisher) = oracle.key(status.publisher)
                    && let Some(&version) =
                        self.begun.get(&(publisher, status.session, status.barrier))
                {
                    self.confirm(publisher, from, version, oracle);
                }
            }
            _ => {}
        }
    }

    fn confirm(&mut self, publisher: NodeKey, node: NodeKey, version: Version, oracle: &Oracle) {
        let known = self.confirmed.entry((publisher, node)).or_default();
        if version <= *known {
            return;
        }
        for (index, subscription) in oracle.subscriptions.iter().enumerate() {
            let added = subscription.id.first_version();
            if subscription.node == node && *known < added && added <= version {
                let next = |&topic: &TopicKey| (topic, oracle.topics[topic.0].head() + 1);
                let heads = subscription.matching.iter().map(next).collect();
                self.heads.insert((publisher, SubscriptionKey(index)), heads);
            }
        }
        *known = version;
    }

    /// The latest sequence number at which the stream may start. That is `None` until the
    /// subscription is acknowledged, and 1 for a topic that is created after that.
    pub fn latest_start(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        oracle: &Oracle,
    ) -> Option<u64> {
        let heads = self.heads.get(&(oracle.topics[topic.0].node, key))?;
        Some(heads.get(&topic).copied().unwrap_or(1))
    }
}
