//! A lock for the data path, where it is taken for every message and seldom contended.
//!
//! An ordinary mutex is released with an atomic exchange, which waits until everything written
//! under the mutex has reached the cache. This lock is released with a plain store. The price is
//! that a release can overlook a waiter that has only just arrived, so waiters also wake on a
//! timer. A [`biased_lock`] spares its usual thread the other atomic exchange too.

use std::hint;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use lock_api::{GuardNoSend, RawMutex};
use rustix::thread::futex::{self, Flags, Timespec};

use super::bias::{Bias, Mark};

/// A mutex with a cheap release and no poisoning.
pub type Lock<T> = lock_api::Mutex<RawLock, T>;
/// Holds a [`Lock`].
pub type LockGuard<'a, T> = lock_api::MutexGuard<'a, RawLock, T>;
/// Holds a [`Lock`], and gives a part of its value.
pub type MappedLockGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawLock, T>;

/// A lock that one thread takes far more often than any other. It is much cheaper for that thread,
/// and now and then costs another a few microseconds.
pub fn biased_lock<T>(value: T) -> Lock<T> {
    Lock::from_raw(RawLock { bias: Bias::earned(), ..RawLock::INIT }, value)
}

/// Runs `work` under a lock whose bias this thread has, and otherwise returns `None`. Unlike a
/// guard's drop, this is always inlined.
#[inline(always)]
pub fn with_bias<T, R>(lock: &Lock<T>, work: impl FnOnce(&mut T) -> R) -> Option<R> {
    struct Unlock<'a>(&'a RawLock, Mark<'a>);

    impl Drop for Unlock<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            self.1.clear();
            self.0.wake_if_wanted();
        }
    }

    // SAFETY: the raw lock is only taken here, and is released when `work` has ended.
    let raw = unsafe { lock.raw() };
    let _unlock = Unlock(raw, raw.bias.try_mark()?);
    // SAFETY: this thread holds the lock until `_unlock` is dropped, which is after the borrow.
    Some(work(unsafe { &mut *lock.data_ptr() }))
}

/// Locks a standard mutex, and ignores poison. For data that a panic cannot leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

const SPINS: usize = 100;
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };

/// The state of a [`Lock`].
#[derive(Debug)]
pub struct RawLock {
    held: AtomicBool,
    /// The futex word: 1 while a thread may be asleep on the lock.
    wanted: AtomicU32,
    bias: Bias,
}

impl RawLock {
    /// After `held` has been taken: returns whether this thread has the lock.
    fn settle_bias(&self) -> bool {
        let is_alone = self.bias.exclude();
        if !is_alone || self.bias.count_use() {
            self.held.store(false, Ordering::Release);
        }
        is_alone
    }

    #[cold]
    fn lock_contended(&self) {
        loop {
            for _ in 0..SPINS {
                if !self.held.load(Ordering::Relaxed) && self.try_lock() {
                    return;
                }
                hint::spin_loop();
            }
            self.wanted.store(1, Ordering::SeqCst);
            if self.try_lock() {
                return;
            }
            // However the wait ends, the next step is to try the lock again.
            let _ = futex::wait(&self.wanted, Flags::PRIVATE, 1, Some(&LONGEST_SLEEP));
        }
    }

    #[inline(always)]
    fn wake_if_wanted(&self) {
        if self.wanted.load(Ordering::Relaxed) != 0 {
            self.wake_waiters();
        }
    }

    #[cold]
    fn wake_waiters(&self) {
        self.wanted.store(0, Ordering::SeqCst);
        let _ = futex::wake(&self.wanted, Flags::PRIVATE, i32::MAX as u32);
    }
}

// SAFETY: only the thread whose exchange finds `held` false gets the lock, and that exchange
// acquires what the last holder released. A thread with the bias gets it without `held`, but then
// `Bias::exclude` fails for any other. `wanted` decides only who sleeps.
unsafe impl RawMutex for RawLock {
    const INIT: Self =
        Self { held: AtomicBool::new(false), wanted: AtomicU32::new(0), bias: Bias::never() };

    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.lock_contended();
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        self.bias.try_enter().unwrap_or_else(|| {
            !self.held.swap(true, Ordering::Acquire)
                && (!self.bias.is_possible() || self.settle_bias())
        })
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        if !self.bias.leave() {
            self.held.store(false, Ordering::Release);
        }
        self.wake_if_wanted();
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn threads_that_compete_lose_no_update() {
        let total = Lock::new(0_u64);
        let add = |step: u64| {
            let mut total = total.lock();
            let before = *total;
            // Yielding while holding the lock sends the other threads to sleep.
            if step.is_multiple_of(500) {
                thread::yield_now();
            }
            *total = hint::black_box(before) + 1;
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| (0..50_000).for_each(add)))));
        assert_eq!(total.into_inner(), 200_000);
    }

    #[test]
    fn a_thread_that_revokes_the_bias_waits_for_its_holder() {
        for _ in 0..200 {
            let (pair, is_over) = (biased_lock([0_u64; 2]), AtomicBool::new(false));
            let add = || {
                let mut pair = pair.lock();
                assert_eq!(pair[0], pair[1]);
                pair[0] += 1;
                hint::black_box(&mut *pair)[1] += 1;
            };
            let added = thread::scope(|scope| {
                let favourite = scope.spawn(|| {
                    (0..).take_while(|_| !is_over.load(Ordering::Relaxed)).map(|_| add()).count()
                });
                for _ in 0..8 {
                    (0..2000).for_each(|_| hint::spin_loop());
                    add();
                }
                is_over.store(true, Ordering::Relaxed);
                favourite.join().unwrap() as u64 + 8
            });
            assert_eq!(pair.into_inner(), [added; 2]);
        }
    }

    #[test]
    fn a_biased_lock_is_held_against_its_own_thread_and_others() {
        let lock = biased_lock(());
        for _ in 0..300 {
            let guard = lock.lock();
            assert!(lock.try_lock().is_none());
            drop(guard);
        }
        let is_free = || thread::scope(|s| s.spawn(|| lock.try_lock().is_some()).join().unwrap());
        let guard = lock.lock();
        assert!(!is_free() && !is_free() && lock.try_lock().is_none());
        drop(guard);
        assert!(is_free() && lock.try_lock().is_some());
    }

    #[test]
    fn a_waiter_that_the_release_overlooked_still_gets_the_lock() {
        let lock = RawLock::INIT;
        lock.lock();
        thread::scope(|scope| {
            scope.spawn(|| lock.lock());
            while lock.wanted.load(Ordering::SeqCst) == 0 {
                thread::yield_now();
            }
            lock.held.store(false, Ordering::Release);
        });
        assert!(!lock.try_lock());
    }
}
