//! A Rust handle that any Python thread may use or close at any time.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::Duration;

use fanwire_sys::lock;
use pyo3::prelude::*;

use crate::convert::Time;
use crate::error::{CallError, CallResult};
use crate::lifetime::NodeOwner;
use crate::wait::Deadline;

/// A thread that finds another waiting on the handle tries again after this long. If it queued for
/// the lock, it would miss its own timeout.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct SharedHandle<T> {
    kind: &'static str,
    /// Set before `value` is taken, so that a waiting thread lets go of `value`.
    closed: AtomicBool,
    /// Whether the thread that has `value` may be waiting, and so keep it for long.
    is_waited_on: AtomicBool,
    value: Mutex<Option<T>>,
    /// Declared last, so that the node outlives the value.
    pub owner: Arc<NodeOwner>,
}

impl<T: Send> SharedHandle<T> {
    pub fn new(kind: &'static str, owner: &Arc<NodeOwner>, value: T) -> Self {
        let (closed, value) = (AtomicBool::new(false), Mutex::new(Some(value)));
        Self { kind, closed, is_waited_on: AtomicBool::new(false), value, owner: owner.clone() }
    }

    #[inline]
    pub fn check(&self) -> CallResult<()> {
        self.owner.check_process()?;
        if self.is_closed() { Err(CallError::HandleClosed(self.kind)) } else { Ok(()) }
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    /// Calls the handle without waiting. While another thread waits on the handle, the result is
    /// `WouldBlock`.
    #[inline]
    pub fn now<R>(&self, call: impl FnOnce(&mut T) -> fanwire::Result<R>) -> CallResult<R> {
        self.within(Duration::ZERO, call)
    }

    /// As [`now`](Self::now), but spends some of `slice` before it reports `WouldBlock`.
    #[inline]
    pub fn within<R>(
        &self,
        slice: Duration,
        call: impl FnOnce(&mut T) -> fanwire::Result<R>,
    ) -> CallResult<R> {
        Ok(call(&mut *self.hold(slice)?)?)
    }

    /// Takes the handle for a call that may wait for `slice`.
    #[inline]
    pub fn hold(&self, slice: Duration) -> CallResult<Held<'_, T>> {
        let value = loop {
            self.check()?;
            match self.value.try_lock() {
                Ok(value) => break value,
                Err(TryLockError::Poisoned(value)) => break value.into_inner(),
                Err(TryLockError::WouldBlock) if self.is_waited_on.load(Ordering::Relaxed) => {
                    thread::sleep(slice.min(RETRY_INTERVAL));
                    return Err(fanwire::Error::WouldBlock.into());
                }
                // Without a GIL, two calls that never wait can meet. The other call will soon
                // return.
                Err(TryLockError::WouldBlock) => thread::yield_now(),
            }
        };
        if value.is_none() {
            return Err(CallError::HandleClosed(self.kind));
        }
        let is_waited_on = (!slice.is_zero()).then_some(&self.is_waited_on);
        is_waited_on.inspect(|flag| flag.store(true, Ordering::Relaxed));
        Ok(Held { value, is_waited_on })
    }

    /// Repeats `attempt`, which may wait for the time that it is given, until it is not delayed.
    pub fn wait<R: Send>(
        &self,
        py: Python<'_>,
        timeout: Option<Time>,
        mut attempt: impl FnMut(&mut T, Duration) -> fanwire::Result<R> + Send,
    ) -> PyResult<R> {
        let attempt = |slice| self.within(slice, |value| attempt(value, slice));
        Ok(Deadline::after(timeout).wait(py, attempt)??)
    }

    /// A clone of the handle. It is for handles that are never waited on under the lock, so that
    /// the lock is only held briefly.
    pub fn cloned(&self) -> CallResult<T>
    where
        T: Clone,
    {
        self.check()?;
        let value = lock(&self.value).clone();
        value.ok_or(CallError::HandleClosed(self.kind))
    }

    /// Asks for a task's wake-up, and returns whether it is safe to sleep until then.
    pub fn arm(&self, ask: impl FnOnce(&mut T) -> fanwire::Result<bool>) -> PyResult<bool> {
        match self.now(ask) {
            Err(failure) if failure.is_delay() => Ok(false),
            armed => Ok(armed?),
        }
    }

    /// Drops the handle, once any thread that waits on it has noticed.
    pub fn close(&self, py: Python<'_>) {
        self.closed.store(true, Ordering::Relaxed);
        // In a forked child, the thread that holds the lock is not there to let go.
        if self.owner.check_process().is_ok() {
            py.detach(|| drop(lock(&self.value).take()));
        }
    }
}

/// An open handle that one thread has to itself.
#[derive(Debug)]
pub struct Held<'a, T> {
    value: MutexGuard<'a, Option<T>>,
    is_waited_on: Option<&'a AtomicBool>,
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.as_ref().expect("only an open handle is held")
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("only an open handle is held")
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.is_waited_on.inspect(|flag| flag.store(false, Ordering::Relaxed));
    }
}
