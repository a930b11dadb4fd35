//! The packets that a member keeps for the rest of its region.

use std::collections::VecDeque;

use crate::base::limits::MAX_RETAINED;
use crate::base::pool::Pool;

/// Each packet's number and frames, in order of number.
#[derive(Debug, Default)]
pub(super) struct PacketCache {
    packets: VecDeque<(u64, Vec<u8>)>,
}

impl PacketCache {
    /// Returns whether the packet was stored. The cache leaves half of the pool free for
    /// reordering, and drops its oldest packets to do so. `size` is the lane's packet size.
    pub fn insert(&mut self, number: u64, frames: &[u8], size: usize, pool: &mut Pool) -> bool {
        self.free_below(number.saturating_sub(MAX_RETAINED), pool);
        while pool.room() < pool.budget() / 2 + size {
            let Some((_, oldest)) = self.packets.pop_front() else { return false };
            pool.give(oldest);
        }
        let Err(index) = self.find(number) else { return false };
        let mut buffer = pool.take(size.max(frames.len()));
        buffer.extend_from_slice(frames);
        self.packets.insert(index, (number, buffer));
        true
    }

    /// A binary search, with a shortcut for a packet that arrives in order.
    fn find(&self, number: u64) -> Result<usize, usize> {
        match self.packets.back() {
            Some((last, _)) if *last >= number => {
                self.packets.binary_search_by_key(&number, |(number, _)| *number)
            }
            _ => Err(self.packets.len()),
        }
    }

    pub fn get(&self, number: u64) -> Option<&[u8]> {
        self.find(number).ok().map(|index| &self.packets[index].1[..])
    }

    pub fn free_below(&mut self, number: u64, pool: &mut Pool) {
        while self.packets.front().is_some_and(|(first, _)| *first < number)
            && let Some((_, buffer)) = self.packets.pop_front()
        {
            pool.give(buffer);
        }
    }

    pub fn bytes(&self) -> usize {
        self.packets.iter().map(|(_, frames)| frames.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_its_oldest_and_leaves_half_the_pool() {
        let (mut cache, mut pool) = (PacketCache::default(), Pool::new(1000));
        for number in [1, 0, 3, 2, 4, 5, 6] {
            assert!(cache.insert(number, &[number as u8], 100, &mut pool));
        }
        assert_eq!([1, 2, 6].map(|number| cache.get(number)), [None, Some(&[2][..]), Some(&[6])]);
        assert_eq!(pool.room(), 500);
        cache.free_below(u64::MAX, &mut pool);
        assert_eq!((pool.room(), cache.bytes()), (1000, 0));
    }
}
