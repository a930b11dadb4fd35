//! Who may touch which of a ring's buffers, apart from the memory itself so that loom can check it.
//!
//! A large message is written once into a *buffer*, in an area behind the ring's chunks, and a small
//! record says where it lies. Each buffer has a *slot*, whose word in the ring names the record that
//! the buffer belongs to. A reader pins the slot and then checks that word. The writer clears the
//! word and then reuses the buffer only if nobody pins it.

use std::ops::Range;

use super::layout::SharedWords;
use super::write_cursor::ReaderNeeds;

pub(super) const SLOTS: usize = 64;

/// Buffers begin on a cache line, which is aligned enough for any array.
const ALIGN_WORDS: usize = 8;

/// The writer waits once the reader that sets the pace has this many buffers to read.
const MAX_UNREAD: usize = SLOTS / 2;

/// Where the words of the slots lie.
#[derive(Clone, Copy, Debug)]
pub(super) struct SlotLayout {
    /// In the ring: the number of the slot's record plus one, or 0.
    pub owners: usize,
    /// In a reader's page: how many views of the slot's buffer that reader has.
    pub pins: usize,
}

impl SlotLayout {
    /// Pins a slot, if its buffer still holds the message of `record`.
    pub fn pin<W: SharedWords>(self, slot: usize, record: u64, ring: &W, page: &W) -> bool {
        self.pin_again(slot, page);
        W::fence();
        let is_current = ring.load(self.owners + slot) == record + 1;
        if !is_current {
            self.unpin(slot, page);
        }
        is_current
    }

    pub fn pin_again(self, slot: usize, page: &impl SharedWords) {
        page.add(self.pins + slot, 1);
    }

    pub fn unpin(self, slot: usize, page: &impl SharedWords) {
        page.add(self.pins + slot, u64::MAX);
    }

    pub fn pins_any(self, page: &impl SharedWords) -> bool {
        (0..SLOTS).any(|slot| page.load(self.pins + slot) != 0)
    }
}

/// In words.
#[derive(Clone, Debug)]
pub(super) struct PoolLimits {
    pub area: Range<usize>,
    /// The most that is kept for readers that are promised nothing.
    pub unpromised: usize,
    /// How far the writer may run ahead of [`ReaderNeeds::paced`].
    pub window: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Buffer {
    pub slot: usize,
    pub words: Range<usize>,
    /// The record through which readers can still get at the buffer.
    record: Option<u64>,
}

#[derive(Debug)]
pub(super) struct BufferPool {
    layout: SlotLayout,
    limits: PoolLimits,
    /// The buffers that cannot be reused yet, in order of address.
    taken: Vec<Buffer>,
}

impl BufferPool {
    pub fn new(layout: SlotLayout, limits: PoolLimits) -> Self {
        Self { layout, limits, taken: Vec::new() }
    }

    fn of_records(&self, records: Range<u64>) -> impl Iterator<Item = &Buffer> {
        self.taken.iter().filter(move |it| it.record.is_some_and(|it| records.contains(&it)))
    }

    /// The size of the buffers of the records from this one on.
    pub fn words_from(&self, record: u64) -> usize {
        self.of_records(record..u64::MAX).map(|buffer| buffer.words.len()).sum()
    }

    /// Whether the writer is as far ahead as it may be. It can always write one buffer while another
    /// is being read.
    pub fn is_full(&self, paced: u64) -> bool {
        let unread = self.of_records(paced..u64::MAX).count();
        unread >= MAX_UNREAD || (unread > 1 && self.words_from(paced) >= self.limits.window)
    }

    /// Finds room for a buffer, as low as it can, where the pages are likeliest to be in a cache.
    /// `is_lent` says whether the application still has a slot's buffer.
    pub fn take<'a, W: SharedWords + 'a>(
        &mut self,
        words: usize,
        needs: ReaderNeeds,
        ring: &W,
        pages: impl Iterator<Item = &'a W> + Clone,
        is_lent: impl Fn(usize) -> bool,
    ) -> Option<Buffer> {
        if words > self.limits.area.len() / 2 {
            return None;
        }
        self.withdraw_below(needs.stable, ring);
        while self.of_records(0..needs.promised).count() > 1
            && self.words_from(0) - self.words_from(needs.promised) > self.limits.unpromised
        {
            self.withdraw_oldest(needs.promised, ring);
        }
        loop {
            // A reader pins and then checks the slot's record; here the order is the reverse.
            W::fence();
            let is_pinned = |slot| pages.clone().any(|it| it.load(self.layout.pins + slot) != 0);
            self.taken.retain(|it| it.record.is_some() || is_lent(it.slot) || is_pinned(it.slot));
            if let Some((index, buffer)) = self.first_fit(words) {
                self.taken.insert(index, buffer.clone());
                return Some(buffer);
            }
            self.withdraw_oldest(needs.promised, ring)?;
        }
    }

    /// A free slot with free words, and its index in `taken`.
    fn first_fit(&self, words: usize) -> Option<(usize, Buffer)> {
        let used = self.taken.iter().fold(0_u64, |used, buffer| used | 1 << buffer.slot);
        let slot = Some(used.trailing_ones() as usize).filter(|&slot| slot < SLOTS)?;
        let Range { start, end } = self.limits.area;
        let after_each = self.taken.iter().map(|it| it.words.end.next_multiple_of(ALIGN_WORDS));
        let before_each = self.taken.iter().map(|it| it.words.start);
        let mut gaps = [start].into_iter().chain(after_each).zip(before_each.chain([end])).zip(0..);
        let ((start, _), index) = gaps.find(|((start, end), _)| start + words <= *end)?;
        Some((index, Buffer { slot, words: start..start + words, record: None }))
    }

    fn withdraw_oldest(&mut self, promised: u64, ring: &impl SharedWords) -> Option<()> {
        let oldest = self.of_records(0..promised).filter_map(|buffer| buffer.record).min()?;
        self.withdraw_below(oldest + 1, ring);
        Some(())
    }

    fn withdraw_below(&mut self, end: u64, ring: &impl SharedWords) {
        for buffer in &mut self.taken {
            if buffer.record.take_if(|record| *record < end).is_some() {
                ring.store(self.layout.owners + buffer.slot, 0);
            }
        }
    }

    /// The buffer with exactly these words, if no record has it.
    pub fn unpublished(&self, words: Range<usize>) -> Option<Buffer> {
        self.taken.iter().find(|it| it.words == words && it.record.is_none()).cloned()
    }

    /// Lets readers get at a buffer that has been written.
    pub fn publish(&mut self, slot: usize, record: u64, ring: &impl SharedWords) {
        self.taken.iter_mut().filter(|it| it.slot == slot).for_each(|it| it.record = Some(record));
        ring.store(self.layout.owners + slot, record + 1);
    }
}
