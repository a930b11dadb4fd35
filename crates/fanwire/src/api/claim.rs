//! A message that is written where it will be sent from.

use std::ops::{Deref, DerefMut};

use fanwire_proto::{TopicId, WhenFull};
use fanwire_sys::{BufferMut, LockGuard};

use crate::io::clock::now;
use crate::runtime::direct::{LargeMessagePath, RingPublisher, Written};
use crate::runtime::driver::reactor_lock::ReactorGuard;
use crate::runtime::driver::{Driver, ThreadShared, handover};
use crate::runtime::queues::publish_queue::PublishWriter;

#[derive(Debug)]
pub(crate) enum ClaimBuffer<'a> {
    /// On a caller-driven node: in the packet itself, unless the message spans packets.
    Direct(ReactorGuard<'a>, fanwire_proto::Claim),
    /// On a caller-driven node: in a buffer of the topic's ring.
    Lent(ReactorGuard<'a>, TopicId, BufferMut),
    /// In the queue to the node's thread.
    Queued(LockGuard<'a, PublishWriter>, &'a ThreadShared, &'a RingPublisher),
    /// In a buffer of the topic's ring. The queue has room for it too, in case the node cannot take
    /// the buffer when it is committed.
    LentOrQueued(LockGuard<'a, PublishWriter>, &'a ThreadShared, &'a LargeMessagePath, BufferMut),
}

/// Bytes to write a message in, from [`Publisher::claim`](crate::Publisher::claim) or
/// [`Publisher::loan`](crate::Publisher::loan). Dropping it publishes nothing.
///
/// Keep it brief. While it is open, other threads that publish on the node wait. This thread's
/// own publishes fail with [`Error::ClaimOpen`](crate::Error::ClaimOpen), and it cannot close the
/// node. On a caller-driven node that goes for all its other calls too, and those that cannot
/// fail report nothing.
///
/// ```no_run
/// # let node = fanwire::Node::new()?;
/// # let mut publisher = node.publisher("prices.AAPL")?;
/// let mut claim = publisher.claim(8)?;
/// claim.copy_from_slice(&323.87f64.to_le_bytes());
/// claim.commit();
/// # Ok::<(), fanwire::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a claim publishes nothing until it is committed"]
pub struct Claim<'a> {
    driver: &'a Driver,
    /// `None` once committed.
    buffer: Option<ClaimBuffer<'a>>,
}

impl<'a> Claim<'a> {
    #[inline]
    pub(crate) fn new(driver: &'a Driver, buffer: ClaimBuffer<'a>) -> Self {
        driver.set_claim_open(true);
        Self { driver, buffer: Some(buffer) }
    }

    /// Publishes the message, which leaves at once.
    #[inline]
    pub fn commit(self) {
        self.finish(false);
    }

    /// Publishes the message, as [`Publisher::publish_more`](crate::Publisher::publish_more) does.
    #[inline]
    pub fn commit_more(self) {
        self.finish(true);
    }

    /// Takes the buffer out. The claim is marked closed while the buffer's lock is still held, so
    /// that the mark of another thread's claim is not overwritten.
    #[inline]
    fn take_buffer(&mut self) -> Option<ClaimBuffer<'a>> {
        let buffer = self.buffer.take().inspect(|_| self.driver.set_claim_open(false));
        // A claim that was open across a fork is the parent's to finish.
        buffer.filter(|_| !self.driver.origin.is_inherited())
    }

    #[inline]
    fn finish(mut self, more_follows: bool) {
        match self.take_buffer() {
            Some(ClaimBuffer::Direct(mut reactor, claim)) => {
                let backlog = reactor.node.publish_path().commit(claim);
                Driver::after_publish(&mut reactor, backlog, more_follows);
            }
            Some(ClaimBuffer::Lent(mut reactor, topic, buffer)) => {
                // The message was admitted, and the reactor has been locked ever since.
                let published =
                    reactor.node.publish_path().publish(topic, &buffer.seal(), WhenFull::Accept);
                if let Ok(backlog) = published {
                    Driver::after_publish(&mut reactor, backlog, more_follows);
                    self.driver.note_if_idle(&mut reactor, now());
                }
            }
            // The queue only lent its room, so that the node could go on while the claim was open.
            Some(ClaimBuffer::Queued(queue, _, ring))
                if ring.write(self.driver, queue.reserved(), more_follows) == Written::Yes => {}
            Some(ClaimBuffer::Queued(mut queue, threaded, _)) => {
                let should_wake = queue.commit(more_follows);
                drop(queue);
                handover::after_commit(self.driver, threaded, more_follows, should_wake);
            }
            Some(ClaimBuffer::LentOrQueued(queue, threaded, direct, buffer)) => {
                direct.commit(self.driver, threaded, queue, &buffer.seal())
            }
            None => {}
        }
    }
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ClaimBuffer::Direct(mut reactor, claim)) = self.take_buffer() {
            reactor.node.publish_path().abandon(claim);
        }
    }
}

impl Deref for Claim<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.buffer {
            Some(ClaimBuffer::Direct(reactor, claim)) => reactor.node.publications().claimed(claim),
            Some(ClaimBuffer::Queued(queue, ..)) => queue.reserved(),
            Some(ClaimBuffer::Lent(.., buffer) | ClaimBuffer::LentOrQueued(.., buffer)) => buffer,
            None => &[],
        }
    }
}

impl DerefMut for Claim<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.buffer {
            Some(ClaimBuffer::Direct(reactor, claim)) => {
                reactor.node.publish_path().claimed_mut(claim)
            }
            Some(ClaimBuffer::Queued(queue, ..)) => queue.reserved_mut(),
            Some(ClaimBuffer::Lent(.., buffer) | ClaimBuffer::LentOrQueued(.., buffer)) => buffer,
            None => &mut [],
        }
    }
}
