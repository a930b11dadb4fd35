//! Where a reader is in a ring, and how it finds and pins its next chunk.

use std::ops::Range;

use super::layout::{
    CHUNK_END, NEWEST_CHUNK, NOT_YET, OLDEST_CHUNK, PLACE_BITS, RingLayout, SharedWords,
};
use super::page::Pin;

/// Records are numbered below this, as packets are, so that no sum of two numbers overflows.
const NUMBER_LIMIT: u64 = 1 << 62;

/// The next record of one cursor, from which the reader's other cursor can go on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bookmark {
    chunk: u64,
    /// The record's header, or 0 if the cursor has not found it yet.
    at: usize,
    record: u64,
}

#[derive(Clone, Debug)]
pub(super) struct RecordSpan {
    pub number: u64,
    pub words: Range<usize>,
    pub len: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ReadState {
    /// The reader has yet to find and pin its chunk.
    Outside,
    Inside,
    /// The ring is corrupt, and is not read again.
    Broken,
}

#[derive(Debug)]
pub(super) struct ReadCursor {
    layout: RingLayout,
    pub pin: Pin,
    state: ReadState,
    chunk: u64,
    /// The next record's header, its number, and the end of its chunk.
    at: usize,
    number: u64,
    end: usize,
    /// The header after the record that was last given.
    after: usize,
    /// Records below this are passed over.
    owed: u64,
}

impl ReadCursor {
    /// The chunks that one call may try before it returns.
    const TRIES: usize = 8;

    pub fn new(layout: RingLayout, chunk: u64, owed: u64) -> Self {
        let (pin, state) = (Pin::First, ReadState::Outside);
        Self { layout, pin, state, chunk, at: 0, number: 0, end: 0, after: 0, owed }
    }

    /// The reader's second cursor, at the same record.
    pub fn second(&self) -> Self {
        Self { pin: Pin::Second, ..Self::new(self.layout, self.chunk, self.owed) }
    }

    #[inline(always)]
    pub fn bookmark(&self) -> Bookmark {
        let is_found = self.state == ReadState::Inside && self.number == self.owed;
        Bookmark { chunk: self.chunk, at: if is_found { self.at } else { 0 }, record: self.owed }
    }

    /// Goes on from where the other cursor is. If the writer has taken that chunk back, this cursor
    /// is overrun.
    #[inline]
    pub fn seek<W: SharedWords>(&mut self, to: Bookmark, ring: &W, page: &W) {
        let is_there = self.state == ReadState::Inside && self.chunk == to.chunk;
        (self.chunk, self.owed, self.after) = (to.chunk, to.record, 0);
        if (is_there || (self.state != ReadState::Broken && self.enter(ring, page)))
            && (self.at..self.end).contains(&to.at)
        {
            (self.at, self.number) = (to.at, to.record);
        }
    }

    #[inline(always)]
    pub fn peek<W: SharedWords>(&mut self, ring: &W, page: &W) -> Option<RecordSpan> {
        loop {
            if self.state != ReadState::Inside && !self.find_chunk(ring, page) {
                return None;
            }
            let len = match ring.load(self.at) {
                NOT_YET => return None,
                CHUNK_END => {
                    (self.state, self.chunk) = (ReadState::Outside, self.chunk + 1);
                    continue;
                }
                header => header - 1,
            };
            let len = len.min(u32::MAX.into()) as usize;
            let after = self.at + self.layout.stride(len);
            if after >= self.end {
                self.state = ReadState::Broken;
                return None;
            }
            self.after = after;
            if self.number >= self.owed {
                return Some(RecordSpan { number: self.number, words: self.at + 1..after, len });
            }
            self.advance();
        }
    }

    #[inline]
    pub fn advance(&mut self) {
        if self.after > self.at {
            (self.at, self.number) = (self.after, self.number + 1);
            self.owed = self.owed.max(self.number);
        }
    }

    /// The first record that has not been read.
    #[inline]
    pub fn position(&self) -> u64 {
        self.owed
    }

    #[cold]
    fn find_chunk<W: SharedWords>(&mut self, ring: &W, page: &W) -> bool {
        for _ in 0..Self::TRIES {
            if self.state == ReadState::Broken {
                return false;
            }
            if !self.enter(ring, page) {
                self.chunk = self.chunk.max(ring.load(OLDEST_CHUNK));
            } else if self.number > self.owed {
                // The reader has been overrun. At the oldest chunk it would be overrun again at
                // once, and would never get a message that is longer than a chunk, so it skips
                // further.
                let newer = ring.load(NEWEST_CHUNK).saturating_sub(self.chunk);
                self.chunk += newer.saturating_add(1) / 4;
                return self.enter(ring, page);
            } else {
                return true;
            }
        }
        false
    }

    fn enter<W: SharedWords>(&mut self, ring: &W, page: &W) -> bool {
        // No directory entry can name such a chunk, and counting on from it would wrap around.
        if self.chunk >= u64::MAX >> PLACE_BITS {
            self.state = ReadState::Broken;
            return false;
        }
        (self.state, self.after) = (ReadState::Outside, 0);
        let index = self.layout.entry_of(self.chunk);
        let entry = ring.load(index);
        if entry >> PLACE_BITS != self.chunk + 1 {
            return false;
        }
        let place = (entry & ((1 << PLACE_BITS) - 1)) as usize;
        if place >= self.layout.places() {
            self.state = ReadState::Broken;
            return false;
        }
        self.pin.set(page, place);
        W::fence();
        if ring.load(index) != entry {
            return false;
        }
        let start = self.layout.chunk_start(place);
        (self.at, self.end) = (start + self.layout.line_words, start + self.layout.chunk_words);
        self.number = ring.load(start);
        let is_sane = self.number < NUMBER_LIMIT - self.layout.chunk_words as u64;
        self.state = if is_sane { ReadState::Inside } else { ReadState::Broken };
        is_sane
    }

    /// Whether there is no record to read, and no chunk still to look for.
    pub fn is_caught_up<W: SharedWords>(&mut self, ring: &W, page: &W) -> bool {
        self.peek(ring, page).is_none() && self.state != ReadState::Outside
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::super::page::PAGE_WORDS;
    use super::*;

    struct Plain(Vec<Cell<u64>>);

    impl SharedWords for Plain {
        fn load(&self, index: usize) -> u64 {
            self.0[index].get()
        }

        fn store(&self, index: usize, value: u64) {
            self.0[index].set(value);
        }

        fn swap(&self, index: usize, value: u64) -> u64 {
            self.0[index].replace(value)
        }

        fn add(&self, index: usize, value: u64) {
            self.0[index].update(|word| word.wrapping_add(value));
        }

        fn fence() {}
    }

    #[test]
    fn an_impossible_oldest_chunk_does_not_lead_the_reader_in_a_circle() {
        let layout = RingLayout { slots: 2, spares: 1, chunk_words: 8, line_words: 1 };
        let [ring, page] = [layout.words(), PAGE_WORDS].map(|len| Plain(vec![Cell::new(0); len]));
        ring.store(OLDEST_CHUNK, u64::MAX);
        ring.store(layout.chunk_start(0) + 1, CHUNK_END);
        let mut reader = ReadCursor::new(layout, 0, 0);
        assert!(reader.peek(&ring, &page).is_none());
        assert_eq!(reader.state, ReadState::Broken);
    }
}
