//! What the reactor and a subscriber tell each other about the subscription's rings.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A hint that one thread raises and another takes. A wake-up follows wherever it must be seen.
#[derive(Debug, Default)]
pub(crate) struct Hint(AtomicBool);

impl Hint {
    pub fn raise(&self) {
        if !self.is_raised() {
            self.0.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn take(&self) -> bool {
        self.is_raised() && self.0.swap(false, Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct RingSignals {
    /// From the reactor: a ring that serves the subscription has had records.
    pub news: Hint,
    /// From the subscriber: it could not read a ring, so the reactor must.
    pub refusal: Hint,
}
