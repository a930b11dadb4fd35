//! Handles that are safe to use after they are closed, and to close while they are in use.
//!
//! A handle is not an address. It names a slot, which is never freed, and that slot's generation.
//! Each call enters the slot and leaves it, and the last call to leave a closed slot drops its
//! value. Nothing here waits or locks, so neither a callback nor a fork can cause a deadlock.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use crate::error::{CallError, Result, Status};

// A handle has its generation in the 31 bits below the top bit, so that it is positive in Java. The
// kind and the index follow.
const GENERATION: u64 = 0x7fff_ffff << 32;
const INDEX_BITS: u32 = 24;
const INDEX: u64 = (1 << INDEX_BITS) - 1;

// A slot's state has the generation in the same place, these flags, and a count of shared users.
const OPEN: u64 = 1 << 31;
const EXCLUSIVE: u64 = 1 << 30;
const USERS: u64 = OPEN - 1;

/// Each chunk of slots is twice as long as the one before.
const FIRST_CHUNK_BITS: u32 = 3;
const CHUNKS: usize = (INDEX_BITS - FIRST_CHUNK_BITS + 1) as usize;

/// What a handle can stand for. Implement it with [`kind`].
pub trait HandleKind: Send + Sized + 'static {
    const TAG: u64;
    const NAME: &str;

    fn table() -> &'static HandleTable<Self>;
}

macro_rules! kind {
    ($type:ty, $tag:literal, $name:literal) => {
        impl $crate::handle::HandleKind for $type {
            const TAG: u64 = $tag;
            const NAME: &str = $name;

            #[inline]
            fn table() -> &'static $crate::handle::HandleTable<Self> {
                static TABLE: $crate::handle::HandleTable<$type> =
                    $crate::handle::HandleTable::new();
                &TABLE
            }
        }
    };
}
pub(crate) use kind;

/// Every call writes its slot, so a slot has its cache lines to itself.
#[repr(align(128))]
struct Slot<T> {
    state: AtomicU64,
    /// While the slot is free: the next free slot's index plus one, or 0.
    next_free: AtomicU32,
    process: AtomicU32,
    value: UnsafeCell<Option<Box<T>>>,
}

pub struct HandleTable<T> {
    chunks: [AtomicPtr<Slot<T>>; CHUNKS],
    /// How many slots have ever been taken.
    taken: AtomicU64,
    /// The free list: a count of changes against the ABA problem, and below that the first free
    /// slot's index plus one.
    free: AtomicU64,
}

/// The chunk of a slot, and its place there.
#[inline]
fn locate(index: u64) -> (usize, usize) {
    let position = index + (1 << FIRST_CHUNK_BITS);
    let bits = position.ilog2();
    ((bits - FIRST_CHUNK_BITS) as usize, (position - (1 << bits)) as usize)
}

impl<T: HandleKind> HandleTable<T> {
    pub const fn new() -> Self {
        let chunks = [const { AtomicPtr::new(ptr::null_mut()) }; CHUNKS];
        Self { chunks, taken: AtomicU64::new(0), free: AtomicU64::new(0) }
    }

    #[inline]
    fn slot(&self, index: u64) -> Option<&'static Slot<T>> {
        let (chunk, place) = locate(index);
        let slots = self.chunks[chunk].load(Acquire);
        // SAFETY: a chunk that is set is whole and is never freed, and `locate` stays inside it.
        (!slots.is_null()).then(|| unsafe { &*slots.add(place) })
    }

    fn pop_free(&self) -> Option<(u64, &'static Slot<T>)> {
        loop {
            let head = self.free.load(Acquire);
            let index = u64::from(head as u32).checked_sub(1)?;
            let slot = self.slot(index)?;
            if self.replace_head(head, slot.next_free.load(Relaxed)) {
                return Some((index, slot));
            }
        }
    }

    fn push_free(&self, index: u64, slot: &Slot<T>) {
        loop {
            let head = self.free.load(Relaxed);
            slot.next_free.store(head as u32, Relaxed);
            if self.replace_head(head, index as u32 + 1) {
                return;
            }
        }
    }

    fn replace_head(&self, head: u64, first: u32) -> bool {
        let changed = ((head >> 32) + 1) << 32 | u64::from(first);
        self.free.compare_exchange(head, changed, AcqRel, Relaxed).is_ok()
    }

    fn take_new(&self) -> Option<(u64, &'static Slot<T>)> {
        let index = Some(self.taken.fetch_add(1, Relaxed)).filter(|&index| index <= INDEX)?;
        if self.slot(index).is_none() {
            let (chunk, _) = locate(index);
            let empty = |_| Slot {
                state: AtomicU64::new(0),
                next_free: AtomicU32::new(0),
                process: AtomicU32::new(0),
                value: UnsafeCell::new(None),
            };
            let mut slots: Vec<Slot<T>> =
                (0..1 << (chunk as u32 + FIRST_CHUNK_BITS)).map(empty).collect();
            let (unset, start) = (ptr::null_mut(), slots.as_mut_ptr());
            if self.chunks[chunk].compare_exchange(unset, start, Release, Relaxed).is_ok() {
                std::mem::forget(slots);
            }
        }
        Some((index, self.slot(index)?))
    }
}

