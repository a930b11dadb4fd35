//! Lets the one thread that uses a lock take it with plain loads and stores.
//!
//! An atomic exchange waits until every earlier store has reached the cache, and in a stream of small
//! messages that takes longer than the rest of publishing. So a thread that has taken a lock many
//! times in a row is given its *bias*. It then only marks itself as inside, and checks that it still
//! has the bias. Another thread revokes the bias, has the kernel fence every core of the process
//! (`membarrier`), and then checks that nobody is inside.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use rustix::thread::{MembarrierCommand, membarrier};

use super::word::Word;

/// How many times in a row a thread must take the lock. Each revocation interrupts the process's
/// other cores, and so doubles this, until the exchanges that a bias saves have paid for one.
const FIRST_THRESHOLD: u32 = 64;
const LAST_THRESHOLD: u32 = 1024;

/// A thread that has lost the bias may not know yet, and still write its mark. So each has a seat of
/// its own for ever, and one whose seat is taken earns no bias.
const SEATS: usize = 16;

const NOBODY: usize = 0;

const OUTSIDE: usize = 0;
/// The thread holds the lock, or is about to learn that it has lost the bias.
const MARKED: usize = 1;
const INSIDE: usize = 2;

/// A number that no other running thread has. It is never 0.
#[inline(always)]
pub fn this_thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        // In a shared library, the address of a thread-local value would cost a call.
        let pointer;
        // SAFETY: the x86-64 ABI keeps the address of the thread's control block in its first word.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly, preserves_flags));
        }
        pointer
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| std::ptr::from_ref(mark).addr())
    }
}

/// Threads' stacks are pages apart, by sizes that are often a power of two.
#[inline(always)]
fn seat_of(thread: usize) -> usize {
    (thread >> 12 ^ thread >> 23) % SEATS
}

/// The mark of a thread that holds a lock by its bias.
pub(super) struct Mark<'a, W = AtomicUsize>(&'a W);

impl<W: Word> Mark<'_, W> {
    #[inline(always)]
    pub fn clear(&self) {
        self.0.set(OUTSIDE, Release);
    }
}

/// Which thread has the bias, and whether it is inside.
#[derive(Debug, Default)]
pub(super) struct BiasWords<W> {
    /// Only the holder of the lock's word writes this.
    thread: W,
    /// Only a seat's thread writes its mark.
    marks: [W; SEATS],
}

impl<W: Word> BiasWords<W> {
    /// Takes the lock if the thread has its bias and is outside. Clearing the mark releases it.
    #[inline(always)]
    pub fn try_mark(&self, thread: usize) -> Option<Mark<'_, W>> {
        let mark = &self.marks[seat_of(thread)];
        if self.thread.get(Relaxed) != thread || mark.get(Relaxed) != OUTSIDE {
            return None;
        }
        mark.set(MARKED, Relaxed);
        W::light_fence();
        if self.thread.get(Acquire) == thread {
            return Some(Mark(mark));
        }
        Mark(mark).clear();
        None
    }

    /// As `try_mark`, for a lock that `leave` will release. `None` if the thread has no bias.
    #[inline(always)]
    pub fn try_enter(&self, thread: usize) -> Option<bool> {
        let Some(Mark(mark)) = self.try_mark(thread) else {
            return (self.thread.get(Relaxed) == thread).then_some(false);
        };
        mark.set(INSIDE, Relaxed);
        Some(true)
    }

    /// Releases the lock if the thread has it by the bias, and returns whether that was so.
    #[inline(always)]
    pub fn leave(&self, thread: usize) -> bool {
        let mark = &self.marks[seat_of(thread)];
        let is_inside = mark.get(Relaxed) == INSIDE;
        if is_inside {
            mark.set(OUTSIDE, Release);
        }
        is_inside
    }

    /// Returns whether any thread had the bias.
    pub fn revoke(&self) -> bool {
        let had_bias = self.thread.get(Relaxed) != NOBODY;
        if had_bias {
            self.thread.set(NOBODY, Relaxed);
            W::heavy_fence();
        }
        had_bias
    }

    /// After `revoke`: whether a thread is outside, where it then stays.
    #[inline]
    pub fn is_outside(&self, thread: usize) -> bool {
        self.marks[seat_of(thread)].get(Acquire) == OUTSIDE
    }

    /// Gives the bias to the calling thread, which holds the lock by it from now on.
    pub fn grant(&self, thread: usize) {
        self.marks[seat_of(thread)].set(INSIDE, Relaxed);
        self.thread.set(thread, Relaxed);
    }
}

