//! Packs runs of messages into a ring's open record, in place (wire format, "Rings").

use std::any::Any;

use super::traffic::Volume;
use crate::base::ids::TopicId;
use crate::transport::ring::RingWriter;
use crate::wire::{
    MAX_RUN_HEADER, MAX_RUN_MESSAGE, finish_run, prefix_len, start_run, write_prefix,
};

/// A record is committed once it is this long, so that the readers work while the writer does.
const MAX_RECORD: usize = 8 << 10;

/// The run at the end of the open record.
#[derive(Clone, Copy, Debug)]
struct OpenRun {
    topic: TopicId,
    first_seq: u64,
    count: u64,
    /// Where the run's frame begins, and where it must end. The limit is 0 if there is no run.
    start: usize,
    limit: usize,
}

impl OpenRun {
    const NONE: Self = Self { topic: TopicId(0), first_seq: 0, count: 0, start: 0, limit: 0 };
}

/// The lane has this with any ring. A lease has it with the ring's own type, so that a message
/// costs no call.
#[derive(Debug)]
pub(crate) struct RecordWriter<R: ?Sized = dyn RingWriter> {
    pub ring: Box<R>,
    /// The bytes in the open record, which the readers cannot see yet.
    len: usize,
    run: OpenRun,
    /// All the records that have been committed.
    pub written: Volume,
}

impl RecordWriter {
    pub fn new(ring: Box<dyn RingWriter>) -> Self {
        Self { ring, len: 0, run: OpenRun::NONE, written: Volume::default() }
    }

    /// Takes the writer out of `slot`, if its ring is an `R`.
    #[inline]
    pub fn take_as<R: RingWriter>(slot: &mut Option<Self>) -> Option<RecordWriter<R>> {
        let Self { ring, len, run, written } =
            slot.take_if(|it| (&*it.ring as &dyn Any).is::<R>())?;
        Some(RecordWriter { ring: (ring as Box<dyn Any>).downcast().ok()?, len, run, written })
    }
}

impl<R: RingWriter> RecordWriter<R> {
    #[inline]
    pub fn into_any(self) -> RecordWriter {
        let Self { ring, len, run, written } = self;
        RecordWriter { ring, len, run, written }
    }
}

impl<R: RingWriter + ?Sized> RecordWriter<R> {
    #[inline(always)]
    pub fn has_open_record(&self) -> bool {
        self.len > 0
    }

    /// Whether the open record, or else a new one, can take this many more bytes.
    #[inline(always)]
    pub fn can_add(&self, bytes: usize) -> bool {
        let end = self.len + bytes;
        end <= self.ring.written().len() && (end <= MAX_RECORD || !self.has_open_record())
    }

    /// The room for a message at the end of the open run, if it continues the run and fits.
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut [u8]> {
        self.continues_run(topic, seq).then(|| self.append(len))?
    }

    #[inline(always)]
    fn continues_run(&self, topic: TopicId, seq: u64) -> bool {
        (self.run.topic, self.run.first_seq + self.run.count) == (topic, seq)
    }

    /// Ends the open run, unless this message would continue it.
    pub fn prepare_for(&mut self, topic: TopicId, seq: u64) {
        if !self.continues_run(topic, seq) {
            self.close_run();
        }
    }

    /// As `extend_run`, for a message that is known to continue any run that is open.
    #[inline(always)]
    pub fn append(&mut self, len: usize) -> Option<&mut [u8]> {
        let (start, end) = (self.len, self.len + prefix_len(len) + len);
        if end > self.run.limit {
            return None;
        }
        (self.run.count, self.len) = (self.run.count + 1, end);
        self.ring.prefetch_after(start, len);
        Some(write_prefix(len, &mut self.ring.room()[start..end]))
    }

    /// As `extend_run`, in a new run. The record must be able to take the message's footprint.
    #[inline(always)]
    pub fn start_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut [u8]> {
        self.close_run();
        let (start, body) = (self.len, prefix_len(len) + len);
        self.ring.prefetch_after(start, len);
        let room = self.ring.room();
        let limit = room.len().min(MAX_RECORD);
        let room = room.get_mut(start..start + MAX_RUN_HEADER + body)?;
        let header = start_run(topic, seq, room.first_chunk_mut()?);
        self.run = OpenRun { topic, first_seq: seq, count: 1, start, limit };
        self.len = start + header + body;
        Some(write_prefix(len, &mut room[header..header + body]))
    }

    /// The message that was added last, whose length is `len`.
    pub fn last_message(&self, len: usize) -> &[u8] {
        &self.ring.written()[self.len - len..self.len]
    }

    pub fn last_message_mut(&mut self, len: usize) -> &mut [u8] {
        &mut self.ring.room()[self.len - len..self.len]
    }

    /// Takes back the message that was added last.
    pub fn retract(&mut self, len: usize) {
        self.run.count -= 1;
        self.len -= prefix_len(len) + len;
        if self.run.count == 0 {
            (self.len, self.run.limit) = (self.run.start, 0);
        }
    }

    #[inline(always)]
    fn close_run(&mut self) {
        if std::mem::take(&mut self.run.limit) > 0 {
            finish_run(&mut self.ring.room()[self.run.start..self.len], self.run.count as u16);
        }
    }

    /// Makes the open record visible to the readers, and returns whether there was one.
    #[inline(always)]
    pub fn commit(&mut self) -> bool {
        let is_open = self.has_open_record();
        if is_open {
            self.close_run();
            let len = std::mem::take(&mut self.len);
            self.commit_bytes(len);
        }
        is_open
    }

    /// Commits a record of these parts. No record may be open, and the room must be long enough.
    pub fn commit_parts(&mut self, header: &[u8], body: &[u8]) {
        let (start, rest) = self.ring.room().split_at_mut(header.len());
        start.copy_from_slice(header);
        rest[..body.len()].copy_from_slice(body);
        self.commit_bytes(header.len() + body.len());
    }

    #[inline(always)]
    fn commit_bytes(&mut self, len: usize) {
        self.ring.commit(len);
        self.written = self.written + Volume { packets: 1, bytes: len as u64 };
    }
}

/// The most that a message adds to a record; `None` if it must go in a buffer or in fragments.
#[inline(always)]
pub(crate) fn footprint(len: usize) -> Option<usize> {
    (len <= MAX_RUN_MESSAGE).then(|| MAX_RUN_HEADER + prefix_len(len) + len)
}
