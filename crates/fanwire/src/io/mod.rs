//! The sockets, links and interfaces of a node.

pub(crate) mod interfaces;
pub(crate) mod links;
pub(crate) mod poll_registry;
pub(crate) mod poller;
pub(crate) mod privacy;
pub(crate) mod seeds;
pub(crate) mod sockets;
