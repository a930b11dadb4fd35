//! The receiving end of a lane: it puts packets in order, sends NAKs for the missing ones, and
//! grants the publisher credit.
//!
//! [`LaneReceiver`] joins the small state machines of this folder. It hands frames to a reader
//! that its caller supplies, and knows nothing of topics, subscriptions or barriers. It may use
//! `base`, `wire`, `telemetry` and `transport`.

mod congestion;
mod context;
mod frames;
mod loss_detector;
mod multicast_health;
mod nak_timer;
mod reassembly;
mod receive_window;
mod receiver;
mod reorder;
mod skew;
mod status;

pub(crate) use self::context::{FeedbackContext, LaneContext, RxPath};
pub(crate) use self::frames::{ReadResult, read_frames};
pub(crate) use self::loss_detector::NakAttempt;
pub(crate) use self::multicast_health::MulticastHealth;
pub(crate) use self::reassembly::{AssemblyResult, FragmentAssembler, MAX_SMALL_MESSAGE};
pub(crate) use self::receive_window::{REORDER_LIMIT, ReceiveWindow};
pub(crate) use self::receiver::LaneReceiver;
pub(crate) use self::status::{RxProgress, StatusHeader, StatusTimer};
