//! When each message of a round is due, and when the round is over.

use std::time::Duration;

const SECOND: u64 = 1_000_000_000;
/// A sender that is behind at the end still owes the messages that were due, and they are its
/// slowest. It gets this long to send them, so that an unreachable rate does not make it run for
/// ever.
const OVERTIME: u64 = SECOND;

/// A round ends at whichever bound comes first; with neither it runs until it is stopped.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

impl Limit {
    pub const fn count(count: u64) -> Limit {
        Limit { count: Some(count), duration: None }
    }

    pub const fn duration(duration: Duration) -> Limit {
        Limit { count: None, duration: Some(duration) }
    }
}

#[derive(Debug)]
pub(crate) struct Schedule {
    start: u64,
    deadline: u64,
    count: u64,
    rate: Option<u64>,
    sent: u64,
}

impl Schedule {
    pub fn new(start: u64, limit: Limit, rate: Option<u64>) -> Schedule {
        let span = limit.duration.unwrap_or(Duration::MAX).as_nanos();
        Schedule {
            start,
            deadline: start.saturating_add(span.try_into().unwrap_or(u64::MAX)),
            count: limit.count.unwrap_or(u64::MAX),
            rate,
            sent: 0,
        }
    }

    /// Leaves out the time that it took to prepare the round.
    pub fn restart(&mut self, now: u64) {
        self.deadline = self.deadline.saturating_add(now - self.start);
        self.start = now;
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Flat out: how many messages to send next, up to `most`. `None` ends the round.
    #[inline]
    pub fn next_batch(&mut self, now: u64, most: u64) -> Option<u64> {
        let batch = most.min(self.count - self.sent);
        (batch > 0 && now < self.deadline).then(|| {
            self.sent += batch;
            batch
        })
    }

    /// When the next message is due, which flat out is `now`. `None` ends the round.
    #[inline]
    pub fn next_due(&mut self, now: u64) -> Option<u64> {
        let Some(rate) = self.rate else {
            return self.next_batch(now, 1).map(|_| now);
        };
        // Each due time is computed from the start, so that rounding errors never add up.
        let number = self.sent + 1;
        let due = self.start + number / rate * SECOND + number % rate * SECOND / rate;
        let in_time = due <= self.deadline && now < self.deadline.saturating_add(OVERTIME);
        (number <= self.count && in_time).then(|| {
            self.sent = number;
            due
        })
    }

    /// Takes back the last message, which was not sent after all.
    pub fn withdraw(&mut self) {
        self.sent -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_SECOND: Limit = Limit::duration(Duration::from_secs(1));

    fn due_times(mut schedule: Schedule, now: u64) -> Vec<u64> {
        std::iter::from_fn(|| schedule.next_due(now)).collect()
    }

    #[test]
    fn an_uneven_rate_does_not_drift() {
        let times = due_times(Schedule::new(0, ONE_SECOND, Some(3)), 0);
        assert_eq!(times, [333_333_333, 666_666_666, SECOND]);
    }

    #[test]
    fn a_late_sender_keeps_the_intended_times() {
        let times = due_times(Schedule::new(0, ONE_SECOND, Some(2)), SECOND + 1);
        assert_eq!(times, [SECOND / 2, SECOND]);
    }

    #[test]
    fn a_rate_out_of_reach_ends_after_the_overtime() {
        assert_eq!(Schedule::new(0, ONE_SECOND, Some(1000)).next_due(SECOND + OVERTIME), None);
    }

    #[test]
    fn the_count_is_exact_whatever_the_batch() {
        let mut schedule = Schedule::new(0, Limit::count(600), None);
        let batches: Vec<_> = std::iter::from_fn(|| schedule.next_batch(0, 256)).collect();
        assert_eq!(batches, [256, 256, 88]);
        assert_eq!(due_times(Schedule::new(0, Limit::count(5), Some(7)), 0).len(), 5);
    }

    #[test]
    fn flat_out_ends_at_the_deadline() {
        let mut schedule = Schedule::new(0, ONE_SECOND, None);
        assert_eq!(schedule.next_due(SECOND - 1), Some(SECOND - 1));
        assert_eq!(schedule.next_due(SECOND), None);
    }
}
