//! Whether the search for nodes through seeds is still under way, which on a long path takes many
//! times a discovery hold (wire format, "Seeds").

use std::time::Duration;

use crate::base::time::Time;

/// The wait for the first answer of a seed.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_millis(500);

/// The most round trips from one step to the next: a call, a TCP connection, and one to spare.
const ROUND_TRIPS_PER_STEP: u32 = 3;

#[derive(Debug, Default)]
pub(crate) struct SeedSearch {
    first_call: Option<Time>,
    /// The round trip to the first seed that answered; zero if none did in time.
    round_trip: Option<Duration>,
    /// More nodes are to be expected through the seeds until then.
    pub until: Time,
}

impl SeedSearch {
    pub fn on_call(&mut self, now: Time) {
        if self.first_call.is_none() {
            (self.first_call, self.until) = (Some(now), now + FIRST_ANSWER_TIMEOUT);
        }
    }

    /// Only now can the node look, so the search begins again.
    pub fn on_first_address(&mut self, now: Time) {
        *self = Self { first_call: Some(now), round_trip: None, until: now + FIRST_ANSWER_TIMEOUT };
    }

    pub fn on_answer(&mut self, now: Time) {
        if let Some(first_call) = self.first_call.filter(|_| self.round_trip.is_none()) {
            let taken = if now < self.until { now - first_call } else { Duration::ZERO };
            (self.round_trip, self.until) = (Some(taken), now + taken * ROUND_TRIPS_PER_STEP);
        }
    }

    /// A step of the search, such as a beacon or a handshake, has begun and takes another round
    /// trip.
    pub fn on_step(&mut self, now: Time) {
        self.until =
            self.until.max(now + self.round_trip.unwrap_or_default() * ROUND_TRIPS_PER_STEP);
    }
}
