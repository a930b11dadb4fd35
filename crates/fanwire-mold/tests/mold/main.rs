//! The codec, the machines on a simulated network, and the drivers on loopback.

mod codec;
mod hostile;
mod publishing;
mod recovery;
mod sim;
mod sockets;
