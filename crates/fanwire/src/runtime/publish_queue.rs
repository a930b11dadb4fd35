//! Carries messages from application threads to a node that runs on its own thread.
//!
//! One queue serves every topic, so a topic costs almost nothing. The reactor keeps emptying it
//! even when a lane is held back, and stops that lane's publishers at the door instead, so one
//! slow lane does not block the others.

use std::io;

use fanwire_proto::{Backlog, Node, PublishError, TopicId, WhenFull};

use super::back_pressure::{BackPressureFlags, SharedFlags, TopicFlag};
use super::record_queue as queue;
use super::record_queue::{ReserveError, queue};
use crate::error::{Error, Result};

const CAPACITY: usize = 512 << 10;

/// A record is a topic and a message.
const TOPIC: usize = 4;

/// What the reactor takes in one turn: about one segmented send.
const QUANTUM: usize = 64 << 10;

pub(crate) fn publish_queue() -> io::Result<(PublishWriter, PublishReader)> {
    let (writer, reader) = queue(CAPACITY)?;
    let gates = BackPressureFlags::new();
    let writer =
        PublishWriter { queue: writer, flags: gates.flags.clone(), unannounced: 0, closed: false };
    Ok((
        writer,
        PublishReader { queue: reader, gates, stuck: false, skipped: 0, skipped_size: None },
    ))
}

#[derive(Debug)]
pub(crate) struct PublishWriter {
    queue: queue::Writer,
    flags: SharedFlags,
    /// Bytes written since the reactor was last woken.
    unannounced: usize,
    pub closed: bool,
}

impl PublishWriter {
    #[inline]
    pub fn reserve(&mut self, topic: TopicId, gate: &TopicFlag, len: usize) -> Result<&mut [u8]> {
        if self.closed {
            return Err(Error::Closed);
        }
        if self.flags.stop(gate) {
            return Err(Error::WouldBlock);
        }
        let (header, message) = match self.queue.reserve(TOPIC + len) {
            Ok(record) => record.split_at_mut(TOPIC),
            Err(ReserveError::Full) => return Err(Error::WouldBlock),
            Err(ReserveError::NoMemory) => return Err(Error::no_memory(len)),
        };
        header.copy_from_slice(&topic.0.to_ne_bytes());
        self.unannounced += TOPIC + len;
        Ok(message)
    }

    pub fn reserved(&self) -> &[u8] {
        &self.queue.reserved()[TOPIC..]
    }

    pub fn reserved_mut(&mut self) -> &mut [u8] {
        &mut self.queue.reserved_mut()[TOPIC..]
    }

    /// After a refusal: whether the queue holds messages that the reactor has not been told of.
    pub fn take_unannounced(&mut self) -> bool {
        std::mem::take(&mut self.unannounced) > 0
    }

    /// Returns whether the reactor should be woken.
    #[inline]
    pub fn commit(&mut self, more_follows: bool) -> bool {
        self.queue.commit();
        let announce = !more_follows || self.unannounced >= QUANTUM;
        if announce {
            self.unannounced = 0;
        }
        announce
    }
}

#[derive(Debug)]
pub(crate) struct PublishReader {
    pub queue: queue::Reader,
    gates: BackPressureFlags,
    /// The node refused the oldest message; a timer or a packet will change that.
    stuck: bool,
    /// The messages that the node could not allocate.
    pub skipped: u64,
    /// The length of the last of those, until it has been reported.
    pub skipped_size: Option<usize>,
}

impl PublishReader {
    pub fn gate(&mut self, topic: TopicId) -> TopicFlag {
        self.gates.of(topic)
    }

    pub fn has_work(&self) -> bool {
        !self.stuck && !self.queue.is_empty()
    }

    pub fn is_stuck(&self) -> bool {
        self.stuck
    }

    /// Publishes a quantum of messages.
    pub fn drain_into(&mut self, node: &mut Node) {
        let mut taken = 0;
        self.stuck = false;
        while taken < QUANTUM && self.queue.advance() {
            let Some((topic, message)) = self.queue.current().split_first_chunk() else { return };
            let topic = TopicId(u32::from_ne_bytes(*topic));
            match node.publish_path().publish(topic, message, WhenFull::Accept) {
                Ok(Backlog::Full) => self.gates.shut(topic, node),
                Ok(_) => {}
                Err(PublishError::NoMemory) => {
                    node.publish_path().skip_message(topic);
                    (self.skipped, self.skipped_size) = (self.skipped + 1, Some(message.len()));
                }
                // Publishers check the size, and the node closes only once this queue is empty.
                Err(PublishError::Busy | PublishError::TooLarge { .. } | PublishError::Closed) => {
                    return self.stuck = true;
                }
            }
            taken += message.len() + 1;
            self.queue.release();
        }
    }

    pub fn open_gates(&mut self, node: &Node) {
        self.gates.review(node);
    }

    /// Empties the queue, and returns how many messages it had.
    pub fn discard(&mut self) -> u64 {
        std::iter::from_fn(|| self.queue.advance().then(|| self.queue.release())).count() as u64
    }
}
