//! MoldUDP64, the multicast protocol of Nasdaq and other exchanges: a publisher with its request
//! server, and a receiver.
//!
//! ```
//! use fanwire_mold::{Event, Feed, Publisher, Receiver};
//!
//! let feed = Feed::new("239.1.2.3:26400".parse()?); let mut publisher =
//! Publisher::builder(feed.clone(), "DAY1".parse()?).request_port(26401).open()?;
//! publisher.publish(b"sent before the receiver started")?;
//!
//! let mut receiver = Receiver::builder(feed).request_server("127.0.0.1:26401".parse()?).open()?;
//! loop {
//!     if let Event::Message(message) = receiver.recv()? {
//!         assert_eq!((message.seq, message.data), (1, &b"sent before the receiver started"[..]));
//!         break;
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! From its start, a receiver gets each message once and in order, or is told exactly which ones
//! it lost; see [`Event`]. Nothing leaves the host until [`Feed::interface`] names a network.

#![forbid(unsafe_code)]
#![warn(missing_docs, unnameable_types, clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod counters;
mod error;
mod event;
mod feed;
#[doc(hidden)]
pub mod machine;
mod publisher;
mod receiver;
mod session;
#[doc(hidden)]
pub mod wire;
mod worker;

pub use counters::{Counters, Monitor};
pub use error::{Error, Result};
pub use event::{End, EndReason, Event, Loss, Message, Start};
pub use feed::{Batching, Feed};
pub use machine::StartAt;
pub use publisher::{Publisher, PublisherBuilder};
pub use receiver::{Receiver, ReceiverBuilder};
pub use session::{BadSessionName, Session};

/// Compiles the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/moldudp64.md")]
struct Manual;
