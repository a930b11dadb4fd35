//! The simulated network alone, for the fuzzer. It runs its own nodes, because the checkers of a
//! [`Sim`](crate::Sim) would rightly object to what forged packets make a node deliver.

use std::cell::RefCell;
use std::net::SocketAddr;

use fanwire_proto::{
    LinkId, Network, NodeId, RingOffer, RingReader, Route, Time, TransportIo, Via,
};

use super::transport::{IoState, SimTransport};
use crate::base::event_queue::EventQueue;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::base::totals::Totals;
use crate::check::Checkers;
use crate::network::SimNetwork;
use crate::network::datagram::{Datagram, Hop};
use crate::network::links::{LinkItem, Links};
use crate::network::node_spec::NodeSpec;
use crate::network::rings::Rings;

/// Something that a node reads from a socket or a link.
#[derive(Debug)]
pub enum Received {
    Packet { from: SocketAddr, via: Via, network: Network, bytes: Vec<u8> },
    Ring(LinkId, RingOffer, Box<dyn RingReader>),
    Hangup { from: SocketAddr, via: Via, error: &'static str },
}

/// Hosts, sockets, links and rings with no faults, and no checks on what they carry.
#[derive(Debug)]
pub struct UncheckedNetwork {
    network: SimNetwork,
    links: Links,
    rings: Rings,
    /// By node.
    io: Vec<IoState>,
    in_flight: EventQueue<Hop>,
    last_arrival: Time,
    rng: Rng,
    /// The transport finds nodes by id in these, and counts its events there. Neither is checked.
    checkers: Checkers,
    totals: Totals,
}

impl UncheckedNetwork {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        Self {
            network: SimNetwork::new(rng.fork()),
            links: Links::default(),
            rings: Rings::default(),
            io: Vec::new(),
            in_flight: EventQueue::new(),
            last_arrival: Time::ZERO,
            rng,
            checkers: Checkers::default(),
            totals: Totals::default(),
        }
    }

    /// `spec` must have a place. Its `config` is given the addresses of that place.
    pub fn attach(&mut self, id: NodeId, spec: &mut NodeSpec) -> NodeKey {
        spec.config.port = spec.place().port;
        self.network.attach(spec);
        self.checkers.oracle.started(id, spec);
        self.io.push(IoState::new(&spec.config));
        NodeKey(self.io.len() - 1)
    }

    /// The node's process ends, and the kernel closes its links.
    pub fn detach(&mut self, now: Time, node: NodeKey) {
        self.network.detach(node);
        for link in self.link_ids(node) {
            self.links.close(now, (node, link), &mut self.network);
        }
    }

    /// Resets the node's end of each of its links.
    pub fn sever_links(&mut self, now: Time, node: NodeKey) {
        self.link_ids(node).into_iter().for_each(|link| self.links.sever(now, (node, link), now));
    }

    fn link_ids(&self, node: NodeKey) -> Vec<LinkId> {
        self.links.of(node).map(|(link, _)| link).collect()
    }

    /// Lends `run` the node's I/O, and returns what it sent, which is then on its way.
    pub fn run(
        &mut self,
        now: Time,
        node: NodeKey,
        run: impl FnOnce(&mut dyn TransportIo),
    ) -> Vec<Datagram> {
        let Self { network, links, rings, rng, totals, .. } = self;
        let (io, checkers) = (&mut self.io[node.0], &RefCell::new(&mut self.checkers));
        run(&mut SimTransport { now, node, io, network, links, rings, checkers, rng, totals });
        let sent = std::mem::take(&mut io.sent);
        for datagram in sent.iter().filter(|datagram| !matches!(datagram.route, Route::Link(_))) {
            let hops: Vec<Hop> = network.hops(datagram).filter(|h| network.is_up(h.to)).collect();
            for hop in hops {
                if let Ok(transit) = network.carry(now, &hop) {
                    self.last_arrival = self.last_arrival.max(transit.arrival);
                    self.in_flight.push(transit.arrival, hop);
                }
            }
        }
        sent
    }

    /// Reads once from each of the node's sockets and links.
    pub fn receive(&mut self, now: Time, node: NodeKey) -> Vec<Received> {
        while let Some((_, hop)) = self.in_flight.pop_until(now) {
            let network = self.network.spec(hop.to).network_of(&hop);
            // A socket that is full, or has not joined the group, drops the packet.
            let _ = self.io[hop.to.0].sockets.receive(now, &hop, network);
        }
        let packet = |from, via, network, datagram: &Datagram| Received::Packet {
            from,
            via,
            network,
            bytes: datagram.bytes.to_vec(),
        };
        let mut received = Vec::new();
        for hop in self.io[node.0].sockets.read(&mut self.rng) {
            let network = self.network.spec(node).network_of(&hop);
            received.push(packet(hop.source, hop.datagram.via(), network, &hop.datagram));
        }
        let ends: Vec<_> = self.links.of(node).map(|(id, end)| (id, end.via, end.source)).collect();
        for (link, via, from) in ends {
            self.links.flush(now, (node, link), &mut self.network);
            let items = self.links.read(now, (node, link), &self.network);
            received.extend(items.into_iter().map(|item| match item {
                LinkItem::Packet(datagram) => packet(from, via, Network::A, &datagram),
                LinkItem::Ring(offer, reader) => Received::Ring(link, offer, reader),
                LinkItem::Hangup(error) => Received::Hangup { from, via, error },
            }));
        }
        // The caller asks `due` in place of being woken.
        self.links.wakes.clear();
        received
    }

    /// A time no later than that at which the node next has something to receive.
    pub fn due(&self, now: Time, node: NodeKey) -> Time {
        let is_readable = self.io[node.0].sockets.is_readable();
        if is_readable || now <= self.last_arrival { now } else { self.links.due(node) }
    }

    /// Whether any ring has been written to since the last call.
    pub fn take_ring_writes(&mut self) -> bool {
        !self.rings.take_activity().written.is_empty()
    }
}
