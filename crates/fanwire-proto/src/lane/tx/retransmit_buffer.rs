//! A lane's numbered packets: those that wait to be sent, and those kept for repair.

use std::collections::VecDeque;
use std::ops::Range;

use super::nak_state::NakState;
use crate::base::pool::Pool;
use crate::base::time::Time;

#[derive(Debug)]
pub(crate) struct Stored {
    pub bytes: Vec<u8>,
    pub demand: NakState,
    /// About when its first message was published.
    pub since: Time,
}

#[derive(Debug, Default)]
pub(crate) struct RetransmitBuffer {
    packets: VecDeque<Stored>,
    low: u64,
    /// Every packet below this has been sent once.
    pub sent: u64,
    /// Publishing reads no clock, so packets are dated by the node's last turn. `None` if nothing
    /// was waiting then.
    clock: Option<Time>,
    /// The date of the packet that is being filled.
    opened: Time,
    /// What sealing adds to each packet on its way out.
    pub overhead: u64,
}

impl RetransmitBuffer {
    pub fn new(first: u64, overhead: usize) -> Self {
        Self { low: first, sent: first, overhead: overhead as u64, ..Self::default() }
    }

    /// The bytes of a packet on the wire, which is what limits and counters count.
    #[inline]
    pub fn size(&self, number: u64) -> u64 {
        self[number].bytes.len() as u64 + self.overhead
    }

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

    /// Makes room for more packets, and returns false if the allocator refuses.
    pub fn try_reserve(&mut self, packets: usize) -> bool {
        self.packets.try_reserve(packets).is_ok()
    }

    pub fn push(&mut self, bytes: Vec<u8>) {
        self.packets.push_back(Stored { bytes, demand: NakState::default(), since: self.opened });
    }

    /// Gives the next number to something that has left without being held. Nothing may be held.
    #[inline]
    pub fn pass(&mut self) {
        debug_assert!(self.packets.is_empty());
        (self.low, self.sent) = (self.low + 1, self.sent + 1);
    }

    pub fn decrypt_packet(&mut self) {
        self.opened = self.clock.unwrap_or_default();
    }

    pub fn is_dated(&self) -> bool {
        self.clock.is_some()
    }

    /// Tells the time to a window that has something waiting.
    #[inline]
    pub fn date(&mut self, now: Time) {
        if self.clock.replace(now).is_none() {
            self.opened = now;
            (self.sent..self.end()).for_each(|number| self[number].since = now);
        }
    }

    pub fn stop_dating(&mut self) {
        self.clock = None;
    }

    /// The date of the oldest thing that waits, in the open packet if not here.
    #[inline]
    pub fn waiting_since(&self) -> Time {
        if self.unsent() > 0 { self[self.sent].since } else { self.opened }
    }

    /// The packets of `range` that start within `bytes`.
    #[inline]
    pub fn within(&self, range: Range<u64>, bytes: u64) -> Range<u64> {
        let mut left = bytes;
        let count = range.clone().take_while(|&number| {
            let before = left;
            left = left.saturating_sub(self.size(number));
            before > 0
        });
        range.start..range.start + count.count() as u64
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

impl std::ops::Index<u64> for RetransmitBuffer {
    type Output = Stored;

    fn index(&self, number: u64) -> &Stored {
        &self.packets[(number - self.low) as usize]
    }
}

impl std::ops::IndexMut<u64> for RetransmitBuffer {
    fn index_mut(&mut self, number: u64) -> &mut Stored {
        &mut self.packets[(number - self.low) as usize]
    }
}
