//! Stores one publisher's streams by topic, and accounts for their memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use super::by_topic::ByTopic;
use super::positions::SavedPositions;
use super::sink::EndReason;
use super::stream::Stream;
use super::subscriptions::SubscriptionOptions;
use crate::base::budget::{Budget, Charge, heap_size};
use crate::base::ids::{SubscriptionId, TopicId, Version};
use crate::base::interests::Interest;
use crate::base::time::Time;
use crate::base::topic_name::{has_wildcard, matches, stem};

/// A stream, with its entries in `StreamTable::topics_of` and in `PendingEvents`.
const STREAM_BYTES: usize = heap_size(size_of::<Stream>()) + 4 * size_of::<TopicId>();

/// An entry of `StreamTable::by_name`, in a node that may be half empty.
const NAME_ENTRY_BYTES: usize = 2 * size_of::<(Arc<str>, TopicId)>();

/// The streams of one topic: one for each subscription that matches it.
#[derive(Debug)]
pub(super) struct TopicStreams {
    pub name: Arc<str>,
    /// The topic's `max-stall`, if that is not its publisher's own.
    pub max_stall: Option<Option<Duration>>,
    pub streams: Vec<Stream>,
}

impl TopicStreams {
    fn new(name: &str) -> Self {
        Self { name: name.into(), max_stall: None, streams: Vec::with_capacity(1) }
    }

    #[inline]
    pub fn index_of(&self, subscription: SubscriptionId) -> Option<usize> {
        self.streams.iter().position(|stream| stream.subscription == subscription)
    }

    /// What one more stream adds to the table's charge. The first stream pays for the topic too.
    fn next_stream_bytes(&self) -> usize {
        let topic =
            heap_size(size_of::<Self>()) + heap_size(2 * size_of::<usize>() + self.name.len());
        STREAM_BYTES + if self.streams.is_empty() { topic } else { 0 }
    }
}

#[derive(Debug)]
pub(crate) struct StreamTable {
    pub(super) topics: ByTopic<TopicStreams>,
    /// The topics in which each subscription has a stream, so that unsubscribing takes no search.
    topics_of: BTreeMap<SubscriptionId, BTreeSet<TopicId>>,
    /// The topics by name. It is built when a pattern is first removed, which most programs never do.
    by_name: Option<BTreeMap<Arc<str>, TopicId>>,
    /// Where the streams stood when the publisher fell silent.
    pub(super) saved: SavedPositions,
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
            by_name: None,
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
        let names = self.by_name.as_ref().map_or(0, |names| names.len() * NAME_ENTRY_BYTES);
        self.charge.set(self.entry_bytes + self.topics.index_bytes() + names + overhead);
    }

    pub fn get(&self, topic: TopicId, subscription: SubscriptionId) -> Option<&Stream> {
        let topic = self.topics.get(topic)?;
        topic.index_of(subscription).map(|index| &topic.streams[index])
    }

    /// Makes sure that a subscription has a stream of a topic, given its `oldest` matching pattern. A
    /// stream with no saved position begins at `start`. Returns whether such a stream was created,
    /// or `None` for an impossible id.
    pub(super) fn insert(
        &mut self,
        (id, name): (TopicId, &str),
        oldest: Interest,
        options: SubscriptionOptions,
        start: u64,
    ) -> Option<bool> {
        let subscription = oldest.subscription;
        let topic = self.topics.get_or_insert(id, || TopicStreams::new(name))?;
        if topic.index_of(subscription).is_some() {
            return Some(false);
        }
        self.entry_bytes += topic.next_stream_bytes();
        // Most topics have few streams, so doubling would waste more than the topic itself costs.
        if topic.streams.len() == topic.streams.capacity() {
            topic.streams.reserve_exact(1 + topic.streams.len() / 4);
        }
        let saved = self.saved.get(oldest, (id, name));
        topic.streams.push(match saved {
            Some(next) => Stream::new(subscription, options, next).resumed(self.saved.ended),
            None => Stream::new(subscription, options, start),
        });
        self.topics_of.entry(subscription).or_default().insert(id);
        self.by_name.iter_mut().for_each(|names| _ = names.insert(topic.name.clone(), id));
        self.update_charge();
        Some(saved.is_none())
    }

    pub(super) fn remove(&mut self, subscription: SubscriptionId) {
        self.saved.retain(|other| other != subscription);
        for id in self.topics_of.remove(&subscription).unwrap_or_default() {
            self.remove_stream(id, subscription);
        }
        self.update_charge();
    }

    fn remove_stream(&mut self, id: TopicId, subscription: SubscriptionId) {
        self.topics.remove_if(id, |topic| {
            topic.streams.retain(|stream| stream.subscription != subscription);
            self.entry_bytes -= topic.next_stream_bytes();
            let names = self.by_name.iter_mut().filter(|_| topic.streams.is_empty());
            names.for_each(|names| _ = names.remove(&topic.name));
            topic.streams.is_empty()
        });
    }

    /// The topics that match a pattern, and in which the subscription has a stream.
    pub(super) fn matching(
        &mut self,
        subscription: SubscriptionId,
        pattern: &str,
    ) -> Vec<(TopicId, Arc<str>)> {
        let Some(own) = self.topics_of.get(&subscription) else { return Vec::new() };
        let by_name = self.by_name.get_or_insert_with(|| {
            let mut names = BTreeMap::new();
            self.topics.iter_mut().for_each(|(id, topic)| _ = names.insert(topic.name.clone(), id));
            names
        });
        let (stem, most) = (stem(pattern), if has_wildcard(pattern) { usize::MAX } else { 1 });
        let named = by_name.range::<str, _>((Bound::Included(stem), Bound::Unbounded)).take(most);
        let named = named.take_while(|(name, _)| name.starts_with(stem));
        let matching = named.filter(|(name, id)| own.contains(id) && matches(pattern, name));
        matching.map(|(name, &id)| (id, name.clone())).collect()
    }

    /// Removes one stream.
    pub(super) fn close(&mut self, id: TopicId, subscription: SubscriptionId) {
        if self.topics_of.get_mut(&subscription).is_some_and(|own| own.remove(&id)) {
            self.remove_stream(id, subscription);
            self.update_charge();
        }
    }

    /// Replaces the streams with their positions. Each has delivered the end event `ended`.
    pub(super) fn compact(&mut self, ended: Option<EndReason>) {
        for (subscription, ids) in std::mem::take(&mut self.topics_of) {
            let position = |id| Some((id, self.get(id, subscription)?.next()));
            let positions = ids.into_iter().filter_map(position).collect();
            self.saved.save(subscription, positions);
        }
        (self.saved.ended, self.by_name) = (ended, None);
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
