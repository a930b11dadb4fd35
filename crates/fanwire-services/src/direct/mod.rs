//! Direct messages.

pub(crate) mod reassembly;
pub(crate) mod send_queue;
