//! Whether the search for nodes through seeds is still under way, which on a long path takes many
//! times a discovery hold (wire format, "Seeds").

use std::time::Duration;

use crate::base::time::Time;

/// The wait for the first answer of a seed.
const PATIENCE: Duration = Duration::from_millis(500);

/// The most round trips from one step to the next: a call, a TCP connection, and one to spare.
const STEP: u32 = 3;

#[derive(Debug, Default)]
pub(crate) struct Search {
    first_call: Option<Time>,
    /// To the first seed that answered; zero if none did in time.
    round_trip: Option<Duration>,
    pub until: Time,
}

impl Search {
    pub fn on_call(&mut self, now: Time) {
        if self.first_call.is_none() {
            (self.first_call, self.until) = (Some(now), now + PATIENCE);
        }
    }

    /// Only now can the node look, so the search begins again.
    pub fn on_first_address(&mut self, now: Time) {
        *self = Self { first_call: Some(now), round_trip: None, until: now + PATIENCE };
    }

    pub fn on_answer(&mut self, now: Time) {
        if let Some(first_call) = self.first_call.filter(|_| self.round_trip.is_none()) {
            let taken = if now < self.until { now - first_call } else { Duration::ZERO };
            (self.round_trip, self.until) = (Some(taken), now + taken * STEP);
        }
    }

    /// Something has happened that another node is likely to follow up.
    pub fn on_step(&mut self, now: Time) {
        self.until = self.until.max(now + self.round_trip.unwrap_or_default() * STEP);
    }
}
