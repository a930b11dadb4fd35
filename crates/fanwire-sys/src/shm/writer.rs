//! The writing end of a ring, and what it knows of its readers.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io, ptr};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::buffer_pool::PoolLimits;
use super::buffers::{self, BufferMut, BufferWriter, SLOT_LAYOUT, WriterMapping};
use super::grant::{
    CHUNK_WORDS, MAX_BUFFER_CHUNKS, MAX_FORMER_PINS, MAX_RING_READERS, PAGE, ReaderGrant,
    StartPosition, buffer_area, layout,
};
use super::layout::{RingLayout, SharedWords};
use super::mapping::{self, Mapping};
use super::page::{self, Pin};
use super::write_cursor::{ReaderNeeds, RingLimits, WriteCursor};
use crate::sync::Waker;

/// Far enough ahead for a line to cross between processors before small messages reach it.
const PREFETCH_DISTANCE: usize = 1024;

/// Wakes a reader's process, and records that the process has died.
#[derive(Debug)]
pub struct Doorbell {
    waker: Waker,
    dead: AtomicBool,
    process: Option<Pid>,
}

impl Doorbell {
    /// `waker` is the reader's.
    pub fn new(waker: Waker) -> Self {
        Self { waker, dead: AtomicBool::new(false), process: None }
    }

    /// Names the reader's process, so that what its application holds is freed when it exits.
    pub fn of_process(self, id: u32) -> Self {
        Self { process: Pid::from_raw((id as i32).max(0)), ..self }
    }

    /// Frees the chunks that the process's node was reading, but not what its application holds.
    /// Call this only once the process has died or dropped its first cursors, as a running one
    /// would see its records change.
    pub fn mark_dead(&self) {
        self.dead.store(true, Ordering::Release);
    }
}

#[derive(Debug)]
struct ReaderLink {
    tag: u64,
    page: Mapping,
    doorbell: Arc<Doorbell>,
}

/// The cursor's room as bytes, which every message needs.
struct Room(*mut [u8]);

// SAFETY: the bytes are in the writer's mapping, which any thread may use.
unsafe impl Send for Room {}
// SAFETY: they are written only through `&mut SharedWriter`.
unsafe impl Sync for Room {}

impl Room {
    #[inline(always)]
    fn of(cursor: &WriteCursor, ring: &Mapping) -> Self {
        let words = cursor.room();
        Self(ptr::slice_from_raw_parts_mut(ring.start_of(&words), words.len() * 8))
    }
}

/// The writing end of a ring.
pub struct SharedWriter {
    file: OwnedFd,
    mapping: Arc<WriterMapping>,
    cursor: WriteCursor,
    room: Room,
    buffers: BufferWriter,
    /// The size of the buffers' area, in chunks.
    buffer_chunks: u32,
    readers: Vec<ReaderLink>,
    /// The pages of readers that have gone, and whose processes may still hold buffers or a chunk.
    former_readers: Vec<(Mapping, Option<Pid>)>,
}

impl SharedWriter {
    /// A ring that holds up to `capacity` bytes in records and `buffer_capacity` in buffers, with
    /// `limits` in bytes too. Memory is taken as it is needed; without more, the ring holds less.
    pub fn create(
        capacity: usize,
        buffer_capacity: usize,
        limits: RingLimits,
        first_record: u64,
    ) -> io::Result<Self> {
        let chunks = |bytes: usize| (bytes / (CHUNK_WORDS * 8)).clamp(2, RingLayout::MAX_SLOTS);
        let layout = layout(chunks(capacity));
        let explain = |error: io::Error| {
            let size = layout.words() * 8;
            io::Error::new(error.kind(), format!("a ring needs a memfd of {size} bytes: {error}"))
        };
        let create = |chunks| {
            Mapping::create(buffer_area(layout, chunks).end * 8, false).map(|it| (it, chunks))
        };
        // Under a limit on the size of files or of the address space, records alone will do.
        let wanted = (buffer_capacity / (CHUNK_WORDS * 8)).min(MAX_BUFFER_CHUNKS as usize) as u32;
        let ((file, ring), buffer_chunks) =
            create(wanted).or_else(|_| create(0)).map_err(explain)?;
        mapping::allocate(&file, 0..layout.chunk_start(WriteCursor::FIRST_CHUNKS) * 8)
            .map_err(explain)?;
        let RingLimits { unpromised, window } = limits;
        let in_chunks = RingLimits { unpromised: chunks(unpromised), window: chunks(window) };
        let area = buffer_area(layout, buffer_chunks);
        let in_words = PoolLimits { area, unpromised: unpromised / 8, window: window / 8 };
        let cursor = WriteCursor::new(layout, in_chunks, first_record, &ring);
        Ok(Self {
            file,
            room: Room::of(&cursor, &ring),
            cursor,
            mapping: WriterMapping::new(ring),
            buffers: BufferWriter::new(in_words),
            buffer_chunks,
            readers: Vec::new(),
            former_readers: Vec::new(),
        })
    }

