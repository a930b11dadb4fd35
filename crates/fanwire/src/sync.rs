//! Lets application threads sleep until the reactor has done something.

use std::collections::{HashSet, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;

use fanwire_sys::{WakeRequest, lock};

/// The tasks to be woken, each once, in the order in which they asked.
#[derive(Debug, Default)]
struct Tasks {
    queue: VecDeque<Waker>,
    /// The identities in `queue` beyond its first few. This spares a search, as each of thousands
    /// of open requests may have a task.
    known: HashSet<(usize, usize)>,
}

impl Tasks {
    const SEARCHED: usize = 4;

    /// What [`Waker::will_wake`] compares.
    fn identity(task: &Waker) -> (usize, usize) {
        (task.data().addr(), std::ptr::from_ref(task.vtable()).addr())
    }

    fn push(&mut self, task: &Waker) {
        let is_task = |other| Self::identity(other) == Self::identity(task);
        if self.queue.iter().take(Self::SEARCHED).any(is_task)
            || (!self.known.is_empty() && self.known.contains(&Self::identity(task)))
        {
            return;
        }
        // A clone may have another identity than its original.
        let task = task.clone();
        if self.queue.len() >= Self::SEARCHED {
            self.known.insert(Self::identity(&task));
        }
        self.queue.push_back(task);
    }

    fn pop(&mut self) -> Option<Waker> {
        if let Some(task) = self.queue.get(Self::SEARCHED) {
            self.known.remove(&Self::identity(task));
        }
        self.queue.pop_front()
    }
}

#[derive(Debug, Default)]
struct SignalState {
    generation: u64,
    /// Notifying a condition variable is a system call, even if no thread waits on it.
    sleepers: usize,
}

/// An event count, on which threads sleep and tasks wait. A notification with no waiter costs a
/// fence.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    request: WakeRequest,
    state: Mutex<SignalState>,
    changed: Condvar,
    tasks: Mutex<Tasks>,
}

/// Taken before a condition is checked, so that no notification after the check is missed.
#[derive(Debug)]
pub(crate) struct WaitToken(u64);

impl Signal {
    pub fn listen(&self) -> WaitToken {
        let state = lock(&self.state);
        self.request.raise();
        WaitToken(state.generation)
    }

    /// As [`listen`](Self::listen), for a task.
    pub fn wake_later(&self, task: &Waker) {
        let mut tasks = lock(&self.tasks);
        tasks.push(task);
        self.request.raise();
    }

    /// Whether some thread or task has listened since the last notification.
    #[inline(always)]
    pub fn is_awaited(&self) -> bool {
        self.request.seems_raised()
    }

    pub fn wait(&self, token: WaitToken, timeout: Duration) {
        let mut state = lock(&self.state);
        state.sleepers += 1;
        let unchanged = |state: &mut SignalState| state.generation == token.0;
        let woken = self.changed.wait_timeout_while(state, timeout, unchanged);
        woken.unwrap_or_else(PoisonError::into_inner).0.sleepers -= 1;
    }

    pub fn notify(&self) {
        if self.request.take() {
            let mut state = lock(&self.state);
            state.generation += 1;
            let has_sleepers = state.sleepers > 0;
            drop(state);
            if has_sleepers {
                self.changed.notify_all();
            }
            // The lock is not held across a wake-up: an executor may poll the task inside its
            // waker, and the task then asks again.
            let count = lock(&self.tasks).queue.len();
            (0..count).filter_map(|_| lock(&self.tasks).pop()).for_each(Waker::wake);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::task::Wake;

    use super::*;

    #[derive(Default)]
    struct Task(AtomicUsize);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_task_is_woken_once_however_often_it_asked_and_may_then_ask_again() {
        let (signal, tasks) = (Signal::default(), [(); 7].map(|()| Arc::<Task>::default()));
        // The wakers are cloned, as a task's first waker may have another vtable than its clones.
        let wakers = tasks.each_ref().map(|task| Waker::from(task.clone())).clone();
        for askers in [&[0, 1, 0, 2, 3, 4, 5, 6, 5, 4, 0][..], &[], &[1, 5]] {
            askers.iter().for_each(|&index| signal.wake_later(&wakers[index]));
            signal.notify();
        }
        assert_eq!(tasks.map(|task| task.0.load(Ordering::Relaxed)), [1, 2, 1, 1, 1, 2, 1]);
    }
}
