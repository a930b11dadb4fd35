//! The public handles of requests and live objects, with the feature `services`.
//!
//! The logic is in `fanwire-services`, which the reactor hosts. A handle locks the reactor for each
//! call, waits if it must, and turns the result into the library's errors. This folder uses `api`,
//! `runtime` and `io`.

#[cfg(feature = "tokio")]
mod asynchronous;
mod binding;
mod call;
mod errors;
mod map;
mod replica;
mod request;
mod responder;
mod waitable;

pub use self::binding::Binding;
pub use self::errors::check_name;
pub use self::map::{Map, Watcher};
pub use self::replica::{LiveObject, Replica, RestoreError};
pub use self::request::Replies;
pub use self::responder::{Request, Responder};
use crate::runtime::services::ServiceResource;
