//! The thread of a node that runs by itself.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fanwire_sys::{PollSet, tighten_timers};

use crate::driver::{Driver, Threaded};
use crate::error::{Error, Result};
use crate::signal::lock;

/// How often a busy reactor yields to a thread that wants its lock, before it goes on anyway.
const YIELDS: usize = 100;

/// However the thread ends, nobody is left waiting for it.
struct ReleaseWaiters<'a>(&'a Driver);

impl Drop for ReleaseWaiters<'_> {
    fn drop(&mut self) {
        self.0.release_waiters(&lock(&self.0.reactor));
    }
}

pub(crate) fn spawn(driver: Arc<Driver>) -> Result<JoinHandle<()>> {
    let body = move || {
        let _release = ReleaseWaiters(&driver);
        tighten_timers();
        driver.threaded.iter().for_each(|threaded| run(&driver, threaded));
    };
    let builder = thread::Builder::new().name("fanwire".into());
    builder.spawn(body).map_err(Error::io("start the node's thread"))
}

fn run(driver: &Driver, threaded: &Threaded) {
    let mut polled = PollSet::new();
    loop {
        let mut reactor = lock(&driver.reactor);
        reactor.flush_wanted |= threaded.flush.swap(false, Ordering::Acquire);
        let more = reactor.turn(Some(&polled), true);
        if reactor.is_stopped() {
            return;
        }
        if reactor.notify_subscribers() && threaded.events.1.take() {
            threaded.events.0.wake();
        }
        reactor.watched(&mut polled);
        let mut timeout = Duration::ZERO;
        if !more {
            threaded.asleep.raise();
            if !reactor.has_work() && !threaded.flush.load(Ordering::Relaxed) {
                timeout = reactor.timeout();
            }
        }
        drop(reactor);
        driver.progress.notify();

        if timeout.is_zero() {
            threaded.asleep.withdraw();
            let contended = |_: &usize| threaded.contenders.load(Ordering::Relaxed) > 0;
            (0..YIELDS).take_while(contended).for_each(|_| thread::yield_now());
        }
        // Only a lack of kernel memory fails this, and the next turn tries again.
        if polled.wait(Some(timeout)).is_ok() && polled.readable(0) {
            driver.waker.clear();
        }
        threaded.asleep.withdraw();
    }
}
