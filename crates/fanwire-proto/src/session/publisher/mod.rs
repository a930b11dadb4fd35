//! The publishing half of a node. It uses `routing`, `lane::tx`, `history::tx` and `peer_repair`.
//!
//! [`Outbound`] coordinates these parts:
//!
//! | Part | State |
//! |---|---|
//! | `DataPlane` | Topics, data lanes and retained messages: all that a publish touches |
//! | `RemoteSubscribers` | Each subscribing node's patterns, session and control lane |
//! | `HandshakeResponder` | Cookies, and the terms on which a session is opened |
//! | `Barriers` | The barriers that move subscriptions between data lanes |
//! | `Holds` | The subscriptions that hold back their topics on shared lanes |
//! | `StallDetector` | Which subscribers make no progress |
//!
//! Its methods are grouped by what they react to: the application and the duty cycle (`outbound`),
//! a subscriber's coming and going (`lifecycle`), and a subscriber's reports (`feedback`).

mod barriers;
mod data_plane;
mod direct;
mod feedback;
mod handshake;
mod holds;
mod join_delay;
mod lane_change;
mod lifecycle;
mod outbound;
mod patterns;
mod remote_subscriber;
mod replies;
mod ring_lease;
mod sequence_snapshot;
mod stall_detector;
mod subscribers;
mod topic_scan;
mod tx_session;

pub use data_plane::{Claim, PublishError, Readiness, TopicError, WhenFull};
pub use direct::DirectSend;
pub(crate) use outbound::Outbound;
pub use ring_lease::RingLease;
