//! A ring of records in shared memory, with one writer and many readers in other processes.
//!
//! The ring is a memfd that only its creator's mapping can write. Each reader has a second, small
//! memfd, its *page*, in which it shows what it is reading and whether it sleeps. Neither file has
//! a name, so both go with the last process that holds them. `cursors` has the logic, and `mapping`
//! the memory. Of this crate's other modules, only `sync` is used.

mod cursors;
#[cfg(test)]
mod interleavings;
mod mapping;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use self::cursors::{ReadCursor, RingLayout, WriteCursor};
pub use self::cursors::{ReaderNeeds, RingLimits};
use self::mapping::Mapping;
use crate::sync::Waker;

const CHUNK_WORDS: usize = 8192;
const PAGE: usize = 4096;

/// The most readers of one ring. Each may keep one chunk out of use.
const MAX_RING_READERS: usize = 256;

/// Wakes a reader's process, and records that the process has died.
#[derive(Debug)]
pub struct Doorbell {
    waker: Waker,
    dead: AtomicBool,
}

impl Doorbell {
    /// `waker` is the reader's.
    pub fn new(waker: Waker) -> Self {
        Self { waker, dead: AtomicBool::new(false) }
    }

    /// Frees the chunks that the process was reading. Call this only once the process has died or
    /// dropped its readers, as a running reader would see its records change.
    pub fn mark_dead(&self) {
        self.dead.store(true, Ordering::Release);
    }
}

#[derive(Debug)]
struct ReaderLink {
    page: Mapping,
    doorbell: Arc<Doorbell>,
}

/// The writing end of a ring.
pub struct SharedWriter {
    file: OwnedFd,
    ring: Mapping,
    cursor: WriteCursor,
    readers: Vec<ReaderLink>,
}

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
    /// The chunk to look in first.
    pub chunk: u64,
    /// The first record that the reader is owed.
    pub record: u64,
}

fn layout(slots: usize) -> RingLayout {
    RingLayout { slots, spares: MAX_RING_READERS, chunk_words: CHUNK_WORDS }
}

impl SharedWriter {
    /// A ring that holds up to `capacity` bytes, with `limits` in bytes too. Memory is taken as it
    /// is needed; without more, the ring holds less.
    pub fn create(capacity: usize, limits: RingLimits, first_record: u64) -> io::Result<Self> {
        let chunks = |bytes: usize| (bytes / (CHUNK_WORDS * 8)).clamp(2, RingLayout::MAX_SLOTS);
        let layout = layout(chunks(capacity));
        let explain = |error: io::Error| {
            let size = layout.words() * 8;
            io::Error::new(error.kind(), format!("a ring needs a memfd of {size} bytes: {error}"))
        };
        let (file, ring) = Mapping::create(layout.words() * 8, false).map_err(explain)?;
        mapping::allocate(&file, 0..layout.chunk_start(WriteCursor::FIRST_CHUNKS) * 8)
            .map_err(explain)?;
        let limits =
            RingLimits { unpromised: chunks(limits.unpromised), window: chunks(limits.window) };
        let cursor = WriteCursor::new(layout, limits, first_record, &ring);
        Ok(Self { file, ring, cursor, readers: Vec::new() })
    }

    /// The descriptor from which readers map the ring. It cannot be written through.
    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Registers a reader that is owed every record from `record` on.
    pub fn add_reader(&mut self, record: u64, doorbell: Arc<Doorbell>) -> io::Result<ReaderGrant> {
        self.remove_departed_readers();
        if self.readers.len() >= MAX_RING_READERS {
            return Err(io::Error::other(format!("a ring has at most {MAX_RING_READERS} readers")));
        }
        let (file, page) = Mapping::create(PAGE, true)?;
        mapping::allocate(&file, 0..PAGE)?;
        self.readers.push(ReaderLink { page, doorbell });
        let (slots, chunk) = (self.cursor.layout().slots as u32, self.cursor.chunk_of(record));
        Ok(ReaderGrant { page: file, start: StartPosition { slots, chunk, record } })
    }

    fn remove_departed_readers(&mut self) {
        self.readers.retain(|reader| {
            !reader.doorbell.dead.load(Ordering::Acquire) && !cursors::has_left(&reader.page)
        });
    }

