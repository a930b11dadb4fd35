//! What a node's handles share: the reactor, and the two ways in which its duty cycle is run, which
//! are on the node's own thread and inside the application's calls ("caller-driven").

mod cycle_gate;
pub(crate) mod handover;
pub(crate) mod reactor_lock;
mod self_subscription;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;
use std::{hint, task, thread};

use fanwire_proto::{Backlog, Time};
use fanwire_sys::{
    Lock, LockGuard, PollSet, ProcessBound, ProcessOrigin, WakeRequest, Waker, biased_lock, lock,
    this_thread,
};

use self::handover::{Handover, SocketReader};
use self::reactor_lock::{Leases, ReactorGuard, ReactorLock};
use self::self_subscription::SelfSubscriptionWait;
use super::callback::{is_in_callback, is_node_thread};
use super::queues::publish_queue::{PublishWriter, publish_queue};
use super::reactor::Reactor;
use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::settings::{self, Idle, Priority, Settings};
use crate::sync::Signal;

/// A caller-driven node that is only published to reads its sockets this often, as does one
/// whose subscriber is working through its queue.
const READ_INTERVAL: Duration = Duration::from_micros(100);

/// If several threads share a caller-driven node, one may take the packet that another is
/// waiting for. Neither sleeps longer than this, so the other soon finds out.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// A shorter wait most likely paces a loop and times out, which is cheaper away from the sockets.
const SHORTEST_READ: Duration = Duration::from_millis(1);

/// One call runs no more duty cycles than this, however fast packets come.
const MAX_CYCLES: usize = 1024;

/// How often a thread spins, and then yields to the reactor's holder, before it does without.
const SPINS: usize = 40;
const YIELDS: usize = 200;

/// What only a node on its own thread has.
#[derive(Debug)]
pub(crate) struct ThreadShared {
    /// Only publishing threads take this lock, never the reactor.
    pub publish_queue: Lock<PublishWriter>,
    /// Raised while the reactor sleeps.
    pub asleep: WakeRequest,
    /// Threads that wait for the reactor's lock, to which the reactor gives way.
    pub contenders: AtomicUsize,
    /// The application has asked for a flush that no minimum batch holds up.
    pub flush: AtomicBool,
    /// The descriptor for an application's event loop.
    pub event_loop: Waker,
    /// Raised while the event loop wants to be woken through that descriptor.
    pub event_loop_asleep: WakeRequest,
    /// `None` if the settings give the thread a core, a priority or a way to spin, since its work
    /// is then meant to have them; and if the process is short of descriptors.
    pub handover: Option<Handover>,
}

impl ThreadShared {
    /// Also gives the reactor its end of the publish queue.
    fn new(reactor: &mut Reactor, settings: &Settings, waker: &Waker) -> Result<Self> {
        let (writer, reader) = publish_queue().map_err(Error::io("make the node's queue"))?;
        reactor.publish_queue = Some(reader);
        let is_tuned = settings.cpu.is_some()
            || settings.priority != Priority::Normal
            || settings.idle != Idle::Sleep;
        let handover = if is_tuned { None } else { Handover::new(waker, reactor).ok() };
        Ok(Self {
            publish_queue: biased_lock(writer),
            asleep: WakeRequest::default(),
            contenders: AtomicUsize::new(0),
            flush: AtomicBool::new(false),
            event_loop: new_waker()?,
            event_loop_asleep: WakeRequest::default(),
            handover,
        })
    }

    #[inline]
    pub(super) fn pass_flush_request(&self, reactor: &mut Reactor) {
        // The flag is read first, as a swap in every cycle would take its cache line from the
        // publishers.
        if self.flush.load(Ordering::Relaxed)
            && self.flush.swap(false, Ordering::Acquire)
            && let Some(queue) = &mut reactor.publish_queue
        {
            queue.flush_wanted = true;
        }
    }

    /// Whether an application thread has left work for the next duty cycle.
    pub(super) fn has_work(&self, reactor: &Reactor) -> bool {
        reactor.has_work() || self.flush.load(Ordering::Relaxed)
    }
}

fn new_waker() -> Result<Waker> {
    Waker::new().map_err(Error::io("make an event descriptor"))
}

