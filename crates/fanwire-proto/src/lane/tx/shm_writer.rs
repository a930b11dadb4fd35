//! A lane's ring in shared memory: who is given it, whether it has room, and the records that are
//! not runs (wire format, "Rings").

use super::record_writer::RecordWriter;
use super::traffic::Volume;
use crate::base::ids::{LaneId, LinkId, NodeId, SessionId, TopicId};
use crate::telemetry::Notice;
use crate::transport::TxContext;
use crate::transport::ring::{RingNeeds, RingOffer, RingSize, RingWriter};
use crate::wire::{
    BufferFrame, Fragment, Frame, MAX_FRAGMENT_HEADER, MAX_RUN_MESSAGE, start_fragment,
};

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
    /// `None` until the ring has been opened for the first reader, and while it is leased.
    pub records: Option<RecordWriter>,
    size: RingSize,
    pending_readers: Vec<PendingReader>,
    /// The ring has refused the last request for room, which was for `requested` bytes.
    is_full: bool,
    requested: usize,
    /// The buffers that the reader which sets the pace has yet to read fill the window.
    are_buffers_full: bool,
    /// Scratch space for a frame's header.
    header: Vec<u8>,
}

impl ShmWriter {
    pub fn new(size: RingSize) -> Self {
        Self {
            records: None,
            size,
            pending_readers: Vec::new(),
            is_full: false,
            requested: 0,
            are_buffers_full: false,
            header: Vec::with_capacity(MAX_FRAGMENT_HEADER.max(BufferFrame::MAX_LEN)),
        }
    }

    #[inline]
    pub fn has_open_record(&self) -> bool {
        self.records.as_ref().is_some_and(RecordWriter::has_open_record)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_full || self.are_buffers_full
    }

    #[inline]
    pub fn are_buffers_full(&self) -> bool {
        self.are_buffers_full
    }

    /// Readers report their progress at once only while the writer is waiting for it.
    fn set_full(&mut self, is_full: bool, are_buffers_full: bool) {
        let was_full = self.is_full();
        (self.is_full, self.are_buffers_full) = (is_full, are_buffers_full);
        if let Some(ring) = self.ring().filter(|_| was_full != self.is_full()) {
            ring.set_waiting(!was_full);
        }
    }

    pub fn ring(&self) -> Option<&dyn RingWriter> {
        self.records.as_ref().map(|records| &*records.ring)
    }

    pub fn ring_mut(&mut self) -> Option<&mut dyn RingWriter> {
        self.records.as_mut().map(|records| &mut *records.ring)
    }

    /// All the records that have been committed.
    pub fn written(&self) -> Volume {
        self.records.as_ref().map_or_else(Volume::default, |records| records.written)
    }

    /// The oldest record that can still be read; `None` if there is no ring.
    pub fn oldest(&self) -> Option<u64> {
        self.ring().map(RingWriter::oldest)
    }

    /// About how many bytes the records from this one on take.
    pub fn bytes_from(&self, record: u64) -> usize {
        self.ring().map_or(0, |ring| ring.bytes_from(record))
    }

    pub fn buffered_from(&self, record: u64) -> usize {
        self.ring().map_or(0, |ring| ring.buffered_from(record))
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
        let is_full = self.is_full();
        for PendingReader { node, link, session, first_record } in self.pending_readers.drain(..) {
            let records = match &mut self.records {
                Some(records) => Ok(records),
                none => (tx.io.open_ring(self.size, next_record))
                    .map(|ring| none.insert(RecordWriter::new(ring))),
            };
            let offer = RingOffer { session, lane };
            let shared = records.and_then(|RecordWriter { ring, .. }| {
                let shared = tx.io.share_ring(&mut **ring, link, offer, first_record);
                shared.map(|()| ring.set_waiting(is_full))
            });
            if let Err(error) = shared {
                tx.telemetry.report(Notice::NoSharedMemory { node, error, name: String::new() });
            }
        }
    }

    /// Returns whether the ring now has room for a record of this size. No record may be open.
    pub fn make_room(&mut self, bytes: usize, needs: RingNeeds) -> bool {
        let is_full = self.ring_mut().is_some_and(|ring| !ring.make_room(bytes, needs));
        self.set_full(is_full, self.are_buffers_full);
        self.requested = bytes;
        self.records.is_some() && !is_full
    }

    /// Repeats the request for room that the ring refused.
    pub fn retry_make_room(&mut self, needs: RingNeeds) {
        if self.is_full {
            self.make_room(self.requested, needs);
        }
    }

    pub fn review_buffers(&mut self, paced: u64) {
        self.set_full(self.is_full, self.ring().is_some_and(|ring| ring.are_buffers_full(paced)));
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
        let Some(records) = self.records.as_mut().filter(|_| has_room) else { return false };
        let Some(place) = records.ring.attach_buffer(data, needs) else { return false };
        self.header.clear();
        Frame::Buffer(BufferFrame { topic, seq, len: data.len(), place }).encode(&mut self.header);
        records.commit_parts(&self.header, &[]);
        records.written.bytes += data.len() as u64;
        true
    }

    /// Commits a record with as much of `rest` as fits, and returns how many bytes that was.
    pub fn write_fragment(&mut self, rest: Fragment<'_>, needs: RingNeeds) -> usize {
        let has_room = self.make_room(MAX_FRAGMENT_HEADER + MIN_FRAGMENT, needs);
        let Some(records) = self.records.as_mut().filter(|_| has_room) else { return 0 };
        let room = records.ring.written().len() - MAX_FRAGMENT_HEADER;
        let bytes = &rest.bytes[..rest.bytes.len().min(room).min(MAX_RUN_MESSAGE)];
        self.header.clear();
        start_fragment(&Fragment { bytes, ..rest }, &mut self.header);
        records.commit_parts(&self.header, bytes);
        bytes.len()
    }

    /// Commits the frames of a packet as one record. Returns false if the ring is full. With no
    /// ring they are discarded: the subscribers ask for another transport, and learn the loss.
    pub fn write_frames(&mut self, frames: &[u8], needs: RingNeeds) -> bool {
        let has_room = self.make_room(frames.len(), needs);
        if let Some(records) = self.records.as_mut().filter(|_| has_room) {
            records.commit_parts(&[], frames);
        }
        !self.is_full
    }
}
