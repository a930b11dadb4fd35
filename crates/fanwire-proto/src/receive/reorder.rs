//! The packets of a lane that have arrived and are waiting to be read.

use std::collections::VecDeque;

use crate::pool::Pool;

#[derive(Debug)]
pub(super) struct Reorder {
    /// The packet that is read next, which has the first slot.
    next: u64,
    slots: VecDeque<Option<Vec<u8>>>,
}

impl Reorder {
    pub fn new(first: u64) -> Self {
        Self { next: first, slots: VecDeque::new() }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// `size` is the lane's packet size, so that any buffer of the pool fits any packet.
    pub fn store(&mut self, number: u64, frames: &[u8], size: usize, pool: &mut Pool) {
        let index = (number - self.next) as usize;
        if index >= self.slots.len() {
            self.slots.resize(index + 1, None);
        }
        let mut buffer = pool.take(size.max(frames.len()));
        buffer.extend_from_slice(frames);
        self.slots[index] = Some(buffer);
    }

    pub fn head(&self) -> Option<&[u8]> {
        self.slots.front()?.as_deref()
    }

    /// Moves past the next packet, whether or not it was stored.
    #[inline]
    pub fn advance(&mut self, pool: &mut Pool) {
        self.next += 1;
        if let Some(Some(buffer)) = self.slots.pop_front() {
            pool.give(buffer);
        }
    }

    pub fn discard(self, pool: &mut Pool) {
        self.slots.into_iter().flatten().for_each(|buffer| pool.give(buffer));
    }
}
