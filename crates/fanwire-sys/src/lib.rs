//! Fanwire's Linux layer: sockets, batching, waiting, queues and shared memory.
//!
//! All of the core's `unsafe` code is here, behind safe types. Sending, receiving, waiting and the
//! queues allocate nothing after set-up. The crate knows nothing of the protocol.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire`.

#![warn(missing_docs)]

#[cfg(not(target_os = "linux"))]
compile_error!("Fanwire runs on Linux only");

#[cfg(feature = "counting-allocator")]
mod counting_allocator;
mod interface;
mod process;
mod shm;
mod socket;
mod sync;
mod syscall;

#[cfg(feature = "counting-allocator")]
pub use counting_allocator::CountingAllocator;
pub use interface::*;
pub use process::*;
pub use shm::*;
pub use socket::*;
pub use sync::*;