    /// The descriptor from which readers map the ring. It cannot be written through.
    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Registers a reader that is owed every record from `record` on. `tag` names it in
    /// [`positions`](Self::positions).
    pub fn add_reader(
        &mut self,
        tag: u64,
        record: u64,
        doorbell: Arc<Doorbell>,
    ) -> io::Result<ReaderGrant> {
        self.remove_departed_readers();
        if self.readers.len() >= MAX_RING_READERS {
            return Err(io::Error::other(format!("a ring has at most {MAX_RING_READERS} readers")));
        }
        let (file, page) = Mapping::create(PAGE, true)?;
        mapping::allocate(&file, 0..PAGE)?;
        self.readers.push(ReaderLink { tag, page, doorbell });
        let (slots, chunk) = (self.cursor.layout().slots as u32, self.cursor.chunk_of(record));
        let start = StartPosition { slots, buffer_chunks: self.buffer_chunks, chunk, record };
        Ok(ReaderGrant { page: file, start })
    }

    fn remove_departed_readers(&mut self) {
        let has_gone = |reader: &mut ReaderLink| {
            reader.doorbell.dead.load(Ordering::Acquire) || Pin::First.has_left(&reader.page)
        };
        let gone = self.readers.extract_if(.., has_gone);
        self.former_readers.extend(gone.map(|reader| (reader.page, reader.doorbell.process)));
        // If the id has gone to another process, the buffers are only kept for longer.
        let has_exited = |process| test_kill_process(process) == Err(Errno::SRCH);
        let holds_any = |page: &Mapping| SLOT_LAYOUT.pins_any(page) || Pin::Second.holds_any(page);
        self.former_readers.retain(|(page, it)| holds_any(page) && !it.is_some_and(has_exited));
    }

    /// Each reader's tag, and the first record that it says it has not read.
    pub fn positions(&self) -> impl Iterator<Item = (u64, u64)> {
        self.readers.iter().map(|ReaderLink { tag, page, .. }| {
            // If a buffer is to be lent, the pins are read next.
            page.prefetch(SLOT_LAYOUT.pins..SLOT_LAYOUT.pins + 1);
            (*tag, page.load(page::POSITION))
        })
    }

    /// Tells the readers whether the writer waits for them to move on.
    pub fn set_waiting(&self, waits: bool) {
        self.readers.iter().for_each(|reader| page::set_writer_waits(&reader.page, waits));
    }

    /// Lends a buffer. `None` if the readers need too much of the area, or if it is too small.
    pub fn lend_buffer(&mut self, len: usize, needs: ReaderNeeds) -> Option<BufferMut> {
        self.remove_departed_readers();
        let former = self.former_readers.iter().map(|(page, _)| page);
        let pages = self.readers.iter().map(|reader| &reader.page).chain(former);
        self.buffers.lend(len, needs, (&self.file, &self.mapping), pages)
    }

