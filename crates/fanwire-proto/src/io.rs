//! The two edges of a node: the network and the application's queues.

use std::fmt;
use std::net::SocketAddr;

use crate::ids::{NodeId, SubscriptionId};
use crate::log::Log;
use crate::wire::{Header, Packet, Run};

/// Where packets go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// One node's own socket. These must leave from this node's own socket.
    Unicast(SocketAddr),
    /// A lane's group.
    Group(SocketAddr),
    /// The beacon group, which every node has joined, this one included.
    Beacon,
}

/// How a datagram reached this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Unicast,
    Multicast,
}

/// The network, as a node's machines see it.
pub trait Wire {
    /// Sends a prefix of `packets` and returns its length. A short count means that the socket
    /// is full, and that the node should be run again when it is not.
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize;
    /// Starts to receive a group. Joins are counted: each is undone by one `leave`.
    fn join(&mut self, group: SocketAddr);
    fn leave(&mut self, group: SocketAddr);
}

/// Why a stream ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndReason {
    /// The publisher closed, and every message was delivered or reported lost.
    Closed,
    /// The publisher vanished, so it is unknown whether more messages followed.
    Timeout,
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "closed",
            Self::Timeout => "timeout",
        })
    }
}

/// One publisher's topic, as one subscription receives it.
#[derive(Clone, Copy, Debug)]
pub struct StreamName<'a> {
    pub subscription: SubscriptionId,
    pub source: NodeId,
    pub topic: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub enum Delivery<'a> {
    Start {
        seq: u64,
    },
    /// Whole messages with consecutive numbers, still in their wire form.
    Run(Run<'a>),
    /// A message that was reassembled from fragments.
    Message {
        seq: u64,
        data: &'a [u8],
    },
    Loss {
        first: u64,
        last: u64,
    },
    End(EndReason),
}

/// The subscriptions' bounded queues.
pub trait Sink {
    /// Takes all of a delivery, or none if the queue is full. An empty queue takes anything.
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool;
    /// A figure that changes whenever the application takes an event from this queue.
    fn consumed(&self, subscription: SubscriptionId) -> u64;
}

/// The wire, with what is needed to write a control packet on it.
pub(crate) struct Out<'a> {
    pub wire: &'a mut dyn Wire,
    pub header: Header,
    pub scratch: &'a mut Vec<u8>,
    pub log: &'a mut Log,
}

impl Out<'_> {
    /// Control packets are all repeated by timers, so one that meets a full socket is let go.
    pub fn send(&mut self, route: Route, packet: &Packet<'_>) {
        self.scratch.clear();
        packet.encode(self.header, self.scratch);
        let sent = self.wire.send(route, &[self.scratch]) as u64;
        if packet.is_discovery() {
            self.log.counters.discovery_packets_sent += sent;
        } else {
            self.log.counters.control_packets_sent += sent;
        }
    }
}
