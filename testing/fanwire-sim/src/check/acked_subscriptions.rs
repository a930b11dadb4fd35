//! Which subscriptions each publisher has applied. A publisher tells only how many, so this is read
//! off the wire: a subscriber's status acknowledges a barrier, whose `Begin` frame named a version
//! of the subscriber's patterns. A data lane's status does so only for its own order group.

use std::collections::BTreeMap;

use fanwire_proto::wire::{Begin, Data, Frame, Packet};
use fanwire_proto::{BarrierId, LaneId, SessionId, Version};

use super::oracle::Oracle;
use super::topic_record::{Position, TopicRecord};
use crate::base::keys::NodeKey;

#[derive(Debug, Default)]
pub(super) struct AckedSubscriptions {
    /// The version that each barrier of each publisher's sessions applies.
    begun: BTreeMap<(NodeKey, SessionId, BarrierId), Version>,
    /// When a subscriber first sent each version, which covers every pattern added by then.
    versions: BTreeMap<(NodeKey, Version), Position>,
    /// For a publisher, a subscriber and one order group or all: when each of those versions was
    /// first acknowledged.
    confirmed: BTreeMap<(NodeKey, NodeKey, Option<usize>), BTreeMap<Position, Position>>,
    /// Each control lane's next packet, and the order group that its frames have come to.
    addressed: BTreeMap<(NodeKey, LaneId), (u64, usize)>,
    order_groups: BTreeMap<(NodeKey, LaneId), usize>,
}

impl AckedSubscriptions {
    pub fn on_send(&mut self, from: NodeKey, packet: &Packet<'_>, oracle: &Oracle) {
        match packet {
            Packet::Data(data) => self.on_data(from, data),
            Packet::Subscribe(subscribe) => {
                self.versions.entry((from, subscribe.version)).or_insert(oracle.position);
            }
            Packet::Status(status) => {
                let Some(publisher) = oracle.key(status.publisher) else { return };
                let group = self.order_groups.get(&(publisher, status.lane)).copied();
                if let Some(&version) = self.begun.get(&(publisher, status.session, status.barrier))
                    && let Some(&covered) = self.versions.get(&(from, version))
                {
                    let confirmed = self.confirmed.entry((publisher, from, group)).or_default();
                    if confirmed.last_key_value().is_none_or(|(known, _)| *known < covered) {
                        confirmed.insert(covered, oracle.position);
                    }
                }
            }
            _ => {}
        }
    }

    fn on_data(&mut self, from: NodeKey, data: &Data<'_>) {
        // Other packets may be repairs that the node sends for another publisher's lane.
        let matters =
            |it| matches!(it, Frame::Begin(_) | Frame::OrderGroup(_) | Frame::Join { .. });
        if !data.frames.into_iter().any(matters) {
            return;
        }
        let (next, addressed) = self.addressed.entry((from, data.lane)).or_default();
        if data.number < *next {
            return;
        }
        *next = data.number + 1;
        for frame in data.frames {
            match frame {
                Frame::Begin(Begin { barrier, version, since, partial, .. }) => {
                    let key = (from, SessionId::of_control_lane(data.lane), barrier);
                    self.begun.insert(key, if partial { since } else { version });
                    *addressed = 0;
                }
                Frame::OrderGroup(id) => *addressed = id.into(),
                Frame::Join { lane, .. } => _ = self.order_groups.insert((from, lane), *addressed),
                _ => {}
            }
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
        let acked_in = |group| {
            let confirmed = self.confirmed.get(&(topic.node, subscriber, group))?;
            confirmed.range(added..).next().map(|(_, &acked)| acked)
        };
        let acked = [None, Some(topic.wire_group)].into_iter().filter_map(acked_in).min()?;
        Some(topic.next_at(acked))
    }
}
