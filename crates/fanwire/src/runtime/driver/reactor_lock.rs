//! The lock of the reactor, and the leases that its holder may take out.
//!
//! A *lease* lets an application go on with one topic of one ring, and tell the protocol afterwards.
//! A node has at most one for writing and one for reading. Whoever locks the reactor for anything
//! else first ends both, so the protocol never sees a ring or a stream that is out of date.

use fanwire_proto::{
    DirectProgress, DirectReads, LeaseRefusal, RingId, RingLease, SubscriptionId, TopicId,
};
use fanwire_sys::{Bookmark, Lock, LockGuard, MappedLockGuard, biased_lock, with_bias};

use super::cycle_gate::CycleGate;
use crate::io::{MappedRingWriter, cursor_of};
use crate::runtime::reactor::Reactor;

pub(crate) type WriteLease = RingLease<MappedRingWriter>;
pub(crate) type ReactorGuard<'a> = MappedLockGuard<'a, Reactor>;

/// One subscription's right to go on with one stream in one ring.
#[derive(Debug)]
pub(crate) struct ReadLease {
    /// No two leases of a node have the same.
    pub number: u64,
    pub ring: RingId,
    pub subscription: SubscriptionId,
    pub next_seq: u64,
    /// What has been taken under the lease, and where the subscription's cursor then was.
    pub progress: DirectProgress,
    pub bookmark: Bookmark,
}

#[derive(Debug)]
pub(crate) struct Leases {
    write: Option<WriteLease>,
    pub read: Option<ReadLease>,
    read_leases: u64,
    reactor: Reactor,
}

impl Leases {
    /// The write lease, unless a message in the publish queue must go first.
    #[inline(always)]
    pub fn write(&mut self) -> Option<&mut WriteLease> {
        match &self.reactor.publish_queue {
            Some(queue) if !queue.is_empty() => None,
            _ => self.write.as_mut(),
        }
    }

    /// Replaces the write lease with one that has room for a message of `len` bytes.
    #[inline]
    pub fn renew_write(
        &mut self,
        topic: TopicId,
        len: usize,
        more_follows: bool,
    ) -> Result<&mut WriteLease, LeaseRefusal> {
        self.end_write();
        self.reactor.check_open().map_err(|_| LeaseRefusal::NotNow)?;
        let Reactor { node, publish_queue, .. } = &mut self.reactor;
        if publish_queue.as_mut().is_some_and(|queue| !queue.make_way(topic, node)) {
            return Err(LeaseRefusal::NotNow);
        }
        Ok(self.write.insert(node.publish_path().lease_ring(topic, len, more_follows)?))
    }

    #[inline]
    fn end_write(&mut self) {
        if let Some(lease) = self.write.take() {
            self.reactor.node.publish_path().end_lease(lease);
        }
    }

    /// Ends the read lease, and gives the rings and a number for the next.
    #[inline]
    pub fn rings(&mut self) -> (DirectReads<'_>, u64) {
        self.end_read();
        self.read_leases += 1;
        (self.reactor.node.direct_reads(), self.read_leases)
    }

    #[inline]
    fn end_read(&mut self) {
        let Some(lease) = self.read.take().filter(|lease| lease.progress.messages > 0) else {
            return;
        };
        // Nothing can have changed since the lease began, so the ring is there.
        if let Some(mut ring) =
            self.reactor.node.direct_reads().ring(lease.ring, lease.subscription)
        {
            cursor_of(ring.reader()).into_iter().for_each(|cursor| cursor.seek(lease.bookmark));
            ring.pass(lease.progress);
        }
    }

    #[inline(never)]
    fn end_both(&mut self) {
        self.end_write();
        self.end_read();
    }
}

#[derive(Debug)]
pub(crate) struct ReactorLock {
    pub gate: CycleGate,
    lock: Lock<Leases>,
}

impl ReactorLock {
    pub fn new(reactor: Reactor) -> Self {
        let leases = Leases { write: None, read: None, read_leases: 0, reactor };
        Self { gate: CycleGate::default(), lock: biased_lock(leases) }
    }

    #[inline]
    pub fn lock(&self) -> ReactorGuard<'_> {
        self.end_leases(self.lock.lock())
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<ReactorGuard<'_>> {
        Some(self.end_leases(self.lock.try_lock()?))
    }

    /// Takes the same lock, and leaves the leases as they are.
    #[inline(always)]
    pub fn try_leases(&self) -> Option<LockGuard<'_, Leases>> {
        self.lock.try_lock()
    }

    /// As `try_leases`, for the thread that has the lock's bias.
    #[inline(always)]
    pub fn with_leases(&self, work: impl FnOnce(&mut Leases) -> bool) -> bool {
        with_bias(&self.lock, work) == Some(true)
    }

    /// Appends a message to the run that is being packed, if this thread has the lock's bias.
    #[inline(always)]
    pub fn extend_run(&self, topic: TopicId, data: &[u8]) -> bool {
        self.with_leases(
            #[inline(always)]
            |leases| {
                self.gate.set_used();
                leases.write.is_none() && leases.reactor.node.publish_path().extend_run(topic, data)
            },
        )
    }

    #[inline(always)]
    pub fn end_leases<'a>(&self, mut leases: LockGuard<'a, Leases>) -> ReactorGuard<'a> {
        self.gate.set_used();
        if leases.write.is_some() || leases.read.is_some() {
            leases.end_both();
        }
        LockGuard::map(leases, |leases| &mut leases.reactor)
    }
}
