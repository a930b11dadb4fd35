//! A subscription's queue of events: the reactor writes it, and the application reads it in place.
//!
//! A run of messages is one record, copied once from the datagram and split only as it is read. A
//! message in a buffer of shared memory is not copied: its record stands for a view of that buffer.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanwire_proto::wire::split_message;
use fanwire_proto::{Delivery, EndReason, NodeId, StreamName, Time};
use fanwire_sys::{BufferView, SpscGauge, WakeRequest, lock};

use super::event::{End, Event, Loss, Message, SharedBuffer, Start};
use super::message_view::{MessageView, QueuedViews};
use super::record_queue::{RecordReader, RecordWriter, ReserveError, record_queue};
use super::ring_signals::RingSignals;
use crate::io::clock::now;
use crate::sync::Signal;

/// A record's header has the kind, the length of the topic, the source, a sequence number and the
/// time of arrival. The topic and a body follow.
const HEADER: usize = 1 + 1 + 8 + 8 + 8;

const RUN: u8 = 0;
const MESSAGE: u8 = 1;
const START: u8 = 2;
const LOSS: u8 = 3;
const CLOSED: u8 = 4;
const TIMEOUT: u8 = 5;
const ABORTED: u8 = 6;
const VIEW: u8 = 7;

/// These are written for every event, so they have a cache line to themselves.
#[derive(Debug, Default)]
#[repr(align(128))]
struct EventCounts {
    consumed: AtomicU64,
    /// What `consumed` will be once the subscriber has read what it has taken from a ring.
    taken: AtomicU64,
}

#[derive(Debug)]
pub(crate) struct EventQueueState {
    pub arrived: Signal,
    /// Raised by the reactor when it finds the queue full.
    wants_room: WakeRequest,
    counts: EventCounts,
    pub rings: RingSignals,
    gauge: SpscGauge,
    views: Mutex<QueuedViews>,
    abandoned: AtomicBool,
    /// Since the reactor last asked: the longest that a record waited, in nanoseconds, and how many
    /// records waited beyond the latency budget.
    longest_wait: AtomicU64,
    breaches: AtomicU64,
}

impl EventQueueState {
    pub fn consumed(&self) -> u64 {
        self.counts.consumed.load(Ordering::Relaxed)
    }

    pub fn is_empty(&self) -> bool {
        self.gauge.used() == 0 && self.counts.taken.load(Ordering::Relaxed) <= self.consumed()
    }

    /// Whether the subscriber has been dropped.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }

    pub fn take_delays(&self) -> (Duration, u64) {
        let breaches = self.breaches.swap(0, Ordering::Acquire);
        (Duration::from_nanos(self.longest_wait.swap(0, Ordering::Relaxed)), breaches)
    }
}

/// With a latency `budget`, the reader times how long each record has waited.
pub(crate) fn event_queue(
    capacity: usize,
    budget: Option<Duration>,
) -> io::Result<(EventWriter, EventReader)> {
    let (writer, reader) = record_queue(capacity)?;
    let state = Arc::new(EventQueueState {
        arrived: Signal::default(),
        wants_room: WakeRequest::default(),
        counts: EventCounts::default(),
        rings: RingSignals::default(),
        gauge: writer.gauge(),
        views: Mutex::default(),
        abandoned: AtomicBool::new(false),
        longest_wait: AtomicU64::new(0),
        breaches: AtomicU64::new(0),
    });
    let writer = EventWriter { queue: writer, state: state.clone(), capacity };
    Ok((
        writer,
        EventReader {
            queue: reader,
            state,
            budget,
            cursor: RecordCursor::default(),
            view: None,
            consumed: 0,
        },
    ))
}

#[derive(Debug)]
pub(crate) struct EventWriter {
    queue: RecordWriter,
    pub state: Arc<EventQueueState>,
    capacity: usize,
}

