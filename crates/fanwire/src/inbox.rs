//! A subscription's queue of events: the reactor writes it, and the application reads it in place.
//!
//! A run of messages is one record, copied once from the datagram and split only as it is read.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fanwire_proto::wire::split_message;
use fanwire_proto::{Delivery, EndReason, NodeId, StreamName};

use crate::event::{End, Event, Loss, Message, Start};
use crate::queue::{self, queue};
use crate::signal::{Signal, WakeRequest};

/// The kind, the length of the topic, the source and a number. The topic and a body follow.
const HEADER: usize = 1 + 1 + 8 + 8;

const RUN: u8 = 0;
const MESSAGE: u8 = 1;
const START: u8 = 2;
const LOSS: u8 = 3;
const CLOSED: u8 = 4;
const TIMEOUT: u8 = 5;

/// Written for every event, so it has a cache line to itself.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Consumed(AtomicU64);

#[derive(Debug, Default)]
pub(crate) struct InboxState {
    pub arrived: Signal,
    /// The reactor found the queue full.
    wants_room: WakeRequest,
    consumed: Consumed,
}

pub(crate) fn inbox(capacity: usize) -> io::Result<(InboxWriter, InboxReader)> {
    let ((writer, reader), state) = (queue(capacity)?, Arc::<InboxState>::default());
    let writer = InboxWriter { queue: writer, state: state.clone() };
    Ok((writer, InboxReader { queue: reader, state, cursor: Cursor::default(), consumed: 0 }))
}

#[derive(Debug)]
pub(crate) struct InboxWriter {
    pub queue: queue::Writer,
    pub state: Arc<InboxState>,
}

impl InboxWriter {
    #[inline]
    pub fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        let last;
        let (kind, number, body): (u8, u64, &[u8]) = match delivery {
            Delivery::Run(run) => (RUN, run.seq, run.bytes),
            Delivery::Message { seq, data } => (MESSAGE, seq, data),
            Delivery::Start { seq } => (START, seq, &[]),
            Delivery::Loss { first, last: number } => {
                last = number.to_ne_bytes();
                (LOSS, first, &last)
            }
            Delivery::End(EndReason::Closed) => (CLOSED, 0, &[]),
            Delivery::End(_) => (TIMEOUT, 0, &[]),
        };
        let topic = stream.topic.as_bytes();
        let len = HEADER + topic.len() + body.len();
        if self.queue.reserve(len).is_none() {
            self.state.wants_room.raise();
            if self.queue.reserve(len).is_none() {
                return false;
            }
        }
        let (header, rest) = self.queue.reserved_mut().split_at_mut(HEADER);
        header[..2].copy_from_slice(&[kind, topic.len() as u8]);
        header[2..10].copy_from_slice(&u64::from(stream.source).to_ne_bytes());
        header[10..].copy_from_slice(&number.to_ne_bytes());
        rest[..topic.len()].copy_from_slice(topic);
        rest[topic.len()..].copy_from_slice(body);
        self.queue.commit();
        true
    }

    pub fn consumed(&self) -> u64 {
        self.state.consumed.0.load(Ordering::Relaxed)
    }

    /// Whether the subscriber has been dropped.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.state) == 1
    }
}

/// How much of the current record has been read.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    events: u64,
    bytes: usize,
    finished: bool,
}

struct Record<'a> {
    kind: u8,
    source: NodeId,
    number: u64,
    topic: &'a str,
    body: &'a [u8],
}

#[inline]
fn word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes))
}

impl<'a> Record<'a> {
    #[inline]
    fn parse(record: &'a [u8]) -> Self {
        let (topic, body) = record[HEADER..].split_at(record[1].into());
        let topic = str::from_utf8(topic).unwrap_or_default();
        let (source, number) = (word(&record[2..]).into(), word(&record[10..]));
        Self { kind: record[0], source, number, topic, body }
    }

    /// The event at the cursor, which moves past it.
    #[inline]
    fn next(&self, cursor: &mut Cursor) -> Event<'a> {
        let &Self { source, number, topic, body, .. } = self;
        if self.kind == RUN {
            let (data, rest) = split_message(&body[cursor.bytes..]).unwrap_or_default();
            let seq = number + cursor.events;
            let (events, bytes) = (cursor.events + 1, body.len() - rest.len());
            *cursor = Cursor { events, bytes, finished: rest.is_empty() };
            return Event::Message(Message { topic, source, seq, data });
        }
        cursor.finished = true;
        match self.kind {
            MESSAGE => Event::Message(Message { topic, source, seq: number, data: body }),
            START => Event::Start(Start { topic, source, seq: number }),
            LOSS => Event::Loss(Loss { topic, source, first: number, last: word(body) }),
            CLOSED => Event::End(End { topic, source, reason: EndReason::Closed }),
            _ => Event::End(End { topic, source, reason: EndReason::Timeout }),
        }
    }
}

#[derive(Debug)]
pub(crate) struct InboxReader {
    queue: queue::Reader,
    pub state: Arc<InboxState>,
    cursor: Cursor,
    consumed: u64,
}

impl InboxReader {
    /// Whether an event is waiting. `on_room` is called if the reactor should now be woken.
    #[inline]
    pub fn has_event(&mut self, on_room: impl FnOnce()) -> bool {
        if !self.cursor.finished {
            return self.queue.advance();
        }
        self.queue.release();
        self.cursor = Cursor::default();
        let any = self.queue.advance();
        let request = &self.state.wants_room;
        // Waking the reactor for each record would cost more than the records do.
        if (!any || (request.seems_raised() && self.queue.is_half_empty())) && request.take() {
            on_room();
        }
        any
    }

    /// Takes the event that `has_event` found.
    #[inline]
    pub fn take(&mut self) -> Event<'_> {
        self.consumed += 1;
        self.state.consumed.0.store(self.consumed, Ordering::Relaxed);
        Record::parse(self.queue.current()).next(&mut self.cursor)
    }

    /// Takes that event and those of the same record, up to `limit`, and returns how many.
    #[inline]
    pub fn take_some(&mut self, limit: usize, handler: &mut impl FnMut(Event<'_>)) -> usize {
        let record = Record::parse(self.queue.current());
        let mut count = 0;
        while count < limit && !self.cursor.finished {
            count += 1;
            self.consumed += 1;
            self.state.consumed.0.store(self.consumed, Ordering::Relaxed);
            handler(record.next(&mut self.cursor));
        }
        count
    }
}
