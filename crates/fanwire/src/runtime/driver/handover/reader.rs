//! An application thread that waits on the node's sockets, so that one wake-up delivers a message.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::{self, Wake};
use std::time::Duration;

use fanwire_sys::{Lock, LockGuard, PollSet, Waker};

use super::{Handover, end_cycle};
use crate::io::clock::now;
use crate::runtime::driver::{Driver, ThreadShared};
use crate::sync::{Signal, WakeRequest};

/// The places in the reader's poll set.
const WAKER: usize = 0;
const SOCKETS: usize = 1;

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
    /// Whoever holds this lock has the role.
    polled: Lock<PollSet>,
    waker: Arc<ReaderWaker>,
    task: task::Waker,
}

impl ReaderRole {
    pub fn new() -> io::Result<Self> {
        let waker =
            Arc::new(ReaderWaker { asleep: WakeRequest::default(), descriptor: Waker::new()? });
        Ok(Self { polled: Lock::default(), task: waker.clone().into(), waker })
    }
}

/// While this lives, packets wake its thread and not the node's.
#[derive(Debug)]
pub(crate) struct SocketReader<'a> {
    driver: &'a Driver,
    threaded: &'a ThreadShared,
    handover: &'a Handover,
    polled: LockGuard<'a, PollSet>,
}

impl<'a> SocketReader<'a> {
    /// `None` if another thread has the role, or the node keeps its work on its own thread.
    pub fn begin(driver: &'a Driver) -> Option<Self> {
        let threaded = driver.threaded.as_ref()?;
        let handover = threaded.handover.as_ref().filter(|handover| handover.is_open())?;
        let mut polled = handover.reader.polled.try_lock()?;
        polled.truncate(0);
        polled.push(handover.reader.waker.descriptor.as_fd());
        polled.push(handover.standby.sockets.as_fd());
        handover.standby.watch_sockets(false);
        Some(Self { driver, threaded, handover, polled })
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
        let waker = &self.handover.reader.waker;
        let waited = self.polled.wait(Some(timeout));
        waker.asleep.withdraw();
        if self.polled.readable(WAKER) {
            waker.descriptor.clear();
        }
        waited.is_ok() && (!self.polled.readable(SOCKETS) || self.read())
    }

    fn read(&self) -> bool {
        let Some(mut reactor) = self.driver.reactor.try_lock() else { return false };
        if !self.handover.admits(&reactor, now()) {
            return false;
        }
        let has_more = reactor.receive();
        self.handover.allowance.lock().refill(reactor.node.counters().messages_published);
        end_cycle(self.driver, self.threaded, self.handover, reactor, has_more);
        !has_more
    }
}

impl Drop for SocketReader<'_> {
    fn drop(&mut self) {
        self.handover.reader.waker.asleep.withdraw();
        self.handover.standby.watch_sockets(true);
    }
}
