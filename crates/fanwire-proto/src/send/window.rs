//! A lane's numbered packets: those that wait to be sent, and those kept for repair.

use std::collections::VecDeque;

use super::repair::Demand;
use crate::pool::Pool;

#[derive(Debug)]
pub(super) struct Stored {
    pub bytes: Vec<u8>,
    pub demand: Demand,
}

#[derive(Debug, Default)]
pub(super) struct Window {
    packets: VecDeque<Stored>,
    low: u64,
    /// Every packet below this has been sent once.
    pub sent: u64,
}

impl Window {
    /// The oldest packet held.
    pub fn low(&self) -> u64 {
        self.low
    }

    /// The number that the next packet will have.
    pub fn end(&self) -> u64 {
        self.low + self.packets.len() as u64
    }

    pub fn unsent(&self) -> u64 {
        self.end() - self.sent
    }

    pub fn push(&mut self, bytes: Vec<u8>) {
        self.packets.push_back(Stored { bytes, demand: Demand::default() });
    }

    pub fn drop_below(&mut self, floor: u64, pool: &mut Pool) {
        while self.low < floor
            && let Some(stored) = self.packets.pop_front()
        {
            pool.give(stored.bytes);
            self.low += 1;
        }
    }
}

impl std::ops::Index<u64> for Window {
    type Output = Stored;

    fn index(&self, number: u64) -> &Stored {
        &self.packets[(number - self.low) as usize]
    }
}

impl std::ops::IndexMut<u64> for Window {
    fn index_mut(&mut self, number: u64) -> &mut Stored {
        &mut self.packets[(number - self.low) as usize]
    }
}
