//! What the writer tells a reader, and the sizes that both derive from it.

use std::ops::Range;
use std::os::fd::OwnedFd;

use super::layout::RingLayout;

pub(super) const CHUNK_WORDS: usize = 8192;
pub(super) const PAGE: usize = 4096;
pub(super) const MAX_BUFFER_CHUNKS: u32 = 1 << 14;

/// The most readers of one ring. Each may keep two chunks out of use.
pub(super) const MAX_RING_READERS: usize = 256;

/// The most readers that have gone, whose processes cannot be seen, and that still keep a chunk.
pub(super) const MAX_FORMER_PINS: usize = 64;

/// What a reader needs besides the ring's own descriptor.
#[derive(Debug)]
pub struct ReaderGrant {
    /// The reader's own page.
    pub page: OwnedFd,
    /// Where the reader is to begin.
    pub start: StartPosition,
}

/// Where a reader begins, and the size of its ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StartPosition {
    /// The chunks that the ring holds at once.
    pub slots: u32,
    /// The size of the buffers' area, in chunks.
    pub buffer_chunks: u32,
    /// The chunk to look in first.
    pub chunk: u64,
    /// The first record that the reader is owed.
    pub record: u64,
}

pub(super) fn layout(slots: usize) -> RingLayout {
    let spares = 2 * MAX_RING_READERS + MAX_FORMER_PINS;
    RingLayout { slots, spares, chunk_words: CHUNK_WORDS, line_words: 8 }
}

/// The words of the buffers, with which the file ends.
pub(super) fn buffer_area(layout: RingLayout, chunks: u32) -> Range<usize> {
    layout.words()..layout.words() + chunks as usize * CHUNK_WORDS
}
