//! Packs messages and frames into a lane's packets.

use super::retransmit_buffer::RetransmitBuffer;
use crate::base::ids::{LaneId, TopicId};
use crate::base::pool::Pool;
use crate::wire::{
    DATA_HEADER, Data, Fragment, Frame, Frames, Header, MAX_FRAGMENT_HEADER, MAX_RUN_HEADER,
    MAX_RUN_MESSAGE, Packet, finish_run, prefix_len, put_prefix, start_run,
};

/// Less room than this is padded away; more is filled with a fragment. Either way full packets
/// are all one size, as segmentation offload needs.
const WORTH_FILLING: usize = 96;

/// The run at the end of an open packet or record, which the topic's next message can extend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenRun {
    pub topic: TopicId,
    pub next: u64,
    pub count: u16,
    pub start: usize,
}

#[derive(Debug)]
pub(crate) struct Packer {
    header: Header,
    lane: LaneId,
    /// The size of the open packet, that of the next, and the most that any may have.
    size: usize,
    target_size: usize,
    max_size: usize,
    /// Packets are filled to one size. Those for a ring are not, and split no message that fits one.
    uniform: bool,
    /// The packet being filled; empty when there is none.
    open: Vec<u8>,
    run: Option<OpenRun>,
}

/// Where a packer gets buffers and leaves packets.
pub(crate) struct Store<'a> {
    pub window: &'a mut RetransmitBuffer,
    pub pool: &'a mut Pool,
}

impl Packer {
    pub fn new(header: Header, lane: LaneId, size: usize, uniform: bool) -> Self {
        let (target_size, max_size) = (size, size);
        Self { header, lane, size, target_size, max_size, uniform, open: Vec::new(), run: None }
    }

    pub fn target_size(&self) -> usize {
        self.target_size
    }

    /// Sets the size of the packets after the open one. `None` is the full size.
    pub fn limit_size(&mut self, limit: Option<usize>) {
        self.target_size = limit.map_or(self.max_size, |limit| limit.min(self.max_size));
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The bytes in the open packet.
    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// The most buffer space that a message of this length can add.
    pub fn footprint(&self, len: usize) -> usize {
        (len / (self.target_size - DATA_HEADER - MAX_FRAGMENT_HEADER) + 2) * self.target_size
    }

    /// Adds a message's length to the open run, if it belongs there and fits. The caller then
    /// appends the message itself to the buffer.
    #[inline]
    pub fn extend_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut Vec<u8>> {
        let run = self.run.as_mut().filter(|run| run.topic == topic && run.next == seq)?;
        if len > MAX_RUN_MESSAGE || self.open.len() + prefix_len(len) + len > self.size {
            return None;
        }
        run.next += 1;
        run.count += 1;
        put_prefix(len, &mut self.open);
        Some(&mut self.open)
    }

    /// As `extend_run`, but starts a run, and a packet, as needed. `None` means that the message
    /// is better sent in fragments.
    pub fn start_run(
        &mut self,
        topic: TopicId,
        seq: u64,
        len: usize,
        store: &mut Store<'_>,
    ) -> Option<&mut Vec<u8>> {
        let needed = MAX_RUN_HEADER + prefix_len(len) + len;
        let whole = !self.uniform && needed <= self.size - DATA_HEADER;
        self.make_room(if whole { needed } else { needed.min(WORTH_FILLING) }, store);
        if len > MAX_RUN_MESSAGE || needed > self.room() {
            return None;
        }
        self.run = Some(OpenRun { topic, next: seq, count: 0, start: self.open.len() });
        start_run(topic, seq, &mut self.open);
        self.extend_run(topic, seq, len)
    }

    /// The message that was appended last.
    pub fn last_message(&self, len: usize) -> &[u8] {
        &self.open[self.open.len() - len..]
    }

    pub fn last_message_mut(&mut self, len: usize) -> &mut [u8] {
        let start = self.open.len() - len;
        &mut self.open[start..]
    }

    /// Takes back the message that was appended last.
    pub fn retract(&mut self, len: usize) {
        let Some(run) = &mut self.run else { return };
        run.next -= 1;
        run.count -= 1;
        self.open.truncate(self.open.len() - prefix_len(len) - len);
        if run.count == 0 {
            self.open.truncate(run.start);
            self.run = None;
        }
    }

    /// Adds the rest of a message.
    pub fn push_fragments(&mut self, mut rest: Fragment<'_>, store: &mut Store<'_>) {
        while !rest.bytes.is_empty() {
            self.make_room(WORTH_FILLING, store);
            let len = rest.bytes.len().min(self.room() - MAX_FRAGMENT_HEADER);
            Frame::Fragment(Fragment { bytes: &rest.bytes[..len], ..rest }).encode(&mut self.open);
            (rest.offset, rest.bytes) = (rest.offset + len, &rest.bytes[len..]);
        }
    }

    /// Adds an encoded frame, which must fit an empty packet.
    pub fn push_frame(&mut self, frame: &[u8], store: &mut Store<'_>) {
        self.make_room(frame.len(), store);
        self.open.extend_from_slice(frame);
    }

    /// Numbers the open packet as it is.
    pub fn seal(&mut self, window: &mut RetransmitBuffer) {
        self.close_run();
        if !self.open.is_empty() {
            window.push(std::mem::take(&mut self.open));
        }
    }

    fn room(&self) -> usize {
        self.size - self.open.len()
    }

    fn close_run(&mut self) {
        if let Some(run) = self.run.take() {
            finish_run(&mut self.open[run.start..], run.count);
        }
    }

    fn make_room(&mut self, needed: usize, store: &mut Store<'_>) {
        self.close_run();
        if !self.open.is_empty() && self.room() < needed {
            if self.uniform {
                self.open.resize(self.size, 0);
            }
            self.seal(store.window);
        }
        if self.open.is_empty() {
            self.size = self.target_size.max(DATA_HEADER + needed);
            self.open = store.pool.take(self.size);
            store.window.decrypt_packet();
            let empty = Data { lane: self.lane, number: store.window.end(), frames: Frames(&[]) };
            Packet::Data(empty).encode(self.header, &mut self.open);
        }
    }
}
