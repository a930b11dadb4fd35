//! What every part of the simulator uses: handles, the event queue, randomness and totals.

pub(crate) mod event_queue;
pub(crate) mod keys;
pub(crate) mod rng;
pub(crate) mod totals;
