//! The same workloads over bare UDP sockets, as a baseline.
//!
//! Each message is one datagram, with no header, repair or flow control. The nodes only arrange the
//! run: the two sides find each other through them, and open and close each round with the usual
//! control messages. During a round each side polls its node once in 50 ms, to see whether the
//! other has left.

mod client;
mod endpoint;
pub(super) mod server;

pub use super::raw_setup::{CastMode, RawSetup};
pub use client::{ping, send};
