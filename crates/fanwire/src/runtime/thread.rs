//! The thread of a node that runs by itself.

use std::mem;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fanwire_proto::Time;
use fanwire_sys::{PollSet, allowed_cpus, pin_to_cpu, spawn_thread, tighten_timers};

use super::callback::as_node_thread;
use super::driver::reactor_lock::ReactorGuard;
use super::driver::{Driver, ThreadShared};
use super::reactor::Reactor;
use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::settings::{Idle, SettingError, Settings};

/// How many times a busy reactor yields to a thread that wants its lock, before it goes on anyway.
const YIELDS: usize = 100;

/// How often a spinning reactor wakes the threads that wait for progress. Most of its duty cycles
/// change nothing.
const PROGRESS_INTERVAL: Duration = Duration::from_micros(50);

/// Wakes every waiting thread when the node's thread ends, even by a panic.
struct ReleaseWaiters<'a>(&'a Driver);

impl Drop for ReleaseWaiters<'_> {
    fn drop(&mut self) {
        self.0.release_waiters(&self.0.reactor.lock());
    }
}

/// Returns once the thread has its core and its priority.
pub(crate) fn spawn(driver: Arc<Driver>, settings: &Settings) -> Result<JoinHandle<()>> {
    let (report, scheduled) = mpsc::sync_channel(1);
    let settings = settings.clone();
    let body = move || {
        let _release = ReleaseWaiters(&driver);
        let outcome = apply_scheduling(&settings);
        let may_run = outcome.is_ok();
        if report.send(outcome).is_ok() && may_run {
            driver.threaded.iter().for_each(|threaded| as_node_thread(|| run(&driver, threaded)));
        }
    };
    let thread = spawn_thread("fanwire", body).map_err(Error::io("start the node's thread"))?;
    if let Ok(Err(error)) = scheduled.recv() {
        // The thread holds the driver, and the node's ports must be free before the caller tries
        // again.
        drop(thread.join());
        return Err(error.into());
    }
    Ok(thread)
}

fn apply_scheduling(settings: &Settings) -> Result<(), SettingError> {
    tighten_timers();
    if let Some(cpu) = settings.cpu {
        if settings.monopolises_a_core() && allowed_cpus().is_ok_and(|allowed| allowed == [cpu]) {
            let reason = "it is the application's only core, and a real-time thread that does not \
                          sleep would starve it; choose another, or let the node sleep";
            return Err(settings.setting_error("cpu", reason));
        }
        pin_to_cpu(cpu).map_err(|error| settings.setting_error("cpu", error))?;
    }
    settings.priority.apply().map_err(|error| settings.setting_error("priority", error))
}

/// Decides, after each duty cycle, whether the thread spins or sleeps.
struct IdleStrategy {
    spin_duration: Option<Duration>,
    until: Time,
    published: u64,
    progress_due: Time,
}

impl IdleStrategy {
    fn new(idle: Idle) -> Self {
        let spin_duration = idle.spin_duration();
        let until = spin_duration.map_or(Time::ZERO, |time| now() + time);
        Self { spin_duration, until, published: 0, progress_due: Time::ZERO }
    }

    /// Only messages prolong the spinning, so that heartbeats do not keep a quiet node awake.
    fn keeps_spinning(&mut self, reactor: &Reactor, delivered: bool) -> bool {
        let Some(spin_duration) = self.spin_duration else { return false };
        let published = reactor.node.counters().messages_published;
        if mem::replace(&mut self.published, published) != published || delivered {
            self.until = reactor.last_read + spin_duration;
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

fn run(driver: &Driver, threaded: &ThreadShared) {
    let mut polled = PollSet::new();
    let mut idle_strategy = IdleStrategy::new(driver.idle);
    let mut is_spinning = false;
    loop {
        let mut reactor = driver.reactor.lock();
        threaded.pass_flush_request(&mut reactor);
        let has_more = reactor.do_work((!is_spinning).then_some(&polled), true);
        if reactor.is_stopped() {
            return;
        }
        let has_delivered = driver.notify_waiters(threaded, &mut reactor);
        is_spinning = idle_strategy.keeps_spinning(&reactor, has_delivered);
        if !is_spinning {
            sleep(driver, threaded, reactor, has_more, &mut polled);
            continue;
        }
        // A spinning thread asks for no wake-up, so publishers and the rings' writers make no
        // system call.
        let now = reactor.last_read;
        drop(reactor);
        if has_more || idle_strategy.is_progress_due(now) {
            driver.progress.notify();
        }
        yield_to_contenders(threaded);
        if !has_more {
            driver.idle.pause();
        }
    }
}

/// Unlocks the reactor, and sleeps until it has work. With `has_more`, it only polls the sockets.
fn sleep(
    driver: &Driver,
    threaded: &ThreadShared,
    mut reactor: ReactorGuard<'_>,
    has_more: bool,
    polled: &mut PollSet,
) {
    reactor.copy_descriptors(polled);
    let mut deadline = Time::ZERO;
    if !has_more {
        threaded.asleep.raise();
        if !threaded.has_work(&reactor) {
            deadline = reactor.prepare_sleep();
        }
    }
    let standby = threaded.handover.as_ref().and_then(|handover| handover.review(&mut reactor));
    let standby = standby.filter(|standby| standby.set_timer(now(), deadline));
    drop(reactor);
    driver.progress.notify();

    let mut timeout = deadline - now();
    if let Some(standby) = standby {
        standby.sleep();
        timeout = Duration::ZERO;
    }
    if timeout.is_zero() {
        threaded.asleep.withdraw();
        yield_to_contenders(threaded);
    }
    // Only a lack of kernel memory fails the wait, and the next duty cycle tries again.
    if polled.wait(Some(timeout)).is_ok() && polled.readable(0) {
        driver.waker.clear();
    }
    threaded.asleep.withdraw();
}

fn yield_to_contenders(threaded: &ThreadShared) {
    let contended = |_: &usize| threaded.contenders.load(Ordering::Relaxed) > 0;
    (0..YIELDS).take_while(contended).for_each(|_| thread::yield_now());
}
