//! Keeps a node with no interface to its user (wire format, "Private nodes").
//!
//! Loopback UDP and TCP carry no credentials, and any user can join a group there. So such a
//! *private* node encrypts all that it sends on them, and accepts only what is encrypted. Each node
//! encrypts with a secret of its own, which it gives to the nodes of its user over a Unix socket. A
//! node that is not private does the same towards private nodes, and so still reaches them.

mod secret_exchange;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use fanwire_proto::wire::{Channel, Header, UserEnvelope, other_version};
use fanwire_proto::{NodeId, Time, UserSecret};

pub(super) use self::secret_exchange::HeldDatagram;
use self::secret_exchange::{SecretExchange, SecretLookup};
use super::socket_id::SocketId;

/// How many packets are encrypted before any is sent. A lane sends no more at once.
const BATCH: usize = 64;

/// Where a datagram came from, and how.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub from: SocketAddr,
    pub channel: Channel,
    /// The socket that received the datagram; `None` for a link.
    pub socket: Option<SocketId>,
}

/// What is to be done with a datagram.
pub(super) enum Screened<'a> {
    Plain,
    Decrypted(&'a [u8]),
    /// The datagram is for other nodes, or waits for its sender's secret.
    Ignored,
    Rejected,
    /// A node that does not know this one to be private has sent it plain unicast, as it would to a
    /// seed. The answer is an empty encrypted datagram, from which a node of this user learns that
    /// this node is private.
    Unencrypted,
}

#[derive(Debug)]
pub(super) struct UserIsolation {
    /// The envelope of the last packet that was encrypted.
    envelope: UserEnvelope,
    secret: UserSecret,
    exchange: SecretExchange,
    /// The loopback ports of the private nodes of this user.
    private_ports: BTreeMap<u16, NodeId>,
    encrypted: Vec<u8>,
    decrypted: Vec<u8>,
}

impl UserIsolation {
    /// Both ends of a link use this channel.
    pub const LINK: Channel = Channel::Dialled;

    pub fn open(header: Header, private: bool, secret: [u8; UserSecret::LEN]) -> io::Result<Self> {
        Ok(Self {
            envelope: UserEnvelope { header, private, number: 0 },
            secret: UserSecret::new(&secret),
            exchange: SecretExchange::open(header.source, secret)?,
            private_ports: BTreeMap::new(),
            encrypted: Vec::new(),
            decrypted: Vec::new(),
        })
    }

    #[inline]
    pub fn is_private(&self) -> bool {
        self.envelope.private
    }

    #[inline]
    pub fn encrypts_for(&self, to: SocketAddr) -> bool {
        self.is_private() || (to.ip().is_loopback() && self.private_ports.contains_key(&to.port()))
    }

    /// Encrypts the packets and hands them to `send`, which returns how many it took. Returns the
    /// total.
    pub fn send(
        &mut self,
        channel: Channel,
        packets: &[&[u8]],
        mut send: impl FnMut(&[&[u8]]) -> usize,
    ) -> usize {
        let mut taken = 0;
        for batch in packets.chunks(BATCH) {
            self.encrypted.clear();
            for packet in batch {
                self.envelope.number += 1;
                self.secret.encrypt(&self.envelope, channel, packet, &mut self.encrypted);
            }
            let (mut encrypted, mut rest): ([&[u8]; BATCH], _) =
                ([&[]; BATCH], &self.encrypted[..]);
            for (slot, packet) in encrypted.iter_mut().zip(batch) {
                (*slot, rest) = rest.split_at(packet.len() + UserEnvelope::OVERHEAD);
            }
            let sent = send(&encrypted[..batch.len()]);
            taken += sent;
            if sent < batch.len() {
                break;
            }
        }
        taken
    }

    #[inline]
    pub fn screen(&mut self, now: Time, arrival: Arrival, datagram: &[u8]) -> Screened<'_> {
        if !arrival.from.ip().is_loopback() {
            return if self.is_private() { Screened::Rejected } else { Screened::Plain };
        }
        match UserEnvelope::decode(datagram) {
            Some(envelope) => self.decrypt(now, arrival, envelope, datagram),
            None if !self.is_private() => {
                // A node that is not private has taken the port over.
                if arrival.socket.is_some() {
                    self.private_ports.remove(&arrival.from.port());
                }
                Screened::Plain
            }
            // The protocol rejects a packet of another version, and reports the version.
            None if other_version(datagram).is_some() => Screened::Plain,
            None if arrival.channel == Channel::Unicast => Screened::Unencrypted,
            None => reject(arrival),
        }
    }

    #[inline(never)]
    fn decrypt(
        &mut self,
        now: Time,
        arrival: Arrival,
        envelope: UserEnvelope,
        datagram: &[u8],
    ) -> Screened<'_> {
        let (node, Arrival { from, channel, socket }) = (envelope.header.source, arrival);
        // A node that is not private sends its beacon in plain too, and this node hears that copy.
        if channel == Channel::Beacon && !envelope.private && !self.is_private() {
            return Screened::Ignored;
        }
        let peer = match self.exchange.look_up(now, node, arrival, datagram) {
            SecretLookup::Known(peer) => peer,
            SecretLookup::Pending => return Screened::Ignored,
            SecretLookup::OtherUser => return reject(arrival),
        };
        let Some(packet) = peer.secret.decrypt(channel, datagram, &mut self.decrypted) else {
            return Screened::Rejected;
        };
        // Only UDP can be overheard and replayed.
        if socket.is_some_and(|socket| !peer.is_new(socket, envelope.number)) {
            return Screened::Rejected;
        }
        if envelope.private && matches!(channel, Channel::Beacon | Channel::Unicast) {
            self.private_ports.insert(from.port(), node);
        }
        if packet.is_empty() { Screened::Ignored } else { Screened::Decrypted(packet) }
    }

    /// Answers the other nodes, and returns the datagrams whose senders' secrets have come.
    pub fn serve(&mut self) -> Vec<HeldDatagram> {
        self.exchange.serve()
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.exchange.deadline()
    }

    /// Asks for the secrets that are due.
    #[inline]
    pub fn run(&mut self, now: Time) {
        if now >= self.deadline() {
            self.exchange.send_requests(now);
        }
    }

    /// Forgets the nodes that have gone.
    pub fn reclaim(&mut self) {
        self.exchange.reclaim();
        self.private_ports.retain(|_, node| self.exchange.knows(*node));
    }
}

/// The beacons of the host's other users are no fault, and are not counted as one.
fn reject(arrival: Arrival) -> Screened<'static> {
    if arrival.channel == Channel::Beacon { Screened::Ignored } else { Screened::Rejected }
}

impl AsFd for UserIsolation {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.exchange.as_fd()
    }
}
