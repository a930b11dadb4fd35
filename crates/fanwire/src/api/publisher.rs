//! The handle for publishing to a topic.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fanwire_proto::limits::MAX_RECORD_MESSAGE;
use fanwire_proto::{PublishError, TopicId, WhenFull};
use fanwire_sys::with_bias;

use crate::error::{Error, Result};
use crate::runtime::direct::{LargeMessagePath, RingPublisher, Written};
use crate::runtime::driver::{Driver, ThreadShared, handover};
use crate::runtime::reactor::Reactor;

/// Publishes to one topic. From [`Node::publisher`](crate::Node::publisher).
///
/// A publish that succeeds has copied the message, and every subscriber will get it or be told
/// that it was lost. One that fails has published nothing.
#[derive(Debug)]
pub struct Publisher {
    pub(crate) driver: Arc<Driver>,
    pub(super) id: TopicId,
    topic: Box<str>,
    max_message: usize,
    /// The longest message that a record of a ring or of the publish queue takes.
    max_small_message: usize,
    pub(super) ring: RingPublisher,
    pub(super) large: LargeMessagePath,
}

impl Publisher {
    pub(crate) fn new(
        driver: Arc<Driver>,
        reactor: &mut Reactor,
        id: TopicId,
        topic: &str,
    ) -> Self {
        reactor.publish_queue.iter_mut().for_each(|queue| queue.register(id, &reactor.node));
        let max_message = reactor.node.publications().max_message();
        Self {
            driver,
            id,
            topic: topic.into(),
            ring: RingPublisher::new(id),
            large: LargeMessagePath::new(id),
            max_message,
            max_small_message: max_message.min(MAX_RECORD_MESSAGE),
        }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The longest message: [`MAX_MESSAGE`](crate::MAX_MESSAGE), or less if `memory` is small.
    pub fn max_message(&self) -> usize {
        self.max_message
    }

    /// Publishes a message, and blocks while the pace holds the publisher back.
    ///
    /// The message leaves without waiting for later ones, unless `min-batch` is set. A new node's
    /// first messages wait for `discovery-hold`, so that running subscribers can join.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`] or [`Error::Closed`]; [`Error::Io`] if there is no memory for the
    /// message; and [`Error::ClaimOpen`], [`Error::InCallback`] or [`Error::Forked`] for a call
    /// from where the node cannot take it.
    #[inline]
    pub fn publish(&mut self, data: &[u8]) -> Result<()> {
        self.publish_timeout(data, Duration::MAX)
    }

    /// As [`publish`](Self::publish), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn publish_timeout(&mut self, data: &[u8], timeout: Duration) -> Result<()> {
        self.send(data, false, Some(timeout))
    }

