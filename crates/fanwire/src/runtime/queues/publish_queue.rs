//! Carries messages from application threads to a node that runs on its own thread.
//!
//! One queue serves every topic, so a topic costs almost nothing. The reactor keeps emptying it
//! even when a lane is held back. That lane's publishers are stopped before they write, by a
//! back-pressure flag, so one slow lane does not block the others.

use std::io;
use std::sync::Arc;

use fanwire_proto::wire::copy_message;
use fanwire_proto::{Backlog, Node, PublishError, Time, TopicId, WhenFull, notice};

use super::back_pressure::{BackPressureFlags, SharedFlags};
use super::record_queue::{RecordReader, RecordWriter, ReserveError, record_queue};
use crate::io::clock::now;

const CAPACITY: usize = 512 << 10;

/// A record is a topic's id, of this many bytes, and a message.
const TOPIC: usize = 4;

/// The bytes that the reactor takes in one duty cycle: about one segmented send.
const QUANTUM: usize = 64 << 10;

/// The most quanta in the queue. Its small records and its large ones each have the capacity.
const MAX_QUANTA: usize = 2 * CAPACITY / QUANTUM + 1;

pub(crate) fn publish_queue() -> io::Result<(PublishWriter, PublishReader)> {
    let (writer, reader) = record_queue(CAPACITY)?;
    let back_pressure = BackPressureFlags::new();
    let flags = back_pressure.flags.clone();
    Ok((
        PublishWriter { queue: writer, flags, unsignalled: 0, closed: false },
        PublishReader {
            queue: reader,
            back_pressure,
            is_stuck: false,
            flush_wanted: false,
            unallocated: 0,
        },
    ))
}

#[derive(Debug)]
pub(crate) struct PublishWriter {
    queue: RecordWriter,
    flags: Arc<SharedFlags>,
    /// Bytes written since the reactor was last woken.
    unsignalled: usize,
    pub closed: bool,
}

#[inline]
fn refusal(error: ReserveError) -> PublishError {
    match error {
        ReserveError::Full => PublishError::Busy,
        ReserveError::NoMemory => PublishError::NoMemory,
    }
}

impl PublishWriter {
    /// Fails if the node is closing, or the topic is held back.
    #[inline]
    pub fn admit(&self, topic: TopicId) -> Result<(), PublishError> {
        if self.closed {
            return Err(PublishError::Closed);
        }
        if self.flags.is_raised(topic) { Err(PublishError::Busy) } else { Ok(()) }
    }

    /// Admits a message, so that `reserve_admitted` will succeed while the queue stays locked.
    pub fn make_room(&mut self, topic: TopicId, len: usize) -> Result<(), PublishError> {
        self.admit(topic)?;
        self.queue.make_room(TOPIC + len).map_err(refusal)
    }

    #[inline(always)]
    pub fn reserve(&mut self, topic: TopicId, len: usize) -> Result<&mut [u8], PublishError> {
        self.admit(topic)?;
        self.reserve_admitted(topic, len)
    }

    #[inline(always)]
    pub fn reserve_admitted(
        &mut self,
        topic: TopicId,
        len: usize,
    ) -> Result<&mut [u8], PublishError> {
        let (header, message) =
            self.queue.reserve(TOPIC + len).map_err(refusal)?.split_at_mut(TOPIC);
        header.copy_from_slice(&topic.0.to_ne_bytes());
        self.unsignalled += TOPIC + len;
        Ok(message)
    }

    /// Adds a message, and returns whether the reactor should be woken.
    #[inline(always)]
    pub fn push(
        &mut self,
        topic: TopicId,
        data: &[u8],
        more_follows: bool,
    ) -> Result<bool, PublishError> {
        copy_message(self.reserve(topic, data.len())?, data);
        Ok(self.commit(more_follows))
    }

    pub fn reserved(&self) -> &[u8] {
        &self.queue.reserved()[TOPIC..]
    }

    pub fn reserved_mut(&mut self) -> &mut [u8] {
        &mut self.queue.reserved_mut()[TOPIC..]
    }

    /// Whether the queue holds messages that the reactor has not been woken for. A publisher that
    /// is refused must wake the reactor for these, or no room would be made.
    pub fn take_unsignalled(&mut self) -> bool {
        std::mem::take(&mut self.unsignalled) > 0
    }

