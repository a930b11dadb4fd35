//! Answers receivers' requests for messages that they missed.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Instant;

use super::packer::Packer;
use super::store::MessageStore;
use crate::Session;
use crate::machine::RateLimiter;
use crate::machine::limits::{DEFAULT_MEMORY, MAX_PACKET};
use crate::wire::{HEADER_LEN, Header, Request};

/// Bounds on the requests that wait for the rate limit.
const MAX_CLIENTS: usize = 1024;
const MAX_QUEUED_PER_CLIENT: usize = 128;

/// How a [`RequestServer`] is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The bytes of the store, taken as needed. It keeps the newest 32 KiB however small this is.
    /// The default is 512 MiB.
    pub memory: usize,
    /// The most bits a second for all replies together. The default is 200 million.
    pub repair_limit: u64,
    /// The most bytes in a reply, which should be the [`Packer`]'s size. The default is 1472.
    pub packet_size: usize,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self { memory: DEFAULT_MEMORY, repair_limit: 200_000_000, packet_size: 1472 }
    }
}

/// What became of a datagram sent to a [`RequestServer`]. The protocol has no error reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestOutcome {
    /// The request is queued for its reply.
    Accepted,
    /// The first message wanted is not in the store, none is wanted, or too many requests wait.
    Refused,
    /// The datagram is not a request, or is for another session.
    Rejected,
}

/// Answers each request with one packet from a store of the newest messages.
///
/// Twenty bytes draw a full packet to an address that nothing has checked, so replies are held to
/// a rate. While requests wait for that limit, their clients are served round-robin.
#[derive(Debug)]
pub struct RequestServer {
    session: Session,
    packet_size: usize,
    store: MessageStore,
    limiter: RateLimiter,
    queues: BTreeMap<SocketAddr, VecDeque<Request>>,
    /// The keys of `queues`, in the order in which they are served.
    round_robin: VecDeque<SocketAddr>,
    reply: Vec<u8>,
}

impl RequestServer {
    /// A server with an empty store.
    pub fn new(session: Session, config: ServerConfig) -> Self {
        Self {
            session,
            packet_size: config.packet_size.min(MAX_PACKET),
            store: MessageStore::new(config.memory),
            limiter: RateLimiter::new(config.repair_limit),
            queues: BTreeMap::new(),
            round_robin: VecDeque::new(),
            reply: Vec::new(),
        }
    }

    /// Stores the packer's messages, in place of the oldest if need be. Call it once before each
    /// [`Packer::clear`]: if a batch does not follow the last, the store starts afresh.
    pub fn store(&mut self, packer: &Packer) {
        for (header, blocks) in packer.packets().flat_map(Header::split) {
            self.store.push(header.seq..header.seq + u64::from(header.count), blocks);
        }
    }

    /// Takes a datagram that reached the request port.
    pub fn handle_datagram(&mut self, from: SocketAddr, datagram: &[u8]) -> RequestOutcome {
        let request = match Request::parse(datagram) {
            Ok(request) if request.session == self.session => request,
            _ => return RequestOutcome::Rejected,
        };
        if request.count == 0 || !self.store.seqs().contains(&request.seq) {
            return RequestOutcome::Refused;
        }
        if !self.queues.contains_key(&from) {
            if self.round_robin.len() == MAX_CLIENTS {
                return RequestOutcome::Refused;
            }
            self.round_robin.push_back(from);
        }
        let queue = self.queues.entry(from).or_default();
        // A retry of a request that still waits needs no reply of its own.
        if !queue.contains(&request) {
            if queue.len() == MAX_QUEUED_PER_CLIENT {
                return RequestOutcome::Refused;
            }
            queue.push_back(request);
        }
        RequestOutcome::Accepted
    }

    /// The next reply that may leave now, and where to send it.
    pub fn poll_reply(&mut self, now: Instant) -> Option<(SocketAddr, &[u8])> {
        while self.limiter.blocked_until(now).is_none() {
            let (client, Request { session, seq, count }) = self.next_request()?;
            self.reply.clear();
            self.reply.resize(HEADER_LEN, 0);
            let count = self.store.read(seq, count, self.packet_size, &mut self.reply);
            // The store may have moved on while the request waited.
            if count > 0 {
                self.reply[..HEADER_LEN]
                    .copy_from_slice(&Header { session, seq, count }.to_bytes());
                self.limiter.spend(now, self.reply.len() as u32 * 8);
                return Some((client, &self.reply));
            }
        }
        None
    }

    /// When to call [`poll_reply`](Self::poll_reply) again, if a request waits.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.round_robin.front().map(|_| self.limiter.blocked_until(now).unwrap_or(now))
    }

    fn next_request(&mut self) -> Option<(SocketAddr, Request)> {
        let client = self.round_robin.pop_front()?;
        let queue = self.queues.get_mut(&client)?;
        let request = queue.pop_front()?;
        if queue.is_empty() {
            self.queues.remove(&client);
        } else {
            self.round_robin.push_back(client);
        }
        Some((client, request))
    }
}
