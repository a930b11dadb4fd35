//! Reading C's arguments, and writing its results.

use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::ptr;

use crate::error::{CallError, Result};

#[cold]
fn null(name: &str) -> CallError {
    CallError::argument(format!("`{name}` is NULL, and is needed; pass one"))
}

#[inline]
pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| null(name))
}

/// The handle that an opaque pointer stands for.
#[inline]
pub fn id<T>(handle: *const T) -> u64 {
    handle.addr() as u64
}

/// # Safety
///
/// `text` is null, or a C string that lasts for `'a`.
pub unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    if text.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_str().map_err(|_| CallError::argument(format!("`{name}` is not UTF-8; convert it")))
}

/// # Safety
///
/// `items` is null, or points to `count` items that last for `'a`.
#[inline]
pub unsafe fn array<'a, T>(items: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if items.is_null() {
        return Err(null(name));
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(CallError::argument(format!("`{name}` has a negative length; check it")));
    }
    // SAFETY: the caller's promise, and the checks above.
    Ok(unsafe { std::slice::from_raw_parts(items, count) })
}

/// # Safety
///
/// As for [`array()`], and for [`text`] with each item.
pub unsafe fn texts<'a>(
    items: *const *const c_char,
    count: usize,
    name: &str,
) -> Result<Vec<&'a str>> {
    // SAFETY: the caller's promise.
    unsafe { array(items, count, name)?.iter().map(|&item| text(item, name)).collect() }
}

/// # Safety
///
/// `place` is null, or may be written for `'a`.
#[inline]
pub unsafe fn out<'a, T>(place: *mut T) -> Option<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise. What is there now is never read.
    unsafe { place.cast::<MaybeUninit<T>>().as_mut() }
}

/// Leaves in `place` the handle that `open` makes, or NULL.
///
/// # Safety
///
/// As for [`out`].
pub unsafe fn write_handle<T>(
    place: *mut *mut T,
    open: impl FnOnce() -> Result<u64>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let place = required(unsafe { out(place) }, "the place for the handle")?.write(ptr::null_mut());
    *place = ptr::without_provenance_mut(open()? as usize);
    Ok(())
}

/// Text from the network may hold a NUL, which would cut a C string short, so each is replaced.
pub fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// An array of C strings.
pub struct CStrings {
    _owned: Vec<CString>,
    pub pointers: Vec<*const c_char>,
}

impl CStrings {
    pub fn new(texts: impl IntoIterator<Item = impl Display>) -> Self {
        let owned: Vec<CString> = texts.into_iter().map(c_string).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }
}
