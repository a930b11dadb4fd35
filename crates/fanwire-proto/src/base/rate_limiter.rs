//! Paces a flow of packets to a rate in bits a second.

use std::time::Duration;

use super::time::Time;

/// The unused time that may be made up at once. It covers a sleeping thread's lateness.
const BURST: Duration = Duration::from_millis(2);

/// Once it has had to wait, a flow waits for this much more, so that packets leave in batches.
const STEP: Duration = Duration::from_micros(250);

#[derive(Debug)]
pub(crate) struct Limiter {
    /// `None` for no limit.
    bits_per_second: Option<u64>,
    /// When the bytes sent so far will have been paid for.
    paid_until: Time,
    /// A packet has been refused since the last call of `take_deadline`.
    wanted: bool,
    spent: u64,
    /// A second limit that the same packets count against, for the length of `with`.
    inner: Option<Box<Limiter>>,
}

impl Limiter {
    pub fn new(bits_per_second: Option<u64>) -> Self {
        Self { bits_per_second, paid_until: Time::ZERO, wanted: false, spent: 0, inner: None }
    }

    /// Calls `send` with a limiter that obeys both this limit and `inner`.
    #[inline]
    pub fn with<T>(
        &mut self,
        inner: &mut Option<Box<Self>>,
        send: impl FnOnce(&mut Self) -> T,
    ) -> T {
        std::mem::swap(&mut self.inner, inner);
        let result = send(self);
        std::mem::swap(&mut self.inner, inner);
        result
    }

    pub fn time_for(&self, bytes: u64) -> Duration {
        let nanos = |rate| u128::from(bytes) * 8_000_000_000 / u128::from(rate).max(1);
        Duration::from_nanos(self.bits_per_second.map_or(0, nanos).try_into().unwrap_or(u64::MAX))
    }

    /// The bytes that may start to leave now. The last packet may run over, and is owed.
    #[inline]
    pub fn available_bytes(&self, now: Time) -> u64 {
        let inner = self.inner.as_ref().map_or(u64::MAX, |inner| inner.own_bytes(now));
        self.own_bytes(now).min(inner)
    }

    #[inline]
    fn own_bytes(&self, now: Time) -> u64 {
        let Some(rate) = self.bits_per_second else { return u64::MAX };
        let spare = now + BURST - self.paid_until.max(now);
        (spare.as_nanos() * u128::from(rate)).div_ceil(8_000_000_000) as u64
    }

    #[inline]
    pub fn spend(&mut self, now: Time, bytes: u64) {
        self.inner.iter_mut().for_each(|inner| inner.spend_own(now, bytes));
        self.spend_own(now, bytes);
    }

    #[inline]
    fn spend_own(&mut self, now: Time, bytes: u64) {
        if self.bits_per_second.is_some() {
            self.paid_until = self.paid_until.max(now) + self.time_for(bytes);
            self.spent += bytes;
        }
    }

    /// All the bytes that have been counted against the limit.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// Notes that a packet waits for the rate limit.
    pub fn want(&mut self) {
        // Only the limit that is further behind needs to wake the node.
        match &mut self.inner {
            Some(inner) if inner.paid_until >= self.paid_until => inner.wanted = true,
            _ => self.wanted = true,
        }
    }

    #[inline]
    pub fn take_deadline(&mut self, now: Time) -> Time {
        if std::mem::take(&mut self.wanted) {
            self.paid_until.earlier_by(BURST).max(now) + STEP
        } else {
            Time::NEVER
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_few_milliseconds_carry_their_share() {
        let (mut limiter, mut now) = (Limiter::new(Some(80_000_000)), Time::ZERO);
        let mut sent_at = Vec::new();
        while sent_at.len() < 10_000 {
            while limiter.available_bytes(now) > 0 {
                limiter.spend(now, 1000);
                sent_at.push(now);
            }
            limiter.want();
            now = limiter.take_deadline(now);
        }
        // 1000 bytes take 100 µs. Only the first burst is ahead of that.
        for window in sent_at[21..].windows(21) {
            assert!((1600..=2400).contains(&(window[20] - window[0]).as_micros()));
        }
    }
}
