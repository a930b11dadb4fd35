//! When a lane sends heartbeats (wire format, "Heartbeats").

use std::time::Duration;

use crate::base::time::Time;

/// A lost last packet is noticed after this long.
const FIRST: Duration = Duration::from_micros(500);

/// A control lane's members answer at once, and there may be thousands that all start together,
/// so its heartbeats start later and thin out faster.
const FIRST_PRIVATE: Duration = Duration::from_millis(2);

/// Members report by themselves after a burst. From this beat on, one of them is overdue.
const OVERDUE: u32 = 3;

#[derive(Debug)]
pub(crate) struct HeartbeatTimer {
    due: Time,
    beats: u32,
    ceiling: Duration,
    shared: bool,
}

impl HeartbeatTimer {
    /// A held member must get to say so several times within `max_stall`.
    pub fn new(max_stall: Option<Duration>, shared: bool) -> Self {
        let ceiling = Duration::from_millis(50);
        let ceiling = max_stall.map_or(ceiling, |stall| (stall / 16).clamp(FIRST, ceiling));
        Self { due: Time::NEVER, beats: 0, ceiling, shared }
    }

    /// The longest time between two beats.
    pub fn ceiling(&self) -> Duration {
        self.ceiling
    }

    pub fn due(&self) -> Time {
        self.due
    }

    #[inline]
    pub fn restart(&mut self, now: Time) {
        self.due = now + self.first();
        self.beats = 0;
    }

    #[inline]
    fn first(&self) -> Duration {
        if self.shared { FIRST } else { FIRST_PRIVATE.min(self.ceiling) }
    }

    pub fn keep_running(&mut self, now: Time) {
        if self.due == Time::NEVER {
            self.restart(now);
        }
    }

    pub fn stop(&mut self) {
        self.due = Time::NEVER;
    }

    /// Sets the next beat, and returns whether this one asks for a reply.
    pub fn beat(&mut self, now: Time, waiting: bool) -> bool {
        self.beats = self.beats.saturating_add(1);
        let growth: u32 = if waiting && self.shared { 2 } else { 4 };
        self.due = now + (self.first() * growth.pow(self.beats.min(8))).min(self.ceiling);
        waiting || self.beats > OVERDUE
    }
}
