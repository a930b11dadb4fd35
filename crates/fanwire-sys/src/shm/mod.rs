//! A ring of records in shared memory, with one writer and many readers in other processes.
//!
//! The ring is a memfd that only its creator's mapping can write. Each reader has a second, small
//! memfd in which it shows what it is reading and whether it sleeps. Neither has a name, so both
//! go with the last process that holds them. `cursors` has the logic, and `region` the memory.

mod cursors;
#[cfg(test)]
mod interleavings;
mod region;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

pub use self::cursors::Needs;
use self::cursors::{Head, Layout, Tail};
use self::region::Region;
use crate::Waker;

const CHUNK_WORDS: usize = 8192;
const PAGE: usize = 4096;

/// The most readers of one ring. Each may keep one chunk out of use.
const MAX_RING_READERS: usize = 256;

/// Reaches a reader's process.
#[derive(Debug)]
pub struct Bell {
    waker: Waker,
    dead: AtomicBool,
}

impl Bell {
    /// `waker` is the reader's.
    pub fn new(waker: Waker) -> Self {
        Self { waker, dead: AtomicBool::new(false) }
    }

    /// Frees whatever the process was reading. Call it only once that has died or dropped its
    /// readers: one that still ran would see its records change.
    pub fn mark_dead(&self) {
        self.dead.store(true, Ordering::Release);
    }
}

#[derive(Debug)]
struct Watcher {
    page: Region,
    bell: Arc<Bell>,
}

/// The writing end of a ring.
pub struct SharedWriter {
    file: OwnedFd,
    ring: Region,
    head: Head,
    watchers: Vec<Watcher>,
}

/// What a reader needs besides the ring's own descriptor.
#[derive(Debug)]
pub struct Admission {
    /// The reader's own page.
    pub page: OwnedFd,
    /// Where it is to begin.
    pub start: Start,
}

/// A reader's place in a ring of a given size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    /// The chunks that the ring holds at once.
    pub slots: u32,
    /// The chunk to look in first.
    pub chunk: u64,
    /// The first record that the reader is owed.
    pub record: u64,
}

fn layout(slots: usize) -> Layout {
    Layout { slots, spares: MAX_RING_READERS, chunk_words: CHUNK_WORDS }
}

impl SharedWriter {
    /// A ring that holds `capacity` bytes, and runs at most `window` bytes ahead of the records
    /// that are promised. Memory is taken as it is needed; without more, the ring holds less.
    pub fn create(capacity: usize, window: usize, first_record: u64) -> io::Result<Self> {
        let chunks = |bytes: usize| (bytes / (CHUNK_WORDS * 8)).clamp(2, Layout::MAX_SLOTS);
        let layout = layout(chunks(capacity));
        let explain = |error: io::Error| {
            let size = layout.words() * 8;
            io::Error::new(error.kind(), format!("a ring needs a memfd of {size} bytes: {error}"))
        };
        let (file, ring) = Region::create(layout.words() * 8, false).map_err(explain)?;
        region::allocate(&file, 0..layout.chunk_start(Head::FIRST_CHUNKS) * 8).map_err(explain)?;
        let head = Head::new(layout, chunks(window), first_record, &ring);
        Ok(Self { file, ring, head, watchers: Vec::new() })
    }

    /// The descriptor from which readers map the ring. It cannot be written through.
    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Makes room for a reader that is owed every record from `record` on.
    pub fn admit(&mut self, record: u64, bell: Arc<Bell>) -> io::Result<Admission> {
        self.forget_departed();
        if self.watchers.len() >= MAX_RING_READERS {
            return Err(io::Error::other(format!("a ring has at most {MAX_RING_READERS} readers")));
        }
        let (file, page) = Region::create(PAGE, true)?;
        region::allocate(&file, 0..PAGE)?;
        self.watchers.push(Watcher { page, bell });
        let (slots, chunk) = (self.head.layout().slots as u32, self.head.chunk_of(record));
        Ok(Admission { page: file, start: Start { slots, chunk, record } })
    }

