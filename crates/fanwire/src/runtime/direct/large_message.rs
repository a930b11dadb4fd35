//! Gives a large message straight to a node that runs on its own thread.
//!
//! In the publish queue it would keep every other topic waiting, first while it was copied in, and
//! then for as long as the node had no memory for its packets. Here it is copied only into those
//! packets, or into a buffer of a ring, and only its own publisher waits for memory.

use std::sync::atomic::{AtomicBool, Ordering};

use fanwire_proto::{PublishError, TopicId};
use fanwire_sys::{BufferMut, LockGuard};

use crate::error::Result;
use crate::runtime::callback::{is_in_callback, is_node_thread};
use crate::runtime::driver::reactor_lock::ReactorGuard;
use crate::runtime::driver::{Driver, ThreadShared, handover};
use crate::runtime::queues::publish_queue::PublishWriter;
use crate::runtime::reactor::Reactor;

/// A message up to this size is copied in a fraction of a millisecond, and so skips the queue only
/// on its way into a ring.
const LARGE_MESSAGE: usize = 1 << 20;

/// One publisher's way past the publish queue.
#[derive(Debug)]
pub(crate) struct LargeMessagePath {
    topic: TopicId,
    /// The topic had a ring when that was last seen.
    has_ring: AtomicBool,
}

impl LargeMessagePath {
    pub fn new(topic: TopicId) -> Self {
        Self { topic, has_ring: AtomicBool::new(true) }
    }

    /// The reactor, if the topic has a ring. It never blocks, as the caller may hold the publish
    /// queue.
    fn reach_ring<'a>(&self, driver: &'a Driver) -> Option<ReactorGuard<'a>> {
        let leases = driver.reach_leases(self.has_ring.load(Ordering::Relaxed))?;
        let reactor = driver.reactor.end_leases(leases);
        let has_ring = reactor.node.publications().has_ring(self.topic);
        self.has_ring.store(has_ring, Ordering::Relaxed);
        has_ring.then_some(reactor)
    }

    /// Returns what the node made of the message, or `None` if it has to go through the queue.
    #[cold]
    pub fn publish(
        &self,
        driver: &Driver,
        threaded: &ThreadShared,
        message: &[u8],
    ) -> Result<Option<Result<(), PublishError>>> {
        // This thread may hold the reactor's lock already.
        if is_in_callback() || is_node_thread() {
            return Ok(None);
        }
        let mut writer = driver.lock_queue(threaded)?;
        if let Err(refusal) = writer.admit(self.topic) {
            if writer.take_unsignalled() {
                driver.wake_reactor(threaded);
            }
            return Ok(Some(Err(refusal)));
        }
        drop(writer);
        let reactor = match message.len() > LARGE_MESSAGE {
            true => Some(driver.lock()?),
            false => self.reach_ring(driver),
        };
        let Some(mut reactor) = reactor else { return Ok(None) };
        let had_work = reactor.publish_queue.as_mut().is_some_and(|reader| reader.has_work());
        let published = self.publish_with(&mut reactor, message);
        // Each duty cycle makes a waiting publisher try again, so a mere refusal must not cause one.
        if published.is_some_and(|published| had_work || published.is_ok()) {
            handover::send(driver, threaded, reactor);
        }
        Ok(published)
    }

    /// A buffer of the topic's ring, for a claim.
    #[cold]
    pub fn lend(&self, driver: &Driver, len: usize) -> Option<BufferMut> {
        self.reach_ring(driver)?.lend_buffer(self.topic, len).ok()?
    }

    /// Publishes a buffer from `lend`. If the node cannot take it now, it is copied into `queue`,
    /// which has made room for it.
    #[cold]
    pub fn commit(
        &self,
        driver: &Driver,
        threaded: &ThreadShared,
        mut queue: LockGuard<'_, PublishWriter>,
        message: &[u8],
    ) {
        // Sending wakes tasks, which may publish on this thread. So the queue is released first.
        if let Some(mut reactor) = self.reach_ring(driver)
            && self.publish_with(&mut reactor, message) == Some(Ok(()))
        {
            drop(queue);
            handover::send(driver, threaded, reactor);
        } else if let Ok(room) = queue.reserve_admitted(self.topic, message.len()) {
            room.copy_from_slice(message);
            let should_wake = queue.commit(false);
            drop(queue);
            handover::after_commit(driver, threaded, false, should_wake);
        }
    }

    fn publish_with(
        &self,
        reactor: &mut Reactor,
        message: &[u8],
    ) -> Option<Result<(), PublishError>> {
        let Reactor { node, publish_queue: Some(reader), .. } = reactor else { return None };
        // During `discovery-hold` the queue takes messages that the node does not.
        let is_holding = node.publications().is_holding();
        (!is_holding).then(|| reader.publish_directly(self.topic, message, node))
    }
}
