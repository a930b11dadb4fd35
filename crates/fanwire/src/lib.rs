//! Publish/subscribe messaging with no broker, over reliable multicast, shared memory, unicast or
//! TCP.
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
//! lost. A subscription gets one node's messages in the order of publishing, across the topics that
//! have the same [`Policy`]. There is no order across publishers. See [`Event`].
//!
//! Nothing leaves the host until [`Settings::interface`], [`Settings::peer`] or [`Settings::etcd`]
//! names a network.
//!
//! # Cargo features
//!
//! `etcd` (membership in etcd), `metrics` (a Prometheus server) and `services` (requests and live
//! objects) are on by default. `tokio` adds async calls.

#![forbid(unsafe_code)]
#![warn(missing_docs, unnameable_types, clippy::missing_errors_doc, clippy::missing_panics_doc)]

// Each module uses only those below it in this list:
//
//   services     the handles of requests and live objects
//   api          the node's other handles
//   diagnostics  metrics, and the explanation of silence
//   runtime      the reactor and its queues
//   io           interfaces, sockets and links
//   error, sync
//   settings
mod api;
mod diagnostics;
mod error;
mod io;
mod runtime;
#[cfg(feature = "services")]
mod services;
mod settings;
mod sync;

#[cfg(feature = "tokio")]
pub use api::asynchronous::{EventStream, OwnedEvent};
pub use api::claim::Claim;
pub use api::feed::Feed;
pub use api::keygen::generate_key;
pub use api::node::Node;
pub use api::patterns::Patterns;
pub use api::publisher::Publisher;
pub use api::subscriber::Subscriber;
pub use api::subscription::{Order, Subscription};
pub use api::views::Views;
pub use api::wait_any::Waitable;
#[cfg(feature = "metrics")]
#[doc(hidden)]
pub use diagnostics::metrics::{MetricsPort, MetricsServer};
pub use diagnostics::node_info::{NodeInfo, RegionInfo, TopicInfo};
pub use diagnostics::silence::{Clue, Obstacle, wildcard_hint};
pub use error::{Error, Result, check_pattern, check_topic};
pub use fanwire_proto::limits::{MAX_MESSAGE, MAX_TOPIC};
pub use fanwire_proto::{
    Counters, DiscoveryError, EndReason, LeftBehindCause, NameError, Network, NodeId, Notice,
    Outsider, Reception, Stage, Statistics, SubscriberStats,
};
#[cfg(feature = "services")]
pub use fanwire_services::{Change, Reply, Status};
#[doc(hidden)]
pub use io::fuzz_link;
pub use io::interface_info::InterfaceInfo;
pub use runtime::feeds::Fed;
pub use runtime::queues::event::{End, Event, Loss, Message, Start};
pub use runtime::queues::message_view::MessageView;
pub use runtime::queues::view_queue::View;
pub use runtime::shutdown::Outcome;
#[cfg(feature = "services")]
pub use services::{
    Binding, LiveObject, Map, Replica, Replies, Request, Responder, RestoreError, Watcher,
    check_name,
};
#[doc(hidden)]
pub use settings::units;
pub use settings::{
    Batching, Idle, Pace, Policy, Priority, Reactor, Repair, Scope, SettingError, SettingInfo,
    Settings, TrafficClass, Transport,
};

/// Compiles the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/library.md")]
struct Manual;

/// Compiles the example of the manual's page on history.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/history.md")]
struct HistoryPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/mixed-traffic.md")]
struct MixedTrafficManual;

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
