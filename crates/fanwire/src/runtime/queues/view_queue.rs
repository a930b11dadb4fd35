//! The views that wait for each watch.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use fanwire_proto::limits::MAX_WATCHES;
use fanwire_proto::{NodeId, TopicView};
use fanwire_sys::lock;

use crate::error::{Error, Result};
use crate::sync::Signal;

/// The most views that one watch holds.
const MAX_VIEWS: usize = 256;

/// Who publishes a topic and who subscribes to it, at one point.
///
/// With the setting `etcd`, a number names the same members on every node. With beacons, each node
/// counts its own views from 1, and the nodes' latest views come to have the same members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// Higher than that of the view before. With etcd it is a revision, so it grows in steps.
    pub number: u64,
    /// The nodes that have opened a publisher or a feed on the topic, in order of id.
    pub publishers: Vec<NodeId>,
    /// The nodes that have a subscription which matches it, in order of id.
    pub subscribers: Vec<NodeId>,
    /// Views before this one may have been missed: they were not taken in time, or etcd no longer
    /// had them. This one is whole all the same.
    pub after_gap: bool,
}

/// A topic, and the number of one watch of it.
pub(crate) type WatchKey = (Arc<str>, u64);

#[derive(Debug, Default)]
struct WatchQueue {
    views: VecDeque<View>,
    last: Option<TopicView>,
}

#[derive(Debug, Default)]
struct WatchTable {
    queues: BTreeMap<WatchKey, WatchQueue>,
    added: u64,
}

#[derive(Debug, Default)]
pub(crate) struct ViewQueue {
    state: Mutex<WatchTable>,
    /// How many views wait in all the queues.
    waiting: AtomicUsize,
    pub posted: Signal,
}

impl ViewQueue {
    pub(crate) fn add(&self, topic: &str) -> Result<WatchKey> {
        let mut state = lock(&self.state);
        if state.queues.len() >= MAX_WATCHES {
            let remedy = "drop those that are no longer needed";
            return Err(Error::Limit { what: "watches of views", limit: MAX_WATCHES, remedy });
        }
        state.added += 1;
        let key = (Arc::from(topic), state.added);
        state.queues.insert(key.clone(), WatchQueue::default());
        Ok(key)
    }

    pub(crate) fn remove(&self, key: &WatchKey) {
        if let Some(queue) = lock(&self.state).queues.remove(key) {
            self.waiting.fetch_sub(queue.views.len(), Ordering::Relaxed);
        }
    }

    /// Gives a view to each watch of its topic that does not have it yet.
    pub fn post(&self, view: &TopicView, after_gap: bool) {
        let mut state = lock(&self.state);
        let keys = (view.topic.clone(), 0)..=(view.topic.clone(), u64::MAX);
        let queues = state.queues.range_mut(keys).map(|(_, queue)| queue);
        for queue in queues.filter(|queue| queue.last.as_ref() != Some(view)) {
            let is_first = queue.last.replace(view.clone()).is_none();
            queue.views.push_back(View {
                number: view.number,
                publishers: view.members.publishers.clone(),
                subscribers: view.members.subscribers.clone(),
                after_gap: after_gap && !is_first,
            });
            if queue.views.len() > MAX_VIEWS {
                queue.views.pop_front();
                queue.views[0].after_gap = true;
            } else {
                self.waiting.fetch_add(1, Ordering::Relaxed);
            }
        }
        drop(state);
        self.posted.notify();
    }

    pub(crate) fn take(&self, key: &WatchKey) -> Option<View> {
        let mut state = lock(&self.state);
        let view = state.queues.get_mut(key)?.views.pop_front()?;
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        Some(view)
    }

    pub fn has_views(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }
}

#[cfg(test)]
mod tests {
    use fanwire_proto::Members;

    use super::*;

    fn view(topic: &str, number: u64) -> TopicView {
        TopicView { topic: topic.into(), number, members: Members::default() }
    }

    #[test]
    fn a_watch_that_is_not_read_keeps_the_newest_views_and_marks_the_gap() {
        let queue = ViewQueue::default();
        let (key, other) = (queue.add("a").unwrap(), queue.add("a.b").unwrap());
        (1..=300).for_each(|number| queue.post(&view("a", number), false));
        queue.post(&view("a", 300), true);
        let taken = std::iter::from_fn(|| queue.take(&key));
        let taken: Vec<_> = taken.map(|view| (view.number, view.after_gap)).collect();
        assert_eq!(taken, Vec::from_iter((45..=300).map(|number| (number, number == 45))));
        assert_eq!((queue.take(&other), queue.has_views()), (None, false));
    }
}