    /// Returns whether the reactor should be woken.
    #[inline]
    pub fn commit(&mut self, more_follows: bool) -> bool {
        self.queue.commit();
        let should_wake = !more_follows || self.unsignalled >= QUANTUM;
        if should_wake {
            self.unsignalled = 0;
        }
        should_wake
    }
}

#[derive(Debug)]
pub(crate) struct PublishReader {
    queue: RecordReader,
    back_pressure: BackPressureFlags,
    /// The node refused the oldest message. Only a timer or a packet will change that.
    is_stuck: bool,
    /// What is in the queue is to leave without waiting for a minimum batch.
    pub flush_wanted: bool,
    /// The messages that the node could not allocate.
    pub unallocated: u64,
}

impl PublishReader {
    /// Puts a topic under back-pressure, before its first message.
    pub fn register(&mut self, topic: TopicId, node: &Node) {
        self.back_pressure.tie(topic, node);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn has_work(&self) -> bool {
        (!self.is_stuck && !self.is_empty()) || self.back_pressure.is_sweeping()
    }

    /// Whether a duty cycle would find nothing to do here, even after an acknowledgement.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.is_empty() && !self.flush_wanted && !self.back_pressure.any_raised()
    }

    /// Publishes what is in the queue now, and returns whether a message of the topic may follow.
    #[inline]
    pub fn make_way(&mut self, topic: TopicId, node: &mut Node) -> bool {
        // Other threads may be refilling the queue, so it need never be empty.
        for _ in 0..MAX_QUANTA {
            if self.is_empty() {
                break;
            }
            self.drain_into(now(), node);
            if self.is_stuck {
                return false;
            }
        }
        !self.back_pressure.flags.is_raised(topic)
    }

    /// Publishes what is in the queue, and then a message that has bypassed it.
    pub fn publish_directly(
        &mut self,
        topic: TopicId,
        message: &[u8],
        node: &mut Node,
    ) -> Result<(), PublishError> {
        if !self.make_way(topic, node) {
            return Err(PublishError::Busy);
        }
        publish(topic, message, node, &mut self.back_pressure)
    }

    /// Publishes a quantum of messages, and carries out a flush once they have all been taken.
    pub fn drain_into(&mut self, now: Time, node: &mut Node) {
        let mut taken = 0;
        self.is_stuck = false;
        while taken < QUANTUM && self.queue.advance() {
            let Some((topic, message)) = self.queue.current().split_first_chunk() else { return };
            let topic = TopicId(u32::from_ne_bytes(*topic));
            match publish(topic, message, node, &mut self.back_pressure) {
                Ok(()) => {}
                Err(PublishError::NoMemory) => {
                    node.publish_path().skip_message(topic);
                    node.telemetry_writer().notice(now, notice::message_discarded(message.len()));
                    self.unallocated += 1;
                }
                // Publishers check the size, and the node closes only once this queue is empty.
                Err(PublishError::Busy | PublishError::TooLarge { .. } | PublishError::Closed) => {
                    return self.is_stuck = true;
                }
            }
            taken += message.len() + 1;
            self.queue.release();
        }
        if self.flush_wanted && self.is_empty() {
            self.flush_wanted = false;
            node.publish_path().flush_now();
        }
    }

    /// Uses the room that sending has made. Returns whether that gave the node more to send.
    #[inline]
    pub fn after_send(&mut self, now: Time, node: &mut Node) -> bool {
        let was_stuck = self.is_stuck;
        if was_stuck {
            self.drain_into(now, node);
        }
        self.back_pressure.update(node);
        was_stuck && !self.is_stuck
    }

    pub fn reclaim(&self) {
        self.queue.reclaim();
    }

    /// Empties the queue, and returns how many messages it had.
    pub fn discard(&mut self) -> u64 {
        std::iter::from_fn(|| self.queue.advance().then(|| self.queue.release())).count() as u64
    }
}

#[inline(always)]
fn publish(
    topic: TopicId,
    message: &[u8],
    node: &mut Node,
    back_pressure: &mut BackPressureFlags,
) -> Result<(), PublishError> {
    if !node.publish_path().extend_run(topic, message)
        && node.publish_path().publish(topic, message, WhenFull::Accept)? == Backlog::Full
    {
        back_pressure.raise(topic, message.len(), node);
    }
    Ok(())
}
