//! The memory of a ring's buffers, as the writer lends it and as readers view it.

use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};

use super::buffer_pool::{Buffer, BufferPool, PoolLimits, SLOTS, SlotLayout};
use super::mapping::{self, Mapping};
use super::write_cursor::ReaderNeeds;
use crate::process::ProcessOrigin;

/// Behind the longest directory, and behind the other words of a reader's page.
pub(super) const SLOT_LAYOUT: SlotLayout = SlotLayout { owners: 4608, pins: 32 };

// What the application has of a slot's buffer.
const NOT_LENT: u8 = 0;
const WRITING: u8 = 1;
const SEALED: u8 = 2;

/// The writer's mapping of a ring, which its loans share.
#[derive(Debug)]
pub(super) struct WriterMapping {
    pub ring: Mapping,
    loans: [AtomicU8; SLOTS],
}

impl WriterMapping {
    pub fn new(ring: Mapping) -> Arc<Self> {
        Arc::new(Self { ring, loans: [const { AtomicU8::new(NOT_LENT) }; SLOTS] })
    }
}

#[derive(Debug)]
pub(super) struct BufferWriter {
    pub pool: BufferPool,
    /// The kernel has supplied the area's pages up to this word.
    allocated: usize,
}

impl BufferWriter {
    pub fn new(limits: PoolLimits) -> Self {
        Self { allocated: limits.area.start, pool: BufferPool::new(SLOT_LAYOUT, limits) }
    }

    pub fn lend<'a>(
        &mut self,
        len: usize,
        needs: ReaderNeeds,
        (file, mapping): (&OwnedFd, &Arc<WriterMapping>),
        pages: impl Iterator<Item = &'a Mapping> + Clone,
    ) -> Option<BufferMut> {
        let is_lent = |slot: usize| mapping.loans[slot].load(Ordering::Acquire) != NOT_LENT;
        let buffer = self.pool.take(len.div_ceil(8), needs, &mapping.ring, pages, is_lent)?;
        // A page that the kernel could not supply later would be a SIGBUS.
        if buffer.words.end > self.allocated {
            mapping::allocate(file, self.allocated * 8..buffer.words.end * 8).ok()?;
            self.allocated = buffer.words.end;
        }
        mapping.loans[buffer.slot].store(WRITING, Ordering::Relaxed);
        Some(BufferMut(SealedBuffer { mapping: mapping.clone(), buffer, len }))
    }

    /// The sealed loan that `data` is, if it is one of this ring's.
    pub fn find_sealed(&self, data: &[u8], mapping: &WriterMapping) -> Option<Buffer> {
        let start = mapping.ring.word_at(data.as_ptr())?;
        let buffer = self.pool.unpublished(start..start + data.len().div_ceil(8))?;
        (mapping.loans[buffer.slot].load(Ordering::Acquire) == SEALED).then_some(buffer)
    }
}

/// Says where a buffer lies, in the record that announces it.
pub(super) fn place_of(buffer: &Buffer) -> u64 {
    (buffer.words.start * SLOTS + buffer.slot) as u64
}

/// A buffer of a ring, lent to be written. It holds zeros, or parts of the ring's earlier messages.
#[derive(Debug)]
pub struct BufferMut(SealedBuffer);

impl BufferMut {
    /// Ends the writing, so that the buffer can be published with no copy.
    pub fn seal(self) -> SealedBuffer {
        self.0.mapping.loans[self.0.buffer.slot].store(SEALED, Ordering::Release);
        self.0
    }
}

impl Deref for BufferMut {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for BufferMut {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let SealedBuffer { mapping, buffer, len } = &self.0;
        // SAFETY: the mapping is the writable one. No reader pinned these words when they were lent,
        // and none can until the loan is sealed. Only this handle reaches them, and it is borrowed.
        unsafe { &mut mapping.ring.bytes_mut(buffer.words.clone())[..*len] }
    }
}

/// A lent buffer that has been written.
#[derive(Debug)]
pub struct SealedBuffer {
    mapping: Arc<WriterMapping>,
    pub(super) buffer: Buffer,
    len: usize,
}

