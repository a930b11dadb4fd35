//! What a node tells people: metrics, descriptions of other nodes, and why a subscription gets
//! nothing. Notices and counters are in `fanwire-proto`, where most of them arise.
//!
//! Nothing here is on a message's path. This folder may use `runtime` and what lies below it.

#[cfg_attr(not(feature = "metrics"), path = "no_metrics.rs")]
pub(crate) mod metrics;
pub(crate) mod node_info;
pub(crate) mod silence;
