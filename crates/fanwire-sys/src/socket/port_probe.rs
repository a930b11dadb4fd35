//! Finds out, without blocking, whether a host refuses a port.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Socket, Type};

use super::egress::Egress;

/// One attempt to reach a port: a TCP connection, or an empty datagram.
#[derive(Debug)]
pub struct PortProbe(Socket);

impl PortProbe {
    /// Fails with `ConnectionRefused` if the refusal comes at once.
    pub fn start(to: SocketAddr, tcp: bool, egress: &Egress) -> io::Result<Self> {
        let kind = if tcp { Type::STREAM } else { Type::DGRAM };
        let socket = Socket::new(Domain::for_address(to), kind.nonblocking(), None)?;
        if let IpAddr::V4(ip) = to.ip() {
            egress.bind(&socket, ip)?;
        }
        match socket.connect(&to.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ if tcp => {}
            _ => drop(socket.send(&[])?),
        }
        Ok(Self(socket))
    }

    /// Whether a reset or an ICMP "port unreachable" has come since the last call.
    pub fn is_refused(&self) -> bool {
        matches!(self.0.take_error(), Ok(Some(error)) if error.kind() == ErrorKind::ConnectionRefused)
    }
}
