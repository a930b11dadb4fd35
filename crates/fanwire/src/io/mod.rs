//! A node's side of the operating system: its interfaces, sockets, links and clock.
//!
//! [`NodeIo`] is the whole of it, as the reactor sees it. Datagrams come in through `poller`, and
//! go out through `sockets`, which is the protocol's `TransportIo`. Nothing here knows of the
//! application's handles: this folder uses only `settings` and `error`.

pub(crate) mod clock;
pub(crate) mod interface_info;
mod interface_monitor;
mod interface_selection;
mod isolation;
mod links;
mod node_io;
mod poll_registry;
mod poller;
pub(crate) mod random;
mod seeds;
mod socket_id;
mod sockets;

pub use self::links::fuzz_entry::fuzz_link;
pub(crate) use self::node_io::NodeIo;
pub(crate) use links::rings::{MappedRingWriter, cursor_of, lend_buffer};