    fn forget_departed(&mut self) {
        self.watchers.retain(|watcher| {
            !watcher.bell.dead.load(Ordering::Acquire) && !cursors::has_left(&watcher.page)
        });
    }

    /// Sees to it that [`room`](Self::room) has at least `len` bytes. Returns false if the readers
    /// must first move on, or if no record can be that long.
    #[inline]
    pub fn make_room(&mut self, len: usize, needs: Needs) -> bool {
        self.head.room().len() * 8 >= len || self.turn(len, needs)
    }

    fn turn(&mut self, len: usize, needs: Needs) -> bool {
        let layout = self.head.layout();
        if len > layout.longest_record() * 8 {
            return false;
        }
        self.forget_departed();
        // A page that the kernel could not supply later would be a SIGBUS.
        let allocate = |chunk: usize| {
            let bytes = layout.chunk_start(chunk) * 8..layout.chunk_start(chunk + 1) * 8;
            region::allocate(&self.file, bytes).is_ok()
        };
        let pages = self.watchers.iter().map(|watcher| &watcher.page);
        self.head.turn(needs, &self.ring, pages, allocate)
    }

    /// Where the next record goes. What is written here stays until it is committed.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        // SAFETY: this mapping is the writable one. No reader looks beyond the last committed
        // record, and the chunk was taken only when none had it pinned.
        unsafe { self.ring.bytes_mut(self.head.room()) }
    }

    /// As [`room`](Self::room), for reading back.
    #[inline]
    pub fn written(&self) -> &[u8] {
        // SAFETY: only `room` writes these bytes, and it needs `&mut self`.
        unsafe { self.ring.bytes(self.head.room()) }
    }

    /// Shows the first `len` bytes of the room as a record, and wakes the readers that sleep.
    /// Panics if the room is shorter.
    #[inline]
    pub fn commit(&mut self, len: usize) {
        self.head.commit(len, &self.ring);
        for watcher in &self.watchers {
            if cursors::take_sleeper(&watcher.page) {
                watcher.bell.waker.wake();
            }
        }
    }

    /// The number of the oldest record that can still be read.
    pub fn oldest(&self) -> u64 {
        self.head.oldest()
    }
}

impl fmt::Debug for SharedWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedWriter").field("readers", &self.watchers.len()).finish()
    }
}

/// One reader's end of a ring. Records that it is too slow for show as a jump in their numbers.
#[derive(Debug)]
pub struct SharedReader {
    ring: Region,
    page: Region,
    tail: Tail,
}

impl SharedReader {
    /// Maps what the writer has sent, after checking that it cannot shrink.
    pub fn open(ring: &OwnedFd, admission: &Admission) -> io::Result<Self> {
        let Start { slots, chunk, record } = admission.start;
        let layout = layout((slots as usize).clamp(2, Layout::MAX_SLOTS));
        Ok(Self {
            ring: Region::open(ring, layout.words() * 8, false)?,
            page: Region::open(&admission.page, PAGE, true)?,
            tail: Tail::new(layout, chunk, record),
        })
    }

    /// The next record and its number, in place. It is the same one until
    /// [`advance`](Self::advance).
    #[inline]
    pub fn peek(&mut self) -> Option<(u64, &[u8])> {
        let record = self.tail.peek(&self.ring, &self.page)?;
        // Up to the next header, which the reader looks at before it hands the record on.
        self.ring.prefetch(record.words.start + 7..record.words.end + 8);
        // SAFETY: the record is committed, and its chunk stays pinned until the next call, which
        // needs `&mut self`. The writer is a process of this user, and is trusted to honour pins.
        let bytes = unsafe { self.ring.bytes(record.words) };
        Some((record.number, &bytes[..record.len]))
    }

    /// Moves past the record that [`peek`](Self::peek) gave.
    #[inline]
    pub fn advance(&mut self) {
        self.tail.advance();
    }

    /// Asks for the bell at the next record. Returns false if there may be one already.
    pub fn prepare_sleep(&mut self) -> bool {
        self.tail.prepare_sleep(&self.ring, &self.page)
    }
}

impl Drop for SharedReader {
    fn drop(&mut self) {
        cursors::leave(&self.page);
    }
}
