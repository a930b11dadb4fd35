//! Arithmetic for a deployment: buffers, latency budgets and multicast addresses. It does no I/O,
//! and uses only the module `check`.

pub mod buffer;
pub mod groups;
pub mod latency;

use std::time::Duration;

/// The time that `bytes` take at `rate` bits a second.
pub fn time_to_send(bytes: u64, rate: u64) -> Duration {
    seconds(8.0 * bytes as f64 / rate as f64)
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
