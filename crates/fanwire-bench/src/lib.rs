//! The workloads behind `fanwire bench` and `fanwire demo`. They use only Fanwire's public API,
//! apart from the baseline in [`raw`] and the simulations in [`scale`].
//!
//! A benchmark has a leading half ([`ping`], [`send`]) and a following half ([`pong`], [`recv`]),
//! which learns the workload from its leader. A run is two rounds of the same code, of which the
//! first is the warm-up and is thrown away. Each round is opened and closed by a note that every
//! follower answers, so nothing left over from the warm-up is counted in the measurement.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire bench`.
#![forbid(unsafe_code)]

pub mod copy;
mod cost;
mod crew;
mod delivery;
mod distribution;
mod error;
pub mod feed;
mod follower;
pub mod jitter;
mod latency;
mod leader;
mod link;
mod needle;
mod note;
mod overlap;
mod payload;
pub mod process;
mod progress;
pub mod raw;
mod rotation;
mod round_trip;
pub mod scale;
mod schedule;
mod stream;
mod tally;
pub mod tcp;
mod window;
mod workload;

pub use cost::{Cost, Resident};
pub use delivery::{Delivery, Faults, OneWay};
pub use distribution::{Distribution, Percentile};
pub use error::{Error, Result};
pub use follower::{pong, recv};
pub use latency::{Latency, Recorder};
pub use needle::Needle;
pub use overlap::ping_overlapped;
pub use progress::{Progress, Stretch};
pub use round_trip::{RoundTrips, ping};
pub use stream::{Stream, send};
pub use workload::{Idle, Limit, Options, Workload};
