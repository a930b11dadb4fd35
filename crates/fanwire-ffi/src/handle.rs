//! Handles that are safe to use after they are closed, and to close while they are in use.
//!
//! A handle is not an address. It names a slot, which is never freed, and that slot's generation.
//! Each call enters the slot and leaves it, and the last call to leave a closed slot drops its
//! value. Nothing here waits or locks, so neither a callback nor a fork can cause a deadlock.
//!
//! Entering and leaving are atomic changes of the slot's state, which would halve the rate of a
//! stream. So the thread that keeps using a publisher or a subscriber earns the slot's [`Bias`],
//! and then only reads the state. The rules:
//!
//! - `BIASED` counts as a user, whether or not that thread is inside.
//! - It is set only by an exclusive user that found it clear, and so never after a close that found
//!   it set.
//! - It is cleared only by a user that has revoked the bias, and has then seen that thread outside.
//! - A close that sees the thread inside leaves the flag. The thread reads the state after it has
//!   left, and the fence in the revocation makes sure that it then sees the close.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, compiler_fence};

use fanwire_sys::Bias;

use crate::error::{CallError, Result, Status};

// A handle has its generation in the 31 bits below the top bit, so that it is positive in Java. The
// kind and the index follow.
const GENERATION: u64 = 0x7fff_ffff << 32;
const INDEX_BITS: u32 = 24;
const INDEX: u64 = (1 << INDEX_BITS) - 1;

// A slot's state has the generation in the same place, these flags, and a count of shared users.
const OPEN: u64 = 1 << 31;
const EXCLUSIVE: u64 = 1 << 30;
const BIASED: u64 = 1 << 29;
const USERS: u64 = OPEN - 1;

/// Each chunk of slots is twice as long as the one before.
const FIRST_CHUNK_BITS: u32 = 5;
const CHUNKS: usize = (INDEX_BITS - FIRST_CHUNK_BITS + 1) as usize;

/// What a handle can stand for. Implement it with [`kind`].
pub trait HandleKind: Send + Sized + 'static {
    const TAG: u64;
    const NAME: &str;
    /// Whether a thread can earn a handle's bias. Such a handle cannot be shared.
    const HAS_BIAS: bool;

    fn table() -> &'static HandleTable<Self>;
}