    /// As [`publish`](Self::publish), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn try_publish(&mut self, data: &[u8]) -> Result<()> {
        self.send(data, false, None)
    }

    /// As [`publish`](Self::publish), and says that more follows, so that messages can share
    /// datagrams and system calls. The message may wait for a full batch, a [`flush`](Self::flush),
    /// a plain publish, or the node's next duty cycle.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn publish_more(&mut self, data: &[u8]) -> Result<()> {
        self.send(data, true, Some(Duration::MAX))
    }

    /// As [`publish_more`](Self::publish_more), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn try_publish_more(&mut self, data: &[u8]) -> Result<()> {
        self.send(data, true, None)
    }

    /// Lets everything that this node has published leave at once, even short of `min-batch`.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    pub fn flush(&mut self) -> Result<()> {
        self.driver.check_process()?;
        if !self.ring.flush(&self.driver) {
            self.driver.flush()?;
        }
        self.driver.check_running()
    }

    /// How many subscriptions, on all nodes, are sure to get the next message.
    pub fn subscribers(&self) -> usize {
        self.driver.lock().map_or(0, |reactor| reactor.node.publications().subscribers(self.id))
    }

    /// Waits until `count` subscriptions are sure to get the next message. `Duration::MAX` waits
    /// for ever.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] or [`Error::Closed`].
    pub fn wait_for_subscribers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.driver.wait_for(&self.driver.progress, timeout, || self.has_subscribers(count))
    }

    pub(crate) fn has_subscribers(&self, count: usize) -> Result<()> {
        let enough = self.driver.lock()?.node.publications().subscribers(self.id) >= count;
        if enough { Ok(()) } else { Err(Error::WouldBlock) }
    }

    #[inline(always)]
    fn send(&self, data: &[u8], more_follows: bool, timeout: Option<Duration>) -> Result<()> {
        if self.send_small(data, more_follows) {
            Ok(())
        } else {
            self.send_any(data, more_follows, timeout)
        }
    }

    /// Returns false, having published nothing, if the message needs the full publish path.
    #[inline(always)]
    fn send_small(&self, data: &[u8], more_follows: bool) -> bool {
        let driver = &*self.driver;
        if data.len() > self.max_small_message || driver.origin.is_inherited() {
            return false;
        }
        if !self.ring.takes_detour() {
            return self.ring.try_write(driver, data, more_follows);
        }
        match &driver.threaded {
            Some(threaded) => with_bias(
                &threaded.publish_queue,
                #[inline(always)]
                |queue| queue.push(self.id, data, more_follows).ok(),
            )
            .flatten()
            .map(|should_wake| handover::after_commit(driver, threaded, more_follows, should_wake))
            .is_some(),
            None => more_follows && driver.reactor.extend_run(self.id, data),
        }
    }

    fn enqueue(&self, threaded: &ThreadShared, data: &[u8], more_follows: bool) -> Result<()> {
        let mut queue = self.driver.lock_queue(threaded)?;
        let pushed = queue.push(self.id, data, more_follows);
        let should_wake = pushed.unwrap_or_else(|_| queue.take_unsignalled());
        drop(queue);
        handover::after_commit(
            &self.driver,
            threaded,
            more_follows || pushed.is_err(),
            should_wake,
        );
        pushed.map(drop).map_err(publish_error(data.len()))
    }

    #[inline(never)]
    fn send_any(&self, data: &[u8], more_follows: bool, timeout: Option<Duration>) -> Result<()> {
        let attempt = || self.try_send(data, more_follows);
        match timeout {
            Some(timeout) => self.driver.wait_for(&self.driver.progress, timeout, attempt),
            None => self.without_waiting(attempt),
        }
    }

    /// Runs a duty cycle of a caller-driven node before refusing, so that an application which
    /// retries in a loop makes progress.
    #[inline]
    pub(super) fn without_waiting<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        self.driver.wait_for(&self.driver.progress, Duration::ZERO, attempt).map_err(|error| {
            if !matches!(error, Error::TimedOut) {
                return error;
            }
            self.driver.refused.store(true, Ordering::Relaxed);
            Error::WouldBlock
        })
    }

    #[inline]
    pub(super) fn check_size(&self, size: usize) -> Result<()> {
        let limit = self.max_message;
        if size > limit { Err(Error::MessageTooLarge { size, limit }) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn try_send(&self, data: &[u8], more_follows: bool) -> Result<()> {
        self.check_size(data.len())?;
        self.driver.check_process()?;
        match self.ring.write(&self.driver, data, more_follows) {
            Written::Yes => return Ok(()),
            Written::RingIsFull => return Err(Error::WouldBlock),
            Written::No => {}
        }
        if let Some(threaded) = &self.driver.threaded {
            if data.len() > MAX_RECORD_MESSAGE
                && let Some(published) = self.large.publish(&self.driver, threaded, data)?
            {
                return published.map_err(publish_error(data.len()));
            }
            return self.enqueue(threaded, data, more_follows);
        }
        let mut reactor = self.driver.lock()?;
        let backlog = reactor
            .node
            .publish_path()
            .publish(self.id, data, WhenFull::Refuse)
            .map_err(publish_error(data.len()))?;
        Driver::after_publish(&mut reactor, backlog, more_follows);
        Ok(())
    }
}

/// The caller has checked the size against the limit, so `TooLarge` does not occur.
pub(super) fn publish_error(size: usize) -> impl Fn(PublishError) -> Error {
    move |error| match error {
        PublishError::Busy => Error::WouldBlock,
        PublishError::NoMemory => Error::no_memory(size),
        PublishError::TooLarge { .. } | PublishError::Closed => Error::Closed,
    }
}
