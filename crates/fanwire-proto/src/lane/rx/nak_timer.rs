//! The timing of a lane's NAKs: how long to hold them back, and what their answers say about the
//! round trip (wire format, "Gap detection and NAKs").

use std::time::Duration;

use super::loss_detector::Gap;
use crate::base::rng::Rng;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::transport::Via;

/// When no more receivers than this share a loss, their NAKs cost less than any backoff.
const MAX_WITHOUT_BACKOFF: f64 = 4.0;

/// The longest backoff, in round trips.
const BACKOFF_ROUND_TRIPS: u32 = 16;

/// One slow answer can make the round trip seem long, and no backoff may look like a stall.
const MAX_BACKOFF: Duration = Duration::from_millis(200);

/// The longest that the publisher can make a lane wait.
pub(super) const MAX_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct NakTimer {
    /// How many nodes receive the lane's group.
    pub group_size: u16,
    /// The fraction of this node's recent losses that other receivers had too.
    shared_loss: f64,
    /// Each try of a NAK waits for a backoff, and several tries must fit the path's
    /// `repair_time`.
    max_backoff: Duration,
    /// Likewise for the wait between two tries, since duplicates can inflate the round trip.
    max_retry: Duration,
    /// The publisher has asked for no NAKs until this time.
    paused_until: Time,
    /// The latest repaired packet that was requested more than once. Only a duplicate of this
    /// packet lengthens the round trip: networks make duplicates too, and a batch of duplicate
    /// repairs should count once.
    last_retried: Option<u64>,
    /// When the last NAK that gave a round-trip sample was sent.
    last_sampled_nak: Time,
}

impl NakTimer {
    pub fn new(group_size: u16, repair_time: Duration) -> Self {
        Self {
            group_size,
            shared_loss: 1.0,
            max_backoff: MAX_BACKOFF.min(repair_time / 8),
            max_retry: repair_time / 4,
            paused_until: Time::ZERO,
            last_retried: None,
            last_sampled_nak: Time::ZERO,
        }
    }

    /// A random delay for a NAK, in which another receiver's NAK may bring a multicast repair. The
    /// distribution is that of RFC 5401, section 3.2.2: few receivers of a large group go early.
    pub fn backoff(&self, round_trip: RttEstimator, rng: &mut Rng) -> Duration {
        let sharing = 1.0 + self.shared_loss * f64::from(self.group_size.saturating_sub(1));
        if sharing <= MAX_WITHOUT_BACKOFF {
            return Duration::ZERO;
        }
        let lambda = sharing.ln() + 1.0;
        let fraction = (rng.unit() * lambda.exp_m1()).ln_1p() / lambda;
        (round_trip.get() * BACKOFF_ROUND_TRIPS).min(self.max_backoff).mul_f64(fraction)
    }

    /// How long to wait for a repair after sending a NAK for the `tries`-th time.
    pub fn retry_after(&self, round_trip: RttEstimator, tries: u32) -> Duration {
        round_trip.retry_after(tries).min(self.max_retry)
    }

    /// Learns whether a loss was shared: the publisher multicasts a repair only when several
    /// receivers have requested it.
    pub fn on_repair(&mut self, via: Via) {
        self.shared_loss = match via {
            Via::Multicast => (self.shared_loss + 1.0) / 2.0,
            _ => self.shared_loss / 2.0,
        };
    }

    /// Times the repair of packet `number`, which was in `gap`.
    pub fn sample_round_trip(
        &mut self,
        now: Time,
        (number, via): (u64, Via),
        gap: &Gap,
        round_trip: &mut RttEstimator,
    ) {
        // Only a NAK's first repair is timed, as later ones also waited for the repair budget.
        if via == Via::Unicast && gap.last_nak > self.last_sampled_nak.max(self.paused_until) {
            let elapsed = now - gap.last_nak;
            if gap.tries == 1 || round_trip.contradicts(elapsed) {
                round_trip.sample(elapsed);
                self.last_sampled_nak = gap.last_nak;
            }
        }
        if gap.tries > 1 {
            self.last_retried = Some(number);
        }
    }

    /// A packet has come a second time. Returns whether that shows a NAK to have been repeated
    /// too soon.
    pub fn on_duplicate(&mut self, number: u64, via: Via) -> bool {
        via == Via::Unicast && self.last_retried.take_if(|last| *last == number).is_some()
    }

    pub fn pause(&mut self, now: Time, pause: Duration) {
        self.paused_until = now + pause.min(MAX_PAUSE);
    }

    #[inline]
    pub fn paused_until(&self) -> Time {
        self.paused_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nak_is_repeated_within_the_publishers_max_stall_however_long_the_round_trip_seems() {
        let (max_stall, mut round_trip) = (Duration::from_millis(100), RttEstimator::default());
        (0..10).for_each(|_| round_trip.on_spurious_retry());
        assert!(NakTimer::new(1, Duration::MAX).retry_after(round_trip, 1) > max_stall);
        assert!(NakTimer::new(1, max_stall).retry_after(round_trip, 1) * 3 < max_stall);
    }

    #[test]
    fn a_receiver_whose_losses_are_not_shared_stops_backing_off() {
        let (mut timer, mut rng) = (NakTimer::new(200, Duration::MAX), Rng::new(1));
        assert!(!timer.backoff(RttEstimator::default(), &mut rng).is_zero());
        (0..7).for_each(|_| timer.on_repair(Via::Unicast));
        assert!(timer.backoff(RttEstimator::default(), &mut rng).is_zero());
    }
}
