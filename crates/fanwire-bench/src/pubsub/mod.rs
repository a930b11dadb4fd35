//! Round trips and one-way streams between nodes.
//!
//! A run has a client ([`ping`], [`send`]) and one or more servers ([`pong`], [`recv`]), which
//! learn the workload from the client. It consists of two rounds of the same code, of which the
//! first is a warm-up and is thrown away. The client opens and closes each round with a control
//! message that every server answers, so nothing left over from the warm-up is counted in the
//! measurement.

mod audiences;
mod checker;
mod client;
mod control;
mod delivery;
mod in_flight;
mod overlapped;
mod payload;
pub mod raw;
mod raw_setup;
mod rotation;
mod round_trip;
mod server;
mod stream;
mod workload;

pub use delivery::{DeliveryStats, Faults, OneWay, StreamResult};
pub use overlapped::ping_overlapped;
pub use round_trip::{RoundTrips, ping};
pub use server::{pong, recv};
pub use stream::send;
pub use workload::Workload;
