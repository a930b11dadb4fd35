//! Events in order of time, and in order of insertion where their times are equal.

use std::collections::BTreeMap;

use fanwire_proto::Time;

#[derive(Debug)]
pub(crate) struct EventQueue<T> {
    events: BTreeMap<(Time, u64), T>,
    pushed: u64,
}

impl<T> EventQueue<T> {
    pub fn new() -> Self {
        Self { events: BTreeMap::new(), pushed: 0 }
    }

    pub fn push(&mut self, at: Time, event: T) {
        self.pushed += 1;
        self.events.insert((at, self.pushed), event);
    }

    /// Removes the first event, if it is no later than `limit`.
    pub fn pop_until(&mut self, limit: Time) -> Option<(Time, T)> {
        let first = self.events.first_entry().filter(|first| first.key().0 <= limit)?;
        Some((first.key().0, first.remove()))
    }
}
