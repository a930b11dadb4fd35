//! Recording latencies without allocating.

use hdrhistogram::Histogram;

use super::{Distribution, Latency};

const LONGEST_NS: u64 = 3_600_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

/// A histogram with fixed bounds, so that recording never allocates. Over an hour counts as an
/// hour.
#[derive(Debug)]
pub struct Recorder(Histogram<u64>);

impl Recorder {
    pub fn new() -> Recorder {
        let histogram = Histogram::new_with_bounds(1, LONGEST_NS, SIGNIFICANT_DIGITS);
        Recorder(histogram.expect("the bounds are valid constants"))
    }

    /// Forgets all samples. This touches every page, so that no page faults in during a
    /// measurement.
    pub fn reset(&mut self) {
        self.0.reset();
    }

    #[inline]
    pub fn record(&mut self, nanoseconds: u64) {
        self.0.saturating_record(nanoseconds);
    }

    pub fn distribution(&self) -> Distribution {
        let recorded = self.0.iter_recorded();
        let counts = recorded.map(|step| (step.value_iterated_to(), step.count_at_value()));
        counts.collect::<Vec<_>>().into()
    }

    pub fn summary(&self) -> Option<Latency> {
        self.distribution().summary()
    }
}

impl Default for Recorder {
    fn default() -> Recorder {
        Recorder::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_a_thousandth() {
        let mut recorder = Recorder::new();
        (1..=100_000).for_each(|value| recorder.record(value));
        let latency = recorder.summary().unwrap();
        for (found, exact) in [
            (latency.min_ns, 1),
            (latency.p50_ns, 50_000),
            (latency.p90_ns, 90_000),
            (latency.p99_ns, 99_000),
            (latency.p999_ns, 99_900),
            (latency.p99999_ns, 99_999),
            (latency.max_ns, 100_000),
        ] {
            assert!(found.abs_diff(exact) <= exact / 1000, "{found} for {exact}");
        }
    }

    #[test]
    fn a_value_beyond_the_bounds_still_counts() {
        let mut recorder = Recorder::new();
        recorder.record(u64::MAX);
        assert!(recorder.summary().unwrap().max_ns >= LONGEST_NS);
    }

    #[test]
    fn no_samples_give_no_figures() {
        let mut recorder = Recorder::new();
        recorder.record(5);
        recorder.reset();
        assert_eq!(recorder.summary(), None);
    }
}
