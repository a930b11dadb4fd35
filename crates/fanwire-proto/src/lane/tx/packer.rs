//! Packs messages and frames into a lane's packets.

use super::retransmit_buffer::RetransmitBuffer;
use crate::base::ids::{LaneId, TopicId};
use crate::base::pool::Pool;
use crate::wire::{
    DATA_HEADER, Data, Fragment, Frame, Frames, Header, MAX_FRAGMENT_HEADER, MAX_RUN_HEADER,
    MAX_RUN_MESSAGE, Packet, copy_message, finish_run, prefix_len, put_prefix, start_run,
};

/// When less room than this is left in a packet, it is padded; more is filled with a fragment.
const WORTH_FILLING: usize = 96;

/// Up to this size, clearing room for a message costs less than it saves. Its length takes one byte.
const SHORT_MESSAGE: usize = 64;

/// The run may end soon, so no more room than this is cleared at once.
const MAX_PREPARED: usize = 2048;

/// What becomes of the room in a packet that the next message does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    /// It is filled or padded. Full packets all have one size, as segmentation offload needs.
    Uniform,
    /// It is left unused, so only a message that exceeds a whole packet is fragmented.
    WholeMessages,
}

/// The run at the end of an open packet, which its topic's next message can extend.
#[derive(Clone, Copy, Debug)]
struct OpenRun {
    topic: TopicId,
    next_seq: u64,
    count: u16,
    /// The offset of the run's frame.
    start: usize,
}

#[derive(Debug)]
pub(crate) struct Packer {
    header: Header,
    lane: LaneId,
    packing: Packing,
    /// The size of the open packet when it is full.
    size: usize,
    /// The size of the packets after it, which a narrow path may hold below `max_size`.
    target_size: usize,
    max_size: usize,
    /// The packet being filled; empty when there is none.
    open: Vec<u8>,
    /// How many bytes at the end of `open` are only room for the open run's next short messages.
    /// Writing into a slice spares them the call that appending makes.
    prepared: usize,
    run: Option<OpenRun>,
}

impl Packer {
    pub(super) fn new(header: Header, lane: LaneId, size: usize, packing: Packing) -> Self {
        let (target_size, max_size) = (size, size);
        Self {
            header,
            lane,
            packing,
            size,
            target_size,
            max_size,
            open: Vec::new(),
            prepared: 0,
            run: None,
        }
    }

    /// The size of new packets, before encryption.
    pub fn packet_size(&self) -> usize {
        self.target_size
    }

    /// Limits the size of the packets after the open one. `None` restores the full size.
    pub(super) fn limit_size(&mut self, limit: Option<usize>) {
        self.target_size = limit.map_or(self.max_size, |limit| limit.min(self.max_size));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The bytes in the open packet.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.open.len() - self.prepared
    }

    /// The most buffer space that a message of this length can add.
    pub fn footprint(&self, len: usize) -> usize {
        (len / (self.target_size - DATA_HEADER - MAX_FRAGMENT_HEADER) + 2) * self.target_size
    }

    /// Adds a short message to the open run, if it continues the run and room has been prepared.
    #[inline(always)]
    pub(super) fn write_in_prepared_room(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        let start = self.len();
        if let Some(run) = &mut self.run
            && (run.topic, run.next_seq) == (topic, seq)
            && data.len() <= SHORT_MESSAGE
            && let Some([prefix, room @ ..]) = self.open.get_mut(start..start + 1 + data.len())
        {
            *prefix = data.len() as u8;
            copy_message(room, data);
            (run.next_seq, run.count) = (seq + 1, run.count + 1);
            self.prepared -= 1 + data.len();
            return true;
        }
        false
    }

    /// Adds a message to the open run, if it continues the run and fits. After a short one, it
    /// prepares room for more.
    #[inline(never)]
    pub(super) fn write_in_run(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        let Some(packet) = self.extend_run(topic, seq, data.len()) else { return false };
        packet.extend_from_slice(data);
        if data.len() <= SHORT_MESSAGE {
            self.prepared = self.room().min(MAX_PREPARED);
            self.open.resize(self.open.len() + self.prepared, 0);
        }
        true
    }

    #[inline(always)]
    fn drop_prepared_room(&mut self) {
        self.open.truncate(self.len());
        self.prepared = 0;
    }

