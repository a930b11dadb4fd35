//! An application thread that waits on the node's sockets, so that one wake-up delivers a message.

use std::io;
use std::sync::Arc;
use std::task::{self, Wake};
use std::time::Duration;

use fanwire_sys::{Epoll, Lock, LockGuard, Ready, WakeRequest, Waker};

use super::{Handover, end_cycle};
use crate::io::clock::now;
use crate::runtime::driver::{Driver, ThreadShared};
use crate::sync::Signal;

/// The epoll token of the reader's waker. Those of the sockets count from 0.
const WAKER: u64 = u64::MAX;

/// Ends the reader's sleep when another thread has delivered to it.
#[derive(Debug)]
struct ReaderWaker {
    asleep: WakeRequest,
    descriptor: Waker,
}

impl Wake for ReaderWaker {
    fn wake(self: Arc<Self>) {
        if self.asleep.take() {
            self.descriptor.wake();
        }
    }
}

/// One thread at a time reads the sockets. Any others sleep until it delivers to them.
#[derive(Debug)]
pub(super) struct ReaderRole {
    /// What the reader sleeps on: its waker and the sockets.
    pub sources: Arc<Epoll>,
    /// Whoever holds this lock has the role.
    ready: Lock<Vec<Ready>>,
    waker: Arc<ReaderWaker>,
    task: task::Waker,
}

impl ReaderRole {
    pub fn new() -> io::Result<Self> {
        let waker =
            Arc::new(ReaderWaker { asleep: WakeRequest::default(), descriptor: Waker::new()? });
        let (sources, ready) = (Arc::new(Epoll::new()?), Lock::new(Vec::with_capacity(64)));
        sources.add_waker(&waker.descriptor, WAKER)?;
        Ok(Self { sources, ready, task: waker.clone().into(), waker })
    }
}

/// While this waits, a packet wakes its thread and not the node's.
#[derive(Debug)]
pub(crate) struct SocketReader<'a> {
    driver: &'a Driver,
    threaded: &'a ThreadShared,
    handover: &'a Handover,
    ready: LockGuard<'a, Vec<Ready>>,
    has_taken_links: bool,
}

impl<'a> SocketReader<'a> {
    /// `None` if another thread has the role, or the node keeps its work on its own thread.
    pub fn begin(driver: &'a Driver) -> Option<Self> {
        let threaded = driver.threaded.as_ref()?;
        let handover = threaded.handover.as_ref().filter(|handover| handover.is_open())?;
        let ready = handover.reader.ready.try_lock()?;
        let has_taken_links = handover.standby.has_links();
        if has_taken_links {
            handover.standby.watch_links(false);
        }
        Some(Self { driver, threaded, handover, ready, has_taken_links })
    }

    /// Has the next notification of `signal` end the next [`wait`](Self::wait).
    pub fn listen(&self, signal: &Signal) {
        // The request comes first: a notification in between would use up the task, and wake nobody.
        self.handover.reader.waker.asleep.raise();
        signal.wake_later(&self.handover.reader.task);
    }

    /// Sleeps until a packet, a notification or the time-out, and reads what has come. Returns
    /// false if the node's thread must take the sockets back.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let role = &self.handover.reader;
        role.sources.collect_within(timeout, &mut self.ready);
        role.waker.asleep.withdraw();
        self.ready.retain(|ready| ready.token != WAKER);
        self.ready.is_empty() || self.read()
    }

    fn read(&self) -> bool {
        let (reactor, now) = (self.driver.reactor.try_lock(), now());
        let Some(mut reactor) = reactor.filter(|reactor| self.handover.admits(reactor, now)) else {
            // The node's thread was not told of the packet that woke this one.
            self.driver.waker.wake();
            return false;
        };
        let has_more = reactor.receive(now, &self.ready);
        self.handover.allowance.lock().refill(reactor.node.counters().messages_published);
        end_cycle(self.driver, self.threaded, self.handover, reactor, now, has_more);
        !has_more
    }
}

impl Drop for SocketReader<'_> {
    fn drop(&mut self) {
        self.handover.reader.waker.asleep.withdraw();
        if self.has_taken_links {
            self.handover.standby.watch_links(true);
        }
    }
}
