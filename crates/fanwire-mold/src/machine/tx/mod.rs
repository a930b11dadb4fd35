//! The publisher's side of the protocol: packing, heartbeats and the request server. Nothing here
//! uses `rx`.

mod heartbeat;
mod packer;
mod request_server;
mod store;

pub use heartbeat::HeartbeatTimer;
pub use packer::Packer;
pub use request_server::{RequestOutcome, RequestServer, ServerConfig};
