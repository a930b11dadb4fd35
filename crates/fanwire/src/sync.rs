//! Lets application threads sleep until the reactor has done something.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Condvar, Mutex};
use std::task::Waker;
use std::time::Duration;

use fanwire_sys::lock;

/// A request to be woken, which costs the waking thread a system call only while it is raised.
///
/// The sleeper raises the request and then checks for work. The waker makes work and then takes the
/// request. The fences make sure that at least one of the two threads sees what the other did.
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

    /// A cheap hint that may lag. Only [`take`](Self::take) is sure.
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

/// The tasks to be woken, each once, in the order in which they asked.
#[derive(Debug, Default)]
struct Tasks {
    queue: VecDeque<Waker>,
    /// The identities in `queue`. This spares a search, as each of thousands of open requests may
    /// have a task.
    known: HashSet<(usize, usize)>,
}

impl Tasks {
    /// What [`Waker::will_wake`] compares.
    fn identity(task: &Waker) -> (usize, usize) {
        (task.data().addr(), std::ptr::from_ref(task.vtable()).addr())
    }

    fn push(&mut self, task: &Waker) {
        if self.known.contains(&Self::identity(task)) {
            return;
        }
        // A clone may have another identity than its original.
        let task = task.clone();
        self.known.insert(Self::identity(&task));
        self.queue.push_back(task);
    }

    fn pop(&mut self) -> Option<Waker> {
        self.queue.pop_front().inspect(|task| _ = self.known.remove(&Self::identity(task)))
    }
}

/// An event count, on which threads sleep and tasks wait. A notification with no waiter costs a
/// fence.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    request: WakeRequest,
    generation: Mutex<u64>,
    changed: Condvar,
    tasks: Mutex<Tasks>,
}

/// Taken before a condition is checked, so that no notification after the check is missed.
#[derive(Debug)]
pub(crate) struct WaitToken(u64);

impl Signal {
    pub fn listen(&self) -> WaitToken {
        let generation = lock(&self.generation);
        self.request.raise();
        WaitToken(*generation)
    }

    /// As [`listen`](Self::listen), for a task.
    pub fn wake_later(&self, task: &Waker) {
        let mut tasks = lock(&self.tasks);
        tasks.push(task);
        self.request.raise();
    }

    pub fn wait(&self, token: WaitToken, timeout: Duration) {
        let unchanged = |generation: &mut u64| *generation == token.0;
        drop(self.changed.wait_timeout_while(lock(&self.generation), timeout, unchanged));
    }

    pub fn notify(&self) {
        if self.request.take() {
            *lock(&self.generation) += 1;
            self.changed.notify_all();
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
    use std::sync::atomic::AtomicUsize;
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
        let (signal, tasks) = (Signal::default(), [(); 2].map(|()| Arc::<Task>::default()));
        // The wakers are cloned, as a task's first waker may have another vtable than its clones.
        let wakers = tasks.each_ref().map(|task| Waker::from(task.clone())).clone();
        for askers in [&[0, 1, 0, 0][..], &[], &[1]] {
            askers.iter().for_each(|&index| signal.wake_later(&wakers[index]));
            signal.notify();
        }
        assert_eq!(tasks.map(|task| task.0.load(Ordering::Relaxed)), [1, 2]);
    }
}
