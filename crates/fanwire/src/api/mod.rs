//! The handles that an application holds: a node, and its publishers, subscribers, feeds and views.
//!
//! A handle keeps no protocol state. It reaches the reactor through a `Driver`, either by locking
//! the reactor or through a queue. This folder may use every other but `services`.

#[cfg(feature = "tokio")]
pub(crate) mod asynchronous;
pub(crate) mod claim;
mod closer;
mod closing;
mod diagnosis;
mod discovery;
pub(crate) mod feed;
mod in_place;
pub(crate) mod keygen;
pub(crate) mod node;
pub(crate) mod patterns;
pub(crate) mod publisher;
pub(crate) mod subscriber;
pub(crate) mod subscription;
mod survey;
pub(crate) mod views;
pub(crate) mod wait_any;
mod waking;
