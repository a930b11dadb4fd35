//! The delivery promise. Whatever the lanes pass on, each subscription gets each sequence number
//! of each topic once and in order, as a message or inside a loss event.
//!
//! [`Streams`] holds one publisher's topics, with a [`Stream`] for each subscription that matches a
//! topic. A stream compares sequence numbers with its own position, drops duplicates, turns jumps
//! into loss events, and offers the result to the application's [`Sink`]. When a queue is full,
//! [`FullQueues`] decides between waiting, a backlog and loss. This folder may use
//! `base`, `wire`, `telemetry` and `lane::rx`.

mod backlog;
mod by_topic;
mod context;
mod full_queue;
mod merge;
mod messages;
mod pattern_log;
mod pending_events;
mod positions;
mod replaced_patterns;
mod scope;
mod sink;
mod stream;
mod streams;
mod subscriptions;
mod table;

pub(crate) use self::backlog::Backlogs;
pub(crate) use self::context::{DeliveryBudgets, DeliveryContext};
pub(crate) use self::full_queue::FullQueues;
pub(crate) use self::messages::Messages;
pub(crate) use self::pattern_log::PatternPages;
pub(crate) use self::scope::LaneScope;
pub use self::sink::{Delivery, EndReason, Sink, StreamName};
pub(crate) use self::stream::Stream;
pub(crate) use self::streams::{Announcer, DeliveryOrder, Reading, Streams, TopicListing};
pub use self::subscriptions::SubscriptionOptions;
pub(crate) use self::subscriptions::Subscriptions;
