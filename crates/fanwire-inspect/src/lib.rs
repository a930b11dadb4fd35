//! Checks of hosts, saved reports and network paths, and capacity planning.
//!
//! [`host`] and [`report`] gather the same kind of evidence, from the running kernel and from saved
//! text, and one set of rules makes [`Check`]s of it. [`path`] tests the network between two hosts,
//! and [`plan`] is arithmetic. Nothing here changes a setting.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use the `fanwire` command.

#![forbid(unsafe_code)]

mod check;
mod evidence;
pub mod host;
mod net;
pub mod path;
pub mod plan;
pub mod report;
mod rules;
mod setup;

pub use check::{Check, Details, Status};
pub use setup::Setup;
