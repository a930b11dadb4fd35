//! Requests and live objects: state machines that stand between a protocol
//! [`Node`](fanwire_proto::Node) and its application. Like the protocol, they do no I/O and read no
//! clock. They publish and subscribe under reserved topics, and answer with direct messages.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire`.
//!
//! Each module uses only those below it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `services` | [`Services`], the entry point for the node's driver and for the application |
//! | `requests` | Sending requests, queueing them for responders, and expiring them |
//! | `objects` | Replicating a live object among its members |
//! | `map` | The last-writer-wins map, which is one kind of live object |
//! | `context` | What a state machine may use during one run |
//! | `direct` | Queueing and reassembling the messages between two nodes |
//! | `wire`, `base` | The messages' encodings; errors, names and other small shared parts |
//!
//! Two clocks appear throughout. `real` is the caller's monotonic time, by which the application's
//! time-outs run. `now` leaves out the time for which this node was paused, and is used to judge
//! whether other nodes are slow or gone.

#![forbid(unsafe_code)]

mod base;
mod context;
mod direct;
mod map;
mod objects;
mod requests;
mod services;
pub mod wire;

pub use base::error::{ReplicaError, ServiceError};
pub use base::names::{check_service_name, check_service_pattern};
pub use base::status::Status;
pub use map::{Change, LwwMap, WatchId};
pub use objects::{BindOptions, CrashProbe, LocalReplica, ObjectId, ObjectState, StateMachine};
pub use requests::{IncomingRequest, Reply, ReplyPoll, ReplyToken, RequestId, RequestOutcome};
pub use services::Services;
