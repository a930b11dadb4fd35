//! Telling a forked child from the process that made something.
//!
//! A child shares its parent's sockets, epoll sets and rings, but has none of its other threads,
//! so their locks stay held for ever. It must neither use nor tidy up what it inherited.

use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// Rises in each child, before it has a second thread.
static GENERATION: AtomicU32 = AtomicU32::new(0);
static WATCHING: AtomicBool = AtomicBool::new(false);

extern "C" fn count_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub struct Origin(u32);

impl Origin {
    /// This process. It fails only for lack of memory.
    pub fn here() -> io::Result<Self> {
        // No `Once`, which a fork could leave held. Counting each fork twice does no harm.
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only adds to an atomic, which is allowed straight after a fork.
            match unsafe { libc::pthread_atfork(None, None, Some(count_fork)) } {
                0 => WATCHING.store(true, Ordering::Release),
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
        Ok(Self(GENERATION.load(Ordering::Relaxed)))
    }

    /// Whether the caller is a forked descendant of that process.
    #[inline(always)]
    pub fn is_inherited(self) -> bool {
        self.0 != GENERATION.load(Ordering::Relaxed)
    }

    /// Leaves the dropping of `value` to that process.
    pub fn bind<T>(self, value: T) -> ProcessBound<T> {
        ProcessBound { value: ManuallyDrop::new(value), origin: self }
    }
}

/// A value that a forked child leaks instead of dropping. From [`Origin::bind`].
#[derive(Debug)]
pub struct ProcessBound<T> {
    value: ManuallyDrop<T>,
    origin: Origin,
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
