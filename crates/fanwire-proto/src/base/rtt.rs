//! Estimates the round-trip time (RTT) of a path, and the retry intervals that follow from it.

use std::time::Duration;

/// The time from a request to its answer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RttEstimator {
    smoothed: Option<Duration>,
    min: Duration,
}

impl RttEstimator {
    /// The estimate before the first sample.
    const INITIAL: Duration = Duration::from_millis(1);
    const FLOOR: Duration = Duration::from_micros(10);
    const CEILING: Duration = Duration::from_millis(500);
    /// The first sample times a handshake, which a starting process answers slowly. A path that is
    /// really longer soon shows that through duplicate repairs.
    const FIRST_SAMPLE_CEILING: Duration = Duration::from_millis(10);

    /// The smoothed estimate.
    pub fn get(self) -> Duration {
        self.smoothed.unwrap_or(Self::INITIAL)
    }

    /// The shortest sample, which stands for the path with empty queues.
    pub fn min(self) -> Duration {
        self.min
    }

    /// Adds a sample. The estimate falls quickly and rises slowly, because a long sample is more
    /// often caused by the scheduler than by the network.
    pub fn sample(&mut self, rtt: Duration) {
        self.min = self.smoothed.map_or(rtt, |_| self.min.min(rtt));
        let smoothed = match self.smoothed {
            None => rtt.min(Self::FIRST_SAMPLE_CEILING),
            Some(old) if rtt < old => old - (old - rtt) / 4,
            Some(old) => old + (rtt.min(old * 4) - old) / 8,
        };
        self.smoothed = Some(smoothed.clamp(Self::FLOOR, Self::CEILING));
    }

    /// Doubles the estimate after a request was repeated too soon. A repeated request gives no
    /// sample, so the estimate could not otherwise catch up with a longer path.
    pub fn on_spurious_retry(&mut self) {
        self.smoothed = Some((self.get() * 2).min(Self::CEILING));
    }

    /// As `on_spurious_retry`, for a request to peers. One slow peer among many can cause the
    /// retry, which says little about the path, so the estimate stays near the minimum.
    pub fn on_spurious_peer_retry(&mut self) {
        let limit = (self.min * 4 + Self::INITIAL * 2).min(Self::CEILING);
        self.smoothed = Some((self.get() * 2).min(limit).max(self.get()));
    }

    /// Whether an answer that came `elapsed` after a repeated request shows the estimate to be far
    /// too long. It could answer the earlier request, but would hardly arrive in just that moment.
    pub fn contradicts(self, elapsed: Duration) -> bool {
        let usual = self.min * 2 + Self::INITIAL;
        (self.min / 2..=usual).contains(&elapsed) && self.get() >= usual * 8
    }

    /// How long to wait for an answer after sending a request for the `tries`-th time.
    pub fn retry_after(self, tries: u32) -> Duration {
        let first = self.get() * 2 + Duration::from_micros(60);
        // Loss is the likeliest cause of silence, so the first retries come promptly. Later waits
        // grow slowly, so that a brief pause of the other node does not lead to a long wait.
        let grown = first.mul_f64(1.25f64.powi(tries.saturating_sub(2).min(32) as i32));
        grown.min(first.max(Duration::from_millis(100)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_answer_to_a_repeated_request_contradicts_only_a_far_longer_estimate() {
        let (mut rtt, prompt) = (RttEstimator::default(), Duration::from_micros(600));
        rtt.sample(prompt);
        assert!(!rtt.contradicts(prompt));
        (0..10).for_each(|_| rtt.on_spurious_retry());
        assert!(rtt.contradicts(prompt));
        assert!(!rtt.contradicts(prompt / 10) && !rtt.contradicts(prompt * 10));
    }

    #[test]
    fn one_slow_answer_barely_moves_the_estimate() {
        let mut rtt = RttEstimator::default();
        rtt.sample(Duration::from_micros(40));
        rtt.sample(Duration::from_secs(1));
        assert_eq!(rtt.get(), Duration::from_micros(55));
    }
}
