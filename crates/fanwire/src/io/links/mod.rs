//! A node's links, which are its TCP and local connections, behind one epoll descriptor. A local
//! link also hands over the rings in shared memory.

mod connection;
pub(crate) mod fuzz_entry;
mod listeners;
pub(crate) mod rings;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{
    Budget, Dial, DialError, LinkId, Node, NodeId, RingOffer, RingWriter, Sink, Time, Via,
};
use fanwire_sys::{Egress, Epoll, Ingress, Listener, Ready, StreamSocket, TcpOptions, Waker};

use self::connection::{Connection, READ_SIZE};
pub(crate) use self::listeners::TcpPort;
use self::listeners::{Accepted, Listeners};
use self::rings::LinkRecord;
use super::isolation::{Arrival, Screened, UserIsolation};

/// Two epoll tokens. A link's token is its id, which counts from 1, and the listeners' tokens begin
/// at `listeners::LOCAL`.
const DOORBELL: u64 = 0;
const SECRETS: u64 = u64::MAX;

/// The most connections that one duty cycle accepts.
const ACCEPTS: usize = 32;

/// What people are shown for a node at the other end of a local link.
const THIS_HOST: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub(crate) fn local_name(node: NodeId) -> String {
    format!("fanwire/{node}")
}

#[derive(Debug)]
pub(crate) struct Links {
    pub epoll: Arc<Epoll>,
    /// Every publisher on this host is given this doorbell, to wake the node for its rings.
    doorbell: Waker,
    listeners: Listeners,
    /// The memory for the connections' buffers. The reactor sets it once the node exists.
    pub budget: Budget,
    tcp: TcpOptions,
    egress: Egress,
    connections: BTreeMap<LinkId, Connection>,
    last_id: LinkId,
    local_count: usize,
    ready: Vec<Ready>,
    buffer: Vec<u8>,
    /// A link that was full has room, so the node must be run.
    pub has_new_room: bool,
    /// The socket for users' secrets has something to read.
    pub secrets_readable: bool,
}

impl Links {
    /// With `has_fallback`, a local subscriber whose connection is refused can be served by UDP.
    pub fn new(
        tcp: TcpOptions,
        listeners: (Option<TcpPort>, Option<Listener>),
        has_fallback: bool,
        isolation: Option<&UserIsolation>,
    ) -> io::Result<Self> {
        let (epoll, doorbell) = (Arc::new(Epoll::new()?), Waker::new()?);
        epoll.add_waker(&doorbell, DOORBELL)?;
        // The socket for users' secrets is seldom read, so it waits behind the links' descriptor.
        isolation.iter().try_for_each(|isolation| epoll.add(isolation.as_fd(), SECRETS))?;
        let listeners = Listeners::new(listeners, has_fallback, &epoll)?;
        Ok(Self {
            epoll,
            doorbell,
            listeners,
            budget: Budget::new(0),
            tcp,
            egress: Egress::Routed,
            connections: BTreeMap::new(),
            last_id: LinkId(DOORBELL),
            local_count: 0,
            ready: Vec::with_capacity(64),
            buffer: Vec::new(),
            has_new_room: false,
            secrets_readable: false,
        })
    }

    /// Sets where later TCP connections may come from, and how they leave.
    pub fn confine(&mut self, ingress: &Ingress, egress: Egress) -> io::Result<()> {
        self.egress = egress;
        self.listeners.confine(ingress, &self.tcp, &self.epoll)
    }

    #[inline]
    pub fn is_encrypted(&self, link: LinkId) -> bool {
        self.connections.get(&link).is_some_and(|connection| connection.is_encrypted)
    }

    #[inline]
    pub fn any_local(&self) -> bool {
        self.local_count > 0
    }

    #[inline]
    pub fn any(&self) -> bool {
        !self.connections.is_empty()
    }

