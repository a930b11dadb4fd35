//! Round trips and streams over any link, with the arguments and the report of `../c/harness.c`.

mod clock;
mod options;
mod report;
pub mod round_trip;
pub mod stream;

use std::error::Error;
use std::time::{Duration, Instant};

pub use options::{Options, Role};

pub type Result<T = (), E = Box<dyn Error>> = std::result::Result<T, E>;

/// Every byte of a message after its header.
const FILLER: u8 = 7;
const CACHE_LINE: usize = 64;
/// How long each half goes on after the measurement, so that the other can finish.
const DRAIN: Duration = Duration::from_secs(4);

/// A ping that has no echo after this long counts as lost.
pub const PATIENCE: Duration = Duration::from_millis(250);

/// Waits for a link that must be polled. `None` after [`PATIENCE`].
pub fn spin<T>(mut poll: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let mut deadline = None;
    loop {
        for _ in 0..4096 {
            if let Some(found) = poll()? {
                return Ok(Some(found));
            }
        }
        if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + PATIENCE) {
            return Ok(None);
        }
    }
}