#[derive(Debug)]
pub(crate) struct Driver {
    /// With a thread of the node's own, other threads wait for this lock only to set things up, to
    /// read the reactor's state, to use a ring or to publish a large message. On a caller-driven
    /// node every call locks it, as a rule with no contention.
    pub reactor: ProcessBound<ReactorLock>,
    pub origin: ProcessOrigin,
    #[cfg(feature = "services")]
    pub service_hub: std::sync::Arc<super::services::ServiceHub>,
    pub threaded: Option<ThreadShared>,
    pub waker: Waker,
    pub idle: Idle,
    /// Notified after the duty cycles of a node that has its own thread.
    pub progress: Signal,
    /// Notified when any handle of such a node has a new event.
    pub delivered: Signal,
    /// Counts the handles that `Node::wait_any` has named.
    pub turns: AtomicU64,
    pub self_subscription: SelfSubscriptionWait,
    pub stopped: AtomicBool,
    /// A publish has been refused since the application's event loop last prepared to wait.
    pub refused: AtomicBool,
    /// How many patterns have had another system's wildcard.
    pub wildcard_hints: AtomicUsize,
    /// The `this_thread` of the thread that holds a claim, and with it a lock; or 0.
    claimant: AtomicUsize,
    /// For the sleeps of a caller-driven node.
    polled: Mutex<PollSet>,
}

impl Driver {
    /// Opens the reactor. The caller starts the node's thread, if it is to have one.
    pub fn open(settings: &Settings) -> Result<Self> {
        let origin = ProcessOrigin::here().map_err(Error::io("watch for forks"))?;
        let waker = new_waker()?;
        let mut reactor = Reactor::open(settings, &waker)?;
        let has_thread = settings.reactor == settings::Reactor::Thread;
        let threaded =
            has_thread.then(|| ThreadShared::new(&mut reactor, settings, &waker)).transpose()?;
        Ok(Self {
            #[cfg(feature = "services")]
            service_hub: reactor.sink.services.hub.clone(),
            reactor: origin.bind(ReactorLock::new(reactor)),
            origin,
            threaded,
            waker,
            idle: settings.idle,
            progress: Signal::default(),
            delivered: Signal::default(),
            turns: AtomicU64::new(0),
            self_subscription: SelfSubscriptionWait::default(),
            stopped: AtomicBool::new(false),
            refused: AtomicBool::new(false),
            wildcard_hints: AtomicUsize::new(0),
            claimant: AtomicUsize::new(0),
            polled: Mutex::new(PollSet::new()),
        })
    }

    /// Fails in a forked child. Locking, flushing and waiting all call this, so a handle needs to
    /// call it only before it touches a lock or a queue of its own.
    #[inline(always)]
    pub fn check_process(&self) -> Result<()> {
        if self.origin.is_inherited() { Err(Error::Forked) } else { Ok(()) }
    }

    pub fn set_claim_open(&self, open: bool) {
        self.claimant.store(if open { this_thread() } else { 0 }, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn has_open_claim(&self) -> bool {
        self.claimant.load(Ordering::Relaxed) != 0
    }

    /// Takes the publish queue. Fails if this thread holds it already, which would deadlock.
    #[inline]
    pub fn lock_queue<'a>(
        &self,
        threaded: &'a ThreadShared,
    ) -> Result<LockGuard<'a, PublishWriter>> {
        self.check_process()?;
        match threaded.publish_queue.try_lock() {
            Some(guard) => Ok(guard),
            None => self.check_may_wait().map(|()| threaded.publish_queue.lock()),
        }
    }

    #[cold]
    fn check_may_wait(&self) -> Result<()> {
        if self.claimant.load(Ordering::Relaxed) == this_thread() {
            return Err(Error::ClaimOpen);
        }
        if is_in_callback() { Err(Error::InCallback) } else { Ok(()) }
    }

    /// Whether application threads may use rings by themselves. A node's own thread keeps them if
    /// it is tuned or busy, as it then seldom lets go of the reactor.
    #[inline(always)]
    pub fn allows_leases(&self) -> bool {
        self.threaded.as_ref().is_none_or(|it| it.handover.as_ref().is_some_and(Handover::is_open))
    }

