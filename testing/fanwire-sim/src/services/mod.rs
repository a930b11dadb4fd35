//! An application that uses requests and live objects, and checks each event that they give it.
//!
//! The checks go by the [`ServiceOracle`], which records what the applications have done, and never
//! by the services' own opinion. What must hold once the faults have stopped is checked in
//! `sim::recovery`. This folder uses only `base`.

mod append_log;
mod context;
mod map;
mod membership;
mod payload;
mod program;
mod requests;
mod tamper;

pub(crate) use self::append_log::AppendLogMember;
pub use self::append_log::LogEvent;
pub(crate) use self::context::AppContext;
pub use self::map::MapEvent;
pub(crate) use self::map::{Entries, MapMember};
pub(crate) use self::membership::{LONG_RETENTION, Membership, ObjectKind};
pub(crate) use self::program::{Program, Roles, ServiceOracle, ServiceRecords};
pub use self::program::{ServiceTamperers, WALL_ORIGIN};
pub use self::requests::{RequestKey, RequestResults};
pub use self::tamper::Tamperer;
