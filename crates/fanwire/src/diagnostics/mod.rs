//! What a node tells people: notices, metrics, and why a subscription gets nothing.

pub(crate) mod info;
pub(crate) mod metrics;
pub(crate) mod silence;
