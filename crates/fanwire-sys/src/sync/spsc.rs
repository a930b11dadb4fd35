//! A wait-free queue of byte records from a single producer to a single consumer, written and read
//! in place.
//!
//! A record is a length word and its bytes, padded to a whole word. The two cursors count bytes and
//! only grow; a record starts at its cursor modulo the capacity. A record that would wrap runs on
//! into an overhang after the end of the buffer, and leaves unused the bytes that it would have had
//! at the start. Two such records span more than the capacity, so the overhang never has two
//! owners. Every record is thus contiguous, with no wrap marker and no branch for wrapping.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, slice};

use memmap2::{MmapMut, MmapRaw};

const WORD: usize = size_of::<usize>();
const MIN_CAPACITY: usize = 64;

/// Makes a queue of `capacity` bytes, rounded up to a power of two and to at least 64. A record
/// takes its length, rounded up to a word, plus one word. Pages are touched only when used.
///
/// ```
/// let (mut writer, mut reader) = fanwire_sys::spsc_queue(4096)?;
/// writer.reserve(5).expect("an empty queue has room").copy_from_slice(b"hello");
/// writer.commit();
/// assert_eq!(reader.peek(), Some(&b"hello"[..]));
/// reader.release();
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn spsc_queue(capacity: usize) -> io::Result<(SpscWriter, SpscReader)> {
    let no_memory = || {
        let message = format!("no memory for a queue of {capacity} bytes; ask for a smaller one");
        io::Error::new(io::ErrorKind::OutOfMemory, message)
    };
    let capacity = capacity.max(MIN_CAPACITY).checked_next_power_of_two().ok_or_else(no_memory)?;
    let overhang = footprint(max_record(capacity));
    let mapping = MmapRaw::from(MmapMut::map_anon(capacity + overhang).map_err(|_| no_memory())?);
    let buffer = Buffer {
        base: mapping.as_mut_ptr(),
        capacity,
        cursors: Arc::default(),
        _mapping: Arc::new(mapping),
    };
    let writer =
        SpscWriter { buffer: buffer.clone(), written: 0, released_seen: 0, reserved: None };
    Ok((writer, SpscReader { buffer, released: 0, written_seen: 0, peeked: None }))
}

#[inline]
fn max_record(capacity: usize) -> usize {
    capacity / 4
}

#[inline]
fn footprint(len: usize) -> usize {
    (len + 2 * WORD - 1) & !(WORD - 1)
}

/// Two cache lines wide, as processors fetch lines in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Cursor(AtomicUsize);

impl Cursor {
    #[inline]
    fn load(&self) -> usize {
        self.0.load(Ordering::Acquire)
    }

    #[inline]
    fn store(&self, position: usize) {
        self.0.store(position, Ordering::Release);
    }
}

#[derive(Debug, Default)]
struct Cursors {
    written: Cursor,
    released: Cursor,
}

#[derive(Clone, Debug)]
struct Buffer {
    base: *mut u8,
    capacity: usize,
    cursors: Arc<Cursors>,
    _mapping: Arc<MmapRaw>,
}

// SAFETY: `base` points into `_mapping`, which any thread may use or drop. The cursors give each
// record to one side at a time.
unsafe impl Send for Buffer {}
// SAFETY: the mapping is written only through `&mut SpscWriter`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The length word of the record at `position`. Thanks to the overhang, it and `max_record`
    /// bytes after it lie inside the mapping. It is aligned, as positions are whole words.
    #[inline]
    fn length_at(&self, position: usize) -> *mut usize {
        self.base.wrapping_add(position & (self.capacity - 1)).cast()
    }

    #[inline]
    fn bytes_at(&self, position: usize) -> *mut u8 {
        self.length_at(position).wrapping_add(1).cast()
    }
}

/// The producing end of an [`spsc_queue`].
#[derive(Debug)]
pub struct SpscWriter {
    buffer: Buffer,
    written: usize,
    /// The reader's cursor, reloaded only when the queue looks full, to stay off the reader's cache
    /// line.
    released_seen: usize,
    reserved: Option<usize>,
}

impl SpscWriter {
    /// The longest record: a quarter of the capacity.
    #[inline]
    pub fn max_record(&self) -> usize {
        max_record(self.buffer.capacity)
    }

