//! Lets a thread go to sleep without missing work that another thread makes meanwhile.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::word::Word;

/// A request to be woken, which costs the waking thread a system call only while it is raised.
///
/// The sleeper raises the request and then checks for work. The waker makes work and then takes the
/// request. The fences make sure that at least one of the two threads sees what the other did.
#[derive(Debug, Default)]
pub struct WakeRequest<W = AtomicUsize>(W);

impl<W: Word> WakeRequest<W> {
    /// For the sleeper, before its last check for work.
    pub fn raise(&self) {
        self.0.set(1, Relaxed);
        W::fence();
    }

    /// For the sleeper, once it is awake.
    pub fn withdraw(&self) {
        self.0.set(0, Relaxed);
    }

    /// A cheap hint that may lag.
    #[inline(always)]
    pub fn seems_raised(&self) -> bool {
        self.0.get(Relaxed) != 0
    }

    /// For a thread that has made work, and will either do that work or take the request.
    #[inline]
    pub fn is_raised(&self) -> bool {
        W::fence();
        self.seems_raised()
    }

    /// For a thread that has made work: whether it must wake the sleeper.
    #[inline]
    pub fn take(&self) -> bool {
        self.is_raised() && self.0.take(Relaxed) != 0
    }
}
