//! Lets application threads run duty cycles while the node's own thread sleeps.
//!
//! Waking a thread costs more than sending a packet. So a lone message is sent by the thread that
//! publishes it, and a thread that waits for a message waits on the sockets itself. The node's
//! thread is left with the timers, the streams, and whatever arrives while nobody waits.
//!
//! Whichever thread ends a duty cycle leaves the node ready to sleep: the timer is set, and the
//! rings' writers have been asked for a wake-up. If work remains, it wakes the node's thread.

mod reader;
mod send_allowance;
mod standby;
mod stream_detector;

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fanwire_proto::Time;
use fanwire_sys::{Lock, Waker, check_spare_descriptors};

use self::reader::ReaderRole;
pub(super) use self::reader::SocketReader;
use self::send_allowance::SendAllowance;
use self::standby::Standby;
use self::stream_detector::StreamDetector;
use super::reactor_lock::ReactorGuard;
use super::{Driver, ThreadShared};
use crate::io::clock::now;
use crate::runtime::callback::{as_node_thread, is_node_thread};
use crate::runtime::reactor::Reactor;

/// A handover takes four descriptors. With fewer than this free, the node's peers need them more.
const HEADROOM: usize = 16;

/// What a node needs for application threads to stand in for its own.
#[derive(Debug)]
pub(crate) struct Handover {
    standby: Standby,
    /// The node's thread sleeps on the standby, so others may stand in. Only that thread sets this.
    is_open: AtomicBool,
    reader: ReaderRole,
    /// This and the next are used only under the reactor's lock.
    allowance: Lock<SendAllowance>,
    detector: Lock<StreamDetector>,
}

impl Handover {
    /// `waker` is the one that wakes the node's thread. It fails if descriptors are scarce.
    pub(super) fn new(waker: &Waker, reactor: &Reactor) -> io::Result<Self> {
        check_spare_descriptors(waker.as_fd(), HEADROOM)?;
        Ok(Self {
            standby: Standby::new(waker, reactor.links_epoll().ok_or(io::ErrorKind::NotFound)?)?,
            is_open: AtomicBool::new(false),
            reader: ReaderRole::new()?,
            allowance: Lock::default(),
            detector: Lock::default(),
        })
    }

    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    fn should_be_open(&self, reactor: &Reactor) -> bool {
        let counters = reactor.node.counters();
        let packets = counters.data_packets_sent + counters.data_packets_received;
        !reactor.has_callbacks && !self.detector.lock().is_streaming(reactor.last_read, packets)
    }

    /// For the node's thread, before each sleep. Returns what to sleep on, unless the thread is to
    /// keep the sockets to itself.
    pub fn review(&self, reactor: &mut Reactor) -> Option<&Standby> {
        let should_be_open = self.should_be_open(reactor);
        if should_be_open != self.is_open() {
            // A packet wakes the first of these in which a thread sleeps.
            let sets = [&self.reader.sources, &self.standby.sources].map(Arc::clone);
            let is_open = reactor.set_epolls(if should_be_open { &sets } else { &[] });
            self.is_open.store(is_open, Ordering::Relaxed);
        }
        self.standby.set_has_links(reactor.has_links());
        self.is_open().then_some(&self.standby)
    }

    /// Whether an application thread may run a duty cycle. It must not meet the application's own
    /// code there, which may want a lock that the thread holds.
    fn admits(&self, reactor: &Reactor, now: Time) -> bool {
        self.is_open() && self.should_be_open(reactor) && !reactor.has_slow_work(now)
    }
}

/// For a publisher that has just committed a message to the publish queue, and unlocked that.
#[inline(always)]
pub(crate) fn after_commit(
    driver: &Driver,
    threaded: &ThreadShared,
    more_follows: bool,
    should_wake: bool,
) {
    if !more_follows {
        send_queued(driver, threaded);
    } else if should_wake {
        driver.wake_reactor(threaded);
    }
}

/// Has what was just put in the publish queue sent: by this thread if the node is at rest, and
/// otherwise by the node's thread.
#[inline]
pub(crate) fn send_queued(driver: &Driver, threaded: &ThreadShared) {
    if threaded.asleep.is_raised() {
        match threaded.handover.as_ref().and_then(|_| driver.reactor.try_lock()) {
            Some(reactor) => send(driver, threaded, reactor),
            None => driver.wake_reactor(threaded),
        }
    }
}

/// As [`send_queued`], for a caller that holds the reactor and has given it something to send.
pub(crate) fn send(driver: &Driver, threaded: &ThreadShared, mut reactor: ReactorGuard<'_>) {
    let (began, published) = (now(), reactor.node.counters().messages_published);
    let may_send = |handover: &&Handover| {
        threaded.asleep.is_raised()
            && !is_node_thread()
            && handover.admits(&reactor, began)
            && handover.allowance.lock().take(began, published)
    };
    let Some(handover) = threaded.handover.as_ref().filter(may_send) else {
        drop(reactor);
        return driver.wake_reactor(threaded);
    };
    threaded.pass_flush_request(&mut reactor);
    let has_more = reactor.send_queued(began);
    end_cycle(driver, threaded, handover, reactor, began, has_more);
}

/// Does for an application thread what the node's thread does between a duty cycle and its sleep.
fn end_cycle(
    driver: &Driver,
    threaded: &ThreadShared,
    handover: &Handover,
    mut reactor: ReactorGuard<'_>,
    began: Time,
    has_more: bool,
) {
    as_node_thread(|| {
        driver.notify_waiters(threaded, &mut reactor);
        let may_sleep = !has_more
            && !threaded.has_work(&reactor)
            && handover.standby.set_timer(began, reactor.prepare_sleep());
        drop(reactor);
        if !may_sleep {
            driver.wake_reactor(threaded);
        }
        driver.progress.notify();
    });
}
