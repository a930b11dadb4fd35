//! Writes records in place into a lane's shared-memory ring (wire format, "Rings").

use super::packer::OpenRun;
use super::traffic::Volume;
use crate::base::ids::{LaneId, LinkId, NodeId, SessionId, TopicId};
use crate::telemetry::Notice;
use crate::transport::TxContext;
use crate::transport::ring::{RingNeeds, RingOffer, RingSize, RingWriter};
use crate::wire::{
    BufferFrame, Fragment, Frame, MAX_FRAGMENT_HEADER, MAX_RUN_HEADER, MAX_RUN_MESSAGE, finish_run,
    prefix_len, start_fragment, start_run, write_lone_run, write_prefix,
};

/// A record is committed once it is this long, so that the readers work while the writer does.
const MAX_RECORD: usize = 8 << 10;

/// A fragment is at least this long, unless it ends its message.
const MIN_FRAGMENT: usize = 1 << 10;

/// A receiver that is yet to be given its reader of the ring.
#[derive(Clone, Copy, Debug)]
pub(super) struct PendingReader {
    pub node: NodeId,
    pub link: LinkId,
    pub session: SessionId,
    pub first_record: u64,
}

#[derive(Debug)]
pub(super) struct ShmWriter {
    /// `None` until it has been opened for the first reader.
    ring: Option<Box<dyn RingWriter>>,
    size: RingSize,
    pending_readers: Vec<PendingReader>,
    /// The ring has refused the last request for room, which was for `requested` bytes.
    is_full: bool,
    requested: usize,
    /// The buffers that the reader which sets the pace has yet to read fill the window.
    are_buffers_full: bool,
    written: Volume,
    /// The bytes in the open record, which the readers cannot see yet.
    len: usize,
    run: Option<OpenRun>,
    /// Scratch space for a frame's header.
    header: Vec<u8>,
}

impl ShmWriter {
    pub fn new(size: RingSize) -> Self {
        Self {
            ring: None,
            size,
            pending_readers: Vec::new(),
            is_full: false,
            requested: 0,
            are_buffers_full: false,
            written: Volume::default(),
            len: 0,
            run: None,
            header: Vec::with_capacity(MAX_FRAGMENT_HEADER.max(BufferFrame::MAX_LEN)),
        }
    }

    #[inline]
    pub fn has_open_record(&self) -> bool {
        self.len > 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_full || self.are_buffers_full
    }

    #[inline]
    pub fn are_buffers_full(&self) -> bool {
        self.are_buffers_full
    }

    pub fn ring(&mut self) -> Option<&mut dyn RingWriter> {
        self.ring.as_deref_mut()
    }

    /// All the records that have been committed.
    pub fn written(&self) -> Volume {
        self.written
    }

    /// The oldest record that can still be read; `None` if there is no ring.
    pub fn oldest(&self) -> Option<u64> {
        self.ring.as_ref().map(|ring| ring.oldest())
    }

    /// About how many bytes the records from this one on take.
    pub fn bytes_from(&self, record: u64) -> usize {
        self.ring.as_ref().map_or(0, |ring| ring.bytes_from(record))
    }

    pub fn buffered_from(&self, record: u64) -> usize {
        self.ring.as_ref().map_or(0, |ring| ring.buffered_from(record))
    }

    pub fn window(&self) -> usize {
        self.size.window
    }

    pub fn add_reader(&mut self, reader: PendingReader) {
        self.pending_readers.push(reader);
    }

    /// Gives the pending readers the ring, which is opened at `next_record` if it is not yet. A
    /// subscriber that gets no reader subscribes again without rings.
    pub fn share(&mut self, lane: LaneId, next_record: u64, tx: &mut TxContext<'_>) {
        for PendingReader { node, link, session, first_record } in self.pending_readers.drain(..) {
            let ring = match &mut self.ring {
                Some(ring) => Ok(ring),
                none => tx.io.open_ring(self.size, next_record).map(|ring| none.insert(ring)),
            };
            let offer = RingOffer { session, lane };
            let shared =
                ring.and_then(|ring| tx.io.share_ring(&mut **ring, link, offer, first_record));
            if let Err(error) = shared {
                tx.telemetry.report(Notice::NoSharedMemory { node, error, name: String::new() });
            }
        }
    }

    /// The room for a message at the end of the open run, if it continues the run and fits.
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut [u8]> {
        let run = self.run.as_mut().filter(|run| run.topic == topic && run.next_seq == seq)?;
        let end = self.len + prefix_len(len) + len;
        if run.count > 0 && end > MAX_RECORD {
            return None;
        }
        let room = self.ring.as_mut()?.room().get_mut(self.len..end)?;
        (run.next_seq, run.count, self.len) = (seq + 1, run.count + 1, end);
        Some(write_prefix(len, room))
    }

    /// Writes and commits a record of one message, if there is room and no record is open. A
    /// polling reader keeps taking the record's first cache line back, so the stores to that line
    /// come in one burst.
    #[inline]
    pub fn commit_single(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        let is_clear = !self.has_open_record() && !self.is_full() && data.len() <= MAX_RECORD;
        let Some(ring) = self.ring.as_mut().filter(|_| is_clear) else { return false };
        let Some(len) = write_lone_run(topic, seq, data, ring.room()) else { return false };
        self.commit_bytes(len);
        true
    }

