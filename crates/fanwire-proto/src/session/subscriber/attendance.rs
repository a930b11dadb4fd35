//! Whether a ring is left to its subscription, which reads it in place.

use std::time::Duration;

use crate::base::time::Time;

/// A ring is read into the queue again once its subscription has stayed away for this long.
const MAX_ABSENCE: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(super) struct Attendance {
    /// The subscription has come to the ring since the last duty cycle. It has no clock to hand.
    was_visited: bool,
    /// `None` while the node reads the ring.
    until: Option<Time>,
}

impl Attendance {
    #[inline]
    pub fn visit(&mut self) {
        self.was_visited = true;
    }

    /// Returns whether the ring had been left to the subscription.
    pub fn end(&mut self) -> bool {
        let Self { was_visited, until } = std::mem::take(self);
        was_visited || until.is_some()
    }

    /// For each duty cycle. Returns whether the subscription has visited since the last.
    #[inline]
    pub fn review(&mut self, now: Time) -> bool {
        let was_visited = std::mem::take(&mut self.was_visited);
        self.until = match was_visited {
            true => Some(now + MAX_ABSENCE),
            false => self.until.filter(|&until| now < until),
        };
        was_visited
    }

    #[inline]
    pub fn is_attended(&self) -> bool {
        self.until.is_some()
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.until.unwrap_or(Time::NEVER)
    }
}
