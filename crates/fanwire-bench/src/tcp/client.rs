//! A client's connection, on which every call blocks.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use fanwire_sys::tcp_segments;
use socket2::SockRef;

use super::TcpCase;
use super::wire::{self, CallRequest, REPLY_SIZE};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct CallResult {
    pub time: Duration,
    pub is_confirmed: bool,
    /// The segments sent and received. A connection's first call includes the segments of its
    /// handshake.
    pub segments: [u32; 2],
}

#[derive(Debug)]
pub(super) struct ClientConnection<'a> {
    case: &'a TcpCase,
    stream: TcpStream,
    segments: (u32, u32),
}

/// Has the server use the case's receive buffer, and returns the size that its kernel granted.
pub(super) fn set_up(case: &TcpCase) -> Result<Option<u32>> {
    let mut reply = [[0; 4]; 2];
    let request = wire::set_up(case.receive_buffer);
    ClientConnection::open(case)?.exchange(&request, reply.as_flattened_mut())?;
    match reply {
        [wire::SET_UP, granted] => Ok(case.receive_buffer.map(|_| u32::from_le_bytes(granted))),
        _ => Err(failure(case, io::Error::other("something else answers there"))),
    }
}

impl<'a> ClientConnection<'a> {
    pub fn open(case: &'a TcpCase) -> Result<Self> {
        let open = || {
            let stream = TcpStream::connect_timeout(&case.server, case.timeout)?;
            stream.set_nodelay(!case.nagle)?;
            stream.set_read_timeout(Some(case.timeout))?;
            stream.set_write_timeout(Some(case.timeout))?;
            // Ending with a reset leaves no TIME_WAIT, which would use up the ports in a second.
            SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
            Ok(ClientConnection { case, stream, segments: (0, 0) })
        };
        open().map_err(|error| failure(case, error))
    }

    /// Makes the next call, which is timed from `began`.
    pub fn call(&mut self, request: &mut CallRequest, began: Instant) -> Result<CallResult> {
        let (bytes, expected) = request.advance();
        let mut reply = [0; REPLY_SIZE];
        self.exchange(bytes, &mut reply)?;
        let time = began.elapsed();
        let (sent, received) = tcp_segments(self.stream.as_fd());
        let before = std::mem::replace(&mut self.segments, (sent, received));
        let segments = [sent.wrapping_sub(before.0), received.wrapping_sub(before.1)];
        Ok(CallResult { time, is_confirmed: reply == expected, segments })
    }

    fn exchange(&mut self, request: &[u8], reply: &mut [u8]) -> Result<()> {
        (request.chunks(self.case.write.max(1)).try_for_each(|piece| self.stream.write_all(piece)))
            .and_then(|()| self.stream.read_exact(reply))
            .map_err(|error| failure(self.case, error))
    }
}

fn failure(case: &TcpCase, source: io::Error) -> Error {
    const EMFILE: i32 = 24;
    let server = case.server;
    match source.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Error::Stalled(case.timeout),
        io::ErrorKind::UnexpectedEof => {
            Error::Call { server, source: io::Error::other("it hung up") }
        }
        _ if source.raw_os_error() == Some(EMFILE) => Error::system("open a connection")(source),
        _ => Error::Call { server, source },
    }
}
