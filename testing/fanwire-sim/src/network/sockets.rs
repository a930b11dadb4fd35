//! One node's share of the kernel: three receive buffers, its groups, and a send buffer.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use fanwire_proto::{Config, Network as Side, Route, Time};

use super::mtu::SentSegments;
use super::{Datagram, Hop};
use crate::base::rng::Rng;

/// The packets that one turn reads from one socket.
const QUANTUM: usize = 64;

#[derive(Debug, Default)]
struct Buffer {
    packets: VecDeque<Hop>,
    charged: usize,
}

/// Linux charges for the allocation that holds a packet and for its descriptor: 2,304 bytes for
/// a full Ethernet frame.
fn charge(hop: &Hop) -> usize {
    (hop.datagram.bytes.len() + 384).next_power_of_two() + 256
}

#[derive(Debug)]
struct Membership {
    joins: usize,
    effective: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reception {
    Queued,
    NotJoined,
    Overflow,
}

#[derive(Debug)]
pub(crate) struct Sockets {
    /// For unicast, beacons and groups, on each of its networks.
    buffers: Vec<Buffer>,
    capacity: usize,
    groups: BTreeMap<SocketAddr, Membership>,
    pub full_until: [Time; 2],
    /// Since the last run began, no socket has been full and no link has got room.
    pub is_calm: bool,
    /// Until then no ring can be opened, shared or mapped.
    pub no_memory_until: Time,
    pub sent: Vec<Datagram>,
    pub segments: SentSegments,
}

impl Sockets {
    pub fn new(config: &Config) -> Self {
        let (capacity, networks) = (config.socket_buffer, 1 + config.redundant.iter().len());
        let buffers = (0..3 * networks).map(|_| Buffer::default()).collect();
        let (groups, sent, full_until, no_memory_until, segments) = Default::default();
        Self {
            buffers,
            capacity,
            groups,
            full_until,
            is_calm: false,
            no_memory_until,
            sent,
            segments,
        }
    }

    pub fn join(&mut self, group: SocketAddr, effective: Time) {
        self.groups.entry(group).or_insert(Membership { joins: 0, effective }).joins += 1;
    }

    pub fn leave(&mut self, group: SocketAddr) {
        let membership = self.groups.get_mut(&group);
        let membership = membership.unwrap_or_else(|| panic!("left {group} without joining it"));
        membership.joins -= 1;
        if membership.joins == 0 {
            self.groups.remove(&group);
        }
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn has_joined(&self, group: SocketAddr) -> bool {
        self.groups.contains_key(&group)
    }

    pub fn receive(&mut self, now: Time, hop: &Hop, side: Side) -> Reception {
        let buffers = &mut self.buffers[3 * side as usize..];
        let buffer = match hop.datagram.route {
            Route::Unicast(_) => &mut buffers[0],
            Route::Beacon => &mut buffers[1],
            Route::Group(group) if self.groups.get(&group).is_some_and(|m| now >= m.effective) => {
                &mut buffers[2]
            }
            Route::Group(_) | Route::Link(_) => return Reception::NotJoined,
        };
        if buffer.charged + charge(hop) > self.capacity {
            return Reception::Overflow;
        }
        buffer.charged += charge(hop);
        buffer.packets.push_back(hop.clone());
        Reception::Queued
    }

    /// Reads a quantum from each socket. Nothing orders one socket against another.
    pub fn read(&mut self, rng: &mut Rng) -> Vec<Hop> {
        let (first, mut hops) = (rng.below(self.buffers.len()), Vec::new());
        for offset in 0..self.buffers.len() {
            let next = (first + offset) % self.buffers.len();
            let buffer = &mut self.buffers[next];
            for hop in buffer.packets.drain(..QUANTUM.min(buffer.packets.len())) {
                buffer.charged -= charge(&hop);
                hops.push(hop);
            }
        }
        hops
    }

    pub fn queued(&self) -> impl Iterator<Item = &Hop> {
        self.buffers.iter().flat_map(|buffer| &buffer.packets)
    }

    pub fn is_readable(&self) -> bool {
        self.buffers.iter().any(|buffer| !buffer.packets.is_empty())
    }
}
