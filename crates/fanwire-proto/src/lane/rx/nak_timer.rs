//! When to ask for a missing packet, and when to ask again (wire format, "Repair").

use std::time::Duration;

use crate::base::rng::Rng;
use crate::base::rtt::RttEstimator;
use crate::transport::Via;

/// Holds a request back while another member's may bring a multicast repair.
#[derive(Debug)]
pub(crate) struct NakBackoff {
    members: u16,
    /// The share of this node's recent losses that others had too.
    shared: f64,
}

impl NakBackoff {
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
    pub fn delay(&self, round_trip: RttEstimator, rng: &mut Rng) -> Duration {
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
        let (mut suppression, mut rng) = (NakBackoff::new(200), Rng::new(1));
        assert!(!suppression.delay(RttEstimator::default(), &mut rng).is_zero());
        (0..7).for_each(|_| suppression.repaired(Via::Unicast));
        assert!(suppression.delay(RttEstimator::default(), &mut rng).is_zero());
    }
}
