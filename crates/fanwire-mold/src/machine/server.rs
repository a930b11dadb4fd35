//! The request server.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Instant;

use super::store::Store;
use super::{Limiter, MAX_PACKET, MEMORY, Packer};
use crate::Session;
use crate::wire::{HEADER_LEN, Header, Request};

/// Bounds on the requests that wait for the rate limit.
const MAX_ASKERS: usize = 1024;
const MAX_WAITING_EACH: usize = 128;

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
        Self { memory: MEMORY, repair_limit: 200_000_000, packet_size: 1472 }
    }
}

/// What became of a datagram sent to a [`RequestServer`]. The protocol has no error reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It waits for its reply.
    Accepted,
    /// The first message wanted is not in the store, none is wanted, or too many requests wait.
    Refused,
    /// It is not a request, or is for another session.
    Rejected,
}

/// Answers each request with one packet from a store of the newest messages.
///
/// Twenty bytes draw a full packet to an address that nothing has checked, so replies are held to
/// a rate. While it binds, the askers take turns.
#[derive(Debug)]
pub struct RequestServer {
    session: Session,
    packet_size: usize,
    store: Store,
    limiter: Limiter,
    waiting: BTreeMap<SocketAddr, VecDeque<Request>>,
    /// The keys of `waiting`, in the order of their turns.
    turns: VecDeque<SocketAddr>,
    reply: Vec<u8>,
}

impl RequestServer {
    /// A server with an empty store.
    pub fn new(session: Session, config: ServerConfig) -> Self {
        Self {
            session,
            packet_size: config.packet_size.min(MAX_PACKET),
            store: Store::new(config.memory),
            limiter: Limiter::new(config.repair_limit),
            waiting: BTreeMap::new(),
            turns: VecDeque::new(),
            reply: Vec::new(),
        }
    }

    /// Stores the packer's messages, in place of the oldest if need be. Call it once before each
    /// [`Packer::clear`]: if a batch does not follow the last, the store starts afresh.
    pub fn keep(&mut self, packer: &Packer) {
        for (header, blocks) in packer.packets().flat_map(Header::split) {
            self.store.keep(header.seq..header.seq + u64::from(header.count), blocks);
        }
    }

    /// Takes a datagram that reached the request port.
    pub fn handle_datagram(&mut self, from: SocketAddr, datagram: &[u8]) -> Verdict {
        let request = match Request::parse(datagram) {
            Ok(request) if request.session == self.session => request,
            _ => return Verdict::Rejected,
        };
        if request.count == 0 || !self.store.seqs().contains(&request.seq) {
            return Verdict::Refused;
        }
        if !self.waiting.contains_key(&from) {
            if self.turns.len() == MAX_ASKERS {
                return Verdict::Refused;
            }
            self.turns.push_back(from);
        }
        let queue = self.waiting.entry(from).or_default();
        // A retry of a request that still waits needs no reply of its own.
        if !queue.contains(&request) {
            if queue.len() == MAX_WAITING_EACH {
                return Verdict::Refused;
            }
            queue.push_back(request);
        }
        Verdict::Accepted
    }

    /// The next reply that may leave now, and where to send it.
    pub fn poll_reply(&mut self, now: Instant) -> Option<(SocketAddr, &[u8])> {
        while self.limiter.blocked_until(now).is_none() {
            let (asker, Request { session, seq, count }) = self.next_request()?;
            self.reply.clear();
            self.reply.resize(HEADER_LEN, 0);
            let count = self.store.read(seq, count, self.packet_size, &mut self.reply);
            // The store may have moved on while the request waited.
            if count > 0 {
                self.reply[..HEADER_LEN]
                    .copy_from_slice(&Header { session, seq, count }.to_bytes());
                self.limiter.spend(now, self.reply.len() as u32 * 8);
                return Some((asker, &self.reply));
            }
        }
        None
    }

    /// When to call [`poll_reply`](Self::poll_reply) again, if a request waits.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.turns.front().map(|_| self.limiter.blocked_until(now).unwrap_or(now))
    }

    fn next_request(&mut self) -> Option<(SocketAddr, Request)> {
        let asker = self.turns.pop_front()?;
        let queue = self.waiting.get_mut(&asker)?;
        let request = queue.pop_front()?;
        if queue.is_empty() {
            self.waiting.remove(&asker);
        } else {
            self.turns.push_back(asker);
        }
        Some((asker, request))
    }
}