    fn add(&mut self, connection: Connection) -> io::Result<LinkId> {
        self.last_id.0 += 1;
        self.epoll.add(connection.stream.as_fd(), self.last_id.0)?;
        self.local_count += usize::from(connection.peer.is_none());
        let connection = self.connections.entry(self.last_id).or_insert(connection);
        watch_room(&self.epoll, self.last_id, connection);
        self.buffer.resize(READ_SIZE, 0);
        Ok(self.last_id)
    }

    pub fn dial(&mut self, to: Dial, is_encrypted: bool) -> Result<LinkId, DialError> {
        let connection = match to {
            Dial::Tcp(SocketAddr::V4(address)) => {
                StreamSocket::tcp(address, &self.tcp, &self.egress).map(|stream| {
                    let mut connection =
                        Connection::new(stream, Some(address.into()), &self.budget);
                    connection.is_encrypted = is_encrypted;
                    connection
                })
            }
            Dial::Tcp(_) => Err(ErrorKind::Unsupported.into()),
            Dial::Local(node) => self.dial_local(node),
        };
        connection.and_then(|connection| self.add(connection)).map_err(|error| {
            match (to, error.kind()) {
                (Dial::Local(_), ErrorKind::ConnectionRefused) => DialError::NotHere,
                (Dial::Local(_), ErrorKind::WouldBlock) => DialError::Busy,
                _ => DialError::Failed(error.to_string()),
            }
        })
    }

    fn dial_local(&self, node: NodeId) -> io::Result<Connection> {
        let mut connection =
            Connection::new(StreamSocket::local(&local_name(node))?, None, &self.budget);
        if !connection.stream.is_same_user() {
            return Err(io::Error::other("it runs as another user"));
        }
        rings::send_doorbell(&mut connection, &self.doorbell)?;
        Ok(connection)
    }

    pub fn hang_up(&mut self, link: LinkId) {
        self.remove(link);
    }

    fn remove(&mut self, link: LinkId) -> Option<Connection> {
        let connection = self.connections.remove(&link)?;
        // A forked child may hold the socket open, and so keep it in the set.
        self.epoll.remove(connection.stream.as_fd());
        self.local_count -= usize::from(connection.peer.is_none());
        Some(connection)
    }

    /// Returns how many packets were taken. A link that has gone takes none, so that the protocol
    /// does not count them as sent.
    pub fn send(&mut self, link: LinkId, packets: &[&[u8]]) -> usize {
        let Some(connection) = self.connections.get_mut(&link) else { return 0 };
        let sent = connection.send(packets);
        watch_room(&self.epoll, link, connection);
        sent
    }

    pub fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> io::Result<()> {
        let Some(connection) = self.connections.get_mut(&link) else { return Ok(()) };
        rings::share(ring, connection, offer, first)?;
        watch_room(&self.epoll, link, connection);
        Ok(())
    }

    /// Accepts, reads and writes whatever is ready. Returns whether a link may have more.
    pub fn serve(
        &mut self,
        now: Time,
        node: &mut Node,
        sink: &mut dyn Sink,
        mut isolation: Option<&mut UserIsolation>,
    ) -> bool {
        self.epoll.collect(&mut self.ready);
        let mut more = false;
        while let Some(Ready { token, readable, writable }) = self.ready.pop() {
            let link = LinkId(token);
            if let Some(connection) = self.connections.get_mut(&link).filter(|_| writable) {
                connection.flush();
                self.has_new_room |= !connection.is_full();
                watch_room(&self.epoll, link, connection);
            }
            match token {
                SECRETS => self.secrets_readable = true,
                listeners::LOCAL.. => self.accept(now, token, node),
                _ => more |= readable && self.read(now, link, node, sink, isolation.as_deref_mut()),
            }
        }
        more
    }

