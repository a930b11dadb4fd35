//! The views that wait for each watch.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use fanwire_proto::TopicView;
use fanwire_proto::limits::MAX_WATCHES;

use crate::api::views::View;
use crate::error::{Error, Result};
use crate::sync::{Signal, lock};

/// The views that one watch holds.
const KEPT: usize = 256;

/// A topic, and the number of one watch of it.
pub(crate) type WatchKey = (Arc<str>, u64);

#[derive(Debug, Default)]
struct Queue {
    views: VecDeque<View>,
    last: Option<TopicView>,
}

#[derive(Debug, Default)]
struct State {
    queues: BTreeMap<WatchKey, Queue>,
    added: u64,
}

#[derive(Debug, Default)]
pub(crate) struct ViewQueue {
    state: Mutex<State>,
    /// In all the queues.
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
        let place = (Arc::from(topic), state.added);
        state.queues.insert(place.clone(), Queue::default());
        Ok(place)
    }

    pub(crate) fn remove(&self, place: &WatchKey) {
        if let Some(queue) = lock(&self.state).queues.remove(place) {
            self.waiting.fetch_sub(queue.views.len(), Ordering::Relaxed);
        }
    }

    /// Gives a view to each watch of its topic that does not have it yet.
    pub fn post(&self, view: &TopicView, after_gap: bool) {
        let mut state = lock(&self.state);
        let places = (view.topic.clone(), 0)..=(view.topic.clone(), u64::MAX);
        let queues = state.queues.range_mut(places).map(|(_, queue)| queue);
        for queue in queues.filter(|queue| queue.last.as_ref() != Some(view)) {
            let is_first = queue.last.replace(view.clone()).is_none();
            queue.views.push_back(View {
                number: view.number,
                publishers: view.members.publishers.clone(),
                subscribers: view.members.subscribers.clone(),
                after_gap: after_gap && !is_first,
            });
            if queue.views.len() > KEPT {
                queue.views.pop_front();
                queue.views[0].after_gap = true;
            } else {
                self.waiting.fetch_add(1, Ordering::Relaxed);
            }
        }
        drop(state);
        self.posted.notify();
    }

    pub(crate) fn take(&self, place: &WatchKey) -> Option<View> {
        let mut state = lock(&self.state);
        let view = state.queues.get_mut(place)?.views.pop_front()?;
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
        let board = ViewQueue::default();
        let (place, other) = (board.add("a").unwrap(), board.add("a.b").unwrap());
        (1..=300).for_each(|number| board.post(&view("a", number), false));
        board.post(&view("a", 300), true);
        let taken = std::iter::from_fn(|| board.take(&place));
        let taken: Vec<_> = taken.map(|view| (view.number, view.after_gap)).collect();
        assert_eq!(taken, Vec::from_iter((45..=300).map(|number| (number, number == 45))));
        assert_eq!((board.take(&other), board.has_views()), (None, false));
    }
}
