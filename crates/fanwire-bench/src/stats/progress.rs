//! How far a sender had got at moments of its round.

use serde::{Deserialize, Serialize};

const MOST_MARKS: usize = 256;
const FIRST_GAP_NS: u64 = 50_000_000;

/// Marks of a sender's progress. When there is no more room, every other mark is dropped, so a run
/// of any length fits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SendProgress {
    /// Nanoseconds since the round began, and messages sent by then.
    marks: Vec<(u64, u64)>,
    gap: u64,
}

/// A stretch of a round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RateInterval {
    pub from_seconds: f64,
    pub to_seconds: f64,
    pub messages_per_second: f64,
}

impl SendProgress {
    pub(crate) fn new() -> SendProgress {
        SendProgress { marks: Vec::with_capacity(MOST_MARKS), gap: FIRST_GAP_NS }
    }

    /// Does nothing if the last mark is recent.
    pub(crate) fn mark(&mut self, elapsed: u64, sent: u64) {
        if elapsed - self.last_time() < self.gap {
            return;
        }
        self.marks.push((elapsed, sent));
        if self.marks.len() == MOST_MARKS {
            let mut keep = true;
            self.marks.retain(|_| {
                keep = !keep;
                keep
            });
            self.gap *= 2;
        }
    }

    /// Ends the round. A short last stretch joins the stretch before it, because its own rate would
    /// be noise.
    pub(crate) fn close(&mut self, elapsed: u64, sent: u64) {
        if elapsed - self.last_time() < self.gap / 2 {
            self.marks.pop();
        }
        self.marks.push((elapsed, sent));
    }

    fn last_time(&self) -> u64 {
        self.marks.last().map_or(0, |&(time, _)| time)
    }

    /// The whole round, in at most `most` stretches.
    pub fn intervals(&self, most: usize) -> Vec<RateInterval> {
        let marks_in_each = self.marks.len().div_ceil(most.max(1)).max(1);
        let mut before = (0, 0);
        let interval = |&(time, sent): &(u64, u64)| {
            let (from, sent_before) = std::mem::replace(&mut before, (time, sent));
            let seconds = time.saturating_sub(from).max(1) as f64 / 1e9;
            RateInterval {
                from_seconds: from as f64 / 1e9,
                to_seconds: time as f64 / 1e9,
                messages_per_second: sent.saturating_sub(sent_before) as f64 / seconds,
            }
        };
        self.marks.chunks(marks_in_each).filter_map(<[_]>::last).map(interval).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    #[test]
    fn a_stall_shows_and_a_sliver_at_the_end_does_not() {
        let mut progress = SendProgress::new();
        for (milliseconds, sent) in [(125, 100), (126, 100), (250, 100), (499, 500)] {
            progress.mark(milliseconds * MILLISECOND, sent);
        }
        progress.close(500 * MILLISECOND, 600);
        let rates = progress.intervals(10).into_iter().map(|it| it.messages_per_second);
        assert_eq!(rates.collect::<Vec<_>>(), [800.0, 0.0, 2000.0]);
    }

    #[test]
    fn an_hour_fits_and_is_covered_evenly() {
        let mut progress = SendProgress::new();
        (1..=360_000).for_each(|step| progress.mark(step * 10 * MILLISECOND, step));
        progress.close(3_600_000 * MILLISECOND, 360_000);
        assert!((MOST_MARKS / 2..=MOST_MARKS).contains(&progress.marks.len()));
        let intervals = progress.intervals(10);
        assert_eq!((intervals.len(), intervals[9].to_seconds), (10, 3600.0));
        assert!(intervals.iter().all(|it| (it.messages_per_second - 100.0).abs() < 1e-6));
    }
}
