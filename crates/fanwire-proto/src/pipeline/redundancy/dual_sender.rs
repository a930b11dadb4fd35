//! Sends each datagram on both networks, at the pace of the slower one that still moves.
//!
//! If a full socket simply lost its copies, a dead network, which takes everything, would drive
//! the working one into loss. But a dead network can also leave its socket full for seconds, while
//! the kernel looks for a neighbour. So a full socket is waited for, though not for long.

use std::collections::VecDeque;
use std::time::Duration;

use super::address_pairs::AddressPairs;
use crate::base::time::Time;
use crate::pipeline::stage::SendStage;
use crate::transport::{Route, TransportIo};

/// The packets of a backlog that are offered at once.
const BATCH: usize = 64;

/// A pair of sockets, one on each network. Packets go to A first, and B gets the packets that A
/// took.
#[derive(Debug)]
pub(crate) struct SocketPair {
    max_skew: Duration,
    /// When each full socket is no longer waited for, unless it takes a packet before then.
    stuck_at: [Time; 2],
    /// The packets of one send that B has yet to take, and their route.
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

    /// The copies that were dropped since the last call.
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
        let taken_by_a = io.send(to[0], packets);
        if self.is_stuck(now, 0, taken_by_a) {
            let taken = io.send_redundant(to[1], packets);
            self.is_stuck(now, 1, taken);
            self.unsent += taken as u64;
            return taken;
        }
        if taken_by_a == 0 {
            return 0;
        }
        let taken = io.send_redundant(to[1], &packets[..taken_by_a]);
        if self.is_stuck(now, 1, taken) {
            self.unsent += taken_by_a as u64;
        } else if taken < taken_by_a {
            self.keep(to[1], &packets[taken..taken_by_a]);
            self.is_stuck(now, 1, 0);
        }
        taken_by_a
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
    address_pairs: &'a AddressPairs,
    socket_pairs: &'a mut [SocketPair; 2],
}

impl<'a> DualSender<'a> {
    /// First sends network B's backlog.
    pub(crate) fn new(
        now: Time,
        io: &mut dyn TransportIo,
        address_pairs: &'a AddressPairs,
        socket_pairs: &'a mut [SocketPair; 2],
    ) -> Self {
        socket_pairs.iter_mut().for_each(|pair| pair.flush(now, io));
        Self { now, address_pairs, socket_pairs }
    }
}

impl SendStage for DualSender<'_> {
    fn send(&mut self, io: &mut dyn TransportIo, route: Route, packets: &[&[u8]]) -> usize {
        let [own, groups] = self.socket_pairs;
        let (pair, to) = match route {
            Route::Group(_) => (groups, [route; 2]),
            Route::Beacon => (own, [route; 2]),
            Route::Unicast(address) => match self.address_pairs.find(address) {
                Some(addresses) => (own, addresses.map(Route::Unicast)),
                // The host's routes know which network such an address is on.
                None => return io.send(route, packets),
            },
            Route::Link(_) => return io.send(route, packets),
        };
        pair.send(self.now, io, to, packets)
    }
}
