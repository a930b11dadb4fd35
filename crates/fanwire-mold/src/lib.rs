//! MoldUDP64: publisher, request server and receiver.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod session;
pub mod wire;

pub use session::{BadSessionName, Session};