impl EventWriter {
    #[inline(always)]
    pub(crate) fn offer(
        &mut self,
        now: Time,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
    ) -> Result<(), ReserveError> {
        let last;
        let (kind, number, body): (u8, u64, &[u8]) = match delivery {
            Delivery::Run(run) => (RUN, run.seq, run.bytes),
            Delivery::Message { seq, data, buffer } => {
                match buffer.and_then(|it| it.downcast_ref::<BufferView>()) {
                    Some(view) if !view.is_over_share() => {
                        return self.offer_view(now, stream, seq, view);
                    }
                    _ => (MESSAGE, seq, data),
                }
            }
            Delivery::Start { seq } => (START, seq, &[]),
            Delivery::Loss { first, last: number } => {
                last = number.to_ne_bytes();
                (LOSS, first, &last)
            }
            Delivery::End(EndReason::Closed) => (CLOSED, 0, &[]),
            Delivery::End(EndReason::Aborted) => (ABORTED, 0, &[]),
            Delivery::End(_) => (TIMEOUT, 0, &[]),
        };
        self.write(now, stream, (kind, number), body)?;
        self.queue.commit();
        Ok(())
    }

    #[cold]
    fn offer_view(
        &mut self,
        now: Time,
        stream: StreamName<'_>,
        seq: u64,
        view: &BufferView,
    ) -> Result<(), ReserveError> {
        self.write(now, stream, (VIEW, seq), &[])?;
        let mut views = lock(&self.state.views);
        if !views.has_room(view.len(), self.capacity) {
            self.state.wants_room.raise();
            return Err(ReserveError::Full);
        }
        views.push(view);
        drop(views);
        self.queue.commit();
        Ok(())
    }

    /// Frees the memory that has not been needed since the last call.
    pub fn reclaim(&self) {
        self.queue.reclaim();
        lock(&self.state.views).reclaim();
    }

    /// Fills the next record, which the caller then commits.
    #[inline(always)]
    fn write(
        &mut self,
        now: Time,
        stream: StreamName<'_>,
        (kind, number): (u8, u64),
        body: &[u8],
    ) -> Result<(), ReserveError> {
        let topic = stream.topic.as_bytes();
        let len = HEADER + topic.len() + body.len();
        if self.queue.reserve(len).is_err() {
            self.state.wants_room.raise();
            self.queue.reserve(len)?;
        }
        let (header, rest) = self.queue.reserved_mut().split_at_mut(HEADER);
        header[..2].copy_from_slice(&[kind, topic.len() as u8]);
        header[2..10].copy_from_slice(&u64::from(stream.source).to_ne_bytes());
        header[10..18].copy_from_slice(&number.to_ne_bytes());
        header[18..].copy_from_slice(&now.as_nanos().to_ne_bytes());
        rest[..topic.len()].copy_from_slice(topic);
        rest[topic.len()..].copy_from_slice(body);
        Ok(())
    }
}

/// The first and last sequence numbers of a delivery's messages, and their size in bytes.
pub(crate) fn extent(delivery: Delivery<'_>) -> Option<(u64, u64, usize)> {
    match delivery {
        Delivery::Run(run) => Some((run.seq, run.end() - 1, run.bytes.len())),
        Delivery::Message { seq, data, .. } => Some((seq, seq, data.len())),
        _ => None,
    }
}

/// How much of the current record has been read.
#[derive(Clone, Copy, Debug, Default)]
struct RecordCursor {
    events: u64,
    bytes: usize,
    finished: bool,
}

struct EventRecord<'a> {
    kind: u8,
    source: NodeId,
    number: u64,
    topic: &'a str,
    body: &'a [u8],
    buffer: SharedBuffer<'a>,
}

#[inline]
fn word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes))
}

impl<'a> EventRecord<'a> {
    #[inline]
    fn parse(record: &'a [u8], view: Option<&'a MessageView>) -> Self {
        let (topic, body) = record[HEADER..].split_at(record[1].into());
        let topic = str::from_utf8(topic).unwrap_or_default();
        let (source, number) = (word(&record[2..]).into(), word(&record[10..]));
        let (body, buffer) = view.map_or((body, None), |view| (view, view.buffer()));
        Self { kind: record[0], source, number, topic, body, buffer: SharedBuffer(buffer) }
    }

