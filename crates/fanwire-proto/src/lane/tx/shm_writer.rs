//! A lane's ring, and the records that are written in it in place (wire format, "Rings").

use super::packer::OpenRun;
use crate::base::ids::{LinkId, NodeId, SessionId, TopicId};
use crate::transport::ring::{RingNeeds, RingSize, RingWriter};
use crate::wire::{
    Fragment, MAX_FRAGMENT_HEADER, MAX_RUN_HEADER, MAX_RUN_MESSAGE, finish_run, prefix_len,
    start_fragment, start_run, write_lone_run, write_prefix,
};

/// A record is shown once it is this long, so that readers work while the writer does.
const RECORD: usize = 8 << 10;

/// A fragment is at least this long, unless it ends its message.
const LEAST_FRAGMENT: usize = 1 << 10;

/// A member that is still to be given its reader.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PendingReader {
    pub node: NodeId,
    pub link: LinkId,
    pub session: SessionId,
    pub first: u64,
}

#[derive(Debug)]
pub(crate) struct ShmWriter {
    /// `None` until it has been opened for the first member.
    pub ring: Option<Box<dyn RingWriter>>,
    pub size: RingSize,
    pub newcomers: Vec<PendingReader>,
    /// Nothing times the lane's messages, so they need not wait in packets.
    pub in_place: bool,
    /// The ring has had no room for something, and has not taken anything since.
    pub starved: bool,
    refused: usize,
    /// The records that have been written, and their bytes.
    pub written: (u64, u64),
    /// The bytes in the open record.
    len: usize,
    run: Option<OpenRun>,
    header: Vec<u8>,
}

impl ShmWriter {
    pub fn new(size: RingSize, in_place: bool) -> Self {
        let (newcomers, header) = (Vec::new(), Vec::with_capacity(MAX_FRAGMENT_HEADER));
        Self {
            ring: None,
            size,
            newcomers,
            in_place,
            starved: false,
            refused: 0,
            written: (0, 0),
            len: 0,
            run: None,
            header,
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.len > 0
    }

    /// The room for a message at the end of the open run, if it belongs there and fits.
    #[inline]
    pub fn extend_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut [u8]> {
        let run = self.run.as_mut().filter(|run| run.topic == topic && run.next == seq)?;
        let end = self.len + prefix_len(len) + len;
        if run.count > 0 && end > RECORD {
            return None;
        }
        let room = self.ring.as_mut()?.room().get_mut(self.len..end)?;
        (run.next, run.count, self.len) = (seq + 1, run.count + 1, end);
        Some(write_prefix(len, room))
    }

    /// A reader that waits keeps taking the record's first cache line back, so the stores to it
    /// come in one burst.
    #[inline]
    pub fn show_alone(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        let is_clear = !self.is_open() && !self.starved && data.len() <= RECORD;
        let Some(ring) = self.ring.as_mut().filter(|_| is_clear) else { return false };
        let Some(len) = write_lone_run(topic, seq, data, ring.room()) else { return false };
        self.show(len);
        true
    }

    /// The most that a message adds to a record; `None` if it must go in fragments.
    pub fn footprint(len: usize) -> Option<usize> {
        (len <= MAX_RUN_MESSAGE).then(|| MAX_RUN_HEADER + prefix_len(len) + len)
    }

    /// Whether the open record can take this many more bytes.
    pub fn can_add(&self, bytes: usize) -> bool {
        let room = self.ring.as_ref().map_or(0, |ring| ring.written().len());
        self.is_open() && self.len + bytes <= room.min(RECORD)
    }

    /// There must be no open record.
    pub fn make_room(&mut self, bytes: usize, needs: RingNeeds) -> bool {
        self.starved = self.ring.as_mut().is_some_and(|ring| !ring.make_room(bytes, needs));
        self.refused = bytes;
        self.ring.is_some() && !self.starved
    }

    pub fn is_still_starved(&mut self, needs: RingNeeds) -> bool {
        !self.make_room(self.refused, needs) && self.starved
    }

    /// As `extend_run`, in a new run. There must be room for the message's footprint.
    pub fn start_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut [u8]> {
        self.close_run();
        self.header.clear();
        start_run(topic, seq, &mut self.header);
        let (start, end) = (self.len, self.len + self.header.len());
        self.ring.as_mut()?.room()[start..end].copy_from_slice(&self.header);
        (self.run, self.len) = (Some(OpenRun { topic, next: seq, count: 0, start }), end);
        self.extend_run(topic, seq, len)
    }

    pub fn last_message(&self, len: usize) -> &[u8] {
        self.ring.as_ref().map_or(&[], |ring| &ring.written()[self.len - len..self.len])
    }

    pub fn last_message_mut(&mut self, len: usize) -> &mut [u8] {
        self.ring.as_mut().map_or(&mut [], |ring| &mut ring.room()[self.len - len..self.len])
    }

    /// Takes back the message that was added last.
    pub fn retract(&mut self, len: usize) {
        let Some(run) = &mut self.run else { return };
        (run.next, run.count) = (run.next - 1, run.count - 1);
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

    /// Shows the open record to the readers, and returns whether there was one.
    #[inline]
    pub fn commit(&mut self) -> bool {
        if !self.is_open() {
            return false;
        }
        self.close_run();
        let len = std::mem::take(&mut self.len);
        self.show(len);
        true
    }

    #[inline]
    fn show(&mut self, len: usize) {
        self.ring.iter_mut().for_each(|ring| ring.commit(len));
        self.written = (self.written.0 + 1, self.written.1 + len as u64);
    }

    /// Writes as much of `rest` as one record holds, and returns how much that was.
    pub fn write_fragment(&mut self, rest: Fragment<'_>, needs: RingNeeds) -> usize {
        let has_room = self.make_room(MAX_FRAGMENT_HEADER + LEAST_FRAGMENT, needs);
        let Some(ring) = self.ring.as_mut().filter(|_| has_room) else { return 0 };
        let room = ring.room();
        let len = rest.bytes.len().min(room.len() - MAX_FRAGMENT_HEADER).min(MAX_RUN_MESSAGE);
        self.header.clear();
        start_fragment(&Fragment { bytes: &rest.bytes[..len], ..rest }, &mut self.header);
        let (header, body) = room.split_at_mut(self.header.len());
        header.copy_from_slice(&self.header);
        body[..len].copy_from_slice(&rest.bytes[..len]);
        self.show(self.header.len() + len);
        len
    }

    /// Writes the frames of a packet that had to wait. With no ring they go nowhere: the members
    /// ask for another way, and are told what they missed.
    pub fn write_frames(&mut self, frames: &[u8], needs: RingNeeds) -> bool {
        let has_room = self.make_room(frames.len(), needs);
        if let Some(ring) = self.ring.as_mut().filter(|_| has_room) {
            ring.room()[..frames.len()].copy_from_slice(frames);
            self.show(frames.len());
        }
        !self.starved
    }
}
