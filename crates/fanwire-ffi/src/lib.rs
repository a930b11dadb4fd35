//! Fanwire for C and for Java. Both are thin layers over the same handles, and hold no protocol.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire.h` or the
//! jar.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("a handle needs 64 bits");

mod c;
mod error;
/// cbindgen:ignore
mod handle;
/// cbindgen:ignore
mod java;
mod nodes;
mod publishing;
mod services;
mod subscribing;
mod wait_any;
mod waiting;
