//! Whether subscribers that have stopped could have filled a node's `backlog`.
//!
//! The estimates err on the high side, so a backlog that they call roomy does have room.

use fanwire_proto::Time;

use super::oracle::Oracle;
use super::subscription_record::SubscriptionRecord;
use crate::base::keys::NodeKey;

/// The most that a node counts for an event in a subscription's backlog, beside a message's bytes.
const EVENT_OVERHEAD: usize = 512;

/// The most that a ring spends on a message beside its bytes.
const RECORD_OVERHEAD: usize = 64;

/// What one stopped subscriber can count on.
fn share(node: NodeKey, oracle: &Oracle) -> usize {
    let config = &oracle.nodes[node.0].config;
    config.backlog.min(config.memory / 4) / 4 * 3
}

/// When the oldest message was published that a subscription lacks.
fn behind_since(subscription: &SubscriptionRecord, oracle: &Oracle) -> Time {
    let times = subscription.ever_matched.iter().filter_map(|key| {
        let topic = &oracle.topics[key.0];
        let stream = subscription.streams.get(key);
        let next = stream.map_or(1, |stream| stream.next).max(topic.skipped + 1);
        (next <= topic.head()).then(|| topic.time_of(next))
    });
    times.min().unwrap_or(Time::NEVER)
}

/// Whether the subscriptions of `node` whose queues are `full` lack enough to fill its backlog.
pub(super) fn may_be_full_at_subscriber<'a>(
    node: NodeKey,
    full: impl Iterator<Item = &'a SubscriptionRecord>,
    oracle: &Oracle,
) -> bool {
    let bytes = full.flat_map(|subscription| {
        let since = behind_since(subscription, oracle);
        let topics = subscription.ever_matched.iter().map(|topic| &oracle.topics[topic.0]);
        topics.map(move |topic| EVENT_OVERHEAD + topic.bytes_since(since, EVENT_OVERHEAD))
    });
    bytes.sum::<usize>() >= share(node, oracle)
}

/// Whether a publisher has published enough to fill its backlog, since the subscriptions on
/// `stopped` nodes fell behind. `refused` is the length of a message that it has yet to take.
///
/// Each subscription may have a lane of its own that carries every topic, and each message may end
/// a packet.
pub(super) fn may_be_full_at_publisher<'a>(
    publisher: NodeKey,
    stopped: impl Iterator<Item = &'a SubscriptionRecord>,
    refused: usize,
    oracle: &Oracle,
) -> bool {
    let (record, mut kept) = (&oracle.nodes[publisher.0], 0);
    for subscription in stopped {
        let since = behind_since(subscription, oracle);
        let bytes = |overhead| {
            let topics = oracle.topics_of(publisher);
            refused + topics.map(|topic| topic.bytes_since(since, overhead)).sum::<usize>()
        };
        let is_local = oracle.nodes[subscription.node.0].place.host == record.place.host;
        if is_local && bytes(RECORD_OVERHEAD) >= record.ring_memory / 4 {
            return true;
        }
        kept += bytes(record.config.datagram) / 4 * 5;
    }
    kept >= share(publisher, oracle)
}