    /// The most that a message adds to a record; `None` if it must go in fragments.
    pub fn footprint(len: usize) -> Option<usize> {
        (len <= MAX_RUN_MESSAGE).then(|| MAX_RUN_HEADER + prefix_len(len) + len)
    }

    /// Whether there is an open record, and it can take this many more bytes.
    pub fn can_add(&self, bytes: usize) -> bool {
        let room = self.ring.as_ref().map_or(0, |ring| ring.written().len());
        self.has_open_record() && self.len + bytes <= room.min(MAX_RECORD)
    }

    /// Returns whether the ring now has room for a record of this size. No record may be open.
    pub fn make_room(&mut self, bytes: usize, needs: RingNeeds) -> bool {
        self.is_full = self.ring.as_mut().is_some_and(|ring| !ring.make_room(bytes, needs));
        self.requested = bytes;
        self.ring.is_some() && !self.is_full
    }

    /// Repeats the request for room that the ring refused.
    pub fn retry_make_room(&mut self, needs: RingNeeds) {
        if self.is_full {
            self.make_room(self.requested, needs);
        }
    }

    pub fn review_buffers(&mut self, paced: u64) {
        self.are_buffers_full = self.ring.as_ref().is_some_and(|ring| ring.are_buffers_full(paced));
    }

    /// Commits a record whose message lies in a buffer, and returns whether that was possible. No
    /// record may be open.
    pub fn write_buffer(
        &mut self,
        topic: TopicId,
        seq: u64,
        data: &[u8],
        needs: RingNeeds,
    ) -> bool {
        let has_room = self.make_room(BufferFrame::MAX_LEN, needs);
        let Some(ring) = self.ring.as_mut().filter(|_| has_room) else { return false };
        let Some(place) = ring.attach_buffer(data, needs) else { return false };
        self.header.clear();
        Frame::Buffer(BufferFrame { topic, seq, len: data.len(), place }).encode(&mut self.header);
        ring.room()[..self.header.len()].copy_from_slice(&self.header);
        self.commit_bytes(self.header.len());
        self.written.bytes += data.len() as u64;
        true
    }

    /// As `extend_run`, in a new run. There must be room for the message's footprint.
    pub fn start_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut [u8]> {
        self.close_run();
        self.header.clear();
        start_run(topic, seq, &mut self.header);
        let (start, end) = (self.len, self.len + self.header.len());
        self.ring.as_mut()?.room()[start..end].copy_from_slice(&self.header);
        (self.run, self.len) = (Some(OpenRun { topic, next_seq: seq, count: 0, start }), end);
        self.extend_run(topic, seq, len)
    }

    /// The message that was added last, whose length is `len`.
    pub fn last_message(&self, len: usize) -> &[u8] {
        self.ring.as_ref().map_or(&[], |ring| &ring.written()[self.len - len..self.len])
    }

    pub fn last_message_mut(&mut self, len: usize) -> &mut [u8] {
        self.ring.as_mut().map_or(&mut [], |ring| &mut ring.room()[self.len - len..self.len])
    }

    /// Takes back the message that was added last.
    pub fn retract(&mut self, len: usize) {
        let Some(run) = &mut self.run else { return };
        (run.next_seq, run.count) = (run.next_seq - 1, run.count - 1);
        self.len -= prefix_len(len) + len;
        if run.count == 0 {
            (self.len, self.run) = (run.start, None);
        }
    }

    fn close_run(&mut self) {
        if let (Some(run), Some(ring)) = (self.run.take(), &mut self.ring) {
            finish_run(&mut ring.room()[run.start..self.len], run.count);
        }
    }

    /// Makes the open record visible to the readers, and returns whether there was one.
    #[inline]
    pub fn commit(&mut self) -> bool {
        if !self.has_open_record() {
            return false;
        }
        self.close_run();
        let len = std::mem::take(&mut self.len);
        self.commit_bytes(len);
        true
    }

    #[inline]
    fn commit_bytes(&mut self, len: usize) {
        self.ring.iter_mut().for_each(|ring| ring.commit(len));
        self.written = self.written + Volume { packets: 1, bytes: len as u64 };
    }

    /// Commits a record with as much of `rest` as fits, and returns how many bytes that was.
    pub fn write_fragment(&mut self, rest: Fragment<'_>, needs: RingNeeds) -> usize {
        let has_room = self.make_room(MAX_FRAGMENT_HEADER + MIN_FRAGMENT, needs);
        let Some(ring) = self.ring.as_mut().filter(|_| has_room) else { return 0 };
        let room = ring.room();
        let len = rest.bytes.len().min(room.len() - MAX_FRAGMENT_HEADER).min(MAX_RUN_MESSAGE);
        self.header.clear();
        start_fragment(&Fragment { bytes: &rest.bytes[..len], ..rest }, &mut self.header);
        let (header, body) = room.split_at_mut(self.header.len());
        header.copy_from_slice(&self.header);
        body[..len].copy_from_slice(&rest.bytes[..len]);
        self.commit_bytes(self.header.len() + len);
        len
    }

    /// Commits the frames of a packet as one record. Returns false if the ring is full. With no
    /// ring they are discarded: the subscribers ask for another transport, and learn the loss.
    pub fn write_frames(&mut self, frames: &[u8], needs: RingNeeds) -> bool {
        let has_room = self.make_room(frames.len(), needs);
        if let Some(ring) = self.ring.as_mut().filter(|_| has_room) {
            ring.room()[..frames.len()].copy_from_slice(frames);
            self.commit_bytes(frames.len());
        }
        !self.is_full
    }
}
