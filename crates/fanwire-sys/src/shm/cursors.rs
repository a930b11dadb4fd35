//! Who may touch which part of a ring, apart from the memory itself so that loom can check it.
//!
//! The writer fills numbered chunks in turn, and a directory says where each one lies. A reader
//! pins the place that it reads, and the writer reuses only places that nobody pins. So a reader
//! reads in place and sees nothing torn, yet cannot stop the writer: one that is too slow finds
//! its next chunk gone from the directory.
//!
//! A chunk is the number of its first record, and then records, each behind a header word. The
//! word after the last record is 0, so a reader that waits watches the line that the data is on.

use std::collections::VecDeque;
use std::ops::Range;

/// Memory that two processes share.
pub(super) trait SharedWords {
    /// With acquire ordering.
    fn load(&self, index: usize) -> u64;
    /// With release ordering.
    fn store(&self, index: usize, value: u64);
    fn swap(&self, index: usize, value: u64) -> u64;
    /// Wraps around, with acquire and release ordering.
    fn add(&self, index: usize, value: u64);
    /// Sequentially consistent.
    fn fence();
}

// The ring's first words.
const OLDEST_CHUNK: usize = 0;
const NEWEST_CHUNK: usize = 1;
const DIRECTORY: usize = 2;

// The words of a reader's page. A pin is a place plus one.
const PIN: usize = 0;
const ASLEEP: usize = 1;
/// The reader's next record. It has a cache line of its own, as the writer reads `ASLEEP` often.
pub(super) const POSITION: usize = 16;
#[cfg(test)]
pub(super) const PAGE_WORDS: usize = 2;
const LEFT: u64 = u64::MAX;

// A record's header is its length in bytes plus one, or one of these two values.
const NOT_YET: u64 = 0;
const CHUNK_END: u64 = u64::MAX;

/// A directory entry is a chunk's number plus one, above this many bits of its place.
const PLACE_BITS: u32 = 16;

/// Records are numbered below this, as packets are, so that no sum of two numbers overflows.
const NUMBER_LIMIT: u64 = 1 << 62;

#[derive(Clone, Copy, Debug)]
pub(super) struct RingLayout {
    /// The chunks that can be read at once.
    pub slots: usize,
    /// Further places, which stand in for pinned places.
    pub spares: usize,
    pub chunk_words: usize,
}

impl RingLayout {
    pub const MAX_SLOTS: usize = 4096;

    fn places(self) -> usize {
        self.slots + self.spares
    }

    /// The directory has the room of one chunk.
    #[inline]
    pub fn chunk_start(self, place: usize) -> usize {
        (place + 1) * self.chunk_words
    }

    pub fn words(self) -> usize {
        self.chunk_start(self.places())
    }

    /// The longest record, in words: a chunk less the first record's number, a header, and the
    /// header after the record.
    pub fn longest_record(self) -> usize {
        self.chunk_words - 3
    }

    fn entry_of(self, chunk: u64) -> usize {
        DIRECTORY + (chunk % self.slots as u64) as usize
    }
}

/// What the readers need of a ring, in record numbers.
#[derive(Clone, Copy, Debug)]
pub struct ReaderNeeds {
    /// Every reader has every record below this.
    pub stable: u64,
    /// No record from this one on may be overwritten.
    pub promised: u64,
    /// The window counts from this record, which is no earlier than `promised`.
    pub paced: u64,
}

/// How much of a ring its readers may take up.
#[derive(Clone, Copy, Debug)]
pub struct RingLimits {
    /// The most that is kept for readers that are promised nothing.
    pub unpromised: usize,
    /// How far the writer may run ahead of [`ReaderNeeds::paced`].
    pub window: usize,
}

#[derive(Clone, Copy, Debug)]
struct LiveChunk {
    place: usize,
    first_record: u64,
}

#[derive(Debug)]
pub(super) struct WriteCursor {
    layout: RingLayout,
    /// In chunks.
    limits: RingLimits,
    /// The chunks in the directory, oldest first. Never empty.
    live: VecDeque<LiveChunk>,
    oldest_chunk: u64,
    /// Places to use again, with the most recently retired last, as that place is likeliest to be
    /// in a cache.
    retired: Vec<usize>,
    /// The places that have ever been used.
    used: usize,
    /// The next record's header, and the end of its chunk.
    at: usize,
    end: usize,
    /// Derived from `at` and `end`, and cached because every message needs it.
    room: Range<usize>,
    next_record: u64,
}

impl WriteCursor {
    /// The places that must have memory from the start.
    pub const FIRST_CHUNKS: usize = 2;

    /// `ring` must be all zeros.
    pub fn new(
        layout: RingLayout,
        limits: RingLimits,
        first_record: u64,
        ring: &impl SharedWords,
    ) -> Self {
        let mut retired = Vec::with_capacity(layout.places());
        retired.extend(1..Self::FIRST_CHUNKS);
        let mut writer = Self {
            layout,
            limits,
            live: VecDeque::with_capacity(layout.slots),
            oldest_chunk: 0,
            retired,
            used: Self::FIRST_CHUNKS,
            at: 0,
            end: 0,
            room: 0..0,
            next_record: first_record,
        };
        writer.open(0, ring);
        writer
    }

    pub fn layout(&self) -> RingLayout {
        self.layout
    }

    pub fn oldest(&self) -> u64 {
        self.live[0].first_record
    }

    pub fn next_record(&self) -> u64 {
        self.next_record
    }

    /// The chunk that has a record, or else the nearest chunk.
    pub fn chunk_of(&self, record: u64) -> u64 {
        self.oldest_chunk + self.index_of(record) as u64
    }

