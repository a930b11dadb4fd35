//! Requests.

mod expiry;
pub(crate) mod pending;
pub(crate) mod responders;
