//! Sealed memfds, and their mappings.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::slice;
use std::sync::atomic::{self, AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, Mode, SealFlags};
use rustix::process::{Resource, getrlimit};

use super::layout::SharedWords;

#[derive(Debug)]
pub(super) struct Mapping(MmapRaw);

impl Mapping {
    /// A new file of zeros, which can never change size. Unless `others_write`, the mapping that
    /// is returned is the only one that will ever be able to write it.
    pub fn create(len: usize, others_write: bool) -> io::Result<(OwnedFd, Self)> {
        // Growing a file past this limit would kill the process with SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len as u64) {
            return Err(io::Error::other("that is over the limit on file size (`ulimit -f`)"));
        }
        let file = fs::memfd_create("fanwire", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        fs::ftruncate(&file, len as u64)?;
        let mapping = MmapOptions::new().len(len).map_raw(&file)?;
        let mut seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL;
        seals.set(SealFlags::FUTURE_WRITE, !others_write);
        fs::fcntl_add_seals(&file, seals)?;
        Ok((file, Self(mapping)))
    }

    pub fn open(file: &OwnedFd, len: usize, writable: bool) -> io::Result<Self> {
        let sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !sealed || fs::fstat(file)?.st_size != len as i64 {
            return Err(io::Error::other("the shared memory is not sealed at the expected size"));
        }
        let mut options = MmapOptions::new();
        options.len(len);
        Ok(Self(if writable { options.map_raw(file)? } else { options.map_raw_read_only(file)? }))
    }

    /// Panics unless the words lie in the mapping.
    #[inline(always)]
    pub fn start_of(&self, words: &Range<usize>) -> *mut u8 {
        assert!(words.start <= words.end && words.end <= self.0.len() / 8);
        self.0.as_mut_ptr().wrapping_add(words.start * 8)
    }

    /// The index of the word that begins at `address`, if one does.
    pub fn word_at(&self, address: *const u8) -> Option<usize> {
        let offset = address.addr().checked_sub(self.0.as_ptr().addr())?;
        (offset < self.0.len() && offset.is_multiple_of(8)).then_some(offset / 8)
    }

    /// Starts to fetch the words' cache lines, so that the misses overlap.
    #[inline(always)]
    pub fn prefetch(&self, Range { mut start, end }: Range<usize>) {
        while start < end {
            prefetch(self.0.as_ptr().wrapping_add(start * 8));
            start += 8;
        }
    }

    #[inline(always)]
    pub fn prefetch_for_write(&self, word: usize) {
        prefetch_for_write(self.0.as_ptr().wrapping_add(word * 8));
    }

    #[inline(always)]
    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: the word is inside the mapping and aligned. Whoever uses it at the same time
        // does so atomically, and a read-only mapping is only loaded from.
        unsafe { AtomicU64::from_ptr(self.start_of(&(index..index + 1)).cast()) }
    }

    /// # Safety
    ///
    /// Nobody may write these words while the slice lives.
    #[inline(always)]
    pub unsafe fn bytes(&self, words: Range<usize>) -> &[u8] {
        // SAFETY: the range is inside the mapping, which cannot shrink. The caller does the rest.
        unsafe { slice::from_raw_parts(self.start_of(&words), words.len() * 8) }
    }

    /// # Safety
    ///
    /// The mapping must be writable, and nobody else may use these words while the slice lives.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the caller has these words to itself")]
    pub unsafe fn bytes_mut(&self, words: Range<usize>) -> &mut [u8] {
        // SAFETY: as for `bytes`.
        unsafe { slice::from_raw_parts_mut(self.start_of(&words), words.len() * 8) }
    }
}

#[inline(always)]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch touches nothing and cannot fault, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts to take a cache line from the other processors. Stores reach the cache in order, so
/// without this each line would cost a whole round trip.
#[inline(always)]
pub(super) fn prefetch_for_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch touches nothing and cannot fault, whatever the address. An x86-64 processor
    // that lacks this one ignores it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Makes the kernel supply the pages now, while a shortage is still an error and not a SIGBUS.
pub(super) fn allocate(file: &OwnedFd, bytes: Range<usize>) -> io::Result<()> {
    let (start, len) = (bytes.start as u64, bytes.len() as u64);
    Ok(rustix::io::retry_on_intr(|| fs::fallocate(file, FallocateFlags::empty(), start, len))?)
}

impl SharedWords for Mapping {
    #[inline(always)]
    fn load(&self, index: usize) -> u64 {
        // Only a relaxed load is sure not to write, and so to work on a read-only mapping.
        let value = self.word(index).load(Ordering::Relaxed);
        atomic::fence(Ordering::Acquire);
        value
    }

    #[inline(always)]
    fn store(&self, index: usize, value: u64) {
        self.word(index).store(value, Ordering::Release);
    }

    #[inline(always)]
    fn swap(&self, index: usize, value: u64) -> u64 {
        self.word(index).swap(value, Ordering::AcqRel)
    }

    #[inline(always)]
    fn add(&self, index: usize, value: u64) {
        self.word(index).fetch_add(value, Ordering::AcqRel);
    }

    #[inline(always)]
    fn fence() {
        atomic::fence(Ordering::SeqCst);
    }
}
