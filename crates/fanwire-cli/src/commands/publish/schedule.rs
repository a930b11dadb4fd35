//! The times at which `--rate` intends each message to leave.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

/// A read that takes longer than this means that the input had run dry.
const DRY_INPUT: Duration = Duration::from_millis(10);

/// Times are counted from the start, so that late wake-ups do not add up to a lower rate.
pub struct RateSchedule {
    start: Instant,
    rate: NonZeroU64,
    since_start: u64,
}

impl RateSchedule {
    /// A schedule whose first message left at `start`.
    pub fn after_first(start: Instant, rate: NonZeroU64) -> Self {
        Self { start, rate, since_start: 0 }
    }

    /// How long the next message must wait. If the message had to be read, `reading_since` is when
    /// that read began.
    pub fn delay_of_next(&mut self, now: Instant, reading_since: Option<Instant>) -> Duration {
        self.since_start += 1;
        let (seconds, rest) = (self.since_start / self.rate, self.since_start % self.rate);
        let nanos = u128::from(rest) * 1_000_000_000 / u128::from(self.rate.get());
        let due = self.start + Duration::new(seconds, nanos as u32);

        // Time with nothing to send earns no burst afterwards.
        if due < now && reading_since.is_some_and(|since| now - since > DRY_INPUT) {
            *self = Self::after_first(now, self.rate);
        }
        due.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn ten_a_second() -> (RateSchedule, Instant) {
        let start = Instant::now();
        (RateSchedule::after_first(start, NonZeroU64::new(10).unwrap()), start)
    }

    #[test]
    fn a_late_message_does_not_delay_the_rest() {
        let (mut schedule, start) = ten_a_second();
        let delays = [0, 350, 350, 350].map(|now| schedule.delay_of_next(start + ms(now), None));
        assert_eq!(delays, [ms(100), ms(0), ms(0), ms(50)]);
    }

    #[test]
    fn a_pause_in_the_input_is_not_followed_by_a_burst() {
        let (mut schedule, start) = ten_a_second();
        let later = start + ms(5000);
        assert_eq!(schedule.delay_of_next(later, Some(start)), ms(0));
        assert_eq!(schedule.delay_of_next(later, None), ms(100));
    }
}
