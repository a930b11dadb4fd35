//! Fanwire's membership service on etcd, through its JSON gateway (`docs/guide/membership.md`).
//!
//! One thread, the syncer, keeps a mirror of the domain's keys and derives views from the mirror.
//! Another, the lease keeper, renews the node's lease and writes whatever the mirror lacks of the
//! desired state. Every write is conditional on what the mirror showed, so a write whose outcome is
//! unknown can safely be tried again.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire`.

#![forbid(unsafe_code)]

mod desired;
mod fuzz;
mod gateway;
#[cfg(test)]
mod golden;
mod layout;
mod lease_keeper;
mod membership;
mod mirror;
mod observer;
mod pages;
mod plan;
mod record;
mod shared;
mod syncer;
#[cfg(test)]
mod tests;
mod tls;
mod txn;
mod watches;

#[doc(hidden)]
pub use self::fuzz::fuzz_watch;
pub use self::membership::Membership;
pub use self::observer::Observer;
pub use self::record::NodeAddresses;
pub use self::shared::MembershipOptions;
pub use self::tls::{Tls, TlsError, TlsFile};
