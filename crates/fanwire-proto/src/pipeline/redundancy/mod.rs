//! Two networks, at the edge of a node: each datagram is sent on both, and only its first copy is
//! let in (wire format, "Two networks"). The machines within see one address for each node.

mod book;
mod copies;
mod doubling;
mod health;

use std::net::SocketAddr;
use std::time::Duration;

use self::book::Book;
pub(crate) use self::copies::Mark;
use self::copies::{Copies, FirstCopy};
use self::doubling::{Doubling, Exit};
use self::health::Health;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::transport::{PacketSource, TransportIo, Via};
use crate::wire::Packet;

/// One of a node's two networks. Another node may name them the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Network {
    /// That of `interface`, and the only one of most nodes.
    A,
    /// That of `redundant-interface`.
    B,
}

impl Network {
    /// A and B, each at its index.
    #[doc(hidden)]
    pub const BOTH: [Self; 2] = [Self::A, Self::B];

    /// B for A, and A for B.
    #[doc(hidden)]
    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::A { Self::B } else { Self::A }
    }
}

/// The furthest that one network may be behind the other, and so the longest wait for a copy.
pub(crate) fn most_skew(config: &Config) -> Duration {
    (config.node_timeout / 16).min(Duration::from_millis(100))
}

/// How far one network has brought a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Passage {
    pub publisher: NodeId,
    pub mark: Mark,
    pub network: Network,
    pub via: Via,
    /// How long to wait for the other network; `None` if the publisher is not on both.
    pub patience: Option<Duration>,
}

pub(crate) enum Arrival {
    /// Nothing is known of it until it has verified.
    First,
    Second(Option<Passage>),
}

#[derive(Debug)]
pub(crate) struct Paths {
    own: NodeId,
    patience: Duration,
    node_timeout: Duration,
    book: Book,
    copies: Copies,
    health: Health,
    /// For the node's own sockets, and for those that send to groups.
    exits: [Exit; 2],
    /// The network and the fingerprint of the datagram that the node is opening.
    opening: Option<(Network, u64)>,
    sweep_due: Time,
}

impl Paths {
    pub fn new(config: &Config, own: NodeId) -> Option<Box<Self>> {
        config.redundant.map(|_| {
            let patience = most_skew(config);
            Box::new(Self {
                own,
                patience,
                node_timeout: config.node_timeout,
                book: Book::default(),
                copies: Copies::new(),
                health: Health::default(),
                exits: [Exit::new(patience / 4), Exit::new(patience / 4)],
                opening: None,
                sweep_due: Time::NEVER,
            })
        })
    }

    /// Looks at a datagram as it came, sealed or not.
    pub fn on_arrival(
        &mut self,
        network: Network,
        via: Via,
        datagram: &[u8],
        telemetry: &mut Telemetry,
    ) -> Arrival {
        let fingerprint = copies::fingerprint(via, datagram);
        let Some(first) = self.copies.pair_off(fingerprint, network) else {
            self.opening = Some((network, fingerprint));
            return Arrival::First;
        };
        if first.is_twofold && first.source != self.own {
            self.health.on_second_copy(first.source, network, telemetry);
        }
        Arrival::Second(self.passage(&first, network, via))
    }

    /// The node is done with the datagram, which may not have verified.
    pub fn end_arrival(&mut self) {
        self.opening = None;
    }

    /// The first copy has verified. Returns the address by which its sender is known within.
    pub fn on_verified(
        &mut self,
        now: Time,
        from: PacketSource,
        source: NodeId,
        packet: &Packet<'_>,
        telemetry: &mut Telemetry,
    ) -> (SocketAddr, Option<Passage>) {
        let Some((network, fingerprint)) = self.opening.take() else { return (from.address, None) };
        self.learn(now, (from, network), source, packet, telemetry);
        // A packet that another node forwards says nothing of the ways from its source.
        let is_twofold = self.health.is_at(source, from.address.ip());
        if is_twofold {
            self.health.on_first_copy(
                now,
                source,
                (source != self.own).then_some(network),
                telemetry,
            );
        }
        let first = FirstCopy { fingerprint, network, source, is_twofold, mark: Mark::of(packet) };
        if let Some(crowded_out) = self.copies.remember(first) {
            self.on_lone(&crowded_out, telemetry);
        }
        self.sweep_due = self.sweep_due.min(now + self.patience);
        (self.book.known_as(from.address), self.passage(&first, network, from.via))
    }

    /// That of the datagram that the node is opening.
    pub fn network_in_hand(&self) -> Option<Network> {
        self.opening.map(|(network, _)| network)
    }

    /// As `on_verified`, for a packet that was held back until its copy was no longer awaited.
    pub fn on_released(
        &mut self,
        now: Time,
        (from, network): (PacketSource, Network),
        packet: &[u8],
        telemetry: &mut Telemetry,
    ) -> SocketAddr {
        if let Ok((header, packet)) = Packet::decode(packet) {
            self.learn(now, (from, network), header.source, &packet, telemetry);
            self.sweep_due = self.sweep_due.min(now + self.patience);
        }
        self.book.known_as(from.address)
    }

    fn learn(
        &mut self,
        now: Time,
        (from, network): (PacketSource, Network),
        source: NodeId,
        packet: &Packet<'_>,
        telemetry: &mut Telemetry,
    ) {
        if let Packet::Beacon(beacon) = packet {
            let health = &self.health;
            match self.book.learn(source, from, network, beacon, |node| health.knows(node)) {
                Some(addresses) => self.health.watch(now, source, addresses),
                None => self.health.forget(source, telemetry),
            }
        }
    }

    fn passage(&self, first: &FirstCopy, network: Network, via: Via) -> Option<Passage> {
        let patience = first.is_twofold.then_some(self.patience);
        let is_forwarded = !first.is_twofold && self.health.knows(first.source);
        let mark = first.mark.filter(|_| !is_forwarded)?;
        Some(Passage { publisher: first.source, mark, network, via, patience })
    }

    fn on_lone(&mut self, first: &FirstCopy, telemetry: &mut Telemetry) {
        if first.is_twofold && first.source != self.own {
            self.health.on_missed(first.source, first.network.other(), telemetry);
        }
    }

    /// Gives up on the copies that are overdue. It takes two sweeps, so a pause of this node, with
    /// copies still in its sockets, does not count against a network.
    pub fn run_timers(&mut self, now: Time, telemetry: &mut Telemetry) {
        telemetry.counters.path_copies_unsent +=
            self.exits.iter_mut().map(Exit::take_unsent).sum::<u64>();
        if now < self.sweep_due {
            return;
        }
        while let Some(first) = self.copies.next_overdue() {
            self.on_lone(&first, telemetry);
        }
        self.copies.begin_round();
        self.health.end_round(now, self.node_timeout, telemetry);
        self.sweep_due = match (self.copies.is_empty(), self.health.is_empty()) {
            (false, _) => now + self.patience,
            (true, false) => now + self.node_timeout,
            (true, true) => Time::NEVER,
        };
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.exits.iter().map(|exit| exit.deadline(now)).fold(self.sweep_due, Time::min)
    }

    /// The wire as the node's machines are to see it.
    pub fn doubling<'a>(&'a mut self, now: Time, io: &'a mut dyn TransportIo) -> Doubling<'a> {
        Doubling::new(now, io, &self.book, &mut self.exits)
    }
}
