//! Waits that end when their handle is closed.

use std::time::{Duration, Instant};

use fanwire::Error;

use crate::failure::{Failure, Result};
use crate::handle::{Kind, Liveness};

/// A wait looks this often at whether its handle has been closed.
const SLICE: Duration = Duration::from_millis(100);

/// The largest value means no limit.
#[inline]
pub fn duration(nanoseconds: u64) -> Duration {
    if nanoseconds == u64::MAX { Duration::MAX } else { Duration::from_nanos(nanoseconds) }
}

/// Repeats `attempt`, which may wait for the time that it is given, until `timeout` has passed.
#[inline]
pub fn patiently<K: Kind, T>(
    liveness: &Liveness<K>,
    timeout: Duration,
    mut attempt: impl FnMut(Duration) -> fanwire::Result<T>,
) -> Result<T> {
    match attempt(timeout.min(SLICE)) {
        Err(Error::TimedOut) if timeout > SLICE => keep_on(liveness, timeout - SLICE, &mut attempt),
        result => Ok(result?),
    }
}

#[cold]
fn keep_on<K: Kind, T>(
    liveness: &Liveness<K>,
    timeout: Duration,
    attempt: &mut dyn FnMut(Duration) -> fanwire::Result<T>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        liveness.check()?;
        let left = timeout.checked_sub(began.elapsed()).ok_or(Failure::TimedOut)?;
        match attempt(left.min(SLICE)) {
            Err(Error::TimedOut) => {}
            result => return Ok(result?),
        }
    }
}
