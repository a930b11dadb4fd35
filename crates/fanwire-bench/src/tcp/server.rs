//! One thread that answers every connection.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use fanwire_sys::{Epoll, PollSet};
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::wire::{self, ParsedRequest, RequestParser};
use crate::wait::MAX_SLEEP;
use crate::{Error, Result};

/// Connections beyond this many are closed at once.
const MAX_CONNECTIONS: usize = 4096;
const READ_SIZE: usize = 64 << 10;
const LISTENER: u64 = 0;

/// Keepalive probes begin after this, so that clients that vanished do not keep their places.
const KEEPALIVE_TIME: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct TcpServer {
    address: SocketAddr,
    epoll: Epoll,
    /// `None` only while the listener is being replaced.
    listener: Option<Socket>,
    connections: HashMap<u64, (Socket, RequestParser)>,
    last_token: u64,
    calls: u64,
}

impl TcpServer {
    /// Port 0 takes any free port.
    pub fn bind(address: SocketAddr) -> Result<TcpServer> {
        let epoll = Epoll::new().map_err(Error::system("make a descriptor to wait on"))?;
        let connections = HashMap::new();
        let mut server = TcpServer {
            address,
            epoll,
            listener: None,
            connections,
            last_token: LISTENER,
            calls: 0,
        };
        server.listen(None)?;
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` says so, and returns how many calls it answered.
    pub fn run(mut self, stop: impl Fn() -> bool) -> Result<u64> {
        let (mut ready, mut buffer) = (Vec::new(), vec![0; READ_SIZE]);
        let mut any = PollSet::new();
        any.push(self.epoll.as_fd());
        while !stop() {
            self.epoll.collect(&mut ready);
            if ready.is_empty() {
                any.wait(Some(MAX_SLEEP)).map_err(Error::system("wait for calls"))?;
            }
            for token in ready.iter().map(|ready| ready.token) {
                if token == LISTENER {
                    self.accept().map_err(Error::system("accept a connection"))?;
                } else if !self.serve(token, &mut buffer)? {
                    self.connections.remove(&token);
                }
            }
        }
        Ok(self.calls)
    }

    /// Opens a new listener with this buffer, and returns the size granted. Each buffer needs its
    /// own listener: a connection's window is scaled by its listener's buffer, and the kernel never
    /// again tunes a buffer that has been set.
    fn listen(&mut self, receive_buffer: Option<u32>) -> Result<u32> {
        let address = self.address;
        self.listener = None;
        let mut listen = || {
            let socket =
                Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
            socket.set_reuse_address(true)?;
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_TIME))?;
            if let Some(bytes) = receive_buffer {
                socket.set_recv_buffer_size(bytes.min(1 << 30) as usize)?;
            }
            socket.bind(&address.into())?;
            socket.listen(MAX_CONNECTIONS as i32)?;
            self.epoll.add(socket.as_fd(), LISTENER)?;
            self.address = socket.local_addr()?.as_socket().unwrap_or(address);
            // The kernel reports twice what it granted, to cover its own bookkeeping.
            let granted = socket.recv_buffer_size()? / 2;
            self.listener = Some(socket);
            Ok(granted as u32)
        };
        listen().map_err(|source| Error::Listen { address, source })
    }

    fn accept(&mut self) -> io::Result<()> {
        let Some(listener) = &self.listener else { return Ok(()) };
        // Accept every waiting client, or each would wait for a whole pass over the connections.
        for _ in 0..MAX_CONNECTIONS {
            let socket = match listener.accept() {
                Ok((socket, _)) => socket,
                Err(error) if is_transient(&error) => break,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => return Err(error),
            };
            if self.connections.len() < MAX_CONNECTIONS {
                self.last_token += 1;
                socket.set_nonblocking(true)?;
                self.epoll.add(socket.as_fd(), self.last_token)?;
                self.connections.insert(self.last_token, (socket, RequestParser::default()));
            }
        }
        Ok(())
    }

    /// Reads once, and answers if that completes a request. Returns whether the connection stays.
    fn serve(&mut self, token: u64, buffer: &mut [u8]) -> Result<bool> {
        let Some((socket, reader)) = self.connections.get_mut(&token) else { return Ok(false) };
        let parsed = match socket.read(buffer) {
            Ok(0) => return Ok(false),
            Ok(length) => reader.take(&buffer[..length]),
            Err(error) => return Ok(is_transient(&error)),
        };
        // A client that reads its replies always leaves room for the next reply.
        Ok(match parsed {
            ParsedRequest::Incomplete => true,
            ParsedRequest::Invalid => false,
            ParsedRequest::Call { reply } => {
                self.calls += 1;
                socket.write_all(&reply).is_ok()
            }
            ParsedRequest::SetUp { receive_buffer } => {
                let reply = [wire::SET_UP, self.listen(receive_buffer)?.to_le_bytes()];
                (&self.connections[&token].0).write_all(reply.as_flattened()).is_ok()
            }
        })
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
