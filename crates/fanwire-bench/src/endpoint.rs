//! Publishing and polling in either idle mode, with every wait bounded.

use std::time::Duration;

use fanwire::{Event, Node, Patterns, Publisher, Subscriber, Subscription};

use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{Result, RunOptions, WaitMode};

const POLL_LIMIT: usize = 1024;
pub(crate) struct Outbox<'a> {
    node: &'a Node,
    options: &'a RunOptions<'a>,
    publisher: Publisher,
    next_seq: u64,
}

impl<'a> Outbox<'a> {
    pub fn open(node: &'a Node, options: &'a RunOptions<'a>, suffix: &str) -> Result<Outbox<'a>> {
        let publisher = node.publisher(&options.topic(suffix))?;
        Ok(Outbox { node, options, publisher, next_seq: 1 })
    }

    /// The sequence number that the next message will get.
    #[inline]
    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    pub fn subscribers(&self) -> usize {
        self.publisher.subscribers()
    }

    pub fn await_subscribers(&self, count: usize) -> Result<()> {
        repeat(self.options, || self.publisher.wait_for_subscribers(count, MAX_SLEEP))
    }

    /// Waits until everything published has been sent once.
    pub fn drain(&mut self) -> Result<()> {
        self.publisher.flush()?;
        repeat(self.options, || self.node.drain(MAX_SLEEP))
    }

    /// Sends a message at once.
    #[inline]
    pub fn publish(&mut self, data: &[u8]) -> Result<()> {
        self.offer(data, Publisher::try_publish)
    }

    /// As [`publish`](Self::publish), but returns false instead of waiting for room.
    pub fn try_publish(&mut self, data: &[u8]) -> Result<bool> {
        match self.publisher.try_publish(data) {
            Ok(()) => self.next_seq += 1,
            Err(fanwire::Error::WouldBlock) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// Publishes a message without flushing, so that it can share a packet with later messages.
    #[inline]
    pub fn publish_more(&mut self, data: &[u8]) -> Result<()> {
        self.offer(data, Publisher::try_publish_more)
    }

    #[inline]
    fn offer(
        &mut self,
        data: &[u8],
        attempt: impl Fn(&mut Publisher, &[u8]) -> Attempted,
    ) -> Result<()> {
        match attempt(&mut self.publisher, data) {
            Ok(()) => {}
            Err(fanwire::Error::WouldBlock) => self.retry_when_blocked(data, attempt)?,
            Err(error) => return Err(error.into()),
        }
        self.next_seq += 1;
        Ok(())
    }

    #[cold]
    fn retry_when_blocked(
        &mut self,
        data: &[u8],
        attempt: impl Fn(&mut Publisher, &[u8]) -> Attempted,
    ) -> Result<()> {
        repeat(self.options, || match self.options.idle {
            WaitMode::Spin => self.node.drive().and_then(|()| attempt(&mut self.publisher, data)),
            WaitMode::Block => self.publisher.publish_timeout(data, MAX_SLEEP),
        })
    }
}

type Attempted = std::result::Result<(), fanwire::Error>;

/// Repeats `attempt` until it succeeds or fails, the timeout passes, or the run is stopped.
fn repeat(options: &RunOptions<'_>, mut attempt: impl FnMut() -> Attempted) -> Result<()> {
    let mut timer = WaitTimer::new(options);
    loop {
        match attempt() {
            Err(fanwire::Error::WouldBlock | fanwire::Error::TimedOut) => timer.check()?,
            completed => return Ok(completed?),
        }
    }
}

pub(crate) struct Inbox {
    subscriber: Subscriber,
    idle: WaitMode,
}

impl Inbox {
    /// Subscribes to `PREFIX.suffix` and to the topics one level below it, which a stream may
    /// rotate over.
    pub fn open(node: &Node, options: &RunOptions<'_>, suffix: &str) -> Result<Inbox> {
        let topic = options.topic(suffix);
        let patterns = Subscription::new([format!("{topic}.*"), topic]);
        Ok(Inbox { subscriber: node.subscribe_with(patterns)?, idle: options.idle })
    }

    pub fn patterns(&self) -> Patterns {
        self.subscriber.patterns()
    }

    /// Handles the waiting events and returns their count. Unless spinning, it sleeps up to `wait`
    /// for the first event. In both modes it drives a caller-driven node.
    #[inline]
    pub fn poll(&mut self, wait: Duration, handler: impl FnMut(Event<'_>)) -> Result<usize> {
        if self.idle == WaitMode::Block && !wait.is_zero() {
            match self.subscriber.wait(wait.min(MAX_SLEEP)) {
                Err(fanwire::Error::TimedOut) => return Ok(0),
                other => other?,
            }
        }
        Ok(self.subscriber.poll(POLL_LIMIT, handler)?)
    }
}
