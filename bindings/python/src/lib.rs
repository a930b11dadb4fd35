//! `fanwire._native`: what the Python package cannot do, or not fast enough, in Python.
//!
//! Two rules keep it free of deadlocks. No thread waits with the GIL held, but for the node's own
//! brief locks. And nothing that holds a lock runs Python code or asks for the GIL.
//!
//! Nor does it call the program's handlers or generators. Before 3.14, Python ends a daemon thread
//! by unwinding its stack, and a frame of Rust's there aborts the process.

#![deny(unsafe_code)]

mod bell;
mod convert;
mod describe;
mod error;
mod event;
mod feed;
mod key;
mod lifetime;
mod map;
mod node;
mod pointers;
mod publisher;
mod requests;
mod slot;
#[allow(unsafe_code)]
mod spares;
mod subscriber;
mod views;
mod wait;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        bell::Bell, convert::seconds, describe::settings, describe::wildcard_hint, event::Message,
        feed::Feed, key::generate_key, lifetime::close_all, lifetime::drain_all, map::Map,
        map::Watcher, node::Node, publisher::Publisher, requests::Answer, requests::Replies,
        requests::Responder, subscriber::Subscriber, views::Views,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::error::import_all(module.py());
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("MAX_MESSAGE", fanwire::MAX_MESSAGE)
    }
}
