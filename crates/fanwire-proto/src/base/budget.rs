//! The byte budget behind the setting `memory`.
//!
//! Whatever a peer can make a node hold keeps a [`Charge`] beside it, which returns its bytes to
//! the budget when it is dropped. Packets and spare buffers take no charge: `node/memory.rs` gives
//! them the room that the charges leave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Debug)]
struct BudgetState {
    limit: usize,
    /// Atomic because an application's thread may drop a charge. The count orders no other memory.
    used: AtomicUsize,
    parent: Option<Budget>,
}

/// A limit in bytes, and what is charged to it. Clones share both.
#[derive(Clone, Debug)]
pub struct Budget(Arc<BudgetState>);

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(BudgetState { limit, used: AtomicUsize::new(0), parent: None }))
    }

    /// A budget for one kind of allocation, whose charges count against this budget too. An eighth
    /// of a share can always be had, so that no kind starves another.
    pub fn share(&self, limit: usize) -> Self {
        Self(Arc::new(BudgetState { limit, used: AtomicUsize::new(0), parent: Some(self.clone()) }))
    }

    pub fn limit(&self) -> usize {
        self.0.limit
    }

    #[inline]
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// The bytes that can still be charged.
    pub fn room(&self) -> usize {
        let (limit, used) = (self.limit(), self.used());
        let (own, guaranteed) = (limit.saturating_sub(used), (limit / 8).saturating_sub(used));
        self.0.parent.as_ref().map_or(own, |parent| own.min(parent.room().max(guaranteed)))
    }

    /// A charge of no bytes, to grow later.
    pub fn empty_charge(&self) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }

    pub fn try_charge(&self, bytes: usize) -> Option<Charge> {
        let mut charge = self.empty_charge();
        charge.try_set(bytes).then_some(charge)
    }

    #[inline]
    fn with_ancestors(&self) -> impl Iterator<Item = &BudgetState> {
        std::iter::successors(Some(&*self.0), |budget| budget.parent.as_ref().map(|it| &*it.0))
    }
}

/// Bytes that count against a budget until this is dropped.
#[derive(Debug)]
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Charge {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Returns false, having changed nothing, if the budget has no room for the increase.
    #[must_use]
    pub fn try_set(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.bytes || bytes - self.bytes <= self.budget.room();
        if fits {
            self.set(bytes);
        }
        fits
    }

    /// Goes over the limit if it must. For a decrease, and for what cannot be refused.
    #[inline]
    pub fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        if change != 0 {
            self.budget
                .with_ancestors()
                .for_each(|budget| _ = budget.used.fetch_add(change, Relaxed));
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// What there was no memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// A publisher's table of streams.
    Streams,
    /// The sequence numbers of a silent publisher, which has now come back.
    Positions,
    /// A publisher's message of this many bytes.
    Message(usize),
    /// A reply or a snapshot of this many bytes.
    Direct(usize),
    /// A subscriber's patterns.
    Patterns,
}

/// What an allocation of this size takes from the heap, with the allocator's header and rounding.
pub const fn heap_size(bytes: usize) -> usize {
    match bytes {
        0 => 0,
        1..=24 => 32,
        _ => (bytes + 8).next_multiple_of(16),
    }
}

/// Appends to a buffer that will have `total` bytes in the end. The buffer grows with the bytes
/// that come, never with what a peer claims. Returns false if the allocator refuses.
#[must_use]
pub fn try_append(buffer: &mut Vec<u8>, bytes: &[u8], total: usize) -> bool {
    let len = buffer.len();
    let more = bytes.len().max(len.min(total.saturating_sub(len)));
    let has_room = buffer.capacity() - len >= bytes.len() || buffer.try_reserve_exact(more).is_ok();
    if has_room {
        buffer.extend_from_slice(bytes);
    }
    has_room
}

/// A copy, unless the allocator refuses.
pub fn try_copy(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut copy = Vec::new();
    try_append(&mut copy, bytes, bytes.len()).then_some(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_bounded_by_its_own_limit_and_by_the_whole() {
        let whole = Budget::new(100);
        let (one, other) = (whole.share(60), whole.share(60));
        assert!(one.try_charge(61).is_none());
        let mut first = one.try_charge(60).unwrap();
        assert_eq!((other.room(), whole.used()), (40, 60));
        assert!(!first.try_set(61) && first.try_set(50));
        first.set(120);
        assert_eq!((whole.room(), other.room(), whole.used()), (0, 60 / 8, 120));
        drop(first);
        assert_eq!((one.used(), other.room(), whole.used()), (0, 60, 0));
    }
}
