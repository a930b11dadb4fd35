//! All that is kept of a silent publisher's streams: the next sequence number of each.
//!
//! A publisher that comes back lists its topics again, so names need not be kept. That makes a
//! position a sixteenth of the size of a stream.

use std::collections::BTreeMap;

use super::sink::EndReason;
use crate::base::budget::heap_size;
use crate::base::ids::{SubscriptionId, TopicId, Version};
use crate::base::interests::{Interest, Interests};

/// The bytes that a subscription's entry in the map is counted as.
const ENTRY_BYTES: usize = 512;

/// The same for a removed pattern, beside its text.
const PATTERN_BYTES: usize = 256;

/// The patterns that a subscription has given up while it had saved positions. Without names, a
/// position cannot be dropped along with its last pattern, so that is worked out on restoring it.
#[derive(Debug, Default)]
struct RemovedPatterns {
    /// `added` is each pattern's place in `lifetimes`.
    index: Interests,
    /// The versions that added and removed each pattern, in order of removal.
    lifetimes: Vec<(Version, Version)>,
    bytes: usize,
}

impl RemovedPatterns {
    /// Whether some pattern has matched the topic at every moment since the `skipped` first
    /// removals, given that a present pattern has since `added`.
    fn cover(&self, name: &str, mut added: Version, skipped: usize) -> bool {
        let mut places: Vec<_> = self.index.matching(name).map(|it| it.added.0 as usize).collect();
        places.retain(|&place| place >= skipped);
        places.sort_unstable();
        places.into_iter().rev().all(|place| {
            let (from, until) = self.lifetimes[place];
            let has_successor = added < until;
            added = added.min(from);
            has_successor
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Position {
    topic: TopicId,
    /// How many patterns had been removed when it was saved.
    removals: u32,
    next: u64,
}

#[derive(Debug, Default)]
struct SubscriptionPositions {
    /// In order of topic.
    positions: Vec<Position>,
    removed: RemovedPatterns,
}

#[derive(Debug, Default)]
pub(super) struct SavedPositions {
    by_subscription: BTreeMap<SubscriptionId, SubscriptionPositions>,
    /// The end event that the streams last delivered.
    pub ended: Option<EndReason>,
}

impl SavedPositions {
    /// Where a stream stood, unless it has been without a pattern since. `oldest` is the
    /// subscription's oldest pattern that matches the topic now.
    pub fn get(&self, oldest: Interest, (topic, name): (TopicId, &str)) -> Option<u64> {
        let SubscriptionPositions { positions, removed } =
            self.by_subscription.get(&oldest.subscription)?;
        let position = positions[positions.binary_search_by_key(&topic, |it| it.topic).ok()?];
        removed.cover(name, oldest.added, position.removals as usize).then_some(position.next)
    }

    /// Adds to the subscription's positions. Older positions remain if the publisher came back too
    /// briefly for all of its streams to be restored.
    pub fn save(&mut self, subscription: SubscriptionId, new: Vec<(TopicId, u64)>) {
        let SubscriptionPositions { positions, removed } =
            self.by_subscription.entry(subscription).or_default();
        let removals = removed.lifetimes.len() as u32;
        positions
            .splice(..0, new.into_iter().map(|(topic, next)| Position { topic, removals, next }));
        positions.sort_by_key(|position| position.topic);
        positions.dedup_by_key(|position| position.topic);
        positions.shrink_to_fit();
    }

    /// The pattern of `interest` has been removed by the version `removed_by`.
    pub fn on_pattern_removed(&mut self, pattern: &str, interest: Interest, removed_by: Version) {
        let Some(saved) = self.by_subscription.get_mut(&interest.subscription) else { return };
        let RemovedPatterns { index, lifetimes, bytes } = &mut saved.removed;
        index.insert(pattern, Interest { added: Version(lifetimes.len() as u64), ..interest });
        lifetimes.push((interest.added, removed_by));
        *bytes += PATTERN_BYTES + pattern.len();
    }

    pub fn retain(&mut self, mut is_needed: impl FnMut(SubscriptionId) -> bool) {
        self.by_subscription.retain(|&subscription, _| is_needed(subscription));
    }

    pub fn last_subscription(&self) -> SubscriptionId {
        self.by_subscription.keys().next_back().copied().unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        let bytes = |it: &SubscriptionPositions| {
            ENTRY_BYTES + heap_size(size_of_val(&it.positions[..])) + it.removed.bytes
        };
        self.by_subscription.values().map(bytes).sum()
    }
}
