//! Live objects: state of which each member holds a replica (wire format, "Live objects").
//!
//! Each writer numbers its updates and publishes them, and a member applies each writer's updates
//! in order. A member keeps a version vector and a log of recent updates, and publishes changes to
//! its version vector in reports. A member that lacks updates, after a loss, a partition or a late
//! join, sends a sync request to any other, and gets the updates from its log or else a snapshot.
//!
//! | Module | Job |
//! |---|---|
//! | `table` | All replicas of one node; finds the replica that a message is for |
//! | `replica` | One replica: joins the parts below, and decides its status |
//! | `sync` | Making sync requests, and responding to them |
//! | `handover` | Leaving without taking updates away |
//! | `provisional` | A state that was created before the node could look for members |
//! | `members` | The other members: who is in touch, who is ahead, and whether most are missing |
//! | `store` | The state, with its version vector and log |
//! | `binding` | The replica's topics, and the application's handles on it |
//!
//! This folder uses `map`, `context`, `direct`, `wire` and `base`.

mod binding;
mod handover;
mod members;
mod provisional;
mod replica;
mod store;
mod sync;
mod table;

pub use self::binding::{BindOptions, ObjectId};
pub use self::members::CrashProbe;
pub use self::replica::LocalReplica;
pub use self::store::{ObjectState, StateMachine};
pub(crate) use self::table::ObjectTable;