    /// The event at the cursor, which moves past it.
    #[inline]
    fn next(&self, cursor: &mut RecordCursor) -> Event<'a> {
        let &Self { source, number, topic, body, buffer, .. } = self;
        if self.kind == RUN {
            let (data, rest) = split_message(&body[cursor.bytes..]).unwrap_or_default();
            let seq = number + cursor.events;
            let (events, bytes) = (cursor.events + 1, body.len() - rest.len());
            *cursor = RecordCursor { events, bytes, finished: rest.is_empty() };
            return Event::Message(Message { topic, source, seq, data, buffer });
        }
        cursor.finished = true;
        match self.kind {
            MESSAGE | VIEW => {
                Event::Message(Message { topic, source, seq: number, data: body, buffer })
            }
            START => Event::Start(Start { topic, source, seq: number }),
            LOSS => Event::Loss(Loss { topic, source, first: number, last: word(body) }),
            CLOSED => Event::End(End { topic, source, reason: EndReason::Closed }),
            ABORTED => Event::End(End { topic, source, reason: EndReason::Aborted }),
            _ => Event::End(End { topic, source, reason: EndReason::Timeout }),
        }
    }
}

#[derive(Debug)]
pub(crate) struct EventReader {
    queue: RecordReader,
    pub state: Arc<EventQueueState>,
    budget: Option<Duration>,
    cursor: RecordCursor,
    /// What the current record stands for, once it has been taken.
    view: Option<MessageView>,
    consumed: u64,
}

impl EventReader {
    /// Whether an event is waiting, for a caller that never wakes the reactor.
    #[inline(always)]
    pub fn has_event(&mut self) -> bool {
        self.advance(|_| false, || ())
    }

    /// Whether an event is waiting. `on_room` is called if the reactor should now be woken, which
    /// is when a full queue has run empty or, if it `refills_early`, half empty.
    #[inline(always)]
    pub fn advance(
        &mut self,
        refills_early: impl Fn(&EventQueueState) -> bool,
        on_room: impl FnOnce(),
    ) -> bool {
        if !self.cursor.finished {
            return self.queue.advance();
        }
        if self.view.is_some() {
            self.release_view();
        }
        self.queue.release();
        self.cursor = RecordCursor::default();
        let any = self.queue.advance();
        let request = &self.state.wants_room;
        // Waking the reactor for each record would cost more than the records do.
        let is_time = || self.queue.is_half_empty() && refills_early(&self.state);
        if (!any || (request.seems_raised() && is_time())) && request.take() {
            on_room();
        }
        any
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The subscriber has this many events that did not pass through the queue.
    #[inline(always)]
    pub fn set_taken_elsewhere(&self, count: u64) {
        self.state.counts.taken.store(self.consumed + count, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn count_consumed(&mut self, count: u64) {
        self.consumed += count;
        self.state.counts.consumed.store(self.consumed, Ordering::Relaxed);
    }

    #[cold]
    fn release_view(&mut self) {
        self.view.take().into_iter().for_each(|view| lock(&self.state.views).release(view));
    }

    #[cold]
    fn fetch_view(&mut self) {
        self.view = lock(&self.state.views).pop();
    }

    /// Makes the current record ready for its next event to be taken.
    #[inline]
    fn prepare(&mut self) {
        if self.queue.current().first() == Some(&VIEW) {
            self.fetch_view();
        }
        if let Some(budget) = self.budget.filter(|_| self.cursor.events == 0) {
            self.record_wait(budget);
        }
    }

    fn record_wait(&self, budget: Duration) {
        let waited = now() - Time::from_nanos(word(&self.queue.current()[18..]));
        self.state.longest_wait.fetch_max(waited.as_nanos() as u64, Ordering::Relaxed);
        if waited > budget {
            self.state.breaches.fetch_add(1, Ordering::Release);
        }
    }

    /// Takes the event that `has_event` found.
    #[inline]
    pub fn take(&mut self) -> Event<'_> {
        self.prepare();
        self.count_consumed(1);
        EventRecord::parse(self.queue.current(), self.view.as_ref()).next(&mut self.cursor)
    }

    /// Takes the event that `has_event` found and the later events of its record, up to `limit`,
    /// and returns how many.
    #[inline]
    pub fn take_some(&mut self, limit: usize, handler: &mut impl FnMut(Event<'_>)) -> usize {
        self.prepare();
        let record = EventRecord::parse(self.queue.current(), self.view.as_ref());
        let mut count = 0;
        while count < limit && !self.cursor.finished {
            count += 1;
            self.consumed += 1;
            self.state.counts.consumed.store(self.consumed, Ordering::Relaxed);
            handler(record.next(&mut self.cursor));
        }
        count
    }
}

impl Drop for EventReader {
    fn drop(&mut self) {
        self.state.abandoned.store(true, Ordering::Relaxed);
    }
}
