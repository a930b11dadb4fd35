//! A deterministic network of real [`fanwire_proto::Node`]s, watched by checkers.
//!
//! [`Sim`] is the rig, for scripted stories. [`Scenario`] drives it from a seed, and [`run_seeds`]
//! runs many scenarios. A broken rule is a panic, as with `assert!`; a scenario catches it and
//! returns a [`Failure`]. See `docs/internals/simulator.md`.
//!
//! This crate is internal to Fanwire and makes no promise of stability.

mod agenda;
mod campaign;
mod check;
mod dice;
mod feeds;
mod links;
mod machine;
mod mtu;
mod network;
mod outbox;
mod outlet;
mod payload;
mod process;
mod queues;
mod rings;
mod scenario;
mod services;
mod sim;
mod sockets;
mod totals;
mod trace;
mod weather;

pub use campaign::{Failure, Outcome, run_seeds};
pub use check::Stream;
pub use dice::Dice;
pub use machine::{Machine, Multicast, Place};
pub use mtu::Narrowing;
pub use network::{Datagram, Hop, Net, Occasion};
pub use outbox::{Manner, Message};
pub use queues::Reader;
pub use scenario::Scenario;
pub use services::{Answers, RequestKey, WALL_ORIGIN};
pub use sim::{NodeKey, Sim, SubscriptionKey, TopicKey};
pub use totals::Totals;
pub use weather::{Bottleneck, Weather};

use std::time::Duration;

pub const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
