//! Waits that end when their handle is closed.

use std::time::{Duration, Instant};

use fanwire::Error;

use crate::error::{CallError, Result};
use crate::handle::{HandleKind, Liveness};

/// A wait checks this often whether its handle has been closed.
const SLICE: Duration = Duration::from_millis(100);

/// Converts a timeout. The largest value means no limit.
#[inline]
pub fn duration(nanoseconds: u64) -> Duration {
    if nanoseconds == u64::MAX { Duration::MAX } else { Duration::from_nanos(nanoseconds) }
}

/// Repeats `attempt`, which may wait for the time that it is given, until `timeout` has passed.
#[inline]
pub fn wait_in_slices<K: HandleKind, T>(
    liveness: &Liveness<K>,
    timeout: Duration,
    mut attempt: impl FnMut(Duration) -> fanwire::Result<T>,
) -> Result<T> {
    match attempt(timeout.min(SLICE)) {
        Err(Error::TimedOut) if timeout > SLICE => {
            keep_waiting(liveness, timeout - SLICE, &mut attempt)
        }
        result => Ok(result?),
    }
}

#[cold]
fn keep_waiting<K: HandleKind, T>(
    liveness: &Liveness<K>,
    timeout: Duration,
    attempt: &mut dyn FnMut(Duration) -> fanwire::Result<T>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        liveness.check()?;
        let left = timeout.checked_sub(began.elapsed()).ok_or(CallError::TimedOut)?;
        match attempt(left.min(SLICE)) {
            Err(Error::TimedOut) => {}
            result => return Ok(result?),
        }
    }
}
