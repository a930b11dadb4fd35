//! Holds a new publisher's first messages, so that running subscribers can join (wire format,
//! "Discovery").

use std::time::Duration;

use crate::base::time::Time;

/// The most that a search through seeds adds.
const LONGEST_SEARCH: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub(crate) struct JoinDelay {
    until: Time,
    length: Duration,
    latest: Time,
}

impl JoinDelay {
    pub fn start(now: Time, length: Duration) -> Option<Self> {
        (!length.is_zero()).then(|| Self { until: now + length, length, latest: now + length * 2 })
    }

    /// When it ends, if the node goes on looking for others until `search`.
    #[inline]
    pub fn end(&self, search: Time) -> Time {
        self.until.max(search.min(self.latest + LONGEST_SEARCH))
    }

    /// A subscriber has begun its handshake. It gets time to finish, even if this node was slow
    /// to hear it.
    pub fn extend(&mut self, now: Time) {
        self.until = self.until.max(now + self.length / 2).min(self.latest);
    }
}
