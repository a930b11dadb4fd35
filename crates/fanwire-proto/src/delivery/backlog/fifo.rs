//! The events of one publisher that wait for one subscription's queue, in order.

use std::collections::VecDeque;

use crate::base::budget::{Budget, Charge, heap_size};
use crate::base::ids::TopicId;
use crate::delivery::sink::{Delivery, EndReason};
use crate::wire::Run;

/// Chunks grow to this size with the queue, so that a short backlog takes little memory.
const MAX_CHUNK: usize = 64 << 10;
const MIN_CHUNK: usize = 512;

/// An event without its bytes, which lie in a chunk behind its topic's name.
#[derive(Clone, Copy, Debug)]
enum Event {
    Start(u64),
    Run { topic: TopicId, seq: u64, count: u16 },
    Message(u64),
    Loss(u64, u64),
    End(EndReason),
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    event: Event,
    name_len: u32,
    data_len: u32,
}

impl Entry {
    fn len(self) -> usize {
        self.name_len as usize + self.data_len as usize
    }

    /// An entry counts twice, as the deque that holds it may be half empty.
    fn cost(self) -> usize {
        self.len() + 2 * size_of::<Self>()
    }
}

#[derive(Debug)]
pub(super) struct EventFifo {
    entries: VecDeque<Entry>,
    chunks: VecDeque<Vec<u8>>,
    /// The bytes of the first chunk that have been read.
    offset: usize,
    /// A chunk that has been read, and is kept so that a steady flow allocates nothing.
    spare: Vec<u8>,
    /// What the events count against `backlog`.
    bytes: usize,
    charge: Charge,
}

impl EventFifo {
    pub fn new(budget: &Budget) -> Self {
        let (entries, chunks, spare) = Default::default();
        Self { entries, chunks, offset: 0, spare, bytes: 0, charge: budget.empty_charge() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns false if the budget or the allocator has no room.
    pub fn push(&mut self, name: &str, delivery: Delivery<'_>) -> bool {
        let (event, data): (_, &[u8]) = match delivery {
            Delivery::Start { seq } => (Event::Start(seq), &[]),
            Delivery::Run(Run { topic, seq, count, bytes }) => {
                (Event::Run { topic, seq, count }, bytes)
            }
            Delivery::Message { seq, data, .. } => (Event::Message(seq), data),
            Delivery::Loss { first, last } => (Event::Loss(first, last), &[]),
            Delivery::End(reason) => (Event::End(reason), &[]),
        };
        let entry = Entry { event, name_len: name.len() as u32, data_len: data.len() as u32 };
        let has_room = self.entries.try_reserve(1).is_ok() && self.make_room(entry.len());
        let Some(chunk) = self.chunks.back_mut().filter(|_| has_room) else { return false };
        chunk.extend_from_slice(name.as_bytes());
        chunk.extend_from_slice(data);
        self.entries.push_back(entry);
        self.bytes += entry.cost();
        self.charge.set(self.charge.bytes() + entry.cost() - entry.len());
        true
    }

    fn make_room(&mut self, len: usize) -> bool {
        if self.chunks.back().is_some_and(|last| last.capacity() - last.len() >= len) {
            return true;
        }
        // A long event has a chunk of its own size, so little of any chunk is left unused.
        let size =
            if len > MAX_CHUNK / 8 { len } else { self.bytes.clamp(MIN_CHUNK, MAX_CHUNK).max(len) };
        let mut chunk = if self.spare.capacity() == size {
            std::mem::take(&mut self.spare)
        } else {
            Vec::new()
        };
        let has_room = chunk.try_reserve_exact(size).is_ok()
            && self.charge.try_set(self.charge.bytes() + heap_size(chunk.capacity()));
        self.chunks.extend(has_room.then_some(chunk));
        has_room
    }

    /// The oldest event, with its topic's name.
    pub fn front(&self) -> Option<(&str, Delivery<'_>)> {
        let (entry, chunk) = (self.entries.front()?, self.chunks.front()?);
        let (name, data) = chunk[self.offset..][..entry.len()].split_at(entry.name_len as usize);
        let delivery = match entry.event {
            Event::Start(seq) => Delivery::Start { seq },
            Event::Run { topic, seq, count } => {
                Delivery::Run(Run { topic, seq, count, bytes: data })
            }
            Event::Message(seq) => Delivery::Message { seq, data, buffer: None },
            Event::Loss(first, last) => Delivery::Loss { first, last },
            Event::End(reason) => Delivery::End(reason),
        };
        Some((str::from_utf8(name).ok()?, delivery))
    }

    /// Drops the oldest event, and returns what it counted as.
    pub fn pop(&mut self) -> usize {
        let Some(entry) = self.entries.pop_front() else { return 0 };
        let mut freed = entry.cost() - entry.len();
        (self.offset, self.bytes) = (self.offset + entry.len(), self.bytes - entry.cost());
        if self.chunks.front().is_some_and(|chunk| chunk.len() == self.offset)
            && let Some(mut chunk) = self.chunks.pop_front()
        {
            (self.offset, freed) = (0, freed + heap_size(chunk.capacity()));
            if chunk.capacity() == MAX_CHUNK {
                chunk.clear();
                self.spare = chunk;
            }
        }
        self.charge.set(self.charge.bytes() - freed);
        entry.cost()
    }
}