impl Deref for SealedBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the pool does not reuse a buffer that is lent. Only the `BufferMut` round this
        // handle could write it, which needs `&mut`.
        unsafe { &self.mapping.ring.bytes(self.buffer.words.clone())[..self.len] }
    }
}

impl Drop for SealedBuffer {
    fn drop(&mut self) {
        self.mapping.loans[self.buffer.slot].store(NOT_LENT, Ordering::Release);
    }
}

/// A reader's mappings, which its views share.
#[derive(Debug)]
pub(super) struct ReaderMappings {
    pub ring: Mapping,
    pub page: Mapping,
    area: Range<usize>,
    /// The sum of the weights of the views.
    held: AtomicUsize,
    /// A forked child shares the page, and must leave its parent's pins alone.
    pub origin: ProcessOrigin,
    pub has_second_cursor: AtomicBool,
    /// The second cursor's thread has asked to be woken, and has not been since.
    pub is_awaited: AtomicBool,
}

impl ReaderMappings {
    pub fn new(ring: Mapping, page: Mapping, area: Range<usize>) -> io::Result<Arc<Self>> {
        let (origin, (held, has_second_cursor, is_awaited)) =
            (ProcessOrigin::here()?, Default::default());
        Ok(Arc::new(Self { ring, page, area, held, origin, has_second_cursor, is_awaited }))
    }
}

/// A message in a buffer of a ring, which the writer leaves alone for as long as this lives.
#[derive(Debug)]
pub struct BufferView {
    mappings: Arc<ReaderMappings>,
    slot: usize,
    start: usize,
    len: usize,
}

impl BufferView {
    /// `None` if the writer has taken the buffer back, or if the place makes no sense.
    pub(super) fn open(
        mappings: &Arc<ReaderMappings>,
        record: u64,
        place: u64,
        len: usize,
    ) -> Option<Self> {
        let place = usize::try_from(place).ok()?;
        let (slot, start, area) = (place % SLOTS, place / SLOTS, &mappings.area);
        let is_inside = area.contains(&start) && len.div_ceil(8) <= area.end - start;
        // The writer has touched all three lines, and the fence would have them fetched in turn.
        mappings.page.prefetch_for_write(SLOT_LAYOUT.pins + slot);
        for word in [SLOT_LAYOUT.owners + slot, start] {
            mappings.ring.prefetch(word..word + 1);
        }
        (is_inside && SLOT_LAYOUT.pin(slot, record, &mappings.ring, &mappings.page))
            .then(|| Self::pinned(mappings, slot, start, len))
    }

    fn pinned(mappings: &Arc<ReaderMappings>, slot: usize, start: usize, len: usize) -> Self {
        let view = Self { mappings: mappings.clone(), slot, start, len };
        mappings.held.fetch_add(view.weight(), Ordering::Relaxed);
        view
    }

    /// The view's share of the area's words, or of its slots if that is more.
    fn weight(&self) -> usize {
        self.len.div_ceil(8).max(2 * self.mappings.area.len() / SLOTS)
    }

    /// Keeps the view's addresses readable, though not its bytes the same, while the result lives.
    pub fn keep_mapped(&self) -> Arc<dyn Send + Sync> {
        self.mappings.clone()
    }

    /// Whether the reader's views take up so much of the pool that it should copy this message.
    pub fn is_over_share(&self) -> bool {
        self.mappings.held.load(Ordering::Relaxed) > self.mappings.area.len() / 2
    }
}

impl Deref for BufferView {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let words = self.start..self.start + self.len.div_ceil(8);
        // SAFETY: the buffer is pinned until this view is dropped. The writer is a process of this
        // user, and is trusted to respect pins.
        unsafe { &self.mappings.ring.bytes(words)[..self.len] }
    }
}

impl Clone for BufferView {
    fn clone(&self) -> Self {
        if !self.mappings.origin.is_inherited() {
            SLOT_LAYOUT.pin_again(self.slot, &self.mappings.page);
        }
        Self::pinned(&self.mappings, self.slot, self.start, self.len)
    }
}

impl Drop for BufferView {
    fn drop(&mut self) {
        self.mappings.held.fetch_sub(self.weight(), Ordering::Relaxed);
        if !self.mappings.origin.is_inherited() {
            SLOT_LAYOUT.unpin(self.slot, &self.mappings.page);
        }
    }
}
