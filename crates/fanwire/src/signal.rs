//! Lets application threads sleep until the reactor has done something.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

/// A panic in a handler or over a claim leaves nothing half done, so poison is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A request to be woken, which costs the other side a system call only when it is raised.
///
/// The sleeper raises it and then looks for work; the other side makes work and then takes it.
/// The fences make sure that at least one of them sees the other.
#[derive(Debug, Default)]
pub(crate) struct WakeRequest(AtomicBool);

impl WakeRequest {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    pub fn withdraw(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    /// May lag; only [`take`](Self::take) is sure.
    #[inline]
    pub fn seems_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn take(&self) -> bool {
        fence(Ordering::SeqCst);
        self.seems_raised() && self.0.swap(false, Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Signal {
    request: WakeRequest,
    generation: Mutex<u64>,
    changed: Condvar,
    tasks: Mutex<VecDeque<Waker>>,
}

/// Taken before looking at a condition, so that no notification after the look is missed.
#[derive(Debug)]
pub(crate) struct Ticket(u64);

impl Signal {
    pub fn listen(&self) -> Ticket {
        let generation = lock(&self.generation);
        self.request.raise();
        Ticket(*generation)
    }

    /// As [`listen`](Self::listen), for a task.
    pub fn wake_later(&self, task: &Waker) {
        let mut tasks = lock(&self.tasks);
        if !tasks.iter().any(|known| known.will_wake(task)) {
            tasks.push_back(task.clone());
        }
        self.request.raise();
    }

    pub fn wait(&self, ticket: Ticket, timeout: Duration) {
        let unchanged = |generation: &mut u64| *generation == ticket.0;
        drop(self.changed.wait_timeout_while(lock(&self.generation), timeout, unchanged));
    }

    pub fn notify(&self) {
        if self.request.take() {
            *lock(&self.generation) += 1;
            self.changed.notify_all();
            // One at a time, as an executor may poll the task, which asks again, inside its waker.
            let count = lock(&self.tasks).len();
            (0..count).filter_map(|_| lock(&self.tasks).pop_front()).for_each(Waker::wake);
        }
    }
}
