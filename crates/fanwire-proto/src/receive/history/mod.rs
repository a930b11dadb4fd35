//! Puts a publisher's retained messages ahead of its live ones (wire format, "History").
//!
//! History comes on a lane for each subscription. The live lanes never wait for it: what they
//! bring meanwhile is set aside for that subscription, and delivered behind the history.

mod allowance;
mod recall;
mod replay;
mod replays;

pub(super) use self::allowance::Allowance;
pub(super) use self::recall::Recall;
pub(super) use self::replays::Replays;
