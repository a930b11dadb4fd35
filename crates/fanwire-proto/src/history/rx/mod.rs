//! Puts a publisher's retained messages ahead of its live ones (wire format, "History").
//!
//! History comes on a lane for each subscription. The live lanes never wait for it: what they
//! bring meanwhile is set aside for that subscription, and delivered behind the history.

mod memory;
mod merge;
mod replay;
mod replays;

pub(crate) use self::memory::Allowance;
pub(crate) use self::merge::ReplayMerge;
pub(crate) use self::replays::Replays;