    /// Lends the bytes of the next record, or `None` if the queue is full or `len` is above
    /// [`max_record`](Self::max_record). The bytes are not cleared.
    ///
    /// Each call replaces the last reservation, even if it fails. Until a commit, every
    /// reservation starts at the same byte and leaves the contents alone, so reserving again
    /// with a smaller `len` trims a record.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        self.reserved = None;
        if len > self.max_record() {
            return None;
        }
        if !self.fits(len, self.released_seen) {
            self.released_seen = self.buffer.cursors.released.load();
            if !self.fits(len, self.released_seen) {
                return None;
            }
        }
        self.reserved = Some(len);
        // SAFETY: `len <= max_record`, so the bytes are in the mapping, which starts zeroed.
        // `fits` showed that the reader has released them, and it cannot come back to them
        // before `commit`, which ends this borrow.
        Some(unsafe { slice::from_raw_parts_mut(self.buffer.bytes_at(self.written), len) })
    }

    /// The bytes of the last reservation; empty if there is none.
    #[inline]
    pub fn reserved(&self) -> &[u8] {
        let Some(len) = self.reserved else { return &[] };
        // SAFETY: `reserve` lent these same bytes, and only `&mut self` can write or commit them.
        unsafe { slice::from_raw_parts(self.buffer.bytes_at(self.written), len) }
    }

    /// Publishes the last reservation, if there is one.
    #[inline]
    pub fn commit(&mut self) {
        let Some(len) = self.reserved.take() else { return };
        // SAFETY: `reserve` found the record's whole footprint free, this word included.
        unsafe { self.buffer.length_at(self.written).write(len) };
        self.written = self.written.wrapping_add(footprint(len));
        self.buffer.cursors.written.store(self.written);
    }

    /// A handle through which any thread can read the fill level.
    #[inline]
    pub fn gauge(&self) -> SpscGauge {
        SpscGauge { cursors: Arc::clone(&self.buffer.cursors), capacity: self.buffer.capacity }
    }

    #[inline]
    fn fits(&self, len: usize, released: usize) -> bool {
        self.written.wrapping_sub(released) + footprint(len) <= self.buffer.capacity
    }
}

/// The consuming end of an [`spsc_queue`].
#[derive(Debug)]
pub struct SpscReader {
    buffer: Buffer,
    released: usize,
    /// The writer's cursor, reloaded only when the queue looks empty, to stay off the writer's
    /// cache line.
    written_seen: usize,
    peeked: Option<usize>,
}

impl SpscReader {
    /// The oldest record, which stays in the queue until [`release`](Self::release).
    #[inline]
    pub fn peek(&mut self) -> Option<&[u8]> {
        if self.released == self.written_seen {
            self.written_seen = self.buffer.cursors.written.load();
            if self.released == self.written_seen {
                return None;
            }
        }
        // SAFETY: a committed record starts here, and loading the cursor made it visible.
        self.peeked = Some(unsafe { self.buffer.length_at(self.released).read() });
        Some(self.current())
    }

    /// The record that [`peek`](Self::peek) last returned; empty if none or once released.
    #[inline]
    pub fn current(&self) -> &[u8] {
        let Some(len) = self.peeked else { return &[] };
        // SAFETY: the writer committed `len` bytes here, and stays off them until `release`,
        // which ends this borrow.
        unsafe { slice::from_raw_parts(self.buffer.bytes_at(self.released), len) }
    }

    /// Gives the peeked record's space back to the writer. Does nothing if none is peeked.
    #[inline]
    pub fn release(&mut self) {
        let Some(len) = self.peeked.take() else { return };
        self.released = self.released.wrapping_add(footprint(len));
        self.buffer.cursors.released.store(self.released);
    }

    /// Bytes committed and not yet released, with their length words and padding.
    #[inline]
    pub fn used(&self) -> usize {
        self.buffer.cursors.written.load().wrapping_sub(self.released)
    }

    /// Whether every committed record has been released.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.released == self.written_seen && self.used() == 0
    }
}

/// How full an [`spsc_queue`] is. A gauge does not keep the queue's memory alive.
#[derive(Clone, Debug)]
pub struct SpscGauge {
    cursors: Arc<Cursors>,
    capacity: usize,
}

impl SpscGauge {
    /// Bytes committed and not yet released. While both ends move, it errs on the high side.
    #[inline]
    pub fn used(&self) -> usize {
        // In this order, the difference cannot be negative.
        let released = self.cursors.released.load();
        self.cursors.written.load().wrapping_sub(released).min(self.capacity)
    }
}
