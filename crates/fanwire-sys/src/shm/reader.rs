//! One reader's end of a ring.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{hint, io};

use super::buffers::{BufferView, ReaderMappings};
use super::grant::{MAX_BUFFER_CHUNKS, PAGE, ReaderGrant, StartPosition, buffer_area, layout};
use super::layout::{RingLayout, SharedWords};
use super::mapping::Mapping;
use super::page::{self, Pin};
use super::read_cursor::{Bookmark, ReadCursor};
use crate::process::monotonic_ns;

/// A reader that has taken this many records with no sleep spares the writer its fence.
const BUSY_AFTER: u32 = 256;

/// A store that no fence follows is visible long before this many nanoseconds have passed. If it
/// were not, the writer's next record or heartbeat would still wake the reader.
const UNFENCED_NS: u64 = 2000;

/// A cursor of one reader of a ring. Records that it is too slow for show as a jump in their numbers.
#[derive(Debug)]
pub struct SharedReader {
    mappings: Arc<ReaderMappings>,
    cursor: ReadCursor,
    /// The words of the record that `peek` gave last, for as long as its chunk stays pinned.
    current: Range<usize>,
    records_since_sleep: u32,
}

impl SharedReader {
    /// Maps the files that the writer has sent, after checking that they cannot shrink.
    pub fn open(ring: &OwnedFd, grant: &ReaderGrant) -> io::Result<Self> {
        let StartPosition { slots, buffer_chunks, chunk, record } = grant.start;
        let layout = layout((slots as usize).clamp(2, RingLayout::MAX_SLOTS));
        let area = buffer_area(layout, buffer_chunks.min(MAX_BUFFER_CHUNKS));
        let ring = Mapping::open(ring, area.end * 8, false)?;
        let mappings = ReaderMappings::new(ring, Mapping::open(&grant.page, PAGE, true)?, area)?;
        Ok(Self::with(mappings, ReadCursor::new(layout, chunk, record)))
    }

    fn with(mappings: Arc<ReaderMappings>, cursor: ReadCursor) -> Self {
        Self { mappings, cursor, current: 0..0, records_since_sleep: 0 }
    }

    /// A second cursor, whose record stays valid whatever becomes of this one. The two must take
    /// turns, each going on from the other's bookmark. `None` if there is one already.
    pub fn second_cursor(&self) -> Option<Self> {
        let is_taken = self.mappings.has_second_cursor.swap(true, Ordering::Acquire);
        (!is_taken).then(|| Self::with(self.mappings.clone(), self.cursor.second()))
    }

    /// Whether the two are cursors of one reader.
    #[inline]
    pub fn is_paired_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mappings, &other.mappings)
    }

    /// Whether the reader's first cursor has been dropped.
    #[inline]
    pub fn is_orphaned(&self) -> bool {
        Pin::First.has_left(&self.mappings.page)
    }

    /// Where the next record is.
    #[inline(always)]
    pub fn bookmark(&self) -> Bookmark {
        self.cursor.bookmark()
    }

    /// Goes on from the other cursor's bookmark.
    #[inline]
    pub fn seek(&mut self, to: Bookmark) {
        self.current = 0..0;
        self.cursor.seek(to, &self.mappings.ring, &self.mappings.page);
    }

    /// The next record and its number, in place. The same record is returned until
    /// [`advance`](Self::advance).
    #[inline(always)]
    pub fn peek(&mut self) -> Option<(u64, &[u8])> {
        self.current = 0..0;
        let record = self.cursor.peek(&self.mappings.ring, &self.mappings.page)?;
        let Range { start, end } = record.words;
        // These reach the next two headers, of which the caller reads the first before it returns.
        self.mappings.ring.prefetch(start + 7..end + 1);
        self.mappings.ring.prefetch(2 * end - start + 1..2 * end - start + 2);
        self.current = record.words;
        Some((record.number, &self.current()[..record.len]))
    }

    /// The record that [`peek`](Self::peek) gave last, with its padding. It is empty once the cursor
    /// has looked for another.
    #[inline(always)]
    pub fn current(&self) -> &[u8] {
        // SAFETY: the record is committed, and its chunk stays pinned until a call that needs
        // `&mut self`. The writer is a process of this user, and is trusted to respect pins.
        // It cannot know of a forked child's reads, which the manual forbids.
        unsafe { self.mappings.ring.bytes(self.current.clone()) }
    }

    /// Moves past the record that [`peek`](Self::peek) gave.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.cursor.advance();
        self.mappings.page.store(page::POSITION, self.cursor.position());
        self.records_since_sleep = self.records_since_sleep.wrapping_add(1);
        if self.records_since_sleep.is_multiple_of(BUSY_AFTER) {
            page::set_busy(&self.mappings.page);
        }
    }

    /// The buffer that a record names. `None` if the writer has taken it back.
    pub fn view(&self, record: u64, place: u64, len: usize) -> Option<BufferView> {
        BufferView::open(&self.mappings, record, place, len)
    }

    /// Whether the writer has no room, and must be told when the reader has moved on.
    pub fn is_writer_waiting(&self) -> bool {
        page::writer_waits(&self.mappings.page)
    }

    /// Says whether the thread of the second cursor sleeps. The writer may use up a request for a
    /// record that has been read already, and the node must then make it again.
    pub fn set_awaited(&self, is_awaited: bool) {
        self.mappings.is_awaited.store(is_awaited, Ordering::SeqCst);
    }

    /// See [`set_awaited`](Self::set_awaited).
    pub fn is_awaited(&self) -> bool {
        self.mappings.is_awaited.load(Ordering::SeqCst)
    }

    /// Asks the writer to ring the doorbell at the next record. Returns false if a record may be
    /// waiting already.
    pub fn prepare_sleep(&mut self) -> bool {
        let ReaderMappings { ring, page, .. } = &*self.mappings;
        (self.current, self.records_since_sleep) = (0..0, 0);
        if page::request_wake(page) {
            let visible_at = monotonic_ns() + UNFENCED_NS;
            while self.cursor.is_caught_up(ring, page) && monotonic_ns() < visible_at {
                hint::spin_loop();
            }
        }
        self.cursor.is_caught_up(ring, page)
    }
}

impl Drop for SharedReader {
    fn drop(&mut self) {
        if !self.mappings.origin.is_inherited() {
            self.cursor.pin.leave(&self.mappings.page);
        }
        if self.cursor.pin == Pin::Second {
            self.mappings.has_second_cursor.store(false, Ordering::Release);
        }
    }
}
