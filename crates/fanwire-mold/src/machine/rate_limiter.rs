//! Holds a flow of bits or messages to a rate.

use std::time::{Duration, Instant};

/// The most idle time that a burst may make up for. It covers a sleeping thread's lateness.
const MAX_BURST: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(crate) struct RateLimiter {
    per_second: u64,
    /// When what has been spent will have been paid for.
    paid_until: Option<Instant>,
    /// The fraction of a nanosecond that `paid_until` leaves out, times the rate.
    remainder: u64,
}

impl RateLimiter {
    pub fn new(per_second: u64) -> Self {
        Self { per_second: per_second.max(1), paid_until: None, remainder: 0 }
    }

    /// When more may be spent, if that is not at once.
    pub fn blocked_until(&self, now: Instant) -> Option<Instant> {
        self.paid_until.filter(|&until| until > now)
    }

    pub fn spend(&mut self, now: Instant, amount: u32) {
        let owed = (u64::from(amount) * 1_000_000_000).saturating_add(self.remainder);
        self.remainder = owed % self.per_second;
        let earliest = now.checked_sub(MAX_BURST).unwrap_or(now);
        let from = self.paid_until.map_or(now, |until| until.max(earliest));
        self.paid_until = Some(from + Duration::from_nanos(owed / self.per_second));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spend_all(limiter: &mut RateLimiter, now: Instant) -> u64 {
        let mut spent = 0;
        while limiter.blocked_until(now).is_none() {
            limiter.spend(now, 1);
            spent += 1;
        }
        spent
    }

    #[test]
    fn a_rate_that_does_not_divide_a_second_is_kept_through_late_wakes() {
        let (mut limiter, start) = (RateLimiter::new(7_000_000), Instant::now());
        let wakes = (0..=20).map(|step| start + Duration::from_millis(5) * step);
        assert_eq!(wakes.map(|now| spend_all(&mut limiter, now)).sum::<u64>(), 700_001);
    }

    #[test]
    fn idle_time_earns_only_a_short_burst() {
        let (mut limiter, start) = (RateLimiter::new(1000), Instant::now());
        assert_eq!(spend_all(&mut limiter, start), 1);
        assert_eq!(spend_all(&mut limiter, start + Duration::from_secs(60)), 11);
    }
}
