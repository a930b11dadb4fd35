//! The delivery promise. Whatever the lanes pass on, each subscription gets each sequence number
//! of each topic once and in order, as a message or inside a loss event.
//!
//! [`Streams`] holds one publisher's topics, with a [`Stream`] for each subscription that matches a
//! topic. A stream compares sequence numbers with its own position, drops duplicates, turns jumps
//! into loss events, and offers the result to the application's [`Sink`]. This folder may use
//! `base`, `wire`, `telemetry` and `lane::rx`.

mod by_topic;
mod context;
mod merge;
mod messages;
mod pending_events;
mod positions;
mod sink;
mod stream;
mod streams;
mod subscriptions;
mod table;

pub(crate) use self::context::{DeliveryBudgets, DeliveryContext};
pub(crate) use self::messages::Messages;
pub use self::sink::{Delivery, EndReason, Sink, StreamName};
pub(crate) use self::stream::Stream;
pub(crate) use self::streams::{DeliveryOrder, Streams};
pub use self::subscriptions::SubscriptionOptions;
pub(crate) use self::subscriptions::Subscriptions;
