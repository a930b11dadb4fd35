//! The packets of a lane that have arrived and are waiting to be read.

use std::collections::VecDeque;

use crate::base::pool::Pool;
use crate::base::time::Time;

/// A packet's frames, and when it arrived.
type ReorderSlot = Option<(Vec<u8>, Time)>;

/// The slot tables of all lanes together may be as large as the pool's budget, or as this.
const MIN_TABLE_BUDGET: usize = 8 << 20;

#[derive(Debug)]
pub(super) struct ReorderBuffer {
    /// The number of the next packet to be read, which has the first slot.
    next: u64,
    slots: VecDeque<ReorderSlot>,
}

impl ReorderBuffer {
    pub fn new(first: u64) -> Self {
        Self { next: first, slots: VecDeque::new() }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    /// Whether the table may grow to hold a packet. However short, a packet far ahead takes a slot
    /// for each packet before it.
    pub fn has_slot(&self, number: u64, pool: &Pool) -> bool {
        number - self.next < self.slots.capacity().max(64) as u64
            || pool.tables < pool.budget().max(MIN_TABLE_BUDGET)
    }

    fn table_size(&self) -> usize {
        self.slots.capacity() * size_of::<ReorderSlot>()
    }

    /// `size` is the lane's packet size, so that any buffer of the pool fits any packet.
    pub fn store(&mut self, now: Time, number: u64, frames: &[u8], size: usize, pool: &mut Pool) {
        let index = (number - self.next) as usize;
        if index >= self.slots.len() {
            pool.tables -= self.table_size();
            self.slots.resize(index + 1, None);
            pool.tables += self.table_size();
        }
        let mut buffer = pool.take(size.max(frames.len()));
        buffer.extend_from_slice(frames);
        self.slots[index] = Some((buffer, now));
    }

    #[inline]
    pub fn get(&self, number: u64) -> Option<(&[u8], Time)> {
        let (frames, arrived) = self.slots.get((number - self.next) as usize)?.as_ref()?;
        Some((frames, *arrived))
    }

    /// Moves past the next packet, whether or not it was stored.
    #[inline]
    pub fn advance(&mut self, pool: &mut Pool) {
        self.next += 1;
        if let Some(Some((buffer, _))) = self.slots.pop_front() {
            pool.give(buffer);
        }
    }

    /// Moves on to `number` if nothing at all is stored.
    pub fn skip_if_empty(&mut self, number: u64) {
        if self.slots.is_empty() {
            self.next = self.next.max(number);
        }
    }

    pub fn discard(self, pool: &mut Pool) {
        pool.tables -= self.table_size();
        self.slots.into_iter().flatten().for_each(|(buffer, _)| pool.give(buffer));
    }
}
