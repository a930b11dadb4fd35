//! When to ask for a missing packet, and when to ask again (wire format, "Repair").

use std::time::Duration;

use crate::base::rng::Rng;
use crate::transport::Via;

/// The time that a request takes to be answered.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RoundTrip {
    smoothed: Option<Duration>,
    least: Duration,
}

impl RoundTrip {
    const UNMEASURED: Duration = Duration::from_millis(1);
    const CEILING: Duration = Duration::from_millis(500);
    /// The first sample is of a handshake, which a starting process answers slowly. A path that is
    /// really longer soon shows it, by repairs that come twice.
    const FIRST_CEILING: Duration = Duration::from_millis(10);

    pub fn get(self) -> Duration {
        self.smoothed.unwrap_or(Self::UNMEASURED)
    }

    /// The time with nothing queued on the way.
    pub fn least(self) -> Duration {
        self.least
    }

    /// Falls quickly and rises slowly, as a long sample is more often the scheduler's doing than
    /// the network's.
    pub fn sample(&mut self, taken: Duration) {
        self.least = self.smoothed.map_or(taken, |_| self.least.min(taken));
        let smoothed = match self.smoothed {
            None => taken.min(Self::FIRST_CEILING),
            Some(old) if taken < old => old - (old - taken) / 4,
            Some(old) => old + (taken.min(old * 4) - old) / 8,
        };
        self.smoothed = Some(smoothed.clamp(Duration::from_micros(10), Self::CEILING));
    }

    /// A repair came twice, so it was asked for again too soon. Without this the estimate could
    /// never catch up with a longer path, as a repeated request gives no sample.
    pub fn was_too_short(&mut self) {
        self.smoothed = Some((self.get() * 2).min(Self::CEILING));
    }

    /// The same for answers from peers. They also come twice or late because one peer of many is
    /// slow, which says little about the path, so this goes only so far.
    pub fn was_too_short_for_a_peer(&mut self) {
        let most = (self.least * 4 + Self::UNMEASURED * 2).min(Self::CEILING);
        self.smoothed = Some((self.get() * 2).min(most).max(self.get()));
    }

    /// Whether a repair that came so soon after a repeated request shows the estimate to be far
    /// too long. It could be a late answer to the request before, but hardly in just that moment.
    pub fn is_belied_by(self, taken: Duration) -> bool {
        let usual = self.least * 2 + Self::UNMEASURED;
        (self.least / 2..=usual).contains(&taken) && self.get() >= usual * 8
    }

    /// How long to wait after asking for the `tries`-th time.
    pub fn retry_after(self, tries: u32) -> Duration {
        let first = self.get() * 2 + Duration::from_micros(60);
        // A lost request or repair is the likeliest reason, so the first retries come promptly.
        // Later waits grow slowly, so that a brief pause of the publisher leaves none that is long.
        let grown = first.mul_f64(1.25f64.powi(tries.saturating_sub(2).min(32) as i32));
        grown.min(first.max(Duration::from_millis(100)))
    }
}

/// Holds a request back while another member's may bring a multicast repair.
#[derive(Debug)]
pub(crate) struct Suppression {
    members: u16,
    /// The share of this node's recent losses that others had too.
    shared: f64,
}

impl Suppression {
    /// So few requests are cheaper than any wait.
    const SMALL_CROWD: f64 = 4.0;
    /// The longest wait, in round trips.
    const SPREAD: u32 = 16;
    /// One slow answer can make the round trip seem long, and no wait may look like a stall.
    const CEILING: Duration = Duration::from_millis(200);

    pub fn new(members: u16) -> Self {
        Self { members, shared: 1.0 }
    }

    pub fn set_members(&mut self, members: u16) {
        self.members = members;
    }

    /// The publisher multicasts a repair only when several have asked for it.
    pub fn repaired(&mut self, via: Via) {
        self.shared = match via {
            Via::Multicast => (self.shared + 1.0) / 2.0,
            _ => self.shared / 2.0,
        };
    }

    /// The distribution of RFC 5401, section 3.2.2: few of a crowd come early.
    pub fn delay(&self, round_trip: RoundTrip, rng: &mut Rng) -> Duration {
        let crowd = 1.0 + self.shared * f64::from(self.members.saturating_sub(1));
        if crowd <= Self::SMALL_CROWD {
            return Duration::ZERO;
        }
        let lambda = crowd.ln() + 1.0;
        let fraction = (rng.unit() * lambda.exp_m1()).ln_1p() / lambda;
        (round_trip.get() * Self::SPREAD).min(Self::CEILING).mul_f64(fraction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_loses_alone_stops_waiting_for_the_crowd() {
        let (mut suppression, mut rng) = (Suppression::new(200), Rng::new(1));
        assert!(!suppression.delay(RoundTrip::default(), &mut rng).is_zero());
        (0..7).for_each(|_| suppression.repaired(Via::Unicast));
        assert!(suppression.delay(RoundTrip::default(), &mut rng).is_zero());
    }

    #[test]
    fn a_prompt_answer_to_a_repeated_request_counts_only_against_a_far_longer_estimate() {
        let (mut round_trip, prompt) = (RoundTrip::default(), Duration::from_micros(600));
        round_trip.sample(prompt);
        assert!(!round_trip.is_belied_by(prompt));
        (0..10).for_each(|_| round_trip.was_too_short());
        assert!(round_trip.is_belied_by(prompt));
        assert!(!round_trip.is_belied_by(prompt / 10) && !round_trip.is_belied_by(prompt * 10));
    }

    #[test]
    fn one_slow_answer_barely_moves_the_round_trip() {
        let mut round_trip = RoundTrip::default();
        round_trip.sample(Duration::from_micros(40));
        round_trip.sample(Duration::from_secs(1));
        assert_eq!(round_trip.get(), Duration::from_micros(55));
    }
}
