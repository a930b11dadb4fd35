//! What one publisher's table of streams costs, whether it may grow, and how it shrinks.

use super::by_topic::ByTopic;
use super::pending_events::PendingEvents;
use super::stream::Stream;
use super::{Streams, Topic};
use crate::base::budget::{Budget, Charge, heap_size};
use crate::base::ids::{TopicId, Version};
use crate::base::time::Time;
use crate::session::subscriber::Context;
use crate::session::subscriber::remote_publisher::SOURCE_BYTES;

/// A stream, with its entries in `topics_of` and in the arrears.
const STREAM_BYTES: usize = heap_size(size_of::<Stream>()) + 3 * size_of::<TopicId>();

#[derive(Debug)]
pub(crate) struct TableCharge {
    charge: Charge,
    /// The topics and streams, without the index over them.
    entries: usize,
    /// Since when a new stream has been waiting for room.
    pub full_since: Option<Time>,
}

/// `name` is that of a topic which has no other stream.
fn cost(name: Option<&str>) -> usize {
    STREAM_BYTES + name.map_or(0, |name| heap_size(size_of::<Topic>()) + heap_size(name.len()))
}

impl TableCharge {
    pub fn new(tables: &Budget) -> Self {
        Self { charge: tables.empty_charge(), entries: 0, full_since: None }
    }

    pub fn add_stream(&mut self, name: Option<&str>) {
        self.entries += cost(name);
    }

    pub fn remove_stream(&mut self, name: Option<&str>) {
        self.entries -= cost(name);
    }

    pub fn update(&mut self, index_bytes: usize) {
        self.charge
            .set(self.entries + index_bytes + if self.entries > 0 { SOURCE_BYTES } else { 0 });
    }

    /// A table stops growing while an eighth as much is still free, which is for smaller ones.
    fn has_room(&self) -> bool {
        self.charge.bytes() / 8 < self.charge.budget().room()
    }
}

impl Streams {
    pub fn table_bytes(&self) -> usize {
        self.charge.charge.bytes()
    }

    /// Whether the subscriptions up to `version` have their streams of a topic, or there is room.
    /// If not, the frame that names the topic must wait.
    pub fn may_learn(
        &mut self,
        (id, name): (TopicId, &str),
        version: Version,
        cx: &Context,
    ) -> bool {
        if self.charge.has_room() {
            self.charge.full_since = None;
            return true;
        }
        let streams = self.topics.get(id).map_or(&[][..], |topic| &topic.streams);
        let is_known = cx.subscriptions.interests().matching(name).all(|want| {
            want.subscription.first_version() > version
                || streams.iter().any(|s| s.subscription == want.subscription)
        });
        if !is_known {
            self.charge.full_since.get_or_insert(cx.now);
        }
        is_known
    }

    /// Since when a frame has been waiting for room in the table.
    #[inline]
    pub fn full_since(&self) -> Option<Time> {
        self.charge.full_since
    }

    /// Starts that wait anew if there is one, and if it is still needed.
    pub fn restart_wait(&mut self, now: Option<Time>) {
        self.charge.full_since = now.filter(|_| !self.charge.has_room());
    }

    /// Whether every stream has been told its end, and the table is still there.
    pub fn can_compact(&self) -> bool {
        self.ending.is_some() && !self.in_arrears() && self.table_bytes() > 0
    }

    /// Replaces the table with the streams' positions.
    pub fn compact(&mut self) {
        for (subscription, ids) in std::mem::take(&mut self.topics_of) {
            let position = |id| {
                let mut streams = self.topics.get(id)?.streams.iter();
                Some((id, streams.find(|stream| stream.subscription == subscription)?.next()))
            };
            self.saved.save(subscription, ids.into_iter().filter_map(position).collect());
        }
        self.saved.ended = self.ending;
        (self.topics, self.arrears) = (ByTopic::new(), PendingEvents::default());
        self.charge = TableCharge::new(self.charge.charge.budget());
    }

    pub fn saved_bytes(&self) -> usize {
        self.saved.bytes()
    }

    /// The last subscription that may have had messages of this publisher.
    pub fn last_subscription(&self) -> Version {
        self.saved.last_subscription().first_version().max(self.forgotten)
    }
}
