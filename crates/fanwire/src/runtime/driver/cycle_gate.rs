//! Tells the calls on a caller-driven node when they may leave its duty cycle out.
//!
//! A call that only reads or writes a ring changes nothing that a duty cycle acts on at once. So a
//! node that has been found idle stays so for a while, unless something else is asked of it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use fanwire_sys::cycle_count;

/// From 20 to 100 µs, by the processor. A timer or a socket may wait this much longer than otherwise.
const IDLE_CYCLES: u64 = 100_000;

#[derive(Debug, Default)]
pub(crate) struct CycleGate {
    /// The `cycle_count` at which the node was found idle, or 0 if it has been used since.
    idle_since: AtomicU64,
    /// The `cycle_count` at which a publisher last ran the node.
    run_at: AtomicU64,
    /// No socket had brought a message lately.
    is_rings_only: AtomicBool,
    /// A ring has a message that waits for a flush.
    has_unflushed: AtomicBool,
}

impl CycleGate {
    #[inline]
    pub fn set_idle(&self, is_rings_only: bool) {
        self.idle_since.store(cycle_count(), Relaxed);
        self.is_rings_only.store(is_rings_only, Relaxed);
        self.set_unflushed(false);
    }

    #[inline(always)]
    pub fn set_used(&self) {
        self.idle_since.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn set_unflushed(&self, has_unflushed: bool) {
        self.has_unflushed.store(has_unflushed, Relaxed);
    }

    /// Whether the node was idle a moment ago, apart from what is in its rings.
    #[inline(always)]
    pub fn was_idle(&self) -> bool {
        let since = self.idle_since.load(Relaxed);
        since != 0 && cycle_count().wrapping_sub(since) < IDLE_CYCLES
    }

    /// For a publisher of messages that need not leave yet: whether to run the node all the same.
    #[inline]
    pub fn take_turn(&self) -> bool {
        let now = cycle_count();
        let is_due = now.wrapping_sub(self.run_at.load(Relaxed)) >= IDLE_CYCLES;
        if is_due {
            self.run_at.store(now, Relaxed);
        }
        is_due
    }

    /// Whether a duty cycle would have nothing to send.
    #[inline(always)]
    pub fn has_nothing_to_send(&self) -> bool {
        !self.has_unflushed.load(Relaxed) && self.was_idle()
    }

    /// Whether a duty cycle would have nothing to send, and most likely no socket to read.
    #[inline(always)]
    pub fn has_only_rings_to_read(&self) -> bool {
        self.is_rings_only.load(Relaxed) && self.has_nothing_to_send()
    }
}
