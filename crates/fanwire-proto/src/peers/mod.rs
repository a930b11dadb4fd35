//! What the members of a region do for each other: they cache packets by turns, and add up their
//! state in rings (wire format, "Regions"). These machines know nothing of sessions.

mod cache;
mod circle;
mod hop;
mod layout;
mod view;

pub(crate) use cache::Cache;
pub(crate) use circle::{Circle, MAX_LAPS, Member};
pub(crate) use view::{Roll, View, ViewDraft};
