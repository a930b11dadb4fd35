//! Events as records in a buffer, as the Java class `Cursor` reads them.
//!
//! A record is a kind and a length of 4 bytes each, a number of 8, and that many bytes, padded to
//! a multiple of 8. All are little-endian. A `STREAM` names the source and topic of what follows.

use std::collections::VecDeque;

use fanwire::{EndReason, Event, Message, MessageView, NodeId};

const HEADER: usize = 16;

const MESSAGE: u32 = 0;
const START: u32 = 1;
/// The record's number is the first message lost, and its bytes are the number of the last.
const LOSS: u32 = 2;
const END: u32 = 3;
const VANISHED: u32 = 4;
const STREAM: u32 = 5;
const ABORTED: u32 = 6;
/// A message that stays in shared memory. The record's bytes are its address and its length.
const SHARED: u32 = 7;

/// Events that were taken from the queue and did not fit, each as a whole batch of its own.
pub type Spill = VecDeque<Vec<u8>>;

/// Writes one batch.
pub struct EventBatch<'a> {
    buffer: &'a mut [u8],
    used: usize,
    /// Where the buffer's room ends. Once an event has been spilled, that is at `used`.
    end: usize,
    spill: &'a mut Spill,
    /// What the `SHARED` records point to.
    views: &'a mut Vec<MessageView>,
    /// The source of the last `STREAM` in the buffer, and where its topic begins and ends.
    stream: Option<(NodeId, usize, usize)>,
    /// Whether that `STREAM` is the last event's.
    is_named: bool,
    /// The most bytes that one event has taken.
    pub largest: usize,
}

#[inline]
fn size(body: &[u8]) -> usize {
    HEADER + body.len().next_multiple_of(8)
}

#[inline(always)]
fn write(record: &mut [u8], kind: u32, number: u64, body: &[u8]) {
    let (header, rest) = record.split_at_mut(HEADER);
    header[..8].copy_from_slice(&(u64::from(kind) | (body.len() as u64) << 32).to_le_bytes());
    header[8..].copy_from_slice(&number.to_le_bytes());
    // A call to `memcpy` costs a short message more than the rest of its record.
    match body.len() {
        16..=32 => copy_both_ends::<16>(rest, body),
        33..=64 => copy_both_ends::<32>(rest, body),
        len => rest[..len].copy_from_slice(body),
    }
}

#[inline(always)]
fn copy_both_ends<const N: usize>(room: &mut [u8], body: &[u8]) {
    let tail = body.len() - N;
    room[..N].copy_from_slice(&body[..N]);
    room[tail..tail + N].copy_from_slice(&body[tail..]);
}

impl<'a> EventBatch<'a> {
    pub fn new(
        buffer: &'a mut [u8],
        spill: &'a mut Spill,
        views: &'a mut Vec<MessageView>,
    ) -> Self {
        let end = if spill.is_empty() { buffer.len() } else { 0 };
        Self { buffer, used: 0, end, spill, views, stream: None, is_named: false, largest: 0 }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// The bytes that the buffer can still take.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.end - self.used
    }

    #[inline(always)]
    pub fn push(&mut self, event: Event<'_>, begins_run: bool) {
        match event {
            Event::Message(message)
                if !begins_run
                    && self.is_named
                    && !message.is_shared()
                    && size(message.data) <= self.room() =>
            {
                if size(message.data) > self.largest {
                    self.largest = size(message.data);
                }
                self.append(MESSAGE, message.seq, message.data);
            }
            _ => self.push_with_stream(event),
        }
    }

    /// Puts a `STREAM` before the event, unless the last one is right for it too.
    #[inline(never)]
    fn push_with_stream(&mut self, event: Event<'_>) {
        self.is_named = false;
        let last;
        let (kind, number, body): (u32, u64, &[u8]) = match event {
            Event::Message(message) => (MESSAGE, message.seq, message.data),
            Event::Start(start) => (START, start.seq, &[]),
            Event::Loss(loss) => {
                last = loss.last.to_le_bytes();
                (LOSS, loss.first, &last)
            }
            Event::End(end) if end.reason == EndReason::Closed => (END, 0, &[]),
            Event::End(end) if end.reason == EndReason::Aborted => (ABORTED, 0, &[]),
            Event::End(_) => (VANISHED, 0, &[]),
            _ => return,
        };
        let (source, topic) = (event.source(), event.topic().as_bytes());
        // A shared message counts in full, so that a batch holds few of its publisher's buffers.
        self.largest = self.largest.max(size(topic) + size(body));
        let place = match event {
            Event::Message(message) if size(topic) + size(&[0; 16]) <= self.room() => {
                self.keep_in_place(message)
            }
            _ => None,
        };
        let (kind, body) = place.as_ref().map_or((kind, body), |it| (SHARED, it.as_flattened()));
        if size(topic) + size(body) > self.room() {
            return self.overflow(source, topic, (kind, number, body));
        }
        let same = |(last, from, to)| last == source && self.buffer[from..to] == *topic;
        if !self.stream.is_some_and(same) {
            let from = self.used + HEADER;
            self.stream = Some((source, from, from + topic.len()));
            self.append(STREAM, source.into(), topic);
        }
        self.is_named = true;
        self.append(kind, number, body);
    }

    /// Returns the bytes of a `SHARED` record, if the message lies in shared memory.
    #[inline]
    fn keep_in_place(&mut self, message: Message<'_>) -> Option<[[u8; 8]; 2]> {
        let view = message.is_shared().then(|| message.view().ok())??;
        let place = [view.as_ptr().expose_provenance(), view.len()].map(usize::to_le_bytes);
        self.views.push(view);
        Some(place)
    }

    #[inline(always)]
    fn append(&mut self, kind: u32, number: u64, body: &[u8]) {
        write(&mut self.buffer[self.used..], kind, number, body);
        self.used += size(body);
    }

    #[cold]
    fn overflow(&mut self, source: NodeId, topic: &[u8], event: (u32, u64, &[u8])) {
        let (kind, number, body) = event;
        let (mut batch, len) = (Vec::new(), size(topic) + size(body));
        if batch.try_reserve_exact(len).is_err() && kind == MESSAGE {
            // The message has left the queue, so it can only be reported as lost.
            return self.overflow(source, topic, (LOSS, number, &number.to_le_bytes()));
        }
        batch.resize(len, 0);
        write(&mut batch, STREAM, source.into(), topic);
        write(&mut batch[size(topic)..], kind, number, body);
        self.spill.push_back(batch);
        self.end = self.used;
    }
}
