//! Holds a new publisher's first messages, so that running subscribers can join (wire format,
//! "Discovery").

use std::time::Duration;

use crate::time::Time;

#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    pub until: Time,
    length: Duration,
    latest: Time,
}

impl Hold {
    pub fn start(now: Time, length: Duration) -> Option<Self> {
        (!length.is_zero()).then(|| Self { until: now + length, length, latest: now + length * 2 })
    }

    /// A subscriber has begun its handshake. It gets time to finish, even if this node was slow
    /// to hear it.
    pub fn extend(&mut self, now: Time) {
        self.until = self.until.max(now + self.length / 2).min(self.latest);
    }
}
