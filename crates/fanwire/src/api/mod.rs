//! The handles that an application holds.

#[cfg(feature = "tokio")]
pub(crate) mod asynchronous;
pub(crate) mod claim;
pub(crate) mod closing;
pub(crate) mod discovery;
pub(crate) mod feed;
pub(crate) mod node;
pub(crate) mod publisher;
pub(crate) mod subscriber;
pub(crate) mod subscription;
pub(crate) mod survey;
pub(crate) mod views;
pub(crate) mod waking;
