//! The reactor, which joins the protocol to the sockets and to the application's queues.
//!
//! `reactor` has the duty cycle. `driver` runs it inside the application's calls, and `thread`
//! runs it on a thread of the node's own. This folder uses `io`, `settings`, `sync` and `error`,
//! and knows nothing of the public handles.

pub(crate) mod callback;
mod config;
pub(crate) mod direct;
pub(crate) mod driver;
pub(crate) mod feeds;
mod heap_trimmer;
pub(crate) mod membership;
pub(crate) mod queues;
pub(crate) mod reactor;
#[cfg_attr(not(feature = "services"), path = "no_services.rs")]
pub(crate) mod services;
pub(crate) mod shutdown;
pub(crate) mod sink;
pub(crate) mod thread;
