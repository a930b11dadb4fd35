//! The codec, the machines on a simulated network, and the drivers on loopback.

mod bad_packets;
mod codec;
mod publishing;
mod recovery;
mod sim;
mod sockets;
