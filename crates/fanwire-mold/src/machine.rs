//! The protocol without I/O. It is public for Fanwire's own tests, and makes no promise of
//! stability.
//!
//! The caller supplies datagrams and the time, sends what the machines give it, and comes back at
//! their deadlines. Calls are valid in any order.
//!
//! | Machine | Job |
//! |---|---|
//! | [`Packer`] | Numbers messages and packs them into packets |
//! | [`Heartbeats`] | Says when to send a heartbeat or the end of session |
//! | [`RequestServer`] | Keeps the newest messages, and answers requests within a rate limit |
//! | [`Sequencer`] | Turns packets into events in order, and asks for what is missing |
//!
//! ```
//! use std::time::Instant;
//! use fanwire_mold::Event;
//! use fanwire_mold::machine::{Delivery, Packer, Path, Sequencer, SequencerConfig};
//!
//! let mut packer = Packer::new("DAY1".parse()?, 1, 1472);
//! packer.push(b"hello")?;
//!
//! let mut sequencer = Sequencer::new(SequencerConfig::default());
//! for packet in packer.packets() {
//!     sequencer.handle_datagram(Instant::now(), Path::A, "10.0.0.1:9".parse()?, packet);
//! }
//! let (mut delivery, mut messages) = (Delivery::default(), Vec::new());
//! while sequencer.poll_delivery(&mut delivery) {
//!     while let Some(event) = delivery.next_event() {
//!         if let Event::Message(message) = event {
//!             messages.push(message.data.to_vec());
//!         }
//!     }
//! }
//! assert_eq!(messages, [b"hello"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod config;
mod delivery;
mod gaps;
mod heartbeats;
mod limiter;
mod order;
mod packer;
mod run;
mod search;
mod sequencer;
mod server;
mod servers;
mod store;

use std::time::Duration;

pub use config::{SequencerConfig, StartAt};
pub use delivery::Delivery;
pub use heartbeats::Heartbeats;
pub(crate) use limiter::Limiter;
pub use packer::Packer;
pub use sequencer::{Path, Sequencer};
pub use server::{RequestServer, ServerConfig, Verdict};

/// Longer times are cut to this, which keeps every deadline far from overflow.
pub(crate) const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// The default bound on a store, and on what a receiver holds.
const MEMORY: usize = 512 << 20;

/// The UDP payload of the largest IPv4 packet.
pub(crate) const MAX_PACKET: usize = 65_507;
