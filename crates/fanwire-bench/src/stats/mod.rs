//! Recording and summarising measurements. Nothing here uses a node or a workload.

mod distribution;
mod progress;
mod recorder;
mod timer_spike;
mod usage;

use std::time::Duration;

pub use distribution::{Distribution, Latency, Percentile};
pub use progress::{RateInterval, SendProgress};
pub use recorder::Recorder;
pub use timer_spike::TimerSpike;
pub(crate) use usage::UsageMeter;
pub use usage::{Resident, Usage};

pub(crate) fn per_second(count: u64, elapsed: Duration) -> f64 {
    if elapsed.is_zero() { 0.0 } else { count as f64 / elapsed.as_secs_f64() }
}

/// Whether a run came near enough to its rate, if it had one, to need no remark.
pub fn kept_up(reached: f64, wanted: Option<u64>) -> bool {
    wanted.is_none_or(|wanted| reached >= 0.95 * wanted as f64)
}
