//! The handles of requests and live objects. Their logic is in the reactor, which they lock.

#[cfg(feature = "tokio")]
mod asynchronous;
mod binding;
mod errors;
mod hub;
mod map;
mod replica;
mod request;
mod responder;

pub use self::binding::Binding;
pub use self::errors::check_name;
pub use self::map::{Map, Watcher};
pub use self::replica::{LiveObject, Replica, RestoreError};
pub use self::request::Replies;
pub use self::responder::{Request, Responder};
use crate::runtime::services::ServiceResource;
