//! The hybrid logical clock that orders a map's writes.
//!
//! The clock shows the highest time that it has been given, by the wall clock or by another member,
//! plus the monotonic time since then. So it never goes back when the wall clock does. And if one
//! wall clock is far ahead, every member goes on ticking from that time, which keeps later writes
//! later.

use std::time::Duration;

use crate::wire::LAST_TICK;
use fanwire_proto::Time;

/// Shorter than a write takes, so that a burst of writes does not carry the clock into the future.
const TICK_NANOS: u128 = 100;

fn ticks(time: Duration) -> i64 {
    (time.as_nanos() / TICK_NANOS).min(LAST_TICK.into()) as i64
}

/// Counts ticks since 1970.
#[derive(Debug, Default)]
pub(crate) struct HybridClock {
    /// What to add to `now`, in ticks, to get this clock's reading.
    offset: Option<i64>,
    highest_seen: u64,
}

impl HybridClock {
    pub fn read(&self, now: Time) -> u64 {
        let ticking =
            self.offset.map_or(0, |offset| offset.saturating_add(ticks(now - Time::ZERO)));
        (ticking.max(0) as u64).max(self.highest_seen).min(LAST_TICK)
    }

    /// The timestamp for a write, which is above every timestamp that has been seen.
    pub fn next(&self, now: Time) -> u64 {
        self.read(now).max(self.highest_seen + 1).min(LAST_TICK)
    }

    pub fn observe(&mut self, now: Time, reading: u64) {
        let reading = reading.min(LAST_TICK);
        self.highest_seen = self.highest_seen.max(reading);
        self.offset = self.offset.max(Some(reading as i64 - ticks(now - Time::ZERO)));
    }

    /// `wall` is the time since 1970.
    pub fn observe_wall(&mut self, now: Time, wall: Duration) {
        self.observe(now, ticks(wall) as u64);
    }

    /// The node has been paused for this long, which `now` leaves out and this clock must not.
    pub fn on_pause(&mut self, length: Duration) {
        self.offset = self.offset.map(|offset| offset.saturating_add(ticks(length)));
    }
}
