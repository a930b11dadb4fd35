//! The thread that keeps a publisher or a receiver going between the application's calls.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use fanwire_sys::{PollSet, Waker, spawn_thread};

use crate::{Error, Result};

/// A panic of ours on one thread should not spread to the application's.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread that is stopped and joined when this is dropped.
#[derive(Debug)]
pub(crate) struct Worker {
    bell: Arc<Bell>,
    thread: Option<JoinHandle<()>>,
}

/// How the thread is woken and told to stop.
#[derive(Debug)]
pub(crate) struct Bell {
    waker: Waker,
    stop: AtomicBool,
}

impl Bell {
    /// Adds the bell to what the thread waits on, and returns its index there.
    pub fn watch(&self, poll: &mut PollSet) -> usize {
        poll.push(self.waker.as_fd())
    }

    pub fn clear(&self) {
        self.waker.clear();
    }

    pub fn says_stop(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }
}

impl Worker {
    pub fn spawn(name: &str, work: impl FnOnce(&Bell) + Send + 'static) -> Result<Self> {
        let waker = Waker::new().map_err(Error::io("open an eventfd"))?;
        let bell = Arc::new(Bell { waker, stop: AtomicBool::new(false) });
        let heard = bell.clone();
        let thread = spawn_thread(name, move || work(&heard));
        Ok(Self { bell, thread: Some(thread.map_err(Error::io("start a thread"))?) })
    }

    pub fn wake(&self) {
        self.bell.waker.wake();
    }

    pub fn stop(&mut self) {
        self.bell.stop.store(true, Ordering::SeqCst);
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
