//! How the `fanwire` command lays messages out in a file or a pipe: as lines, or each behind its
//! length. It is a crate of its own so that the fuzzer can call it.
//!
//! This crate is internal to Fanwire and makes no promise of stability.

#![forbid(unsafe_code)]

mod kind;
mod reader;
#[cfg(test)]
mod tests;

pub use self::kind::{Framing, WriteError};
pub use self::reader::{ReadError, Reader};
