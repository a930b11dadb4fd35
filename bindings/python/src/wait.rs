//! Waiting without the GIL, and so that Ctrl-C is heard.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::convert::Time;
use crate::error::{CallError, CallResult, Error, raise};

/// Python runs a signal's handler only when asked to, so no wait lasts longer than this without
/// asking.
const SLICE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct Deadline {
    timeout: Duration,
    /// Set at the first wait, so that a call which never waits does not read the clock.
    began: Option<Instant>,
}

impl Deadline {
    pub fn after(timeout: Option<Time>) -> Self {
        Self { timeout: Time::or_for_ever(timeout), began: None }
    }

    /// Repeats `attempt`, which may wait for the time that it is given, until it is not delayed.
    /// The outer error is what a signal's handler raised.
    pub fn wait<T: Send>(
        &mut self,
        py: Python<'_>,
        mut attempt: impl FnMut(Duration) -> CallResult<T> + Send,
    ) -> PyResult<CallResult<T>> {
        let began = *self.began.get_or_insert_with(Instant::now);
        // Getting the GIL back can take milliseconds, so it is released only for a real wait.
        let mut outcome = attempt(Duration::ZERO);
        while outcome.as_ref().is_err_and(CallError::is_delay) {
            py.check_signals()?;
            let left = self.timeout.saturating_sub(began.elapsed());
            if left.is_zero() {
                break;
            }
            outcome = py.detach(|| attempt(left.min(SLICE)));
        }
        Ok(outcome)
    }
}

/// As [`Deadline::wait`], for a call with only one wait.
pub fn wait<T: Send>(
    py: Python<'_>,
    timeout: Option<Time>,
    mut attempt: impl FnMut(Duration) -> fanwire::Result<T> + Send,
) -> PyResult<T> {
    Ok(Deadline::after(timeout).wait(py, |slice| Ok(attempt(slice)?))??)
}

/// Runs work that cannot be cut into slices. After Ctrl-C the work runs on, and its result is
/// dropped.
pub fn on_another_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (done, result) = mpsc::sync_channel(1);
    thread::Builder::new().name("fanwire-call".into()).spawn(move || drop(done.send(work())))?;
    let finished =
        Deadline::after(None).wait(py, move |slice| match result.recv_timeout(slice) {
            Err(RecvTimeoutError::Timeout) => Err(fanwire::Error::TimedOut.into()),
            received => Ok(received.ok()),
        })??;
    finished.ok_or_else(|| Error::new_err("the call failed on a bug in Fanwire, printed above"))
}

/// As [`on_another_thread`], for a call of the node's.
pub fn in_background<T: Send + 'static>(
    py: Python<'_>,
    call: impl FnOnce() -> fanwire::Result<T> + Send + 'static,
) -> PyResult<T> {
    on_another_thread(py, call)?.map_err(raise)
}
