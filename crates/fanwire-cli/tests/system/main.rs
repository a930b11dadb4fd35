//! The `fanwire` command across several hosts, and beside other tools: etcd, tshark, promtool and
//! Nassau.
//!
//! Each multi-host test makes a network of its own with `scripts/netlab`. All the tests are ignored
//! by default: `scripts/test` runs them with `--ignored`, and skips those whose tool is missing.

#[macro_use]
mod lab;

mod addresses;
mod bench;
mod delivery;
mod dissector;
mod doctor;
mod encryption;
mod etcd;
mod history;
mod independence;
mod isolation;
mod metrics;
mod mold;
mod mtu;
mod peer_repair;
mod redundancy;
mod services;
#[path = "../support/mod.rs"]
mod support;
mod top;
mod transports;