macro_rules! kind {
    ($type:ty, $tag:literal, $name:literal) => {
        kind!($type, $tag, $name, has_bias = false);
    };
    ($type:ty, $tag:literal, $name:literal, has_bias = $has_bias:literal) => {
        impl $crate::handle::HandleKind for $type {
            const TAG: u64 = $tag;
            const NAME: &str = $name;
            const HAS_BIAS: bool = $has_bias;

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

/// Every call writes to its slot, so a slot has its cache lines to itself.
#[repr(align(128))]
struct Slot<T> {
    state: AtomicU64,
    /// While the slot is free: the next free slot's index plus one, or 0.
    next_free: AtomicU32,
    process: AtomicU32,
    value: UnsafeCell<Option<Box<T>>>,
    bias: Bias,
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
    // Most programs need no other chunk, and this spares each of their calls a chain of arithmetic.
    if index < 1 << FIRST_CHUNK_BITS {
        return (0, index as usize);
    }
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
                bias: if T::HAS_BIAS { Bias::earned() } else { Bias::never() },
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
    const { assert!(!T::HAS_BIAS) };
    let slot = find::<T>(handle)?;
    let unused = handle & GENERATION | OPEN;
    let join = |state| (state & !(EXCLUSIVE - 1) == unused).then_some(state + 1);
    match slot.state.fetch_update(Acquire, Relaxed, join) {
        Ok(_) => Ok(SharedRef(SlotGuard::new(slot, handle, 1))),
        Err(state) => Err(entry_error(handle, slot, state)),
    }
}

/// Enters a handle for this call alone.
#[inline(always)]
pub fn enter<T: HandleKind>(handle: u64) -> Result<ExclusiveRef<T>> {
    if let Some(entered) = enter_by_bias(handle) {
        return Ok(entered);
    }
    let slot = find::<T>(handle)?;
    Ok(ExclusiveRef(SlotGuard::new(slot, handle, enter_by_state(slot, handle)?)))
}

/// The quick half of [`enter`]. After `None` the caller must go on to `enter`, as a close may have
/// taken the attempt for a call, and left the value to this thread.
#[inline(always)]
pub fn enter_by_bias<T: HandleKind>(handle: u64) -> Option<ExclusiveRef<T>> {
    if !T::HAS_BIAS || tag(handle) != T::TAG {
        return None;
    }
    let slot = T::table().slot(handle & INDEX)?;
    // A bias ends before its slot is reused, and only this thread can earn it back. So if this
    // thread has it, the slot still has the generation that was read here.
    let is_entered = slot.state.load(Relaxed) == handle & GENERATION | OPEN | BIASED
        && slot.bias.try_enter() == Some(true);
    is_entered.then(|| ExclusiveRef(SlotGuard::new(slot, handle, BIASED)))
}

/// Returns the new user's weight.
#[inline(never)]
fn enter_by_state<T: HandleKind>(slot: &'static Slot<T>, handle: u64) -> Result<u64> {
    // As after leaving by the bias, the state must be read after a failed attempt on it.
    compiler_fence(SeqCst);
    let unused = handle & GENERATION | OPEN;
    let take = |state| (state & !BIASED == unused).then_some(state | EXCLUSIVE);
    let state = slot.state.fetch_update(Acquire, Relaxed, take).map_err(|state| {
        end_bias_if_closed(slot, handle);
        entry_error(handle, slot, state)
    })?;
    if state & BIASED != 0 {
        if !slot.end_bias() {
            drop(SlotGuard::new(slot, handle, EXCLUSIVE));
            return Err(entry_error(handle, slot, state));
        }
    } else if slot.bias.is_possible() && slot.bias.count_use() {
        slot.state.fetch_xor(EXCLUSIVE | BIASED, AcqRel);
        return Ok(BIASED);
    }
    Ok(EXCLUSIVE)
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
        let _closer = SlotGuard::new(slot, handle, 1);
        end_bias_if_closed(slot, handle);
    }
    Ok(())
}

/// Clears the `BIASED` of a closed handle, unless its thread is inside and will come here itself.
#[cold]
fn end_bias_if_closed<T: HandleKind>(slot: &'static Slot<T>, handle: u64) {
    let closed = handle & GENERATION | BIASED;
    // Joining as a user keeps the slot from going to another handle meanwhile.
    let join = |state| (state & (GENERATION | OPEN | BIASED) == closed).then_some(state + 1);
    if slot.state.fetch_update(Acquire, Relaxed, join).is_ok() {
        let _user = SlotGuard::new(slot, handle, 1);
        slot.end_bias();
    }
}

impl<T> Slot<T> {
    /// For a user that has found `BIASED` set. Returns false if the bias's thread is inside.
    fn end_bias(&self) -> bool {
        let is_outside = self.bias.evict();
        if is_outside {
            self.state.fetch_and(!BIASED, AcqRel);
        }
        is_outside
    }
}

struct SlotGuard<T: HandleKind> {
    slot: &'static Slot<T>,
    handle: u64,
    /// What this user counts for in the slot's state.
    weight: u64,
    thread: PhantomData<*const ()>,
}

#[cold]
fn dispose<T: HandleKind>(slot: &Slot<T>, handle: u64) {
    // SAFETY: the slot is closed and its last user has left, so nobody else can reach it.
    let value = unsafe { (*slot.value.get()).take() };
    T::table().push_free(handle & INDEX, slot);
    drop(value);
}

impl<T: HandleKind> SlotGuard<T> {
    #[inline(always)]
    fn new(slot: &'static Slot<T>, handle: u64, weight: u64) -> Self {
        Self { slot, handle, weight, thread: PhantomData }
    }

    #[inline]
    fn liveness(&self) -> Liveness<T> {
        Liveness(&self.slot.state, PhantomData)
    }
}

impl<T: HandleKind> Drop for SlotGuard<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let Self { slot, handle, weight, .. } = *self;
        if T::HAS_BIAS && weight == BIASED {
            slot.bias.leave_and_fence();
            if slot.state.load(Relaxed) & OPEN == 0 {
                end_bias_if_closed(slot, handle);
            }
        } else if slot.state.fetch_sub(weight, AcqRel) & (OPEN | USERS) == weight {
            dispose(slot, handle);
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
    use std::sync::atomic::AtomicBool;
    use std::thread;

    use super::*;

    /// The strong count shows whether the table still holds the token.
    type Token = Arc<u64>;
    kind!(Token, 200, "token");
    kind!(u8, 201, "byte");
    kind!(u16, 203, "number", has_bias = true);

    /// Two counts that each use raises in turn, so that they differ while a thread is inside.
    struct Stream([u64; 2], #[expect(dead_code, reason = "it is only dropped")] Token);
    kind!(Stream, 202, "stream", has_bias = true);

    fn open_stream() -> (u64, Token) {
        let token = Token::new(0);
        (open(Stream([0; 2], token.clone())).unwrap(), token)
    }

    fn use_stream(handle: u64) -> Status {
        status(enter::<Stream>(handle).map(|mut stream| {
            let Stream(counts, _) = &mut *stream;
            assert_eq!(counts[0], counts[1]);
            counts[0] += 1;
            std::hint::black_box(counts)[1] += 1;
        }))
    }

    /// Enters by the bias, if the kernel and the slot's seats allow this thread one.
    fn enter_as_usual(handle: u64) -> ExclusiveRef<Stream> {
        (0..2000).for_each(|_| assert_eq!(use_stream(handle), Status::Ok));
        enter(handle).unwrap()
    }

    fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| scope.spawn(work).join().unwrap())
    }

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
    fn a_thread_that_keeps_using_a_handle_leaves_its_state_alone() {
        let handle = open(0_u16).unwrap();
        (0..2000).for_each(|_| drop(enter::<u16>(handle)));
        let weight = enter::<u16>(handle).unwrap().0.weight;
        assert_eq!(weight == BIASED, Bias::earned().is_possible());
    }

    #[test]
    fn a_biased_handle_refuses_a_second_call_and_can_change_threads() {
        let (handle, _token) = open_stream();
        let user = enter_as_usual(handle);
        for _ in 0..2 {
            assert_eq!(use_stream(handle), Status::InUse);
            assert_eq!(on_another_thread(|| use_stream(handle)), Status::InUse);
        }
        drop(user);
        on_another_thread(|| drop(enter_as_usual(handle)));
        drop(enter_as_usual(handle));
    }

    #[test]
    fn a_biased_value_goes_at_its_close_or_when_its_thread_leaves() {
        for (is_inside, is_own_close) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let (handle, token) = open_stream();
            let user = Some(enter_as_usual(handle)).filter(|_| is_inside);
            let close = || close::<Stream>(handle).unwrap();
            if is_own_close {
                close()
            } else {
                on_another_thread(close)
            }
            assert_eq!(use_stream(handle), Status::Closed);
            assert_eq!(Arc::strong_count(&token), 1 + usize::from(is_inside));
            drop(user);
            assert_eq!(Arc::strong_count(&token), 1);
            assert_eq!(use_stream(handle), Status::Closed);
        }
    }

    #[test]
    fn a_rival_and_a_closer_race_the_thread_with_the_bias() {
        for round in 0..400 {
            let ((handle, token), is_biased) = (open_stream(), AtomicBool::new(false));
            let await_bias = || {
                while !is_biased.load(Acquire) {
                    thread::yield_now();
                }
            };
            thread::scope(|scope| {
                scope.spawn(|| {
                    drop(enter_as_usual(handle));
                    is_biased.store(true, Release);
                    while use_stream(handle) != Status::Closed {}
                });
                scope.spawn(|| {
                    await_bias();
                    (0..round % 3).for_each(|_| _ = use_stream(handle));
                    close::<Stream>(handle).unwrap();
                });
                await_bias();
                (0..round % 5).for_each(|_| _ = use_stream(handle));
                close::<Stream>(handle).unwrap();
            });
            assert_eq!(Arc::strong_count(&token), 1);
        }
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