    #[inline]
    fn index_of(&self, record: u64) -> usize {
        self.live.partition_point(|live| live.first_record <= record).saturating_sub(1)
    }

    /// How many chunks hold the records from this one on.
    pub fn chunks_from(&self, record: u64) -> usize {
        if record >= self.next_record { 0 } else { self.live.len() - self.index_of(record) }
    }

    /// The words that the next record may fill.
    #[inline]
    pub fn room(&self) -> Range<usize> {
        self.room.clone()
    }

    /// After the fence at the end, a reader that goes to sleep either sees the record, or has made
    /// a request to be woken that the caller will see.
    #[inline]
    pub fn commit<W: SharedWords>(&mut self, len: usize, ring: &W) {
        let next = self.at + 1 + len.div_ceil(8);
        assert!(next < self.end, "the record is longer than its room");
        ring.store(next, NOT_YET);
        ring.store(self.at, len as u64 + 1);
        (self.at, self.next_record) = (next, self.next_record + 1);
        self.room.start = (next + 1).min(self.room.end);
        W::fence();
    }

    /// Goes on to a new chunk, and returns whether it could. `allocate` is asked before a place
    /// is used for the first time.
    pub fn rotate<'a, W: SharedWords + 'a>(
        &mut self,
        needs: ReaderNeeds,
        ring: &W,
        pages: impl Iterator<Item = &'a W> + Clone,
        mut allocate: impl FnMut(usize) -> bool,
    ) -> bool {
        let promised = self.chunks_from(needs.promised);
        if promised >= self.layout.slots || self.chunks_from(needs.paced) >= self.limits.window {
            return false;
        }
        while self.live.len() >= self.limits.unpromised.max(promised + 1).min(self.layout.slots)
            || self.live.get(1).is_some_and(|second| second.first_record <= needs.stable)
        {
            self.retire_oldest(ring);
        }
        let place = loop {
            // A reader pins and then checks the directory; here the order is the reverse.
            W::fence();
            let is_free = |place: &usize| pages.clone().all(|p| p.load(PIN) != *place as u64 + 1);
            if let Some(index) = self.retired.iter().rposition(is_free) {
                break self.retired.remove(index);
            }
            if self.used < self.layout.places() && allocate(self.used) {
                self.used += 1;
                break self.used - 1;
            }
            if self.live.len() <= promised.max(1) {
                return false;
            }
            self.retire_oldest(ring);
        };
        let last_header = self.at;
        self.open(place, ring);
        ring.store(last_header, CHUNK_END);
        true
    }

    fn retire_oldest(&mut self, ring: &impl SharedWords) {
        self.retired.extend(self.live.pop_front().map(|live| live.place));
        ring.store(OLDEST_CHUNK, self.oldest_chunk + 1);
        ring.store(self.layout.entry_of(self.oldest_chunk), 0);
        self.oldest_chunk += 1;
    }

    fn open(&mut self, place: usize, ring: &impl SharedWords) {
        let chunk = self.oldest_chunk + self.live.len() as u64;
        let start = self.layout.chunk_start(place);
        (self.at, self.end) = (start + 1, start + self.layout.chunk_words);
        self.room = self.at + 1..self.end - 1;
        ring.store(start, self.next_record);
        ring.store(self.at, NOT_YET);
        ring.store(self.layout.entry_of(chunk), (chunk + 1) << PLACE_BITS | place as u64);
        ring.store(NEWEST_CHUNK, chunk);
        self.live.push_back(LiveChunk { place, first_record: self.next_record });
    }
}

/// Whether the reader had asked to be woken. The request is cleared.
#[inline]
pub(super) fn take_wake_request(page: &impl SharedWords) -> bool {
    page.load(ASLEEP) != 0 && page.swap(ASLEEP, 0) != 0
}

pub(super) fn leave(page: &impl SharedWords) {
    page.store(PIN, LEFT);
}

pub(super) fn has_left(page: &impl SharedWords) -> bool {
    page.load(PIN) == LEFT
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
        Self { layout, state: ReadState::Outside, chunk, at: 0, number: 0, end: 0, after: 0, owed }
    }

    #[inline]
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
            if len.div_ceil(8) >= (self.end - self.at - 1) as u64 {
                self.state = ReadState::Broken;
                return None;
            }
            self.after = self.at + 1 + len.div_ceil(8) as usize;
            if self.number >= self.owed {
                let (number, len) = (self.number, len as usize);
                return Some(RecordSpan { number, words: self.at + 1..self.after, len });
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
        page.store(PIN, place as u64 + 1);
        W::fence();
        if ring.load(index) != entry {
            return false;
        }
        let start = self.layout.chunk_start(place);
        (self.at, self.end) = (start + 1, start + self.layout.chunk_words);
        self.number = ring.load(start);
        let is_sane = self.number < NUMBER_LIMIT - self.layout.chunk_words as u64;
        self.state = if is_sane { ReadState::Inside } else { ReadState::Broken };
        is_sane
    }

    pub fn prepare_sleep<W: SharedWords>(&mut self, ring: &W, page: &W) -> bool {
        page.store(ASLEEP, 1);
        W::fence();
        self.peek(ring, page).is_none() && self.state != ReadState::Outside
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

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
        let layout = RingLayout { slots: 2, spares: 1, chunk_words: 8 };
        let [ring, page] = [layout.words(), PAGE_WORDS].map(|len| Plain(vec![Cell::new(0); len]));
        ring.store(OLDEST_CHUNK, u64::MAX);
        ring.store(layout.chunk_start(0) + 1, CHUNK_END);
        let mut reader = ReadCursor::new(layout, 0, 0);
        assert!(reader.peek(&ring, &page).is_none());
        assert_eq!(reader.state, ReadState::Broken);
    }
}
