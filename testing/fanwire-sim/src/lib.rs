//! A deterministic network of real [`fanwire_proto::Node`]s, watched by checkers.
//!
//! [`Sim`] is the rig, for scripted stories. [`RandomScenario`] drives it from a seed, and [`run_seeds`]
//! runs many scenarios. A broken rule is a panic, as with `assert!`; a scenario catches it and
//! returns a [`Failure`]. See `docs/internals/simulator.md`.
//!
//! This crate is internal to Fanwire and makes no promise of stability.

mod base;
mod check;
mod network;
mod process;
mod scenario;
mod services;
mod sim;
mod trace;

pub use base::keys::{NodeKey, SubscriptionKey, TopicKey};
pub use base::rng::Rng;
pub use base::totals::Totals;
pub use check::StreamRecord;
pub use network::conditions::{Bottleneck, NetworkConditions};
pub use network::mtu::MtuScope;
pub use network::node_spec::{Multicast, NodeSpec, Placement};
pub use network::{Datagram, Hop, Lan, SendReason};
pub use process::outbox::{Message, PublishCall};
pub use process::queues::Consumer;
pub use scenario::RandomScenario;
pub use scenario::campaign::{Failure, Outcome, run_seeds};
pub use services::{Answers, RequestKey, WALL_ORIGIN};
pub use sim::Sim;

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
