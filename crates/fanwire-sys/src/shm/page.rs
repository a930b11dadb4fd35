//! A reader's page, through which it tells the writer what it reads and whether it sleeps.
//!
//! A reader raises `ASLEEP`, fences, and looks for a record. The writer commits a record, fences,
//! and looks at `ASLEEP`. So one of them sees the other. That fence waits for the record's cache
//! line, so the writer leaves it out while every reader says that it is `BUSY`.

use super::layout::SharedWords;

/// One of a reader's two cursors. Its word on the page is the place that it pins, plus one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pin {
    /// The reader's node has this one, and drops it when it stops reading the ring.
    First = 0,
    /// An application reads through this one, and may do so after its node has hung up.
    Second = 1,
}

const ASLEEP: usize = 2;
const BUSY: usize = 3;
/// The writer raises this while it has no room.
const WRITER_WAITS: usize = 4;
#[cfg(test)]
pub(super) const PAGE_WORDS: usize = 5;
/// The reader's next record. It has a cache line of its own, as the writer reads the others often.
pub(super) const POSITION: usize = 16;

const LEFT: u64 = u64::MAX;

impl Pin {
    pub fn set(self, page: &impl SharedWords, place: usize) {
        page.store(self as usize, place as u64 + 1);
    }

    pub fn holds(self, page: &impl SharedWords, place: usize) -> bool {
        page.load(self as usize) == place as u64 + 1
    }

    pub fn holds_any(self, page: &impl SharedWords) -> bool {
        !matches!(page.load(self as usize), 0 | LEFT)
    }

    pub fn leave(self, page: &impl SharedWords) {
        page.store(self as usize, LEFT);
    }

    #[inline]
    pub fn has_left(self, page: &impl SharedWords) -> bool {
        page.load(self as usize) == LEFT
    }
}

#[inline]
pub(super) fn set_busy(page: &impl SharedWords) {
    if page.load(BUSY) == 0 {
        page.store(BUSY, 1);
    }
}

/// Asks for a wake-up. Returns whether the reader was busy, in which case a record that was
/// committed with no fence may not be visible yet.
pub(super) fn request_wake<W: SharedWords>(page: &W) -> bool {
    let was_busy = page.load(BUSY) != 0;
    if was_busy {
        page.store(BUSY, 0);
    }
    page.store(ASLEEP, 1);
    W::fence();
    was_busy
}

/// After a commit: whether the reader had asked to be woken. The request is cleared. `is_fenced`
/// says whether the writer has fenced since that commit.
#[inline(always)]
pub(super) fn take_wake_request<W: SharedWords>(page: &W, is_fenced: &mut bool) -> bool {
    if page.load(BUSY) == 0 && !std::mem::replace(is_fenced, true) {
        W::fence();
    }
    page.load(ASLEEP) != 0 && page.swap(ASLEEP, 0) != 0
}

/// The writer reads the positions after this, and a reader sets its own before it asks.
pub(super) fn set_writer_waits<W: SharedWords>(page: &W, waits: bool) {
    page.store(WRITER_WAITS, waits.into());
    W::fence();
}

pub(super) fn writer_waits<W: SharedWords>(page: &W) -> bool {
    W::fence();
    page.load(WRITER_WAITS) != 0
}
