//! The streams with a start, loss or end event that their queue had no room for. Such events are
//! offered again later, and never block a lane.

use std::collections::{BTreeMap, VecDeque};

use super::stream::Stream;
use crate::base::ids::{SubscriptionId, TopicId};

/// Streams are grouped by subscription, so that a full queue costs one try per duty cycle however
/// many topics wait for it.
#[derive(Debug, Default)]
pub(super) struct PendingEvents {
    waiting: BTreeMap<SubscriptionId, VecDeque<TopicId>>,
    /// The last list that was drained, so that a queue that keeps filling does not allocate.
    spare: VecDeque<TopicId>,
}

impl PendingEvents {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    #[cold]
    pub fn add(&mut self, topic: TopicId, stream: &mut Stream) {
        if !std::mem::replace(&mut stream.has_pending_events, true) {
            let topics = self.waiting.entry(stream.subscription);
            topics.or_insert_with(|| std::mem::take(&mut self.spare)).push_back(topic);
        }
    }

    pub fn forget(&mut self, subscription: SubscriptionId) {
        self.waiting.remove(&subscription);
    }

    /// Goes through each subscription's topics until `flush` fails. That topic then goes last.
    pub fn drain(&mut self, mut flush: impl FnMut(SubscriptionId, TopicId) -> bool) {
        self.waiting.retain(|&subscription, topics| {
            while let Some(topic) = topics.pop_front() {
                if !flush(subscription, topic) {
                    topics.push_back(topic);
                    return true;
                }
            }
            self.spare = std::mem::take(topics);
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::subscriptions::SubscriptionOptions;

    #[test]
    fn a_full_queue_is_tried_once_and_holds_up_no_other() {
        let (full, roomy, mut pending) =
            (SubscriptionId(1), SubscriptionId(2), PendingEvents::default());
        for (subscription, topic) in (0..1000).flat_map(|id| [(full, id), (roomy, id)]) {
            let stream = &mut Stream::new(subscription, SubscriptionOptions::default(), 1);
            pending.add(TopicId(topic), stream);
            pending.add(TopicId(topic), stream);
        }
        let mut tries_while = |is_full: bool| {
            let mut tries = 0;
            pending.drain(|subscription, _| {
                tries += 1;
                subscription == roomy || !is_full
            });
            tries
        };
        assert_eq!([true, true, false].map(&mut tries_while), [1001, 1, 1000]);
        assert!(pending.is_empty());

        pending.add(TopicId(0), &mut Stream::new(full, SubscriptionOptions::default(), 1));
        assert!(pending.waiting[&full].capacity() >= 1000, "the list was not reused");
    }
}
