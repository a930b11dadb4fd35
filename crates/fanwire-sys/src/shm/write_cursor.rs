//! Which part of a ring the writer may fill, and which chunks it takes back.

use std::collections::VecDeque;
use std::ops::Range;

use super::layout::{
    CHUNK_END, NEWEST_CHUNK, NOT_YET, OLDEST_CHUNK, PLACE_BITS, RingLayout, SharedWords,
};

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
    #[inline(always)]
    pub fn room(&self) -> Range<usize> {
        self.room.clone()
    }

    #[inline(always)]
    pub fn commit(&mut self, len: usize, ring: &impl SharedWords) {
        let stride = self.layout.stride(len);
        let next = self.at + stride;
        assert!(next < self.end, "the record is longer than its room");
        if ring.load(next) != NOT_YET {
            ring.store(next, NOT_YET);
        }
        ring.store(self.at, len as u64 + 1);
        (self.at, self.next_record) = (next, self.next_record + 1);
        self.room.start = (next + 1).min(self.room.end);
        // If later records are as long as this one, their commits then take only their own lines
        // from the readers.
        if next + 2 * stride < self.end {
            ring.store(next + 2 * stride, NOT_YET);
        }
    }

    /// Goes on to a new chunk, and returns whether it could. `allocate` is asked before a place
    /// is used for the first time.
    pub fn rotate<W: SharedWords>(
        &mut self,
        needs: ReaderNeeds,
        ring: &W,
        is_pinned: impl Fn(usize) -> bool,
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
            if let Some(index) = self.retired.iter().rposition(|&place| !is_pinned(place)) {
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
        (self.at, self.end) = (start + self.layout.line_words, start + self.layout.chunk_words);
        self.room = self.at + 1..self.end - self.layout.line_words;
        ring.store(start, self.next_record);
        ring.store(self.at, NOT_YET);
        ring.store(self.layout.entry_of(chunk), (chunk + 1) << PLACE_BITS | place as u64);
        ring.store(NEWEST_CHUNK, chunk);
        self.live.push_back(LiveChunk { place, first_record: self.next_record });
    }
}
