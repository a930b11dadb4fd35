//! Which subscriptions each publisher has applied. A publisher tells only how many, so this is read
//! off the wire: a subscriber's status acknowledges a barrier, whose `Begin` frame named a version
//! of the subscriber's patterns.

use std::collections::BTreeMap;

use fanwire_proto::wire::{Begin, Frame, Packet};
use fanwire_proto::{BarrierId, SessionId, Version};

use super::oracle::Oracle;
use super::topic_record::{Position, TopicRecord};
use crate::base::keys::NodeKey;

#[derive(Debug, Default)]
pub(super) struct AckedSubscriptions {
    /// The version that each barrier of each publisher's sessions applies.
    begun: BTreeMap<(NodeKey, SessionId, BarrierId), Version>,
    /// When a subscriber first sent each version, which covers every pattern added by then.
    versions: BTreeMap<(NodeKey, Version), Position>,
    /// For a publisher and a subscriber: when each of those versions was first acknowledged.
    confirmed: BTreeMap<(NodeKey, NodeKey), BTreeMap<Position, Position>>,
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
            Packet::Subscribe(subscribe) => {
                self.versions.entry((from, subscribe.version)).or_insert(oracle.position);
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
        let Some(&covered) = self.versions.get(&(node, version)) else { return };
        let confirmed = self.confirmed.entry((publisher, node)).or_default();
        if confirmed.last_key_value().is_none_or(|(known, _)| *known < covered) {
            confirmed.insert(covered, oracle.position);
        }
    }

    /// The latest sequence number at which a stream may start, for a pattern that was `added` then.
    /// That is `None` until the pattern is acknowledged, and 1 for a topic that is created later.
    pub fn latest_start(
        &self,
        subscriber: NodeKey,
        added: Position,
        topic: &TopicRecord,
    ) -> Option<u64> {
        let (_, &acked) = self.confirmed.get(&(topic.node, subscriber))?.range(added..).next()?;
        Some(topic.next_at(acked))
    }
}
