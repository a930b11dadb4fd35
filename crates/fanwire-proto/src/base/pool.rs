//! Buffers for packets and for large messages, allocated when needed and used again.

use super::limits::MAX_MESSAGE;
use super::time::Time;

#[derive(Debug)]
pub(crate) struct Pool {
    /// Last in, first out, so that the buffers in use stay in the processor's cache.
    free: Vec<Vec<u8>>,
    free_large: Vec<Vec<u8>>,
    /// The capacity of the buffers in `free`, and in `free_large`.
    spare: usize,
    spare_large: usize,
    /// The most bytes for packets, when the node holds nothing else.
    budget: usize,
    /// What the rest of the node leaves for this pool at present.
    available: usize,
    used: usize,
    /// Set aside for large messages that are being reassembled.
    reserved: usize,
    /// When a large message last grew, or was offered to a queue.
    pub last_reassembly: Time,
    /// Taken by the lanes' tables of waiting packets.
    pub tables: usize,
    taken_since_reclaim: bool,
    large_since_reclaim: bool,
}

impl Pool {
    /// What an idle node keeps, so that a trickle of messages allocates nothing.
    const KEPT_WHEN_IDLE: usize = 64;

    pub fn new(budget: usize) -> Self {
        Self {
            free: Vec::new(),
            free_large: Vec::new(),
            spare: 0,
            spare_large: 0,
            budget,
            available: usize::MAX,
            used: 0,
            reserved: 0,
            last_reassembly: Time::ZERO,
            tables: 0,
            taken_since_reclaim: false,
            large_since_reclaim: false,
        }
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    /// The bytes that are in use.
    #[inline]
    pub fn held(&self) -> usize {
        self.used + self.reserved + self.tables
    }

    /// The bytes of the buffers that wait to be used again.
    #[inline]
    pub fn spare(&self) -> usize {
        self.spare + self.spare_large
    }

    #[inline]
    pub fn set_available(&mut self, bytes: usize) {
        self.available = bytes;
    }

    /// What the pool may always use, so that lanes keep moving while the node is full.
    #[inline]
    fn floor(&self) -> usize {
        self.budget / 8
    }

    /// The most bytes for packets at present.
    #[inline]
    pub fn limit(&self) -> usize {
        self.available.saturating_sub(self.reserved + self.tables).clamp(self.floor(), self.budget)
    }

    pub fn room(&self) -> usize {
        self.limit().saturating_sub(self.used)
    }

    /// A pool that is nearly empty has room for the largest message, whatever else the node holds.
    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.used + bytes <= if self.used < self.floor() { self.budget } else { self.limit() }
    }

    /// An empty buffer that holds `size` bytes. The caller asks `has_room` where it can refuse.
    pub fn take(&mut self, size: usize) -> Vec<u8> {
        let mut buffer = self.free.pop().unwrap_or_default();
        self.spare -= buffer.capacity();
        buffer.reserve_exact(size);
        self.used += buffer.capacity();
        self.taken_since_reclaim = true;
        buffer
    }

    pub fn give(&mut self, mut buffer: Vec<u8>) {
        self.used = self.used.saturating_sub(buffer.capacity());
        self.spare += buffer.capacity();
        buffer.clear();
        self.free.push(buffer);
    }

    /// Moves the content of a buffer that is far from full into one of its own size. Returns
    /// whether it did.
    pub fn shrink(&mut self, buffer: &mut Vec<u8>) -> bool {
        let is_sparse = buffer.len() < buffer.capacity() / 8 * 7;
        if is_sparse {
            let large = std::mem::replace(buffer, buffer.clone());
            self.used += buffer.capacity();
            self.give(large);
        }
        is_sparse
    }

    /// Allocates buffers of `size` bytes in advance, so that taking `bytes` of them cannot fail.
    /// Returns false if the allocator refuses.
    pub fn try_preallocate(&mut self, bytes: usize, size: usize) -> bool {
        while self.spare < bytes {
            let mut buffer = Vec::new();
            if self.free.try_reserve(1).and_then(|()| buffer.try_reserve_exact(size)).is_err() {
                self.free_spare();
                return false;
            }
            self.spare += buffer.capacity();
            self.free.push(buffer);
        }
        true
    }

    /// Whether a large message can be reassembled at once. A single one always can.
    pub fn can_reserve(&self, bytes: usize) -> bool {
        self.reserved == 0 || self.used + self.reserved + bytes <= self.budget.min(self.available)
    }

    /// Whether a large message that has waited can be reassembled: in the memory that the node has
    /// left, or with all large messages together within the limit for one.
    pub fn can_reserve_after_waiting(&self, bytes: usize) -> bool {
        self.reserved + bytes <= self.available.saturating_sub(self.used).max(MAX_MESSAGE)
    }

    /// Sets bytes aside for a large message. Returns an empty buffer, and what to `release`.
    pub fn reserve(&mut self, bytes: usize) -> (Vec<u8>, usize) {
        let fitting = self.free_large.iter().position(|buffer| buffer.capacity() / 4 <= bytes);
        let buffer = fitting.map(|index| self.free_large.swap_remove(index)).unwrap_or_default();
        let reserved = bytes.max(buffer.capacity());
        self.spare_large -= buffer.capacity();
        self.reserved += reserved;
        self.large_since_reclaim = true;
        (buffer, reserved)
    }

    pub fn release(&mut self, mut buffer: Vec<u8>, reserved: usize) {
        self.reserved -= reserved;
        self.spare_large += buffer.capacity();
        buffer.clear();
        self.free_large.push(buffer);
    }

    /// Frees all spare buffers but a few.
    #[cold]
    pub fn free_spare(&mut self) {
        self.free_spare_large();
        self.free_spare_packets();
    }

    fn free_spare_large(&mut self) {
        (self.free_large, self.spare_large) = (Vec::new(), 0);
    }

    fn free_spare_packets(&mut self) {
        self.free.truncate(Self::KEPT_WHEN_IDLE);
        self.free.shrink_to(2 * Self::KEPT_WHEN_IDLE);
        self.spare = self.free.iter().map(Vec::capacity).sum();
    }

    /// Frees the spare buffers if none was needed since the last call. Returns whether it did.
    pub fn reclaim(&mut self) -> bool {
        if !std::mem::take(&mut self.large_since_reclaim) {
            self.free_spare_large();
        }
        let idle = !std::mem::take(&mut self.taken_since_reclaim);
        if idle {
            self.free_spare_packets();
        }
        idle
    }
}