    /// Gives the next record a buffer with `data`, and returns the place that the record must name.
    /// A sealed loan of this ring is not copied.
    pub fn attach_buffer(&mut self, data: &[u8], needs: ReaderNeeds) -> Option<u64> {
        let buffer = self.buffers.find_sealed(data, &self.mapping).or_else(|| {
            let mut loan = self.lend_buffer(data.len(), needs)?;
            loan.copy_from_slice(data);
            Some(loan.seal().buffer.clone())
        })?;
        self.buffers.pool.publish(buffer.slot, self.cursor.next_record(), &self.mapping.ring);
        Some(buffers::place_of(&buffer))
    }

    /// The size of the buffers of the records from this one on.
    pub fn buffered_from(&self, record: u64) -> usize {
        self.buffers.pool.words_from(record) * 8
    }

    /// Whether the writer should wait until the buffers from the record `paced` on have been read.
    pub fn are_buffers_full(&self, paced: u64) -> bool {
        self.buffers.pool.is_full(paced)
    }

    /// Makes sure that [`room`](Self::room) has at least `len` bytes. Returns false if the readers
    /// must first move on, or if no record can be that long.
    #[inline]
    pub fn make_room(&mut self, len: usize, needs: ReaderNeeds) -> bool {
        self.room.0.len() >= len || self.rotate(len, needs)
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
        // The exit of a process in another PID namespace is never seen, so the oldest must give way.
        let former = self.former_readers.iter().rev().filter(|it| Pin::Second.holds_any(&it.0));
        let unseen = former.clone().filter(|it| it.1.is_none()).take(MAX_FORMER_PINS);
        let former = former.filter(|it| it.1.is_some()).chain(unseen).map(|(page, _)| page);
        let is_pinned = |place| {
            pages.clone().any(|page| Pin::First.holds(page, place))
                || pages.clone().chain(former.clone()).any(|page| Pin::Second.holds(page, place))
        };
        let has_rotated = self.cursor.rotate(needs, &self.mapping.ring, is_pinned, allocate);
        self.room = Room::of(&self.cursor, &self.mapping.ring);
        has_rotated
    }

    /// Where the next record goes. What is written here stays until it is committed.
    #[inline(always)]
    pub fn room(&mut self) -> &mut [u8] {
        // SAFETY: the room is in the writable mapping. No reader reads beyond the last committed
        // record, and the chunk was taken only when no reader had it pinned.
        unsafe { &mut *self.room.0 }
    }

    /// Says that `len` bytes of the room have been written from `offset` on, and that as many more
    /// may follow.
    #[inline(always)]
    pub fn prefetch_after(&self, offset: usize, len: usize) {
        let start = self.room.0.cast::<u8>().wrapping_add(offset + PREFETCH_DISTANCE);
        mapping::prefetch_for_write(start);
        let mut done = 64;
        while done <= len {
            mapping::prefetch_for_write(start.wrapping_add(done));
            done += 64;
        }
    }

    /// As [`room`](Self::room), for reading back.
    #[inline(always)]
    pub fn written(&self) -> &[u8] {
        // SAFETY: only `room` writes these bytes, and it needs `&mut self`.
        unsafe { &*self.room.0 }
    }

    /// Publishes the first `len` bytes of the room as a record, and wakes the readers that sleep.
    /// Panics if the room is shorter.
    #[inline(always)]
    pub fn commit(&mut self, len: usize) {
        self.cursor.commit(len, &self.mapping.ring);
        self.room = Room::of(&self.cursor, &self.mapping.ring);
        let mut is_fenced = false;
        for reader in &self.readers {
            if page::take_wake_request(&reader.page, &mut is_fenced) {
                reader.doorbell.waker.wake();
            }
        }
    }

    /// The number of the oldest record that can still be read.
    pub fn oldest(&self) -> u64 {
        self.cursor.oldest()
    }

    /// The size of the chunks and buffers that hold the records from this one on.
    pub fn bytes_from(&self, record: u64) -> usize {
        self.cursor.chunks_from(record) * CHUNK_WORDS * 8 + self.buffered_from(record)
    }
}

impl fmt::Debug for SharedWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedWriter").field("readers", &self.readers.len()).finish()
    }
}