    /// Adds a message's length to the open run, if the message continues the run and fits. The
    /// caller then appends the message itself to the packet that is returned.
    #[inline(always)]
    pub(super) fn extend_run(
        &mut self,
        topic: TopicId,
        seq: u64,
        len: usize,
    ) -> Option<&mut Vec<u8>> {
        self.drop_prepared_room();
        let run = self.run.as_mut().filter(|run| run.topic == topic && run.next_seq == seq)?;
        if len > MAX_RUN_MESSAGE || self.open.len() + prefix_len(len) + len > self.size {
            return None;
        }
        run.next_seq += 1;
        run.count += 1;
        put_prefix(len, &mut self.open);
        Some(&mut self.open)
    }

    /// As `extend_run`, but starts a run, and a packet if one is needed. `None` means that the
    /// message must be sent in fragments.
    pub(super) fn start_run(
        &mut self,
        topic: TopicId,
        seq: u64,
        len: usize,
        buffer: &mut RetransmitBuffer,
        pool: &mut Pool,
    ) -> Option<&mut Vec<u8>> {
        let needed = MAX_RUN_HEADER + prefix_len(len) + len;
        let whole = self.packing == Packing::WholeMessages && needed <= self.size - DATA_HEADER;
        self.make_room(if whole { needed } else { needed.min(WORTH_FILLING) }, buffer, pool);
        if len > MAX_RUN_MESSAGE || needed > self.room() {
            return None;
        }
        self.run = Some(OpenRun { topic, next_seq: seq, count: 0, start: self.open.len() });
        let mut header = [0; MAX_RUN_HEADER];
        let header_len = start_run(topic, seq, &mut header);
        self.open.extend_from_slice(&header[..header_len]);
        self.extend_run(topic, seq, len)
    }

    /// The message that was appended last, whose length is `len`.
    pub(super) fn last_message(&self, len: usize) -> &[u8] {
        &self.open[self.open.len() - len..]
    }

    pub(super) fn last_message_mut(&mut self, len: usize) -> &mut [u8] {
        let start = self.open.len() - len;
        &mut self.open[start..]
    }

    /// Takes back the message that was appended last.
    pub(super) fn retract(&mut self, len: usize) {
        let Some(run) = &mut self.run else { return };
        run.next_seq -= 1;
        run.count -= 1;
        self.open.truncate(self.open.len() - prefix_len(len) - len);
        if run.count == 0 {
            self.open.truncate(run.start);
            self.run = None;
        }
    }

    /// Adds a message, or a part of one, in as many fragments as it takes.
    pub(super) fn push_fragments(
        &mut self,
        mut rest: Fragment<'_>,
        buffer: &mut RetransmitBuffer,
        pool: &mut Pool,
    ) {
        while !rest.bytes.is_empty() {
            self.make_room(WORTH_FILLING, buffer, pool);
            let len = rest.bytes.len().min(self.room() - MAX_FRAGMENT_HEADER);
            Frame::Fragment(Fragment { bytes: &rest.bytes[..len], ..rest }).encode(&mut self.open);
            (rest.offset, rest.bytes) = (rest.offset + len, &rest.bytes[len..]);
        }
    }

    /// Adds a frame, which must fit an empty packet.
    pub(super) fn push_frame(
        &mut self,
        frame: Frame<'_>,
        buffer: &mut RetransmitBuffer,
        pool: &mut Pool,
    ) {
        let mut encoded = Vec::new();
        frame.encode(&mut encoded);
        self.make_room(encoded.len(), buffer, pool);
        self.open.extend_from_slice(&encoded);
    }

    /// Moves the open packet to the buffer, however full it is.
    pub(super) fn close_packet(&mut self, buffer: &mut RetransmitBuffer) {
        self.close_run();
        if !self.open.is_empty() {
            buffer.push(std::mem::take(&mut self.open));
        }
    }

    fn room(&self) -> usize {
        self.size - self.open.len()
    }

    fn close_run(&mut self) {
        self.drop_prepared_room();
        if let Some(run) = self.run.take() {
            finish_run(&mut self.open[run.start..], run.count);
        }
    }

    /// Ends the open run, and ensures an open packet with `needed` bytes free.
    fn make_room(&mut self, needed: usize, buffer: &mut RetransmitBuffer, pool: &mut Pool) {
        self.close_run();
        if !self.open.is_empty() && self.room() < needed {
            if self.packing == Packing::Uniform {
                self.open.resize(self.size, 0);
            }
            self.close_packet(buffer);
        }
        if self.open.is_empty() {
            self.size = self.target_size.max(DATA_HEADER + needed);
            self.open = pool.take(self.size);
            buffer.stamp_open_packet();
            let empty = Data { lane: self.lane, number: buffer.end(), frames: Frames(&[]) };
            Packet::Data(empty).encode(self.header, &mut self.open);
        }
    }
}