    /// Makes sure that [`room`](Self::room) has at least `len` bytes. Returns false if the readers
    /// must first move on, or if no record can be that long.
    #[inline]
    pub fn make_room(&mut self, len: usize, needs: ReaderNeeds) -> bool {
        self.cursor.room().len() * 8 >= len || self.rotate(len, needs)
    }

    fn rotate(&mut self, len: usize, needs: ReaderNeeds) -> bool {
        let layout = self.cursor.layout();
        if len > layout.longest_record() * 8 {
            return false;
        }
        self.remove_departed_readers();
        // A page that the kernel could not supply later would be a SIGBUS.
        let allocate = |chunk: usize| {
            let bytes = layout.chunk_start(chunk) * 8..layout.chunk_start(chunk + 1) * 8;
            mapping::allocate(&self.file, bytes).is_ok()
        };
        let pages = self.readers.iter().map(|reader| &reader.page);
        self.cursor.rotate(needs, &self.ring, pages, allocate)
    }

    /// Where the next record goes. What is written here stays until it is committed.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        // SAFETY: this mapping is the writable one. No reader reads beyond the last committed
        // record, and the chunk was taken only when no reader had it pinned.
        unsafe { self.ring.bytes_mut(self.cursor.room()) }
    }

    /// As [`room`](Self::room), for reading back.
    #[inline]
    pub fn written(&self) -> &[u8] {
        // SAFETY: only `room` writes these bytes, and it needs `&mut self`.
        unsafe { self.ring.bytes(self.cursor.room()) }
    }

    /// Publishes the first `len` bytes of the room as a record, and wakes the readers that sleep.
    /// Panics if the room is shorter.
    #[inline]
    pub fn commit(&mut self, len: usize) {
        self.cursor.commit(len, &self.ring);
        for reader in &self.readers {
            if cursors::take_wake_request(&reader.page) {
                reader.doorbell.waker.wake();
            }
        }
    }

    /// The number of the oldest record that can still be read.
    pub fn oldest(&self) -> u64 {
        self.cursor.oldest()
    }

    /// The size of the chunks that hold the records from this one on.
    pub fn bytes_from(&self, record: u64) -> usize {
        self.cursor.chunks_from(record) * CHUNK_WORDS * 8
    }
}

impl fmt::Debug for SharedWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedWriter").field("readers", &self.readers.len()).finish()
    }
}

/// One reader's end of a ring. Records that it is too slow for show as a jump in their numbers.
#[derive(Debug)]
pub struct SharedReader {
    ring: Mapping,
    page: Mapping,
    cursor: ReadCursor,
}

impl SharedReader {
    /// Maps the files that the writer has sent, after checking that they cannot shrink.
    pub fn open(ring: &OwnedFd, grant: &ReaderGrant) -> io::Result<Self> {
        let StartPosition { slots, chunk, record } = grant.start;
        let layout = layout((slots as usize).clamp(2, RingLayout::MAX_SLOTS));
        Ok(Self {
            ring: Mapping::open(ring, layout.words() * 8, false)?,
            page: Mapping::open(&grant.page, PAGE, true)?,
            cursor: ReadCursor::new(layout, chunk, record),
        })
    }

    /// The next record and its number, in place. The same record is returned until
    /// [`advance`](Self::advance).
    #[inline]
    pub fn peek(&mut self) -> Option<(u64, &[u8])> {
        let record = self.cursor.peek(&self.ring, &self.page)?;
        // The prefetch reaches the next header, which the caller reads before it hands this record
        // on.
        self.ring.prefetch(record.words.start + 7..record.words.end + 8);
        // SAFETY: the record is committed, and its chunk stays pinned until the next call, which
        // needs `&mut self`. The writer is a process of this user, and is trusted to respect pins.
        let bytes = unsafe { self.ring.bytes(record.words) };
        Some((record.number, &bytes[..record.len]))
    }

    /// Moves past the record that [`peek`](Self::peek) gave.
    #[inline]
    pub fn advance(&mut self) {
        self.cursor.advance();
    }

    /// Asks the writer to ring the doorbell at the next record. Returns false if a record may be
    /// waiting already.
    pub fn prepare_sleep(&mut self) -> bool {
        self.cursor.prepare_sleep(&self.ring, &self.page)
    }
}

impl Drop for SharedReader {
    fn drop(&mut self) {
        cursors::leave(&self.page);
    }
}
