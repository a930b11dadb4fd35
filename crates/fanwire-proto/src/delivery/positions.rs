//! All that is kept of a silent publisher's streams: the next sequence number of each.
//!
//! A publisher that comes back lists its topics again, so names need not be kept. That makes a
//! position a sixteenth of the size of a stream.

use std::collections::BTreeMap;

use super::sink::EndReason;
use crate::base::budget::heap_size;
use crate::base::ids::{SubscriptionId, TopicId};

/// The bytes that a subscription's entry in the map is counted as.
const ENTRY_BYTES: usize = 512;

#[derive(Debug, Default)]
pub(super) struct SavedPositions {
    /// Each list is in order of topic.
    next: BTreeMap<SubscriptionId, Vec<(TopicId, u64)>>,
    /// The end event that the streams last delivered.
    pub ended: Option<EndReason>,
}

impl SavedPositions {
    pub fn get(&self, subscription: SubscriptionId, topic: TopicId) -> Option<u64> {
        let list = self.next.get(&subscription)?;
        let index = list.binary_search_by_key(&topic, |(topic, _)| *topic).ok()?;
        Some(list[index].1)
    }

    /// Adds to the subscription's positions. Older positions remain if the publisher came back too
    /// briefly for all of its streams to be restored.
    pub fn save(&mut self, subscription: SubscriptionId, mut list: Vec<(TopicId, u64)>) {
        list.extend(self.next.remove(&subscription).unwrap_or_default());
        list.sort_unstable_by_key(|&(topic, next)| (topic, std::cmp::Reverse(next)));
        list.dedup_by_key(|(topic, _)| *topic);
        list.shrink_to_fit();
        self.next.insert(subscription, list);
    }

    pub fn retain(&mut self, mut is_needed: impl FnMut(SubscriptionId) -> bool) {
        self.next.retain(|&subscription, _| is_needed(subscription));
    }

    pub fn last_subscription(&self) -> SubscriptionId {
        self.next.keys().next_back().copied().unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        self.next.values().map(|list| ENTRY_BYTES + heap_size(size_of_val(&list[..]))).sum()
    }
}
