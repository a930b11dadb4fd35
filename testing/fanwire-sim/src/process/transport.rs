//! The I/O that a node is given for one run: its sockets, links and rings.

use std::any::Any;
use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};

use fanwire_proto::{
    Config, Dial, DialError, LinkId, Network, RingOffer, RingSize, RingWriter, Route, Time,
    TransportIo, Via,
};

use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::base::spans::Span;
use crate::base::totals::Totals;
use crate::check::{Checkers, Fault};
use crate::micros;
use crate::network::SimNetwork;
use crate::network::datagram::{Datagram, Lan, SendReason};
use crate::network::links::{LinkItem, Links};
use crate::network::mtu::SentSegments;
use crate::network::rings::{Rings, SimRingWriter};
use crate::network::sockets::Sockets;

pub(super) const NO_MEMORY: &str = "out of memory";

/// The part of a process's I/O that lasts from one run to the next.
#[derive(Debug)]
pub(crate) struct IoState {
    pub sockets: Sockets,
    /// Until then the process can open, share and map no ring.
    pub no_memory_until: Time,
    /// Since the last run began, a socket has been full or a link has sent its backlog. The node
    /// must be run again to use the room.
    pub(super) may_have_room: bool,
    /// The node has [`Defect::KeepsLinks`](crate::Defect::KeepsLinks).
    pub(super) keeps_links: bool,
    /// What the node has sent in this duty cycle.
    pub(super) sent: Vec<Datagram>,
    pub(super) segments: SentSegments,
}

impl IoState {
    pub fn new(config: &Config) -> Self {
        Self {
            sockets: Sockets::new(config),
            no_memory_until: Time::ZERO,
            may_have_room: true,
            keeps_links: false,
            sent: Vec::new(),
            segments: SentSegments::default(),
        }
    }
}

pub(super) struct SimTransport<'a, 'c> {
    pub now: Time,
    pub node: NodeKey,
    pub io: &'a mut IoState,
    pub network: &'a mut SimNetwork,
    pub links: &'a mut Links,
    pub rings: &'a Rings,
    /// Shared with the sink, which the node holds at the same time.
    pub checkers: &'a RefCell<&'c mut Checkers>,
    pub rng: &'a mut Rng,
    pub totals: &'a mut Totals,
}

impl SimTransport<'_, '_> {
    fn wrap(&self, route: Route, packets: &[&[u8]], reason: SendReason) -> Vec<Datagram> {
        let (sent_at, from) = (self.now, self.node);
        let keys = self.network.spec(from).config.keys.as_ref();
        let wrap = |&bytes: &&[u8]| {
            let plaintext = keys.and_then(|keys| keys.decrypt_packet(bytes)).map(Into::into);
            Datagram {
                sent_at,
                from,
                route,
                bytes: bytes.into(),
                plaintext,
                reassembled: None,
                reason,
            }
        };
        packets.iter().map(wrap).collect()
    }

    /// Returns how many of the packets the send buffer takes.
    fn room_in_socket(&mut self, network: Network, packets: usize) -> usize {
        let (conditions, full_until) = (
            &self.network.conditions[Lan::First as usize],
            &mut self.io.sockets.full_until[network as usize],
        );
        let mut taken = if self.now < *full_until { 0 } else { packets };
        if taken > 0 && self.rng.chance(conditions.full_socket) {
            taken = self.rng.below(taken);
            *full_until = self.now + self.rng.up_to(conditions.full_for).max(micros(1));
            self.totals.count("sockets: full when sending");
        }
        if taken < packets {
            self.io.may_have_room = true;
            let full = Span { start: self.now, end: *full_until };
            let checkers = &mut self.checkers.borrow_mut();
            checkers.on_setback(self.node, full);
            checkers.fault_history.record_trouble(self.node, full);
        }
        taken
    }

    /// Returns how many of the datagrams the link takes, which is all or none.
    fn send_on_link(&mut self, link: LinkId, datagrams: &[Datagram]) -> usize {
        let items = datagrams.iter().cloned().map(LinkItem::Packet).collect();
        if self.links.send(self.now, (self.node, link), items, self.network) {
            return datagrams.len();
        }
        self.totals.count("links: full or gone when sending");
        let receiver = self.links.get((self.node, link)).map(|end| end.far.0);
        self.checkers.borrow_mut().on_link_full(self.now, link, receiver);
        0
    }

