//! An upper bound on another node's clock, from one round trip.

use std::time::Duration;

use fanwire_proto::Time;

/// Two clocks differ in rate by at most one part in this many. Linux lets NTP correct the
/// frequency of each by 500 parts per million.
pub(super) const DRIFT: u32 = 1000;

/// A request renews a bound that is older than this, which keeps the margin for drift to 1 ms.
/// Nothing else renews a bound, so idle nodes stay silent.
pub(super) const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// The other node read its clock after this node asked it to. So at `asked` that clock showed no
/// more than `reading`, however long either message took.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClockBound {
    pub asked: Time,
    pub reading: Duration,
}

impl ClockBound {
    /// The most that the other clock can show when this node's clock shows `local`.
    pub fn at(self, local: Time) -> Duration {
        let elapsed = local - self.asked;
        self.reading + elapsed + elapsed / DRIFT
    }

    /// The earliest time on this node's clock at which the other clock can reach `remote`.
    pub fn earliest(self, remote: Duration) -> Time {
        match remote.checked_sub(self.reading) {
            Some(ahead) => self.asked + (ahead - ahead / DRIFT),
            None => Time::ZERO,
        }
    }

    /// The tighter of the two bounds, unless `newer` disproves `self`.
    pub fn refined_by(self, newer: Self, now: Time) -> Self {
        let holds = newer.reading <= self.at(now);
        if holds && self.at(now) < newer.at(now) { self } else { newer }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_deadline_is_never_late_whatever_the_offset_the_drift_and_the_delays(
            offset in 0..1u64 << 50,
            parts_per_million in -1000..=1000i64,
            round_trips in prop::collection::vec((0..1u64 << 34, 0..1u64 << 32, 0..1u64 << 32), 1..5),
            timeout in 0..1u64 << 40,
        ) {
            let remote = |local: u64| {
                let drift = i128::from(local) * i128::from(parts_per_million) / 1_000_000;
                Duration::from_nanos((i128::from(offset + local) + drift) as u64)
            };
            let (mut now, mut bound) = (0, None::<ClockBound>);
            for (idle, out, back) in round_trips {
                let asked = now + idle;
                // A reading is rounded up, as on the wire.
                let reading = remote(asked + out) + Duration::from_micros(1);
                let newer = ClockBound { asked: Time::from_nanos(asked), reading };
                now = asked + out + back;
                bound = Some(bound.map_or(newer, |old| old.refined_by(newer, Time::from_nanos(now))));
            }
            let deadline = remote(now) + Duration::from_nanos(timeout);
            let local = bound.unwrap().earliest(deadline);
            prop_assert!(remote(local.as_nanos()) <= deadline);
        }
    }

    #[test]
    fn a_slow_round_trip_does_not_loosen_the_bound_and_a_contradiction_replaces_it() {
        let (ms, at) = (Duration::from_millis, |ms| Time::ZERO + Duration::from_millis(ms));
        let tight = ClockBound { asked: at(0), reading: ms(1) };
        let slow = ClockBound { asked: at(1000), reading: ms(1300) };
        assert_eq!(tight.refined_by(slow, at(1301)).asked, at(0));
        // This node's clock stood still for a minute, as in a suspended machine.
        let ahead = ClockBound { asked: at(1000), reading: ms(61_000) };
        assert_eq!(tight.refined_by(ahead, at(1001)).asked, at(1000));
    }
}
