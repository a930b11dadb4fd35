//! A harness for each of Fanwire's parsers (`docs/internals/fuzzing.md`).
//!
//! Each module has `seeds`, which makes valid inputs, and `run`, which panics if a rule is broken.
//! `run` returns whether the input got past the first checks, so that a test can tell whether the
//! seeds and their mutations reach the code behind those checks.

#![forbid(unsafe_code)]

pub mod capture;
pub mod etcd;
pub mod framing;
mod input;
pub mod key_file;
pub mod link;
mod memfd;
pub mod metrics;
pub mod mold;
pub mod node;
pub mod packet;
pub mod report;
pub mod ring;
pub mod settings;

use fanwire_sys::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[derive(Clone, Copy, Debug)]
pub struct Harness {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub run: fn(&[u8]) -> bool,
}

macro_rules! harnesses {
    ($($name:ident),+) => {
        &[$(Harness { name: stringify!($name), seeds: $name::seeds, run: $name::run }),+]
    };
}

pub const ALL: &[Harness] = harnesses!(
    capture, etcd, framing, key_file, link, metrics, mold, node, packet, report, ring, settings
);
