//! Lets the one thread that uses a lock take it with plain loads and stores.
//!
//! An atomic exchange waits until every earlier store has reached the cache, and in a stream of small
//! messages that takes longer than the rest of publishing. So a thread that has taken a lock many
//! times in a row is given its *bias*. It then only marks itself as inside, and checks that it still
//! has the bias. Another thread revokes the bias, has the kernel fence every core of the process
//! (`membarrier`), and then checks that nobody is inside.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize, compiler_fence};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

/// How many times in a row a thread must take the lock. Each revocation interrupts the process's
/// other cores, and so doubles this.
const FIRST_THRESHOLD: u32 = 64;
const LAST_THRESHOLD: u32 = 1 << 20;

const NOBODY: usize = 0;

const OUTSIDE: u8 = 0;
const ENTERING: u8 = 1;
const INSIDE: u8 = 2;

/// A number that no other running thread has. It is never 0.
#[inline(always)]
pub fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// The holder of the lock writes the fields that do not say otherwise.
#[derive(Debug)]
pub(super) struct Bias {
    /// The thread that has the bias now.
    thread: AtomicUsize,
    /// Only the `favourite` writes this.
    presence: AtomicU8,
    /// The one thread that may ever have the bias. A thread that had just lost it to another could
    /// otherwise overwrite that one's `presence`.
    favourite: AtomicUsize,
    last: AtomicUsize,
    streak: AtomicU32,
    /// 0 if the lock is never biased.
    threshold: AtomicU32,
}

impl Bias {
    pub const fn never() -> Self {
        Self {
            thread: AtomicUsize::new(NOBODY),
            presence: AtomicU8::new(OUTSIDE),
            favourite: AtomicUsize::new(NOBODY),
            last: AtomicUsize::new(NOBODY),
            streak: AtomicU32::new(0),
            threshold: AtomicU32::new(0),
        }
    }

    /// A bias that a thread can earn, if the kernel has what it takes.
    pub fn earned() -> Self {
        // Registering again would cost a process with several threads some milliseconds each time.
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.load(Acquire) {
            if membarrier(MembarrierCommand::RegisterPrivateExpedited).is_err() {
                return Self::never();
            }
            IS_REGISTERED.store(true, Release);
        }
        Self { threshold: AtomicU32::new(FIRST_THRESHOLD), ..Self::never() }
    }

    /// Whether the calling thread has taken the lock by its bias. `None` if it has no bias.
    #[inline(always)]
    pub fn try_enter(&self) -> Option<bool> {
        let thread = self.thread.load(Relaxed);
        if thread == NOBODY || thread != this_thread() {
            return None;
        }
        if self.presence.load(Relaxed) != OUTSIDE {
            return Some(false);
        }
        self.presence.store(ENTERING, Relaxed);
        // The thread that revokes the bias supplies the processor's half of this fence.
        compiler_fence(SeqCst);
        let has_bias = self.thread.load(Acquire) != NOBODY;
        self.presence.store(if has_bias { INSIDE } else { OUTSIDE }, Release);
        has_bias.then_some(true)
    }

    /// Releases the lock if its holder has it by the bias, and returns whether that was so.
    #[inline(always)]
    pub fn leave(&self) -> bool {
        let is_inside = self.presence.load(Relaxed) == INSIDE;
        if is_inside {
            self.presence.store(OUTSIDE, Release);
        }
        is_inside
    }

    #[inline(always)]
    pub fn is_possible(&self) -> bool {
        self.threshold.load(Relaxed) != 0
    }

    /// For a thread that has taken the lock's word. Returns whether the favourite is outside, where
    /// it then stays until the word is released.
    pub fn exclude(&self) -> bool {
        if self.thread.load(Relaxed) != NOBODY {
            self.thread.store(NOBODY, SeqCst);
            self.threshold.store(LAST_THRESHOLD.min(2 * self.threshold.load(Relaxed)), Relaxed);
            // A filter on system calls may have been added since. A store is not delayed this long.
            if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.presence.load(Acquire) == OUTSIDE
    }

    /// After `exclude`. Returns whether the thread has earned the bias, and now holds the lock by it.
    pub fn count_use(&self) -> bool {
        let thread = this_thread();
        let is_again = self.last.load(Relaxed) == thread;
        let streak = if is_again { self.streak.load(Relaxed).saturating_add(1) } else { 0 };
        self.last.store(thread, Relaxed);
        self.streak.store(streak, Relaxed);
        let has_earned = streak >= self.threshold.load(Relaxed)
            && [NOBODY, thread].contains(&self.favourite.load(Relaxed));
        if has_earned {
            self.streak.store(0, Relaxed);
            self.favourite.store(thread, Relaxed);
            self.presence.store(INSIDE, Relaxed);
            self.thread.store(thread, Relaxed);
        }
        has_earned
    }
}
