//! The protocol without I/O. It is public for Fanwire's own tests, and makes no promise of
//! stability.
//!
//! The caller supplies datagrams and the time, sends what the machines give it, and comes back at
//! their deadlines. Calls are valid in any order.
//!
//! | Machine | Job |
//! |---|---|
//! | [`Packer`] | Numbers messages and packs them into packets |
//! | [`HeartbeatTimer`] | Says when to send a heartbeat or the end of session |
//! | [`RequestServer`] | Keeps the newest messages, and answers requests within a rate limit |
//! | [`Sequencer`] | Turns packets into events in order, and requests what is missing |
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

pub(crate) mod limits;
mod rate_limiter;
mod run;
mod rx;
mod tx;

pub(crate) use rate_limiter::RateLimiter;
pub use rx::{Delivery, Path, Sequencer, SequencerConfig, StartAt};
pub use tx::{HeartbeatTimer, Packer, RequestOutcome, RequestServer, ServerConfig};