    /// The reactor's lock, if it is free or, with `may_wait`, soon becomes so. It never blocks, as
    /// whoever holds the reactor may be waiting for a lock that the caller has.
    #[inline]
    pub fn reach_leases(&self, may_wait: bool) -> Option<LockGuard<'_, Leases>> {
        self.reactor.try_leases().or_else(|| may_wait.then(|| self.await_leases())?)
    }

    #[cold]
    fn await_leases(&self) -> Option<LockGuard<'_, Leases>> {
        let threaded = self.threaded.as_ref().filter(|_| !is_node_thread())?;
        let mut spins = (0..SPINS).map(|_| hint::spin_loop());
        spins.find_map(|()| self.reactor.try_leases()).or_else(|| {
            threaded.contenders.fetch_add(1, Ordering::Relaxed);
            let mut yields = (0..YIELDS).map(|_| thread::yield_now());
            let leases = yields.find_map(|()| self.reactor.try_leases());
            threaded.contenders.fetch_sub(1, Ordering::Relaxed);
            leases
        })
    }

    /// Fails if this thread holds the reactor already, which would deadlock.
    #[inline]
    pub fn lock(&self) -> Result<ReactorGuard<'_>> {
        if let Some(threaded) = &self.threaded {
            return self.take_from_thread(threaded);
        }
        self.check_process()?;
        match self.reactor.try_lock() {
            Some(guard) => Ok(guard),
            None => self.check_may_wait().map(|()| self.reactor.lock()),
        }
    }

    fn take_from_thread(&self, threaded: &ThreadShared) -> Result<ReactorGuard<'_>> {
        self.check_process()?;
        if is_in_callback() {
            return Err(Error::InCallback);
        }
        threaded.contenders.fetch_add(1, Ordering::Relaxed);
        let reactor = self.reactor.lock();
        threaded.contenders.fetch_sub(1, Ordering::Relaxed);
        Ok(reactor)
    }

    /// Runs `change` under the lock, and then has the reactor send what the change calls for.
    pub fn change<T>(&self, change: impl FnOnce(&mut Reactor) -> Result<T>) -> Result<T> {
        let mut reactor = self.lock()?;
        let result = change(&mut reactor);
        if self.threaded.is_some() {
            self.waker.wake();
        } else {
            reactor.send(now());
        }
        result
    }

    /// Wakes those whose handles have new events, and returns whether any handle has.
    pub(super) fn notify_waiters(&self, threaded: &ThreadShared, reactor: &mut Reactor) -> bool {
        let has_delivered = reactor.notify_waiters();
        if has_delivered {
            self.delivered.notify();
            if threaded.event_loop_asleep.take() {
                threaded.event_loop.wake();
            }
        }
        has_delivered
    }

    /// Wakes the node's own thread if it sleeps.
    #[inline]
    pub fn wake_reactor(&self, threaded: &ThreadShared) {
        if threaded.asleep.take() {
            self.waker.wake();
        }
    }

    /// Lets everything published leave at once, however small its batch.
    pub fn flush(&self) -> Result<()> {
        if let Some(threaded) = &self.threaded {
            self.check_process()?;
            threaded.flush.store(true, Ordering::Release);
            handover::send_queued(self, threaded);
        } else {
            let mut reactor = self.lock()?;
            reactor.node.publish_path().flush_now();
            Self::send_published(&mut reactor, true);
        }
        Ok(())
    }

    /// Caller-driven: sends the message just published, unless more follows and its batch has room.
    #[inline]
    pub fn after_publish(reactor: &mut Reactor, backlog: Backlog, more_follows: bool) {
        match backlog {
            Backlog::Light if more_follows => {}
            Backlog::Begun if more_follows => reactor.node.publish_path().start_waiting(now()),
            _ => Self::send_published(reactor, !more_follows),
        }
    }

    /// Caller-driven: sends what has been published, and reads the sockets if that is overdue.
    pub fn send_published(reactor: &mut Reactor, flush: bool) {
        if flush {
            reactor.node.publish_path().flush();
        }
        let now = now();
        // If the message went only into rings, the flush has committed it and the reactor is idle.
        let mut more = (!reactor.is_idle(now) && reactor.send(now))
            || now >= reactor.last_read + READ_INTERVAL;
        for _ in 0..MAX_CYCLES {
            if !more {
                return;
            }
            more = reactor.do_work(None, flush);
        }
    }

    /// Caller-driven: runs one duty cycle. Returns whether another is needed at once.
    #[inline]
    pub fn do_work(&self, ready: Option<&PollSet>) -> Result<bool> {
        Ok(self.do_work_locked(&mut *self.lock()?, ready))
    }

    fn do_work_locked(&self, reactor: &mut Reactor, ready: Option<&PollSet>) -> bool {
        let more = reactor.do_work(ready, true);
        if reactor.is_stopped() {
            self.stopped.store(true, Ordering::Release);
        } else if reactor.is_rings_only && !more {
            self.note_if_idle(reactor, reactor.last_read);
        }
        more
    }

    /// Caller-driven: lets the next calls leave the duty cycle out, if it has nothing to do.
    pub fn note_if_idle(&self, reactor: &mut Reactor, now: Time) {
        if reactor.is_idle(now) {
            self.reactor.gate.set_idle(reactor.is_rings_only);
        }
    }

    /// Caller-driven, while the application works through queued events: runs a duty cycle if
    /// something waits to be sent or the sockets are due to be read.
    #[inline]
    pub fn maintain(&self) -> Result<()> {
        if self.reactor.gate.has_nothing_to_send() { Ok(()) } else { self.work_if_due() }
    }

    fn work_if_due(&self) -> Result<()> {
        let (mut reactor, now) = (self.lock()?, now());
        if !reactor.node.publications().is_drained() || now >= reactor.last_read + READ_INTERVAL {
            reactor.do_work(None, true);
        }
        self.note_if_idle(&mut reactor, now);
        Ok(())
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    #[inline]
    pub fn check_running(&self) -> Result<()> {
        if self.is_stopped() { Err(Error::Closed) } else { Ok(()) }
    }

    /// Repeats `attempt` until it gives something other than `WouldBlock`. In between, the thread
    /// sleeps on `signal`, or runs the duty cycles of a caller-driven node.
    #[inline]
    pub fn wait_for<T>(
        &self,
        signal: &Signal,
        timeout: Duration,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        match attempt() {
            Err(Error::WouldBlock) => self.keep_trying(signal, timeout, &mut attempt),
            result => result,
        }
    }

    fn keep_trying<T>(
        &self,
        signal: &Signal,
        timeout: Duration,
        attempt: &mut dyn FnMut() -> Result<T>,
    ) -> Result<T> {
        let deadline = now() + timeout;
        self.check_process()?;
        if is_in_callback() {
            return Err(Error::InCallback);
        }
        if !std::ptr::eq(signal, &self.progress)
            && let Some(result) = self.read_until(signal, (timeout, deadline), attempt)
        {
            return result;
        }
        let mut more = self.threaded.is_none() && self.do_work(None)?;
        // A thread that waits for progress takes a lock that the node's own thread needs at each
        // attempt, so it would only slow that thread by spinning.
        let may_spin = self.threaded.is_none() || !std::ptr::eq(signal, &self.progress);
        let mut awake_until =
            self.idle.spin_duration().filter(|_| may_spin).map(|time| now() + time);
        loop {
            let listens = self.threaded.is_some() && awake_until.is_none();
            let token = listens.then(|| signal.listen());
            // The flag is read before the attempt, so that the attempt sees what a stopped node
            // left behind.
            let stopped = self.is_stopped();
            match attempt() {
                Err(Error::WouldBlock) if stopped => return Err(Error::Closed),
                Err(Error::WouldBlock) => {}
                result => return result,
            }
            let now = now();
            let left = deadline - now;
            match token {
                _ if left.is_zero() => return Err(Error::TimedOut),
                Some(token) => signal.wait(token, left),
                None if more => more = self.do_work(None)?,
                None if awake_until.is_some() => {
                    awake_until = awake_until.filter(|&until| now < until);
                    self.idle.pause();
                    more = self.threaded.is_none() && self.do_work(None)?;
                }
                None => more = self.sleep_and_work(left)?,
            }
        }
    }

    /// Waits on the sockets in place of the node's thread, until `attempt` has a result. `None` if
    /// the rest of the wait is to be an ordinary one.
    fn read_until<T>(
        &self,
        signal: &Signal,
        (mut left, deadline): (Duration, Time),
        attempt: &mut dyn FnMut() -> Result<T>,
    ) -> Option<Result<T>> {
        let mut reader = (left >= SHORTEST_READ).then(|| SocketReader::begin(self))??;
        loop {
            reader.listen(signal);
            let stopped = self.is_stopped();
            match attempt() {
                Err(Error::WouldBlock) if stopped || left < SHORTEST_READ => return None,
                Err(Error::WouldBlock) => reader.wait(left).then_some(())?,
                result => return Some(result),
            }
            // Most wake-ups bring what was waited for, and then nothing need listen again.
            match attempt() {
                Err(Error::WouldBlock) => left = deadline - now(),
                result => return Some(result),
            }
        }
    }

    fn sleep_and_work(&self, left: Duration) -> Result<bool> {
        let mut polled = std::mem::replace(&mut *lock(&self.polled), PollSet::new());
        let mut reactor = self.lock()?;
        reactor.copy_descriptors(&mut polled);
        let timeout = (reactor.prepare_sleep() - now()).min(left).min(LONGEST_SLEEP);
        drop(reactor);
        polled.wait(Some(timeout)).map_err(Error::io("wait for packets"))?;
        let more = self.do_work(Some(&polled));
        *lock(&self.polled) = polled;
        more
    }

    /// Has the node's own thread wake `task` at the next notification of `signal`.
    pub fn wake_later(&self, signal: &Signal, task: &task::Waker) -> Result<()> {
        self.check_process()?;
        self.needs_thread().map(|()| signal.wake_later(task))
    }

    pub fn needs_thread(&self) -> Result<()> {
        self.threaded.as_ref().map(drop).ok_or(Error::Conflict(
            "an async call needs a node on its own thread; leave the setting `reactor` at `thread`",
        ))
    }

    /// Stops the node where it is, and wakes everyone who waits on it.
    pub fn stop(&self, reactor: &mut Reactor) {
        reactor.stop();
        self.release_waiters(reactor);
    }

    pub fn release_waiters(&self, reactor: &Reactor) {
        self.stopped.store(true, Ordering::Release);
        reactor.wake_all();
        self.progress.notify();
        self.delivered.notify();
        self.waker.wake();
        self.threaded.iter().for_each(|threaded| threaded.event_loop.wake());
    }
}
