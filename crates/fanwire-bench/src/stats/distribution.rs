//! The samples of a finished measurement, in a form that can be sent, drawn and queried.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// A percentile with fewer samples than this beyond it is the luck of the run.
const SAMPLES_BEYOND: u64 = 10;

/// The percentile that one sample in `one_in` exceeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percentile {
    pub name: &'static str,
    pub one_in: u64,
}

impl Percentile {
    pub const ALL: [Percentile; 6] = [
        Percentile { name: "p50", one_in: 2 },
        Percentile { name: "p90", one_in: 10 },
        Percentile { name: "p99", one_in: 100 },
        Percentile { name: "p99.9", one_in: 1_000 },
        Percentile { name: "p99.99", one_in: 10_000 },
        Percentile { name: "p99.999", one_in: 100_000 },
    ];

    /// How many samples it takes for this percentile to mean something. A median needs only one.
    pub fn samples_needed(self) -> u64 {
        if self.one_in == 2 { 1 } else { self.one_in * SAMPLES_BEYOND }
    }
}

/// Times in nanoseconds, each with how often it occurred. A [`Recorder`](crate::Recorder) makes
/// one that is exact to 0.1%.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>")]
pub struct Distribution(Vec<(u64, u64)>);

impl From<Vec<(u64, u64)>> for Distribution {
    fn from(mut counts: Vec<(u64, u64)>) -> Distribution {
        counts.retain(|&(_, count)| count > 0);
        counts.sort_unstable();
        Distribution(counts)
    }
}

impl Distribution {
    /// Each time and its count, from the shortest up.
    pub fn counts(&self) -> &[(u64, u64)] {
        &self.0
    }

    pub fn samples(&self) -> u64 {
        self.samples_within(0..=u64::MAX)
    }

    pub fn samples_within(&self, nanoseconds: RangeInclusive<u64>) -> u64 {
        let within = self.0.iter().filter(|(time, _)| nanoseconds.contains(time));
        within.fold(0, |sum, &(_, count)| sum.saturating_add(count))
    }

    /// The time that at most one sample in `one_in` exceeds. `None` if there are no samples.
    pub fn exceeded_by_one_in(&self, one_in: u64) -> Option<u64> {
        let allowed = self.samples() / one_in.max(2);
        let mut seen = 0_u64;
        let found = self.0.iter().rev().find(|&&(_, count)| {
            seen = seen.saturating_add(count);
            seen > allowed
        });
        found.map(|&(time, _)| time)
    }

    /// `None` if there are no samples.
    pub fn summary(&self) -> Option<Latency> {
        let [p50, p90, p99, p999, p9999, p99999] =
            Percentile::ALL.map(|percentile| self.exceeded_by_one_in(percentile.one_in));
        Some(Latency {
            min_ns: self.0.first()?.0,
            p50_ns: p50?,
            p90_ns: p90?,
            p99_ns: p99?,
            p999_ns: p999?,
            p9999_ns: p9999?,
            p99999_ns: p99999?,
            max_ns: self.0.last()?.0,
        })
    }
}

/// Percentiles, exact to 0.1%.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latency {
    pub min_ns: u64,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub p9999_ns: u64,
    pub p99999_ns: u64,
    pub max_ns: u64,
}

impl Latency {
    pub fn percentiles(&self) -> [(Percentile, u64); 6] {
        let times =
            [self.p50_ns, self.p90_ns, self.p99_ns, self.p999_ns, self.p9999_ns, self.p99999_ns];
        std::array::from_fn(|index| (Percentile::ALL[index], times[index]))
    }

    /// The higher of the two at each percentile.
    pub fn worst(self, other: Latency) -> Latency {
        Latency {
            min_ns: self.min_ns.max(other.min_ns),
            p50_ns: self.p50_ns.max(other.p50_ns),
            p90_ns: self.p90_ns.max(other.p90_ns),
            p99_ns: self.p99_ns.max(other.p99_ns),
            p999_ns: self.p999_ns.max(other.p999_ns),
            p9999_ns: self.p9999_ns.max(other.p9999_ns),
            p99999_ns: self.p99999_ns.max(other.p99999_ns),
            max_ns: self.max_ns.max(other.max_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_lowest_time_that_covers_its_share() {
        let distribution = Distribution::from(vec![(30, 1), (10, 90), (20, 9), (40, 0)]);
        let latency = distribution.summary().unwrap();
        assert_eq!(latency.percentiles().map(|(_, time)| time), [10, 10, 20, 30, 30, 30]);
        assert_eq!((latency.min_ns, latency.max_ns, distribution.samples()), (10, 30, 100));
    }

    #[test]
    fn a_distribution_survives_the_wire_and_is_sorted_on_arrival() {
        let distribution: Distribution = serde_json::from_str("[[9,1],[3,2]]").unwrap();
        assert_eq!(serde_json::to_string(&distribution).unwrap(), "[[3,2],[9,1]]");
        let absurd = Distribution::from(vec![(1, u64::MAX), (u64::MAX, u64::MAX)]);
        assert_eq!(absurd.summary().unwrap().p99_ns, u64::MAX);
    }
}
