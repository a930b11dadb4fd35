//! Changing what a live subscription matches.

use std::ffi::c_char;

use fanwire::Patterns;

use super::arguments::{id, out, texts, write_handle};
use super::call;
use super::subscriber::{self, SubscriberHandle};
use crate::error::Status;
use crate::handle;

/// Adds patterns to a live subscription, and removes them. Any thread may use it, also while the
/// subscriber waits, and so may the subscriber's `on_event`.
pub struct PatternsHandle;

/// Opens a handle to the subscriber's patterns. Once the subscriber is closed, a change gives
/// FANWIRE_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_patterns_open(
    subscriber: *mut SubscriberHandle,
    patterns: *mut *mut PatternsHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe { write_handle(patterns, || handle::open(subscriber::patterns(subscriber)?)) })
}

/// Adds those of the `count` patterns in `list` that the subscription lacks. Each topic that it did
/// not match before begins with a start. A failure adds none.
/// Errors: FANWIRE_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_patterns_add(
    patterns: *mut PatternsHandle,
    list: *const *const c_char,
    count: usize,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let list = unsafe { texts(list, count, "list")? };
        Ok(handle::share::<Patterns>(id(patterns))?.add(list)?)
    })
}

/// Removes the `count` patterns in `list`. How many of them the subscription had is left in
/// `removed` unless that is NULL. The streams that no other pattern matches stop with no end, after
/// the events that are already queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_patterns_remove(
    patterns: *mut PatternsHandle,
    list: *const *const c_char,
    count: usize,
    removed: *mut usize,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let (list, place) = unsafe { (texts(list, count, "list")?, out(removed)) };
        let removed = handle::share::<Patterns>(id(patterns))?.remove(list)?;
        if let Some(place) = place {
            place.write(removed);
        }
        Ok(())
    })
}

/// Frees the handle. The subscription keeps its patterns.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_patterns_close(patterns: *mut PatternsHandle) -> Status {
    call(|| handle::close::<Patterns>(id(patterns)))
}
