//! The thread that keeps a publisher or a receiver going between the application's calls.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use fanwire_sys::{PollSet, Waker, spawn_thread};

use crate::{Error, Result};

/// Ignores poisoning, so that a panic on a worker does not spread to the application's thread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread that is stopped and joined when this is dropped.
#[derive(Debug)]
pub(crate) struct Worker {
    doorbell: Arc<Doorbell>,
    thread: Option<JoinHandle<()>>,
}

/// Wakes a worker's thread, and tells it when to stop.
#[derive(Debug)]
pub(crate) struct Doorbell {
    waker: Waker,
    stop: AtomicBool,
}

impl Doorbell {
    /// Adds the doorbell to what the thread waits on, and returns its index there.
    pub fn register(&self, poll: &mut PollSet) -> usize {
        poll.push(self.waker.as_fd())
    }

    pub fn clear(&self) {
        self.waker.clear();
    }

    pub fn should_stop(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }
}

impl Worker {
    pub fn spawn(name: &str, work: impl FnOnce(&Doorbell) + Send + 'static) -> Result<Self> {
        let waker = Waker::new().map_err(Error::io("open an eventfd"))?;
        let doorbell = Arc::new(Doorbell { waker, stop: AtomicBool::new(false) });
        let for_thread = doorbell.clone();
        let thread = spawn_thread(name, move || work(&for_thread));
        Ok(Self { doorbell, thread: Some(thread.map_err(Error::io("start a thread"))?) })
    }

    pub fn wake(&self) {
        self.doorbell.waker.wake();
    }

    pub fn stop(&mut self) {
        self.doorbell.stop.store(true, Ordering::SeqCst);
        self.wake();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}
