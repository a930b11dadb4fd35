//! Lets the one thread that uses a lock take it with plain loads and stores.
//!
//! An atomic exchange waits until every earlier store has reached the cache, and in a stream of small
//! messages that takes longer than the rest of publishing. So a thread that has taken a lock many
//! times in a row is given its *bias*. It then only marks itself as inside, and checks that it still
//! has the bias. Another thread revokes the bias, has the kernel fence every core of the process
//! (`membarrier`), and then checks that nobody is inside.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, compiler_fence};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

/// How many times in a row a thread must take the lock. Each revocation interrupts the process's
/// other cores, and so doubles this, until the exchanges that a bias saves have paid for one.
const FIRST_THRESHOLD: u32 = 64;
const LAST_THRESHOLD: u32 = 1024;

/// A thread that has lost the bias may not know yet, and still write its mark. So each has a seat of
/// its own for ever, and one whose seat is taken earns no bias.
const SEATS: usize = 16;

const NOBODY: usize = 0;

const OUTSIDE: usize = 0;
const ENTERING: usize = 1;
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

/// The words through which a bias is held and revoked, as a trait so that loom can check their use.
pub(super) trait BiasWord {
    fn get(&self, order: Ordering) -> usize;
    fn set(&self, value: usize, order: Ordering);
    /// The two halves of a fence. All of its cost is in the heavy one.
    fn light_fence();
    fn heavy_fence();
}

impl BiasWord for AtomicUsize {
    #[inline(always)]
    fn get(&self, order: Ordering) -> usize {
        self.load(order)
    }

    #[inline(always)]
    fn set(&self, value: usize, order: Ordering) {
        self.store(value, order);
    }

    #[inline(always)]
    fn light_fence() {
        compiler_fence(Ordering::SeqCst);
    }

    fn heavy_fence() {
        std::sync::atomic::fence(Ordering::SeqCst);
        // A filter on system calls may have been added since. A store is not delayed this long.
        if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
            std::thread::sleep(Duration::from_millis(1));
        }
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

impl<W: BiasWord> BiasWords<W> {
    /// Whether the thread has taken the lock by its bias. `None` if it has no bias.
    #[inline(always)]
    pub fn try_enter(&self, thread: usize) -> Option<bool> {
        if self.thread.get(Relaxed) != thread {
            return None;
        }
        let mark = &self.marks[seat_of(thread)];
        if mark.get(Relaxed) != OUTSIDE {
            return Some(false);
        }
        mark.set(ENTERING, Relaxed);
        W::light_fence();
        let has_bias = self.thread.get(Acquire) == thread;
        mark.set(if has_bias { INSIDE } else { OUTSIDE }, Release);
        has_bias.then_some(true)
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
