//! Fanwire's wire format and state machines. Time, randomness, sockets and queues all come from
//! the caller, so the same code runs in the reactor and in the simulator.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire`.

#![forbid(unsafe_code)]

mod base;
mod delivery;
mod discovery;
mod history;
mod lane;
mod node;
mod peer_repair;
mod pipeline;
mod routing;
mod session;
mod telemetry;
mod transport;
pub mod wire;

pub use base::budget::{Budget, Charge, Shortage, heap_size, try_append, try_copy};
pub use base::config::{Config, InitialSequence, Repair, Transport};
pub use base::groups::{GroupRange, GroupRangeError};
pub use base::ids::{
    BarrierId, LaneId, LinkId, NodeId, SessionId, SubscriptionId, TopicId, Version,
};
pub use base::interests::Interest;
pub use base::keys::Keys;
pub use base::limits;
pub use base::network::Network;
pub use base::policy::{FlowPolicy, Pace, TopicPolicy, TrafficClass};
pub use base::reception::Reception;
pub use base::rng::Rng;
pub use base::time::{Backoff, RunningClock, Time};
pub use base::topic_name::{
    NameError, check_length, check_pattern, check_topic, is_reserved, matches, translate_wildcards,
};
pub use base::transport_setting::Transport as TransportSetting;
pub use delivery::{Delivery, EndReason, Sink, StreamName, SubscriptionOptions};
pub use discovery::{
    Discovery, DiscoveryError, Lists, Members, Peer, SurveyedLane, SurveyedTopic, TopicView,
};
pub use lane::tx::{Backlog, LeaseRefusal};
pub use node::{
    Identity, LastHeard, Node, NodeStats, Peers, Publications, PublishPath, SelfSubscription,
    TelemetryWriter,
};
pub use pipeline::{OtherVersion, Outsider, UserSecret};
pub use session::publisher::{
    Claim, DirectSend, PublishError, Readiness, RingLease, TopicError, WhenFull,
};
pub use session::subscriber::{DirectProgress, DirectReads, DirectRing, RingId, RingPosition};
pub use telemetry::counters::Counters;
pub use telemetry::notice::{self, LeftBehindCause, Notice};
pub use telemetry::stage::Stage;
pub use telemetry::statistics::Statistics;
pub use telemetry::subscriber_stats::SubscriberStats;
pub use transport::ring::{BufferReader, RingNeeds, RingOffer, RingReader, RingSize, RingWriter};
pub use transport::{Dial, DialError, Route, TransportIo, Via};
