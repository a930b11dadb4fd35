//! A deterministic network of real [`fanwire_proto::Node`]s, watched by checkers.
//!
//! Scripted scenarios drive a [`Sim`] by hand. A [`RandomScenario`] drives one from a seed, and
//! [`run_seeds`] runs many of those. A broken rule is a panic, as with `assert!`, which a random
//! scenario catches and returns as a [`Failure`]. See `docs/internals/simulator.md`.
//!
//! Each folder uses only those above it in this table.
//!
//! | Folder | Job |
//! |---|---|
//! | `base` | Handles, the event queue, randomness and totals |
//! | `network` | Hosts, LANs, sockets, links and rings |
//! | `services` | An application that uses requests and live objects |
//! | `check` | The record of what happened, and the rules that it must obey |
//! | `process` | One node with its application, and its duty cycle |
//! | `sim` | The event loop, faults, and the checks after the faults stop |
//! | `scenario` | Random scenarios |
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
pub use check::{LossReport, StreamRecord};
pub use network::conditions::{Bottleneck, NetworkConditions};
pub use network::datagram::{Datagram, Hop, Lan, SendReason};
pub use network::mtu::MtuScope;
pub use network::node_spec::{Multicast, NodeSpec, Placement};
pub use process::defects::{CommonDefect, Defect};
pub use process::outbox::{Message, PublishCall};
pub use process::queues::Consumer;
pub use process::unchecked::{Received, UncheckedNetwork};
pub use scenario::RandomScenario;
pub use scenario::campaign::{CampaignResult, Failure, run_seeds};
pub use services::{
    LogEvent, MapEvent, RequestKey, RequestResults, ServiceTamperers, Tamperer, WALL_ORIGIN,
};
pub use sim::{Faults, Sabotage, ServiceApp, ServiceState, Sim, SubscriptionHandle};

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
