//! Where things lie in a ring, apart from the memory itself so that loom can check its cursors.
//!
//! The writer fills numbered chunks in turn, and a directory says where each one lies. A reader
//! pins the place that it reads, and the writer reuses only places that nobody pins. So a reader
//! reads in place and sees nothing torn, yet cannot stop the writer: one that is too slow finds
//! its next chunk gone from the directory.
//!
//! A chunk is the number of its first record, and then records, each behind a header word at the
//! start of a cache line. The header after the last record is 0, so a reader that waits watches
//! the line that the data will be on.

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
pub(super) const OLDEST_CHUNK: usize = 0;
pub(super) const NEWEST_CHUNK: usize = 1;
const DIRECTORY: usize = 2;

// A record's header is its length in bytes plus one, or one of these two values.
pub(super) const NOT_YET: u64 = 0;
pub(super) const CHUNK_END: u64 = u64::MAX;

/// A directory entry is a chunk's number plus one, above this many bits of its place.
pub(super) const PLACE_BITS: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct RingLayout {
    /// The chunks that can be read at once.
    pub slots: usize,
    /// Further places, which stand in for pinned places.
    pub spares: usize,
    pub chunk_words: usize,
    /// The words of a cache line, which are a power of two.
    pub line_words: usize,
}

impl RingLayout {
    pub const MAX_SLOTS: usize = 4096;

    pub fn places(self) -> usize {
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

    /// The longest record, in words: a chunk less its first line, a header, and a line for the
    /// header after the record.
    pub fn longest_record(self) -> usize {
        self.chunk_words - 2 * self.line_words - 1
    }

    /// The words from the header of a record of `len` bytes to the next header.
    #[inline(always)]
    pub fn stride(self, len: usize) -> usize {
        (len.div_ceil(8) + self.line_words) & !(self.line_words - 1)
    }

    pub fn entry_of(self, chunk: u64) -> usize {
        DIRECTORY + (chunk % self.slots as u64) as usize
    }
}
