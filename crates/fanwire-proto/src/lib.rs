//! Fanwire's wire format and state machines. Time, randomness, sockets and queues all come from
//! the caller, so the same code runs in the reactor and in the simulator.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire`.

#![forbid(unsafe_code)]

mod budget;
mod census;
mod closing;
mod config;
mod counters;
mod directory;
mod groups;
mod ids;
mod interests;
mod io;
mod ledger;
pub mod limits;
mod log;
mod migration;
mod name;
mod node;
mod path_mtu;
mod paths;
mod peers;
mod pool;
mod ranges;
mod receive;
mod ring;
mod rng;
mod seal;
mod secret;
mod send;
mod short_histories;
mod stage;
mod statistics;
mod survey;
mod time;
mod versions;
pub mod wire;

pub use budget::{Budget, Charge, Shortage, heap_size, try_append, try_copy};
pub use census::{Members, TopicView};
pub use config::{Config, HeadStart, Pace, Repair, Transport};
pub use counters::Counters;
pub use directory::{DiscoveryError, Peer};
pub use groups::{GroupRange, GroupRangeError};
pub use ids::{CutId, LaneId, LinkId, NodeId, SessionId, SubscriptionId, TopicId, Version};
pub use interests::Want;
pub use io::{Delivery, Dial, DialError, EndReason, Route, Sink, StreamName, Via, Wire};
pub use ledger::{Reception, SubscriberStats};
pub use log::{Incident, LeftBehindCause};
pub use name::{NameError, check_length, check_pattern, check_topic, is_reserved, matches};
pub use node::{Identity, LastHeard, Node};
pub use paths::Network;
pub use receive::Terms;
pub use ring::{RingNeeds, RingOffer, RingReader, RingSize, RingWriter};
pub use rng::Rng;
pub use seal::{Keys, Outsider, UserSecret};
pub use send::{Backlog, Claim, Posting, Readiness, Refusal, TopicRefusal, WhenFull};
pub use stage::Stage;
pub use statistics::Statistics;
pub use survey::{Lists, SurveyedLane, SurveyedTopic};
pub use time::{Repeat, RunningClock, Time};
pub use versions::OtherVersion;
