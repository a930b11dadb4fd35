//! The workloads behind `fanwire bench` and `fanwire demo`.
//!
//! | Module | Measures |
//! |---|---|
//! | The crate's root | Round trips and streams between nodes |
//! | [`raw`] | The same over bare UDP, as a baseline |
//! | [`copy`] | Whether a stream arrives exactly as it was sent |
//! | [`jitter`] | How long a woken receiver waits for a CPU |
//! | [`tcp`] | Calls over plain TCP |
//! | [`scale`] | Hundreds of receivers, on the simulator |
//!
//! Those that run nodes on a real network use only Fanwire's public API.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire bench`.

#![forbid(unsafe_code)]

pub mod copy;
mod endpoint;
mod error;
pub mod jitter;
mod limits;
pub mod process;
mod pubsub;
pub mod scale;
mod schedule;
mod stats;
pub mod tcp;
mod wait;
mod workers;

pub use error::{Error, Result};
pub use pubsub::{
    DeliveryStats, Faults, OneWay, RoundTrips, StreamResult, Workload, ping, ping_overlapped, pong,
    raw, recv, send,
};
pub use schedule::Limit;
pub use stats::{
    Distribution, Latency, Percentile, RateInterval, Recorder, Resident, SendProgress, TimerSpike,
    Usage, kept_up,
};
pub use wait::{RunOptions, WaitMode};
