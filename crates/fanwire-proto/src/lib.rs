//! Fanwire's wire format and state machines, free of I/O.
mod groups;
pub use groups::{GroupRange, GroupRangeError};
