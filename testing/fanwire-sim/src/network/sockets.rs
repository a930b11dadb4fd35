//! One node's UDP sockets: their receive buffers, multicast groups and send buffers.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use fanwire_proto::{Config, Network, Route, Time};

use super::conditions::DropCause;
use super::datagram::Hop;
use crate::base::rng::Rng;

/// The packets that one duty cycle reads from one socket.
const READ_BATCH: usize = 64;

/// One each for unicast, beacons and lanes' groups.
const SOCKETS_PER_NETWORK: usize = 3;

#[derive(Debug, Default)]
struct ReceiveBuffer {
    packets: VecDeque<Hop>,
    charged: usize,
}

/// Linux charges for the allocation that holds a packet and for its descriptor: 2,304 bytes for
/// a full Ethernet frame.
fn charge(hop: &Hop) -> usize {
    (hop.datagram.bytes.len() + 384).next_power_of_two() + 256
}

#[derive(Debug)]
struct GroupMembership {
    joins: usize,
    effective_at: Time,
}

#[derive(Debug)]
pub(crate) struct Sockets {
    buffers: Vec<ReceiveBuffer>,
    /// The bytes that each receive buffer holds.
    pub capacity: usize,
    groups: BTreeMap<SocketAddr, GroupMembership>,
    /// Until when the send buffer takes nothing, on networks A and B.
    pub full_until: [Time; 2],
}

impl Sockets {
    pub fn new(config: &Config) -> Self {
        let count = SOCKETS_PER_NETWORK * (1 + config.redundant.iter().len());
        Self {
            buffers: (0..count).map(|_| ReceiveBuffer::default()).collect(),
            capacity: config.socket_buffer,
            groups: BTreeMap::new(),
            full_until: [Time::ZERO; 2],
        }
    }

    pub fn join(&mut self, group: SocketAddr, effective_at: Time) {
        self.groups.entry(group).or_insert(GroupMembership { joins: 0, effective_at }).joins += 1;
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

    pub fn receive(&mut self, now: Time, hop: &Hop, network: Network) -> Result<(), DropCause> {
        let is_member = |group| self.groups.get(&group).is_some_and(|it| now >= it.effective_at);
        let socket = match hop.datagram.route {
            Route::Unicast(_) => 0,
            Route::Beacon => 1,
            Route::Group(group) if is_member(group) => 2,
            Route::Group(_) | Route::Link(_) => return Err(DropCause::NotJoined),
        };
        let buffer = &mut self.buffers[SOCKETS_PER_NETWORK * network as usize + socket];
        if buffer.charged + charge(hop) > self.capacity {
            return Err(DropCause::SocketOverflow);
        }
        buffer.charged += charge(hop);
        buffer.packets.push_back(hop.clone());
        Ok(())
    }

    /// Reads a batch from each socket. Nothing orders one socket against another.
    pub fn read(&mut self, rng: &mut Rng) -> Vec<Hop> {
        let (first, mut hops) = (rng.below(self.buffers.len()), Vec::new());
        for offset in 0..self.buffers.len() {
            let next = (first + offset) % self.buffers.len();
            let buffer = &mut self.buffers[next];
            for hop in buffer.packets.drain(..READ_BATCH.min(buffer.packets.len())) {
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
