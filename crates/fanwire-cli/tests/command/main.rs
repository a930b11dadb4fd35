//! The `fanwire` command on one host, run as real processes over loopback.
//!
//! Tests that need several hosts, or a tool such as tshark or etcd, are in `tests/system`.

mod analyze;
mod bench;
mod completions;
mod demo;
mod discovery;
mod doctor;
mod host_faults;
mod json;
mod keys;
mod manual;
mod mold;
mod plan;
mod pubsub;
mod services;
mod settings;
#[path = "../support/mod.rs"]
mod support;
mod top;
