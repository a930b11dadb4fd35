//! All that is kept of a silent publisher's streams: the next number of each.
//!
//! A publisher that comes back lists its topics again, so names need not be kept. That makes a
//! position a sixteenth of the size of a stream.

use std::collections::BTreeMap;

use crate::base::budget::heap_size;
use crate::base::ids::{SubscriptionId, TopicId};
use crate::delivery::EndReason;

/// What a subscription's entry in the map is counted as.
const ENTRY: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct Positions {
    /// Each list is in order of topic.
    next: BTreeMap<SubscriptionId, Vec<(TopicId, u64)>>,
    /// What the streams were last told.
    pub ended: Option<EndReason>,
}

impl Positions {
    pub fn get(
        &self,
        subscription: SubscriptionId,
        topic: TopicId,
    ) -> Option<(u64, Option<EndReason>)> {
        let list = self.next.get(&subscription)?;
        let index = list.binary_search_by_key(&topic, |(topic, _)| *topic).ok()?;
        Some((list[index].1, self.ended))
    }

    /// Positions that a short return left unclaimed stay beside the new ones.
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
        self.next.values().map(|list| ENTRY + heap_size(size_of_val(&list[..]))).sum()
    }
}