/// Makes a handle for `value`. It is never 0.
pub fn open<T: HandleKind>(value: T) -> Result<u64> {
    let table = T::table();
    let (index, slot) = table.pop_free().or_else(|| table.take_new()).ok_or_else(|| {
        let message = format!("too many {} handles are open; close those not in use", T::NAME);
        CallError::new(Status::Limit, message)
    })?;
    // SAFETY: this thread alone took the slot, and nobody can enter it until it is marked open.
    unsafe { *slot.value.get() = Some(Box::new(value)) };
    slot.process.store(std::process::id(), Relaxed);
    let generation = (slot.state.load(Relaxed) + (1 << 32)) & GENERATION;
    slot.state.store(generation | OPEN, Release);
    Ok(generation | T::TAG << INDEX_BITS | index)
}

/// The `TAG` of the kind that a handle says it is of.
#[inline]
pub fn tag(handle: u64) -> u64 {
    (handle & !GENERATION) >> INDEX_BITS
}

#[inline]
fn find<T: HandleKind>(handle: u64) -> Result<&'static Slot<T>> {
    let is_of_kind = tag(handle) == T::TAG;
    match T::table().slot(handle & INDEX) {
        Some(slot) if is_of_kind => Ok(slot),
        _ => Err(unknown(T::NAME)),
    }
}

#[cold]
fn unknown(name: &str) -> CallError {
    CallError::argument(format!("that is not a {name}; pass what the call that made one gave"))
}

#[cold]
fn entry_error<T: HandleKind>(handle: u64, slot: &Slot<T>, state: u64) -> CallError {
    let name = T::NAME;
    if state & !USERS != handle & GENERATION | OPEN {
        return closed::<T>();
    }
    if slot.process.load(Relaxed) != std::process::id() {
        return fanwire::Error::Forked.into();
    }
    let message = format!(
        "the {name} is in another call, on another thread or around this callback; \
         use it from one place at a time"
    );
    CallError::new(Status::InUse, message)
}

#[cold]
fn closed<T: HandleKind>() -> CallError {
    CallError::new(Status::Closed, format!("the {0} is closed; open a new one", T::NAME))
}

/// Enters a handle that other threads may use at the same time.
#[inline]
pub fn share<T: HandleKind + Sync>(handle: u64) -> Result<SharedRef<T>> {
    enter_shared(handle).map(SharedRef)
}

#[inline]
fn enter_shared<T: HandleKind>(handle: u64) -> Result<SlotGuard<T>> {
    let slot = find::<T>(handle)?;
    let unused = handle & GENERATION | OPEN;
    let join = |state| (state & !(EXCLUSIVE - 1) == unused).then_some(state + 1);
    match slot.state.fetch_update(Acquire, Relaxed, join) {
        Ok(_) => Ok(SlotGuard { slot, index: handle & INDEX, weight: 1, thread: PhantomData }),
        Err(state) => Err(entry_error(handle, slot, state)),
    }
}

/// Enters a handle for this call alone.
#[inline]
pub fn enter<T: HandleKind>(handle: u64) -> Result<ExclusiveRef<T>> {
    let slot = find::<T>(handle)?;
    let unused = handle & GENERATION | OPEN;
    match slot.state.compare_exchange(unused, unused | EXCLUSIVE, Acquire, Relaxed) {
        Ok(_) => {
            let index = handle & INDEX;
            Ok(ExclusiveRef(SlotGuard { slot, index, weight: EXCLUSIVE, thread: PhantomData }))
        }
        Err(state) => Err(entry_error(handle, slot, state)),
    }
}

/// Drops the value now, or when the calls that are using it return. A null or closed handle is
/// left alone.
pub fn close<T: HandleKind>(handle: u64) -> Result<()> {
    if handle == 0 {
        return Ok(());
    }
    let slot = find::<T>(handle)?;
    let unused = handle & GENERATION | OPEN;
    // Closing counts as one more user, which then leaves like any other.
    let mark_closed = |state| (state & !USERS == unused).then_some((state & !OPEN) + 1);
    if slot.state.fetch_update(Acquire, Relaxed, mark_closed).is_ok() {
        drop(SlotGuard { slot, index: handle & INDEX, weight: 1, thread: PhantomData });
    }
    Ok(())
}

struct SlotGuard<T: HandleKind> {
    slot: &'static Slot<T>,
    index: u64,
    weight: u64,
    thread: PhantomData<*const ()>,
}

