//! Lets application threads run duty cycles while the node's own thread sleeps.
//!
//! Waking a thread costs more than sending a packet. So a lone message is sent by the thread that
//! publishes it, and a thread that waits for a message waits on the sockets itself. The node's
//! thread is left with the timers, the bursts, and whatever arrives while nobody waits.
//!
//! Whichever thread ends a duty cycle leaves the node ready to sleep: the timer is set, and the
//! rings' writers have been asked for a wake-up. If work remains, it wakes the node's thread.

mod reader;
mod send_allowance;
mod standby;

use std::sync::Arc;

use fanwire_sys::{Epoll, Lock, LockGuard, Waker};

use self::reader::ReaderRole;
pub(super) use self::reader::SocketReader;
use self::send_allowance::SendAllowance;
use self::standby::Standby;
use super::{Driver, ThreadShared};
use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::runtime::callback::{as_node_thread, is_node_thread};
use crate::runtime::reactor::Reactor;

/// What a node needs for application threads to stand in for its own.
#[derive(Debug)]
pub(crate) struct Handover {
    pub standby: Standby,
    reader: ReaderRole,
    /// It is used only under the reactor's lock.
    allowance: Lock<SendAllowance>,
}

impl Handover {
    /// `waker` is the one that wakes the node's thread, and `sockets` has all the node's sockets.
    pub(super) fn new(waker: &Waker, sockets: Arc<Epoll>) -> Result<Self> {
        let failed = || Error::io("make a descriptor to wait on");
        let standby = Standby::new(waker, sockets).map_err(failed())?;
        let reader = ReaderRole::new().map_err(failed())?;
        Ok(Self { standby, reader, allowance: Lock::default() })
    }
}

/// Has what was just put in the publish queue sent: by this thread if the node is at rest, and
/// otherwise by the node's thread.
#[inline]
pub(crate) fn send_queued(driver: &Driver, threaded: &ThreadShared) {
    if threaded.asleep.is_raised() {
        match driver.reactor.try_lock() {
            Some(reactor) => send(driver, threaded, reactor),
            None => driver.wake_reactor(threaded),
        }
    }
}

/// As [`send_queued`], for a caller that holds the reactor and has given it something to send.
pub(crate) fn send(driver: &Driver, threaded: &ThreadShared, mut reactor: LockGuard<'_, Reactor>) {
    let (began, published) = (now(), reactor.node.counters().messages_published);
    let may_send = |handover: &&Handover| {
        threaded.asleep.is_raised()
            && !is_node_thread()
            && reactor.may_run_on_any_thread(began)
            && handover.allowance.lock().take(began, published)
    };
    let Some(handover) = threaded.handover.as_ref().filter(may_send) else {
        drop(reactor);
        return driver.wake_reactor(threaded);
    };
    threaded.pass_flush_request(&mut reactor);
    let has_more = reactor.send_queued(began);
    end_cycle(driver, threaded, handover, reactor, has_more);
}

/// Does for an application thread what the node's thread does between a duty cycle and its sleep.
fn end_cycle(
    driver: &Driver,
    threaded: &ThreadShared,
    handover: &Handover,
    mut reactor: LockGuard<'_, Reactor>,
    has_more: bool,
) {
    as_node_thread(|| {
        threaded.notify_waiters(&mut reactor);
        let may_sleep = !has_more
            && !threaded.has_work(&reactor)
            && handover.standby.set_timer(reactor.prepare_sleep());
        drop(reactor);
        if !may_sleep {
            driver.wake_reactor(threaded);
        }
        driver.progress.notify();
    });
}
