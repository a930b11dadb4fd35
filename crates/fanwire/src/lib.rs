//! Publish/subscribe messaging with no broker, over reliable multicast, shared memory, unicast or TCP.
//!
//! ```
//! use fanwire::{Event, Node};
//!
//! let node = Node::new()?;
//! let mut prices = node.subscribe("prices.**")?;
//! let mut apple = node.publisher("prices.AAPL")?;
//! apple.wait_for_subscribers(1, std::time::Duration::from_secs(10))?;
//! apple.publish(b"323.87")?;
//! loop {
//!     if let Event::Message(message) = prices.recv()? {
//!         assert_eq!((message.topic, message.data), ("prices.AAPL", &b"323.87"[..]));
//!         break;
//!     }
//! }
//! # Ok::<(), fanwire::Error>(())
//! ```
//!
//! # The promise
//!
//! For each publishing node and topic, from a start point that the subscriber is told, every
//! message is delivered once, whole and in order, or the subscriber is told exactly which ones it
//! lost. There is no order across publishers. See [`Event`].
//!
//! Nothing leaves the host until [`Settings::interface`], [`Settings::peer`] or [`Settings::etcd`]
//! names a network.

#![forbid(unsafe_code)]
#![warn(missing_docs, unnameable_types, clippy::missing_errors_doc, clippy::missing_panics_doc)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod claim;
mod closing;
mod discovery;
mod driver;
mod error;
mod etcd;
mod event;
mod feed;
mod gates;
mod inbox;
mod info;
mod key_file;
mod latest;
mod metrics;
mod node;
mod notice;
mod outbox;
mod publisher;
mod queue;
mod reactor;
mod seeds;
mod services;
mod settings;
mod signal;
mod silence;
mod subscriber;
mod subscription;
mod survey;
mod thread;
#[doc(hidden)]
pub mod units;
mod views;
mod waking;

#[cfg(feature = "tokio")]
pub use asynchronous::{EventStream, OwnedEvent};
pub use claim::Claim;
pub use error::{Error, Result, check_pattern, check_topic};
pub use event::{End, Event, Loss, Message, Start};
pub use fanwire_proto::limits::{MAX_MESSAGE, MAX_TOPIC};
pub use fanwire_proto::services::{Change, Reply, Status};
pub use fanwire_proto::{
    Counters, DiscoveryError, EndReason, LeftBehindCause, NameError, Network, NodeId, Outsider,
    Reception, Stage, Statistics, SubscriberStats,
};
pub use feed::{Fed, Feed};
pub use info::{InterfaceInfo, NodeInfo, Outcome, RegionInfo, TopicInfo};
pub use key_file::generate_key;
pub use node::Node;
pub use notice::Notice;
pub use publisher::Publisher;
pub use services::{
    Binding, LiveObject, Map, Replica, Replies, Request, Responder, RestoreError, Watcher,
    check_name,
};
pub use settings::{
    Batching, Idle, Pace, Priority, Reactor, Repair, Scope, SettingError, SettingInfo, Settings,
    Transport,
};
pub use silence::{Clue, Obstacle, wildcard_hint};
pub use subscriber::Subscriber;
pub use subscription::{Order, Subscription};
pub use views::{View, Views};

/// Compiles the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/library.md")]
struct Manual;

/// Compiles the example of the manual's page on history.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/history.md")]
struct HistoryPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/requests.md")]
struct RequestsManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/live-objects.md")]
struct ObjectsManual;

/// Runs the example of the README.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