/// The bias of one lock, whose *word* is what threads without the bias take atomically. The holder
/// of that word writes the fields that do not say otherwise.
#[derive(Debug)]
pub struct Bias {
    words: BiasWords<AtomicUsize>,
    /// The thread that had the bias last.
    favourite: AtomicUsize,
    last: AtomicUsize,
    streak: AtomicU32,
    /// 0 if the lock is never biased.
    threshold: AtomicU32,
    seats: [AtomicUsize; SEATS],
}

impl Bias {
    /// A bias that no thread can earn.
    pub const fn never() -> Self {
        Self {
            words: BiasWords {
                thread: AtomicUsize::new(NOBODY),
                marks: [const { AtomicUsize::new(OUTSIDE) }; SEATS],
            },
            favourite: AtomicUsize::new(NOBODY),
            last: AtomicUsize::new(NOBODY),
            streak: AtomicU32::new(0),
            threshold: AtomicU32::new(0),
            seats: [const { AtomicUsize::new(NOBODY) }; SEATS],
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
        self.words.try_enter(this_thread())
    }

    #[inline(always)]
    pub(super) fn try_mark(&self) -> Option<Mark<'_>> {
        self.words.try_mark(this_thread())
    }

    /// Releases the lock if its holder has it by the bias, and returns whether that was so.
    #[inline(always)]
    pub fn leave(&self) -> bool {
        self.words.leave(this_thread())
    }

    /// Releases a lock that is known to be held by the bias. If an [`evict`](Self::evict) has just
    /// failed, the caller's next loads see what was stored before that call.
    #[inline(always)]
    pub fn leave_and_fence(&self) {
        self.words.marks[seat_of(self.favourite.load(Relaxed))].set(OUTSIDE, Release);
        AtomicUsize::light_fence();
    }

    /// Whether a thread can earn the bias.
    #[inline(always)]
    pub fn is_possible(&self) -> bool {
        self.threshold.load(Relaxed) != 0
    }

    /// For a thread that has taken the lock's word. Returns whether the favourite is outside, where
    /// it then stays until the word is released.
    pub fn exclude(&self) -> bool {
        if self.words.revoke() {
            self.raise_threshold();
        }
        self.words.is_outside(self.favourite.load(Relaxed))
    }

    /// As [`exclude`](Self::exclude), for any number of threads at once, while the bias cannot be
    /// granted. It always pays for the fence, as another thread's may not have finished.
    pub fn evict(&self) -> bool {
        if self.words.revoke() {
            self.raise_threshold();
        } else {
            AtomicUsize::heavy_fence();
        }
        self.words.is_outside(self.favourite.load(Relaxed))
    }

    fn raise_threshold(&self) {
        self.threshold.store(LAST_THRESHOLD.min(2 * self.threshold.load(Relaxed)), Relaxed);
    }

    /// After `exclude`. Returns whether the thread has earned the bias, and now holds the lock by it.
    pub fn count_use(&self) -> bool {
        let thread = this_thread();
        let is_again = self.last.load(Relaxed) == thread;
        let streak = if is_again { self.streak.load(Relaxed).saturating_add(1) } else { 0 };
        self.last.store(thread, Relaxed);
        self.streak.store(streak, Relaxed);
        let seat = &self.seats[seat_of(thread)];
        let has_earned = streak >= self.threshold.load(Relaxed)
            && [NOBODY, thread].contains(&seat.load(Relaxed));
        if has_earned {
            self.streak.store(0, Relaxed);
            seat.store(thread, Relaxed);
            self.favourite.store(thread, Relaxed);
            self.words.grant(thread);
        }
        has_earned
    }
}
