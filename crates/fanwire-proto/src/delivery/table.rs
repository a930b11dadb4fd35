//! Stores one publisher's streams by topic, and accounts for their memory.

use std::collections::BTreeMap;

use super::by_topic::ByTopic;
use super::positions::SavedPositions;
use super::sink::EndReason;
use super::stream::Stream;
use super::subscriptions::SubscriptionOptions;
use crate::base::budget::{Budget, Charge, heap_size};
use crate::base::ids::{SubscriptionId, TopicId, Version};
use crate::base::time::Time;

/// A stream, with its entries in `StreamTable::topics_of` and in `PendingEvents`.
const STREAM_BYTES: usize = heap_size(size_of::<Stream>()) + 3 * size_of::<TopicId>();

/// The streams of one topic: one for each subscription that matches it.
#[derive(Debug)]
pub(super) struct TopicStreams {
    pub name: Box<str>,
    /// The lanes will offer no message below this sequence number again.
    pub passed: u64,
    pub streams: Vec<Stream>,
}

impl TopicStreams {
    fn new(name: &str) -> Self {
        Self { name: name.into(), passed: 1, streams: Vec::with_capacity(1) }
    }

    pub fn index_of(&self, subscription: SubscriptionId) -> Option<usize> {
        self.streams.iter().position(|stream| stream.subscription == subscription)
    }

    /// What one more stream adds to the table's charge. The first stream pays for the topic too.
    fn next_stream_bytes(&self) -> usize {
        let topic = heap_size(size_of::<Self>()) + heap_size(self.name.len());
        STREAM_BYTES + if self.streams.is_empty() { topic } else { 0 }
    }
}

#[derive(Debug)]
pub(crate) struct StreamTable {
    pub(super) topics: ByTopic<TopicStreams>,
    /// The topics in which each subscription has a stream, so that unsubscribing takes no search.
    topics_of: BTreeMap<SubscriptionId, Vec<TopicId>>,
    /// Where the streams stood when the publisher fell silent.
    saved: SavedPositions,
    charge: Charge,
    /// The bytes of the topics and streams, without the index over them.
    entry_bytes: usize,
    /// The bytes of the publisher's other state, which are charged while the table has a stream.
    overhead: usize,
    /// Since when a new stream has been waiting for memory.
    pub full_since: Option<Time>,
}

impl StreamTable {
    pub(super) fn new(budget: &Budget, overhead: usize) -> Self {
        Self {
            topics: ByTopic::new(),
            topics_of: BTreeMap::new(),
            saved: SavedPositions::default(),
            charge: budget.empty_charge(),
            entry_bytes: 0,
            overhead,
            full_since: None,
        }
    }

    /// The bytes that are charged to the budget. Saved positions are not among them.
    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub fn saved_bytes(&self) -> usize {
        self.saved.bytes()
    }

    /// A table stops growing while an eighth of its size is still free, which leaves room for
    /// smaller tables.
    pub fn has_room(&self) -> bool {
        self.charge.bytes() / 8 < self.charge.budget().room()
    }

    fn update_charge(&mut self) {
        let overhead = if self.entry_bytes > 0 { self.overhead } else { 0 };
        self.charge.set(self.entry_bytes + self.topics.index_bytes() + overhead);
    }

    pub fn get(&self, topic: TopicId, subscription: SubscriptionId) -> Option<&Stream> {
        let topic = self.topics.get(topic)?;
        topic.index_of(subscription).map(|index| &topic.streams[index])
    }

    /// Makes sure that a subscription has a stream of a topic. A stream with no saved position
    /// begins at `start`. Returns whether such a stream was created, or `None` for an impossible
    /// id.
    pub(super) fn insert(
        &mut self,
        (id, name): (TopicId, &str),
        subscription: SubscriptionId,
        options: SubscriptionOptions,
        start: u64,
    ) -> Option<bool> {
        let topic = self.topics.get_or_insert(id, || TopicStreams::new(name))?;
        if topic.index_of(subscription).is_some() {
            return Some(false);
        }
        self.entry_bytes += topic.next_stream_bytes();
        // Most topics have few streams, so doubling would waste more than the topic itself costs.
        if topic.streams.len() == topic.streams.capacity() {
            topic.streams.reserve_exact(1 + topic.streams.len() / 4);
        }
        let saved = self.saved.get(subscription, id);
        topic.streams.push(match saved {
            Some(next) => Stream::new(subscription, options, next).resumed(self.saved.ended),
            None => Stream::new(subscription, options, start),
        });
        self.topics_of.entry(subscription).or_default().push(id);
        self.update_charge();
        Some(saved.is_none())
    }

    pub(super) fn remove(&mut self, subscription: SubscriptionId) {
        self.saved.retain(|other| other != subscription);
        for id in self.topics_of.remove(&subscription).unwrap_or_default() {
            self.topics.remove_if(id, |topic| {
                topic.streams.retain(|stream| stream.subscription != subscription);
                self.entry_bytes -= topic.next_stream_bytes();
                topic.streams.is_empty()
            });
        }
        self.update_charge();
    }

    /// Replaces the streams with their positions. Each has delivered the end event `ended`.
    pub(super) fn compact(&mut self, ended: Option<EndReason>) {
        for (subscription, ids) in std::mem::take(&mut self.topics_of) {
            let position = |id| Some((id, self.get(id, subscription)?.next()));
            let positions = ids.into_iter().filter_map(position).collect();
            self.saved.save(subscription, positions);
        }
        self.saved.ended = ended;
        (self.topics, self.entry_bytes, self.full_since) = (ByTopic::new(), 0, None);
        self.update_charge();
    }

    /// Drops the saved positions of the subscriptions up to `version`, whose streams are restored.
    pub(super) fn drop_saved(&mut self, version: Version) {
        self.saved.retain(|subscription| subscription.first_version() > version);
    }

    /// The version that added the latest subscription with a saved position.
    pub(super) fn last_saved(&self) -> Version {
        self.saved.last_subscription().first_version()
    }
}