impl<T: HandleKind> SlotGuard<T> {
    #[cold]
    fn dispose(&self) {
        // SAFETY: the slot is closed and its last user has left, so nobody else can reach it.
        let value = unsafe { (*self.slot.value.get()).take() };
        T::table().push_free(self.index, self.slot);
        drop(value);
    }

    #[inline]
    fn liveness(&self) -> Liveness<T> {
        Liveness(&self.slot.state, PhantomData)
    }
}

impl<T: HandleKind> Drop for SlotGuard<T> {
    #[inline]
    fn drop(&mut self) {
        if self.slot.state.fetch_sub(self.weight, AcqRel) & (OPEN | USERS) == self.weight {
            self.dispose();
        }
    }
}

/// Tells a call whether its handle has been closed since it began.
pub struct Liveness<T>(&'static AtomicU64, PhantomData<fn(T)>);

impl<T: HandleKind> Liveness<T> {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.0.load(Relaxed) & OPEN != 0
    }

    pub fn check(&self) -> Result<()> {
        if self.is_open() { Ok(()) } else { Err(closed::<T>()) }
    }
}

pub struct SharedRef<T: HandleKind>(SlotGuard<T>);
pub struct ExclusiveRef<T: HandleKind>(SlotGuard<T>);

impl<T: HandleKind> ExclusiveRef<T> {
    #[inline]
    pub fn liveness(&self) -> Liveness<T> {
        self.0.liveness()
    }
}

impl<T: HandleKind> SharedRef<T> {
    pub fn liveness(&self) -> Liveness<T> {
        self.0.liveness()
    }
}

impl<T: HandleKind> Deref for SharedRef<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: an entered slot has its value, no user is exclusive, and `share` asked for `Sync`.
        unsafe { (*self.0.slot.value.get()).as_deref().unwrap_unchecked() }
    }
}

impl<T: HandleKind> Deref for ExclusiveRef<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: an entered slot has its value, and this is its only user.
        unsafe { (*self.0.slot.value.get()).as_deref().unwrap_unchecked() }
    }
}

impl<T: HandleKind> DerefMut for ExclusiveRef<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and `self` is borrowed uniquely.
        unsafe { (*self.0.slot.value.get()).as_deref_mut().unwrap_unchecked() }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::thread;

    use super::*;

    /// The strong count shows whether the table still holds the token.
    type Token = Arc<u64>;
    kind!(Token, 200, "token");
    kind!(u8, 201, "byte");

    fn status<T>(result: Result<T>) -> Status {
        result.map_or_else(|failure| failure.status(), |_| Status::Ok)
    }

    #[test]
    fn a_closed_handle_does_not_reach_what_took_its_slot() {
        let old = open(1_u8).unwrap();
        close::<u8>(old).unwrap();
        let new = open(2_u8).unwrap();
        assert_eq!(old & INDEX, new & INDEX);
        assert_eq!(status(enter::<u8>(old)), Status::Closed);
        close::<u8>(old).unwrap();
        assert_eq!(*share::<u8>(new).unwrap(), 2);
        for wrong in [0, 1, u64::MAX, new | INDEX] {
            assert_eq!(status(enter::<u8>(wrong)), Status::Argument);
        }
        assert_eq!(status(enter::<Token>(new)), Status::Argument);
    }

    #[test]
    fn a_value_that_is_closed_in_use_goes_with_its_last_user() {
        let token = Token::new(0);
        let handle = open(token.clone()).unwrap();
        let user = enter::<Token>(handle).unwrap();
        assert_eq!(status(enter::<Token>(handle)), Status::InUse);
        assert_eq!(status(share::<Token>(handle)), Status::InUse);
        close::<Token>(handle).unwrap();
        assert_eq!((user.liveness().is_open(), Arc::strong_count(&token)), (false, 2));
        drop(user);
        assert_eq!(Arc::strong_count(&token), 1);
    }

    #[test]
    fn racing_users_and_closers_drop_each_value_once() {
        let tokens: Vec<Token> = (0..5_000).map(Token::new).collect();
        let handles: Vec<u64> = tokens.iter().map(|token| open(token.clone()).unwrap()).collect();
        let race = |role| {
            for (number, &handle) in (0..).zip(&handles) {
                let seen = match role {
                    0 => enter::<Token>(handle).map(|token| **token),
                    1 => share::<Token>(handle).map(|token| **token),
                    _ => close::<Token>(handle).map(|()| number),
                };
                assert_eq!(seen.unwrap_or(number), number);
                close::<Token>(open(Token::new(u64::MAX)).unwrap()).unwrap();
            }
        };
        thread::scope(|scope| (0..4).for_each(|role| drop(scope.spawn(move || race(role)))));
        assert!(tokens.iter().all(|token| Arc::strong_count(token) == 1));
    }
}
