//! One topic's latest messages, end to end in one buffer.

use std::collections::VecDeque;
use std::ops::Range;

/// What a message costs beside its bytes.
pub(super) const OVERHEAD: usize = size_of::<u64>();

/// Unused capacity, in bytes, that is not worth giving back.
const SLACK: usize = 4096;

#[derive(Debug)]
pub(super) struct TopicHistory {
    bytes: VecDeque<u8>,
    /// Where each message ends, as an offset into all the bytes that were ever pushed.
    ends: VecDeque<u64>,
    /// The offset at which the oldest message starts.
    base: u64,
    /// The sequence number of the oldest message.
    oldest: u64,
}

impl TopicHistory {
    pub fn starting_at(seq: u64) -> Self {
        Self { bytes: VecDeque::new(), ends: VecDeque::new(), base: 0, oldest: seq }
    }

    pub fn seqs(&self) -> Range<u64> {
        self.oldest..self.oldest + self.ends.len() as u64
    }

    /// Where in `bytes` a message starts. `seq` may be one past the newest message.
    fn start_of(&self, seq: u64) -> usize {
        let before = ((seq - self.oldest) as usize).checked_sub(1);
        before.map_or(0, |index| (self.ends[index] - self.base) as usize)
    }

    pub fn len_of(&self, seq: u64) -> usize {
        self.start_of(seq + 1) - self.start_of(seq)
    }

    /// The memory that these messages are counted as.
    pub fn cost(&self, seqs: Range<u64>) -> usize {
        let count = (seqs.end - seqs.start) as usize;
        self.start_of(seqs.end) - self.start_of(seqs.start) + count * OVERHEAD
    }

    /// Part of a message. It is copied to `scratch` if the buffer wraps inside it.
    pub fn read<'a>(&'a self, seq: u64, part: Range<usize>, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let (start, end) = (self.start_of(seq) + part.start, self.start_of(seq) + part.end);
        let (front, back) = self.bytes.as_slices();
        if end <= front.len() {
            return &front[start..end];
        }
        if start >= front.len() {
            return &back[start - front.len()..end - front.len()];
        }
        scratch.clear();
        scratch.extend_from_slice(&front[start..]);
        scratch.extend_from_slice(&back[..end - front.len()]);
        scratch
    }

    /// Returns false if the allocator has no room.
    pub fn try_push(&mut self, data: &[u8]) -> bool {
        let has_room = try_grow(&mut self.bytes, data.len()) && try_grow(&mut self.ends, 1);
        if has_room {
            self.bytes.extend(data);
            self.ends.push_back(self.base + self.bytes.len() as u64);
        }
        has_room
    }

    pub fn drop_below(&mut self, seq: u64) {
        let len = self.start_of(seq);
        self.bytes.drain(..len);
        self.ends.drain(..(seq - self.oldest) as usize);
        (self.base, self.oldest) = (self.base + len as u64, seq);
    }

    /// Gives back memory if most of the capacity is unused.
    pub fn shrink(&mut self) {
        shrink(&mut self.bytes);
        shrink(&mut self.ends);
    }
}

/// Grows by a quarter. A circular buffer touches all of its capacity in time, so doubling would
/// double the resident memory.
fn try_grow<T>(queue: &mut VecDeque<T>, more: usize) -> bool {
    queue.capacity() - queue.len() >= more
        || queue.try_reserve_exact(more.max(queue.len() / 4)).is_ok()
}

fn shrink<T>(queue: &mut VecDeque<T>) {
    if queue.capacity() > 4 * queue.len() + SLACK / size_of::<T>() {
        queue.shrink_to(queue.len() + queue.len() / 4);
    }
}
