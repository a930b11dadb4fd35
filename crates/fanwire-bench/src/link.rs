//! Publishing and polling in either idle mode, with every wait bounded.

use std::time::{Duration, Instant};

use fanwire::{Event, Node, Publisher, Subscriber, Subscription};

use crate::note::Note;
use crate::{Error, Idle, Options, Result};

/// The longest sleep between looks at the stop flag and the timeout.
pub(crate) const NAP: Duration = Duration::from_millis(50);
const POLL_LIMIT: usize = 1024;
const SPINS_PER_CLOCK_READ: u32 = 256;
/// How long a stopped run may still wait, to collect what it has measured.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// Bounds one wait. It reads the clock seldom when spinning, and never if the wait is short.
#[derive(Debug)]
pub(crate) struct Patience<'a> {
    options: &'a Options<'a>,
    spins: u32,
    since: Option<Instant>,
}

impl<'a> Patience<'a> {
    #[inline]
    pub fn new(options: &'a Options<'a>) -> Patience<'a> {
        Patience { options, spins: 0, since: None }
    }

    /// Call after each attempt that came to nothing.
    #[inline]
    pub fn spend(&mut self) -> Result<()> {
        self.spins = self.spins.wrapping_add(1);
        if self.options.idle == Idle::Spin && !self.spins.is_multiple_of(SPINS_PER_CLOCK_READ) {
            return Ok(());
        }
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        match self.options.timeout {
            _ if self.options.stopped() && waited >= STOP_GRACE => Err(Error::Interrupted),
            Some(timeout) if waited >= timeout => Err(Error::Stalled(timeout)),
            _ => Ok(()),
        }
    }
}

pub(crate) struct Outbox<'a> {
    node: &'a Node,
    options: &'a Options<'a>,
    publisher: Publisher,
    next_seq: u64,
}

impl<'a> Outbox<'a> {
    pub fn open(node: &'a Node, options: &'a Options<'a>, suffix: &str) -> Result<Outbox<'a>> {
        let publisher = node.publisher(&options.topic(suffix))?;
        Ok(Outbox { node, options, publisher, next_seq: 1 })
    }

    /// The number under which subscribers will see the next message.
    #[inline]
    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    pub fn subscribers(&self) -> usize {
        self.publisher.subscribers()
    }

    pub fn await_subscribers(&self, count: usize) -> Result<()> {
        repeat(self.options, || self.publisher.wait_for_subscribers(count, NAP))
    }

    /// Waits until everything published has been sent once.
    pub fn drain(&mut self) -> Result<()> {
        self.publisher.flush()?;
        repeat(self.options, || self.node.drain(NAP))
    }

    /// Sends a message at once.
    #[inline]
    pub fn publish(&mut self, data: &[u8]) -> Result<()> {
        self.offer(data, Publisher::try_publish)
    }

    /// As [`publish`](Self::publish), but false where that would wait.
    pub fn try_publish(&mut self, data: &[u8]) -> Result<bool> {
        match self.publisher.try_publish(data) {
            Ok(()) => self.next_seq += 1,
            Err(fanwire::Error::WouldBlock) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// Sends a message, which may wait for the ones that follow.
    #[inline]
    pub fn publish_more(&mut self, data: &[u8]) -> Result<()> {
        self.offer(data, Publisher::try_publish_more)
    }

    pub fn tell(&mut self, note: &Note, workload_size: usize) -> Result<()> {
        self.publish(&note.encode(workload_size))
    }

    #[inline]
    fn offer(
        &mut self,
        data: &[u8],
        attempt: impl Fn(&mut Publisher, &[u8]) -> Attempted,
    ) -> Result<()> {
        match attempt(&mut self.publisher, data) {
            Ok(()) => {}
            Err(fanwire::Error::WouldBlock) => self.persist(data, attempt)?,
            Err(error) => return Err(error.into()),
        }
        self.next_seq += 1;
        Ok(())
    }

    #[cold]
    fn persist(
        &mut self,
        data: &[u8],
        attempt: impl Fn(&mut Publisher, &[u8]) -> Attempted,
    ) -> Result<()> {
        repeat(self.options, || match self.options.idle {
            Idle::Spin => self.node.drive().and_then(|()| attempt(&mut self.publisher, data)),
            Idle::Block => self.publisher.publish_timeout(data, NAP),
        })
    }
}

type Attempted = std::result::Result<(), fanwire::Error>;

/// Repeats `attempt` for as long as it says "not yet" and patience lasts.
fn repeat(options: &Options<'_>, mut attempt: impl FnMut() -> Attempted) -> Result<()> {
    let mut patience = Patience::new(options);
    loop {
        match attempt() {
            Err(fanwire::Error::WouldBlock | fanwire::Error::TimedOut) => patience.spend()?,
            settled => return Ok(settled?),
        }
    }
}

pub(crate) struct Inbox {
    subscriber: Subscriber,
    idle: Idle,
}

impl Inbox {
    /// Also takes the topics one level below, which a stream may rotate over.
    pub fn open(node: &Node, options: &Options<'_>, suffix: &str) -> Result<Inbox> {
        let topic = options.topic(suffix);
        let patterns = Subscription::new([format!("{topic}.*"), topic]);
        Ok(Inbox { subscriber: node.subscribe_with(patterns)?, idle: options.idle })
    }

    /// Handles the waiting events and counts them. Unless spinning, sleeps up to `wait` for one.
    /// Either way it keeps a caller-driven node going.
    #[inline]
    pub fn poll(&mut self, wait: Duration, handler: impl FnMut(Event<'_>)) -> Result<usize> {
        if self.idle == Idle::Block && !wait.is_zero() {
            match self.subscriber.wait(wait.min(NAP)) {
                Err(fanwire::Error::TimedOut) => return Ok(0),
                other => other?,
            }
        }
        Ok(self.subscriber.poll(POLL_LIMIT, handler)?)
    }
}
