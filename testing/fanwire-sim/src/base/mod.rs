//! What every part of the simulator uses: handles, the event queue, randomness, spans of time
//! and totals.

pub(crate) mod event_queue;
pub(crate) mod keys;
pub(crate) mod rng;
pub(crate) mod spans;
pub(crate) mod totals;
