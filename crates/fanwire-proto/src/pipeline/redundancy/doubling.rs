//! Sends each datagram on both networks, at the pace of the slower one that still moves.
//!
//! If a full socket simply lost its copies, a dead network, which takes everything, would drive
//! the living one into loss. But a dead network can also leave its socket full for seconds, while
//! the kernel looks for a neighbour. So a full socket is waited for, though not for long.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::book::AddressPairs;
use crate::base::ids::LinkId;
use crate::base::time::Time;
use crate::transport::ring::{RingOffer, RingSize, RingWriter};
use crate::transport::{Dial, DialError, Route, TransportIo};

/// The packets of a backlog that are offered at once.
const BATCH: usize = 64;

/// A pair of sockets, one on each network. A leads, and B is owed what A has taken.
#[derive(Debug)]
pub(crate) struct SocketPair {
    max_skew: Duration,
    /// When each socket, having taken nothing since it filled, is no longer waited for.
    stuck_at: [Time; 2],
    /// What B has yet to take of one send, and where that goes.
    backlog: VecDeque<Vec<u8>>,
    route: Route,
    spare: Vec<Vec<u8>>,
    unsent: u64,
}

impl SocketPair {
    pub fn new(max_skew: Duration) -> Self {
        let (backlog, spare) = Default::default();
        Self {
            max_skew,
            stuck_at: [Time::NEVER; 2],
            backlog,
            route: Route::Beacon,
            spare,
            unsent: 0,
        }
    }

    /// The copies that were let go since the last call.
    pub fn take_unsent(&mut self) -> u64 {
        std::mem::take(&mut self.unsent)
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.stuck_at.into_iter().filter(|&at| at > now).min().unwrap_or(Time::NEVER)
    }

    /// Notes what a socket took, and returns whether it is stuck.
    fn is_stuck(&mut self, now: Time, socket: usize, taken: usize) -> bool {
        let stuck_at = &mut self.stuck_at[socket];
        *stuck_at = if taken > 0 { Time::NEVER } else { (*stuck_at).min(now + self.max_skew) };
        now >= *stuck_at
    }

    fn send(
        &mut self,
        now: Time,
        io: &mut dyn TransportIo,
        to: [Route; 2],
        packets: &[&[u8]],
    ) -> usize {
        if !self.backlog.is_empty() || packets.is_empty() {
            return 0;
        }
        let led = io.send(to[0], packets);
        if self.is_stuck(now, 0, led) {
            let taken = io.send_redundant(to[1], packets);
            self.is_stuck(now, 1, taken);
            self.unsent += taken as u64;
            return taken;
        }
        if led == 0 {
            return 0;
        }
        let taken = io.send_redundant(to[1], &packets[..led]);
        if self.is_stuck(now, 1, taken) {
            self.unsent += led as u64;
        } else if taken < led {
            self.keep(to[1], &packets[taken..led]);
            self.is_stuck(now, 1, 0);
        }
        led
    }

    fn keep(&mut self, route: Route, packets: &[&[u8]]) {
        self.route = route;
        for packet in packets {
            let mut copy = self.spare.pop().unwrap_or_default();
            copy.clear();
            copy.extend_from_slice(packet);
            self.backlog.push_back(copy);
        }
    }

    fn flush(&mut self, now: Time, io: &mut dyn TransportIo) {
        while !self.backlog.is_empty() {
            let mut batch: [&[u8]; BATCH] = [&[]; BATCH];
            batch.iter_mut().zip(&self.backlog).for_each(|(slot, packet)| *slot = packet);
            let taken = io.send_redundant(self.route, &batch[..self.backlog.len().min(BATCH)]);
            self.spare.extend(self.backlog.drain(..taken));
            if self.is_stuck(now, 1, taken) {
                self.unsent += self.backlog.len() as u64;
                self.spare.extend(self.backlog.drain(..));
            } else if taken == 0 {
                return;
            }
        }
    }
}

pub(crate) struct DualSender<'a> {
    now: Time,
    io: &'a mut dyn TransportIo,
    book: &'a AddressPairs,
    socket_pairs: &'a mut [SocketPair; 2],
}

impl<'a> DualSender<'a> {
    /// It first sends what is owed.
    pub(crate) fn new(
        now: Time,
        io: &'a mut dyn TransportIo,
        book: &'a AddressPairs,
        socket_pairs: &'a mut [SocketPair; 2],
    ) -> Self {
        socket_pairs.iter_mut().for_each(|exit| exit.flush(now, io));
        Self { now, io, book, socket_pairs }
    }
}

impl TransportIo for DualSender<'_> {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        let [own, groups] = self.socket_pairs;
        let (exit, to) = match route {
            Route::Group(_) => (groups, [route; 2]),
            Route::Beacon => (own, [route; 2]),
            Route::Unicast(address) => match self.book.find(address) {
                Some(addresses) => (own, addresses.map(Route::Unicast)),
                // The host's routes know which network such an address is on.
                None => return self.io.send(route, packets),
            },
            Route::Link(_) => return self.io.send(route, packets),
        };
        exit.send(self.now, self.io, to, packets)
    }

    fn join(&mut self, group: SocketAddr) {
        self.io.join(group);
    }

    fn leave(&mut self, group: SocketAddr) {
        self.io.leave(group);
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        self.io.dial(to)
    }

    fn hang_up(&mut self, link: LinkId) {
        self.io.hang_up(link);
    }

    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String> {
        self.io.open_ring(size, first)
    }

    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String> {
        self.io.share_ring(ring, link, offer, first)
    }
}
