//! What the members of a region do for each other: they cache packets by turns, and add up their
//! state in rings (wire format, "Regions"). These machines know nothing of sessions.

pub(crate) mod ack_aggregator;
mod cache;
mod hop;
mod layout;
pub(crate) mod peer_naks;
pub(crate) mod region_member;
mod token_ring;
mod view;

pub(crate) use cache::Cache;
pub(crate) use token_ring::{MAX_ROUNDS, RingHost, TokenRings};
pub(crate) use view::{RegionMembers, RegionView, ViewDraft};
