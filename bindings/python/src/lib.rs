//! `fanwire._native`: what the Python package cannot do, or not fast enough, in Python.
//!
//! Two rules keep this module free of deadlocks. No thread waits with the GIL held, except for the
//! node's own brief locks. And nothing that holds a lock runs Python code or asks for the GIL.
//!
//! Nor does the module call the program's handlers or generators. Before 3.14, Python ends a daemon
//! thread by unwinding its stack, and a Rust frame on that stack aborts the process.

#![deny(unsafe_code)]

mod convert;
mod describe;
mod doorbell;
mod error;
mod event;
mod feed;
mod handle;
mod key;
mod lifetime;
#[allow(unsafe_code)]
mod loan;
mod map;
#[allow(unsafe_code)]
mod message_pool;
mod node;
mod pointers;
mod policy;
mod publisher;
mod requests;
#[allow(unsafe_code)]
mod shared_bytes;
mod subscriber;
mod views;
mod wait;
mod wait_any;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        convert::seconds, describe::settings, describe::wildcard_hint, doorbell::Doorbell,
        event::Message, feed::Feed, key::generate_key, lifetime::close_all, lifetime::drain_all,
        loan::Loan, map::Map, map::Watcher, node::Node, publisher::Publisher, requests::Replies,
        requests::ReplyHandle, requests::Responder, subscriber::Subscriber, views::Views,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::error::import_all(module.py());
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("MAX_MESSAGE", fanwire::MAX_MESSAGE)
    }
}
