//! Detects that the caller is a forked child of the process that created a value.
//!
//! A child shares its parent's sockets, epoll sets and rings, but has none of the parent's other
//! threads, so locks that those threads held stay held for ever. The child must neither use nor
//! drop what it inherited.

use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// The number of forks between the first process and this one. A child increments it before it has
/// a second thread.
static GENERATION: AtomicU32 = AtomicU32::new(0);
static WATCHING: AtomicBool = AtomicBool::new(false);

extern "C" fn count_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// Identifies the process in which a value was created.
#[derive(Clone, Copy, Debug)]
pub struct ProcessOrigin(u32);

impl ProcessOrigin {
    /// The calling process. This fails only for lack of memory.
    pub fn here() -> io::Result<Self> {
        // A fork could leave a `Once` locked. If threads race and register twice, each fork is
        // counted twice, which does no harm.
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only adds to an atomic, which is allowed straight after a fork.
            match unsafe { libc::pthread_atfork(None, None, Some(count_fork)) } {
                0 => WATCHING.store(true, Ordering::Release),
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
        Ok(Self(GENERATION.load(Ordering::Relaxed)))
    }

    /// Whether the caller is a forked descendant of the original process.
    #[inline(always)]
    pub fn is_inherited(self) -> bool {
        self.0 != GENERATION.load(Ordering::Relaxed)
    }

    /// Wraps `value` so that only the original process drops it.
    pub fn bind<T>(self, value: T) -> ProcessBound<T> {
        ProcessBound { value: ManuallyDrop::new(value), origin: self }
    }
}

/// A value that a forked child leaks instead of dropping. From [`ProcessOrigin::bind`].
#[derive(Debug)]
pub struct ProcessBound<T> {
    value: ManuallyDrop<T>,
    origin: ProcessOrigin,
}

impl<T> Deref for ProcessBound<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for ProcessBound<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if !self.origin.is_inherited() {
            // SAFETY: nothing else drops or takes the value, and nothing can use it after this.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
