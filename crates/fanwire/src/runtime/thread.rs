//! The thread of a node that runs by itself.

use std::mem;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fanwire_proto::Time;
use fanwire_sys::{PollSet, allowed_cpus, pin_to_cpu, spawn_thread, tighten_timers};

use super::driver::{Driver, Threaded};
use super::reactor::{Reactor, now};
use crate::error::{Error, Result};
use crate::{Idle, SettingError, Settings};

/// How often a busy reactor yields to a thread that wants its lock, before it goes on anyway.
const YIELDS: usize = 100;

/// How often a spinning thread wakes those who wait for it. Most of its turns change nothing.
const PROGRESS_INTERVAL: Duration = Duration::from_micros(50);

/// However the thread ends, nobody is left waiting for it.
struct ReleaseWaiters<'a>(&'a Driver);

impl Drop for ReleaseWaiters<'_> {
    fn drop(&mut self) {
        self.0.release_waiters(&self.0.reactor.lock());
    }
}

/// Returns once the thread has its core and its priority.
pub(crate) fn spawn(driver: Arc<Driver>, settings: &Settings) -> Result<JoinHandle<()>> {
    let (report, settled) = mpsc::sync_channel(1);
    let settings = settings.clone();
    let body = move || {
        let _release = ReleaseWaiters(&driver);
        let outcome = settle(&settings);
        let may_run = outcome.is_ok();
        if report.send(outcome).is_ok() && may_run {
            driver.threaded.iter().for_each(|threaded| run(&driver, threaded));
        }
    };
    let thread = spawn_thread("fanwire", body).map_err(Error::io("start the node's thread"))?;
    if let Ok(Err(refusal)) = settled.recv() {
        // So that the node's ports are free for another try.
        drop(thread.join());
        return Err(refusal.into());
    }
    Ok(thread)
}

fn settle(settings: &Settings) -> Result<(), SettingError> {
    tighten_timers();
    if let Some(cpu) = settings.cpu {
        if settings.monopolises_a_core() && allowed_cpus().is_ok_and(|allowed| allowed == [cpu]) {
            let reason = "it is the application's only core, and a real-time thread that does not \
                          sleep would starve it; choose another, or let the node sleep";
            return Err(settings.refusal("cpu", reason));
        }
        pin_to_cpu(cpu).map_err(|error| settings.refusal("cpu", error))?;
    }
    settings.priority.apply().map_err(|error| settings.refusal("priority", error))
}

/// Decides, turn by turn, whether the thread keeps looking for work rather than sleep.
struct IdleStrategy {
    wakefulness: Option<Duration>,
    until: Time,
    published: u64,
    progress_due: Time,
}

impl IdleStrategy {
    fn new(idle: Idle) -> Self {
        let wakefulness = idle.wakefulness();
        let until = wakefulness.map_or(Time::ZERO, |time| now() + time);
        Self { wakefulness, until, published: 0, progress_due: Time::ZERO }
    }

    /// Only messages prolong it, so that heartbeats do not keep a quiet node awake.
    fn goes_on(&mut self, reactor: &Reactor, delivered: bool) -> bool {
        let Some(wakefulness) = self.wakefulness else { return false };
        let published = reactor.node.counters().messages_published;
        if mem::replace(&mut self.published, published) != published || delivered {
            self.until = reactor.last_read + wakefulness;
        }
        reactor.last_read < self.until
    }

    fn is_progress_due(&mut self, now: Time) -> bool {
        let is_due = now >= self.progress_due;
        if is_due {
            self.progress_due = now + PROGRESS_INTERVAL;
        }
        is_due
    }
}

fn run(driver: &Driver, threaded: &Threaded) {
    let mut polled = PollSet::new();
    let mut idle_strategy = IdleStrategy::new(driver.idle);
    let mut spinning = false;
    loop {
        let mut reactor = driver.reactor.lock();
        // A swap on every turn would take the cache line from the publishers.
        reactor.flush_wanted |=
            threaded.flush.load(Ordering::Relaxed) && threaded.flush.swap(false, Ordering::Acquire);
        let more = reactor.do_work((!spinning).then_some(&polled), true);
        if reactor.is_stopped() {
            return;
        }
        let delivered = reactor.notify_subscribers();
        if delivered && threaded.events.1.take() {
            threaded.events.0.wake();
        }
        spinning = idle_strategy.goes_on(&reactor, delivered);
        if spinning {
            // Neither the outbox nor a ring is asked for a wake-up, so their writers make no call.
            let now = reactor.last_read;
            drop(reactor);
            if more || idle_strategy.is_progress_due(now) {
                driver.progress.notify();
            }
            give_way(threaded);
            if !more {
                driver.idle.pause();
            }
            continue;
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
            give_way(threaded);
        }
        // Only a lack of kernel memory fails this, and the next turn tries again.
        if polled.wait(Some(timeout)).is_ok() && polled.readable(0) {
            driver.waker.clear();
        }
        threaded.asleep.withdraw();
    }
}

fn give_way(threaded: &Threaded) {
    let contended = |_: &usize| threaded.contenders.load(Ordering::Relaxed) > 0;
    (0..YIELDS).take_while(contended).for_each(|_| thread::yield_now());
}
