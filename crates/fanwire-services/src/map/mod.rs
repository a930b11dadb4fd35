//! The replicated map, as one member holds it (wire format, "Live objects").
//!
//! This folder has the data structure, its clock and its watchers, and uses `wire` and `base`.
//! It knows nothing of other members: `objects` brings it their updates and snapshots.

mod clock;
mod lww;
mod watch;

pub(crate) use self::lww::CausalContext;
pub use self::lww::LwwMap;
pub use self::watch::{Change, WatchId};
