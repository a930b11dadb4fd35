//! The queues between the application's threads and the reactor, and what they carry.
//!
//! Messages go out through `publish_queue`, and events come in through an `event_queue` or a
//! `conflation` buffer for each subscription. Nothing here uses the rest of `runtime`.

pub(crate) mod back_pressure;
pub(crate) mod conflation;
pub(crate) mod event;
pub(crate) mod event_queue;
pub(crate) mod message_view;
pub(crate) mod publish_queue;
pub(super) mod record_queue;
mod ring_signals;
pub(crate) mod view_queue;
