//! The sleep of a node's thread, which other threads can change without ending it.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use fanwire_proto::Time;
use fanwire_sys::{Epoll, Timer, Waker};

#[derive(Debug)]
pub(crate) struct Standby {
    /// What the thread sleeps on: its waker, the timer and the sockets.
    pub(super) sources: Arc<Epoll>,
    /// The one source that would wake both this thread and a reader, as it is an epoll set itself.
    links: Arc<Epoll>,
    has_links: AtomicBool,
    timer: Timer,
    /// When the timer fires, in nanoseconds. It is used only under the reactor's lock.
    timer_due: AtomicU64,
}

impl Standby {
    pub(super) fn new(waker: &Waker, links: Arc<Epoll>) -> io::Result<Self> {
        let (sources, timer) = (Arc::new(Epoll::new()?), Timer::new()?);
        for source in [waker.as_fd(), timer.as_fd()] {
            sources.add(source, 0)?;
        }
        Ok(Self { sources, links, has_links: false.into(), timer, timer_due: 0.into() })
    }

    /// Has the thread woken by `deadline`. Returns false if that has passed already.
    ///
    /// Each message puts the next heartbeat off, and setting the timer is a system call. So a timer
    /// that would fire early is left alone until most of its time has gone.
    pub fn set_timer(&self, now: Time, deadline: Time) -> bool {
        let due = Time::from_nanos(self.timer_due.load(Ordering::Relaxed));
        if deadline <= now {
            return false;
        }
        if deadline < due || due - now <= (deadline - now) / 8 * 3 {
            self.timer.set(deadline.as_nanos());
            self.timer_due.store(deadline.as_nanos(), Ordering::Relaxed);
        }
        true
    }

    pub(super) fn set_has_links(&self, has_links: bool) {
        self.has_links.store(has_links, Ordering::Relaxed);
    }

    pub(super) fn has_links(&self) -> bool {
        self.has_links.load(Ordering::Relaxed)
    }

    /// Decides whether the links wake the thread. What is waiting already does so too.
    pub(super) fn watch_links(&self, watch: bool) {
        // This fails only if the sockets have left the set, and they come back to it watched.
        drop(self.sources.watch_read(self.links.as_fd(), 0, watch));
    }

    pub fn sleep(&self) {
        self.sources.wait();
    }
}
