//! Events in order of time, and of entry where times are equal.

use std::collections::BTreeMap;

use fanwire_proto::Time;

#[derive(Debug)]
pub(crate) struct EventQueue<T> {
    events: BTreeMap<(Time, u64), T>,
    entered: u64,
}

impl<T> EventQueue<T> {
    pub fn new() -> Self {
        Self { events: BTreeMap::new(), entered: 0 }
    }

    pub fn add(&mut self, at: Time, event: T) {
        self.entered += 1;
        self.events.insert((at, self.entered), event);
    }

    /// The first event, if it is no later than `limit`.
    pub fn take_by(&mut self, limit: Time) -> Option<(Time, T)> {
        let first = self.events.first_entry().filter(|first| first.key().0 <= limit)?;
        Some((first.key().0, first.remove()))
    }
}