    fn read(
        &mut self,
        now: Time,
        link: LinkId,
        node: &mut Node,
        sink: &mut dyn Sink,
        mut isolation: Option<&mut UserIsolation>,
    ) -> bool {
        let Some(connection) = self.connections.get_mut(&link) else { return false };
        let (from, via) = match connection.peer {
            Some(peer) => (peer, Via::Tcp(link)),
            None => (THIS_HOST, Via::Local(link)),
        };
        let result = connection.receive(&mut self.buffer, |connection, record| {
            // The kernel has checked the user of a local link, so only TCP needs screening.
            let screened = match (connection.peer, isolation.as_deref_mut()) {
                (Some(_), Some(isolation)) => {
                    let arrival = Arrival { from, channel: UserIsolation::LINK, socket: None };
                    isolation.screen(now, arrival, record)
                }
                (Some(_), None) => Screened::Plain,
                (None, _) => match rings::receive(connection, record) {
                    LinkRecord::Packet => Screened::Plain,
                    LinkRecord::Doorbell => return,
                    LinkRecord::Ring(ring) => {
                        return node.handle_ring(link, ring.map_err(|error| error.to_string()));
                    }
                },
            };
            match screened {
                Screened::Plain => node.handle_link_packet(now, from, via, record, sink),
                Screened::Decrypted(packet) => {
                    connection.is_encrypted = true;
                    node.handle_link_packet(now, from, via, packet, sink);
                }
                Screened::Ignored => {}
                Screened::Rejected | Screened::Unencrypted => {
                    node.counters_mut().datagrams_rejected += 1;
                }
            }
        });
        result.unwrap_or_else(|error| {
            let reason = self.close_broken(link, &error, node);
            node.handle_hangup(now, via, &reason, sink);
            false
        })
    }

    /// Removes a link whose read has failed, and returns the reason for a person.
    #[cold]
    fn close_broken(&mut self, link: LinkId, error: &io::Error, node: &mut Node) -> String {
        let doorbell = self.remove(link).and_then(|connection| connection.doorbell);
        match error.kind() {
            ErrorKind::InvalidData => node.counters_mut().datagrams_rejected += 1,
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                doorbell.iter().for_each(|doorbell| doorbell.mark_dead());
            }
            _ => {}
        }
        match error.kind() {
            ErrorKind::UnexpectedEof => "the other end closed it".into(),
            _ => error.to_string(),
        }
    }

    fn accept(&mut self, now: Time, token: u64, node: &mut Node) {
        for _ in 0..ACCEPTS {
            let stream = match self.listeners.accept(now, token, &self.epoll) {
                Accepted::Stream(stream) => stream,
                Accepted::Refused => continue,
                Accepted::Nothing => break,
            };
            let peer = stream.peer();
            let is_allowed =
                if token == listeners::LOCAL { stream.is_same_user() } else { peer.is_some() };
            if is_allowed
                && self.connections.len() < 2 * MAX_PEERS
                && let Err(error) = self.add(Connection::accepted(stream, peer, &self.budget))
            {
                self.listeners.record_failure(now, &error);
            }
        }
        if let Some(notice) = self.listeners.take_notice() {
            node.telemetry_writer().notice(now, notice);
        }
    }

    #[inline]
    pub fn resume_listening(&mut self, now: Time) {
        self.listeners.end_pause(now, &self.epoll);
    }

    /// Frees idle buffers, and closes the connections that were accepted two calls ago and have
    /// said nothing.
    pub fn reclaim(&mut self) {
        self.connections.values_mut().for_each(Connection::reclaim);
        let is_silent_too_long = |(link, connection): (&LinkId, &mut Connection)| {
            let count = connection.silent_intervals.as_mut()?;
            *count += 1;
            (*count > 2).then_some(*link)
        };
        for link in self.connections.iter_mut().filter_map(is_silent_too_long).collect::<Vec<_>>() {
            self.hang_up(link);
        }
    }
}

/// Has epoll watch a connection for room while it is full. If epoll refuses, the next send tries
/// again.
fn watch_room(epoll: &Epoll, link: LinkId, connection: &mut Connection) {
    let full = connection.waits_for_room();
    if full != connection.watched
        && epoll.watch_write(connection.stream.as_fd(), link.0, full).is_ok()
    {
        connection.watched = full;
    }
}

impl AsFd for Links {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
