//! Writes a publisher's messages into the ring that is its topic's only lane.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use fanwire_proto::limits::MAX_RECORD_MESSAGE;
use fanwire_proto::{LeaseRefusal, TopicId};

use crate::io::clock::now;
use crate::runtime::driver::Driver;
use crate::runtime::driver::reactor_lock::WriteLease;

/// After a refusal, this many messages take the ordinary path before a lease is asked for again.
/// A topic's lanes seldom change.
const RETRY_AFTER: u32 = 64;
const RETRY_ROUTE_AFTER: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written {
    Yes,
    /// The ring's readers must first move on.
    RingIsFull,
    /// The message must take the ordinary path.
    No,
}

#[derive(Debug)]
pub(crate) struct RingPublisher {
    topic: TopicId,
    /// 0 while messages go to the ring. Otherwise it counts down to the next attempt.
    detours: AtomicU32,
    /// The topic had only a ring when that was last seen, so the reactor is worth a short wait.
    had_ring: AtomicBool,
}

impl RingPublisher {
    pub fn new(topic: TopicId) -> Self {
        Self { topic, detours: AtomicU32::new(1), had_ring: AtomicBool::new(false) }
    }

    /// Counts a message that takes the ordinary path. Returns false if the ring is to be tried.
    #[inline(always)]
    pub fn takes_detour(&self) -> bool {
        let detours = self.detours.load(Relaxed);
        if detours > 1 {
            self.detours.store(detours - 1, Relaxed);
        }
        detours > 1
    }

    /// Writes a message under the present lease. Returns false, having done nothing, if it needs
    /// [`write`](Self::write).
    #[inline(always)]
    pub fn try_write(&self, driver: &Driver, data: &[u8], more_follows: bool) -> bool {
        let is_written = self.detours.load(Relaxed) == 0
            && !driver.has_open_claim()
            && driver.reactor.with_leases(
                #[inline(always)]
                |leases| match leases.write() {
                    Some(lease) => put(lease, self.topic, data, more_follows),
                    None => false,
                },
            );
        if is_written {
            driver.reactor.gate.set_unflushed(more_follows);
            if !more_follows {
                keep_running(driver, false);
            }
        }
        is_written
    }

    /// Writes a message, under a new lease if need be.
    pub fn write(&self, driver: &Driver, data: &[u8], more_follows: bool) -> Written {
        if data.len() > MAX_RECORD_MESSAGE || self.takes_detour() {
            return Written::No;
        }
        let topic = self.topic;
        self.with_lease(driver, data.len(), more_follows, |it| put(it, topic, data, more_follows))
    }

    /// Returns whether everything that the node has published has left.
    pub fn flush(&self, driver: &Driver) -> bool {
        self.detours.load(Relaxed) == 0
            && self.with_lease(driver, 0, false, WriteLease::flush) == Written::Yes
    }

    #[inline(always)]
    fn with_lease(
        &self,
        driver: &Driver,
        len: usize,
        more_follows: bool,
        write: impl Fn(&mut WriteLease) -> bool,
    ) -> Written {
        let is_allowed = driver.allows_leases() && !driver.has_open_claim();
        let leases = is_allowed.then(|| driver.reach_leases(self.had_ring.load(Relaxed)));
        let outcome = leases.flatten().map_or(Err(LeaseRefusal::NotNow), |mut leases| {
            let is_written = leases.write().is_some_and(&write)
                || write(leases.renew_write(self.topic, len, more_follows)?);
            if is_written { Ok(()) } else { Err(LeaseRefusal::NotNow) }
        });
        let (written, detours) = match outcome {
            Ok(()) => {
                driver.reactor.gate.set_unflushed(more_follows);
                keep_running(driver, more_follows);
                (Written::Yes, 0)
            }
            Err(LeaseRefusal::Full { is_news }) => {
                driver.reactor.gate.set_used();
                driver.threaded.iter().filter(|_| is_news).for_each(|it| driver.wake_reactor(it));
                (Written::RingIsFull, 0)
            }
            Err(LeaseRefusal::NotNow) => (Written::No, RETRY_AFTER),
            Err(LeaseRefusal::NotRingOnly) => (Written::No, RETRY_ROUTE_AFTER),
        };
        self.detours.store(detours, Relaxed);
        if outcome != Err(LeaseRefusal::NotNow) {
            self.had_ring.store(written != Written::No, Relaxed);
        }
        written
    }
}

#[inline(always)]
fn put(lease: &mut WriteLease, topic: TopicId, data: &[u8], more_follows: bool) -> bool {
    if more_follows { lease.publish_more(topic, data) } else { lease.publish(topic, data) }
}

/// A caller-driven node that only writes to rings must still read its sockets and fire its timers.
#[inline(always)]
fn keep_running(driver: &Driver, more_follows: bool) {
    let gate = &driver.reactor.gate;
    if driver.threaded.is_none() && if more_follows { gate.take_turn() } else { !gate.was_idle() } {
        run(driver, more_follows);
    }
}

#[cold]
fn run(driver: &Driver, more_follows: bool) {
    if let Ok(mut reactor) = driver.lock() {
        Driver::send_published(&mut reactor, !more_follows);
        driver.note_if_idle(&mut reactor, now());
    }
}