    fn dial_tcp(&mut self, address: SocketAddr) -> LinkId {
        let Some((listener, source)) = self.network.tcp_listener(self.now, self.node, address)
        else {
            self.totals.count("links: refused");
            let answer = self.now + self.network.conditions_to(self.node).delay * 2;
            return self.links.refuse(self.node, address, answer);
        };
        self.totals.count("links: by TCP");
        // Each connection comes from a port of its own.
        let source = SocketAddr::new(source, 1024 + self.rng.below(30_000) as u16);
        let buffer = self.network.spec(listener).link_buffer;
        self.links.connect([self.node, listener], [source, address], Via::Tcp, buffer)
    }

    fn dial_local(&mut self, listener: NodeKey) -> Result<LinkId, DialError> {
        let (own, other) = (self.network.spec(self.node), self.network.spec(listener));
        if !own.shares_host_with(other) || !other.listens_locally() || !self.network.is_up(listener)
        {
            return Err(DialError::NotHere);
        }
        if own.user != other.user {
            return Err(DialError::Failed("it runs as another user".into()));
        }
        if !self.network.accepts(self.now, listener) {
            return Err(DialError::Busy);
        }
        self.totals.count("links: local");
        let here = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 0);
        Ok(self.links.connect([self.node, listener], [here; 2], Via::Local, other.link_buffer))
    }

    fn allocate_shared_memory(&mut self, failure: &'static str) -> Result<(), String> {
        if self.now >= self.io.no_memory_until {
            return Ok(());
        }
        self.totals.count(failure);
        let faults = &mut self.checkers.borrow_mut().fault_history;
        faults.record(Fault::NoRing(self.node), Span::at(self.now));
        Err(NO_MEMORY.into())
    }
}

impl TransportIo for SimTransport<'_, '_> {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        let datagrams = self.wrap(route, packets, SendReason::Original);
        let taken = match route {
            Route::Link(link) => self.send_on_link(link, &datagrams),
            _ => self.room_in_socket(Network::A, packets.len()),
        };
        self.io.sent.extend(datagrams.into_iter().take(taken));
        taken
    }

    fn send_redundant(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        let taken = self.room_in_socket(Network::B, packets.len());
        self.io.sent.extend(self.wrap(route, &packets[..taken], SendReason::RedundantCopy));
        taken
    }

    fn join(&mut self, group: SocketAddr) {
        let longest = self.network.conditions[Lan::First as usize].join_delay;
        self.io.sockets.join(group, self.now + self.rng.up_to(longest));
        self.checkers.borrow_mut().on_join(self.now, self.node, group);
    }

    fn leave(&mut self, group: SocketAddr) {
        self.io.sockets.leave(group);
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        match to {
            Dial::Tcp(address) => Ok(self.dial_tcp(address)),
            Dial::Local(id) => {
                let listener = self.checkers.borrow().oracle.key(id);
                self.dial_local(listener.ok_or(DialError::NotHere)?)
            }
        }
    }

    fn hang_up(&mut self, link: LinkId) {
        if !self.io.keeps_links {
            self.links.close(self.now, (self.node, link), self.network);
        }
    }

    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String> {
        self.allocate_shared_memory("rings: not opened")?;
        self.totals.count("rings: opened");
        let memory = self.network.spec(self.node).ring_memory;
        Ok(Box::new(self.rings.open(self.node, size, memory, first)))
    }

    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String> {
        let Some(end) = self.links.get((self.node, link)) else { return Ok(()) };
        assert!(matches!(end.via, Via::Local(_)), "{:?} offers a ring over TCP", self.node);
        let reader = end.far.0;
        self.allocate_shared_memory("rings: not shared")?;
        let writer =
            (ring as &mut dyn Any).downcast_ref::<SimRingWriter>().expect("a foreign ring");
        let item = LinkItem::Ring(offer, writer.add_reader(reader, first));
        self.links.send(self.now, (self.node, link), vec![item], self.network);
        Ok(())
    }
}
