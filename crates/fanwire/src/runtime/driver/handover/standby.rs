//! The sleep of a node's thread, which other threads can change without ending it.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fanwire_proto::Time;
use fanwire_sys::{Epoll, Timer, Waker};

use crate::io::clock::now;

#[derive(Debug)]
pub(crate) struct Standby {
    /// What the thread sleeps on: its waker, the timer and the sockets.
    sources: Epoll,
    pub(super) sockets: Arc<Epoll>,
    timer: Timer,
    /// When the timer fires, in nanoseconds. It is used only under the reactor's lock.
    timer_due: AtomicU64,
}

impl Standby {
    pub(super) fn new(waker: &Waker) -> io::Result<Self> {
        let (sources, sockets, timer) = (Epoll::new()?, Arc::new(Epoll::new()?), Timer::new()?);
        for source in [waker.as_fd(), timer.as_fd(), sockets.as_fd()] {
            sources.add(source, 0)?;
        }
        Ok(Self { sources, sockets, timer, timer_due: AtomicU64::new(0) })
    }

    /// Has the thread woken by `deadline`. Returns false if that has passed already.
    ///
    /// Each message puts the next heartbeat off, and setting the timer is a system call. So a timer
    /// that would fire early is left alone until half of its time has gone.
    pub fn set_timer(&self, deadline: Time) -> bool {
        let (now, due) = (now(), Time::from_nanos(self.timer_due.load(Ordering::Relaxed)));
        if deadline <= now {
            return false;
        }
        if deadline < due || due - now <= (deadline - now) / 2 {
            self.timer.set(deadline.as_nanos());
            self.timer_due.store(deadline.as_nanos(), Ordering::Relaxed);
        }
        true
    }

    /// Decides whether a packet wakes the thread. One that is waiting already does so too.
    pub(super) fn watch_sockets(&self, watch: bool) {
        // Changing an entry allocates nothing, and both descriptors are open, so this cannot fail.
        drop(self.sources.watch_read(self.sockets.as_fd(), 0, watch));
    }

    pub fn sleep(&self) {
        self.sources.wait();
    }
}
