//! Non-blocking UDP, TCP and Unix sockets, and the rules for which interfaces they use.
//!
//! It uses `interface`, `process` and `syscall`.

mod credentials;
mod egress;
mod groups;
mod ingress;
mod port_probe;
mod stream;
mod tcp_info;
mod udp;

pub use self::credentials::CredentialSocket;
pub use self::egress::Egress;
pub use self::groups::GroupSockets;
pub use self::ingress::Ingress;
pub use self::port_probe::PortProbe;
pub use self::stream::{Listener, PassedFds, StreamSocket, TcpOptions};
pub use self::tcp_info::tcp_segments;
pub use self::udp::{
    Batching, JoinError, ReceiveBatch, SendOnlySocket, Sent, SocketOptions, UdpSocket,
};
