//! The C ABI. Its comments are the header's, which `generate-header` writes.
//!
//! Every `unsafe` function here has the contract at the top of the header: a pointer is null or
//! valid for the call, a string ends with a NUL, and a callback returns.

mod arguments;
mod feed;
mod inspection;
mod map;
mod node;
mod patterns;
mod policy;
mod publisher;
mod request;
mod settings;
mod subscriber;
mod view;

use std::ffi::c_char;

use crate::error;
use crate::error::{Result, Status};

/// The release of the library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The cause and remedy of this thread's last failure, valid until its next. It is never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_last_error() -> *const c_char {
    error::last_error()
}

#[inline(always)]
fn call(work: impl FnOnce() -> Result<()>) -> Status {
    error::catch_errors(work).err().unwrap_or(Status::Ok)
}
