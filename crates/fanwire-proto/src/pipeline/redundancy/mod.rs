//! Two networks, at the edge of a node: each datagram is sent on both, and only its first copy is
//! let in (wire format, "Two networks"). The machines within see one address for each node.

mod book;
mod copies;
mod doubling;
mod health;

use std::net::SocketAddr;
use std::time::Duration;

use self::book::AddressPairs;
use self::copies::{FirstCopy, LineArbiter};
use self::doubling::{DualSender, SocketPair};
use self::health::Health;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::network::Network;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::transport::{HighWater, LineProgress, PacketSource, TransportIo, Via};
use crate::wire::Packet;

pub(crate) enum Arrival {
    /// Nothing is known of it until it has verified.
    First,
    Second(Option<LineProgress>),
}

#[derive(Debug)]
pub(crate) struct Paths {
    own: NodeId,
    max_skew: Duration,
    node_timeout: Duration,
    book: AddressPairs,
    copies: LineArbiter,
    health: Health,
    /// For the node's own sockets, and for those that send to groups.
    socket_pairs: [SocketPair; 2],
    /// The network and the fingerprint of the datagram that the node is opening.
    opening: Option<(Network, u64)>,
    sweep_due: Time,
}

impl Paths {
    pub fn new(config: &Config, own: NodeId) -> Option<Box<Self>> {
        config.redundant.map(|_| {
            let max_skew = config.max_skew();
            Box::new(Self {
                own,
                max_skew,
                node_timeout: config.node_timeout,
                book: AddressPairs::default(),
                copies: LineArbiter::new(),
                health: Health::default(),
                socket_pairs: [SocketPair::new(max_skew / 4), SocketPair::new(max_skew / 4)],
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
        Arrival::Second(self.progress(&first, network, via))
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
    ) -> (SocketAddr, Option<LineProgress>) {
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
        let first = FirstCopy {
            fingerprint,
            network,
            source,
            is_twofold,
            high_water: HighWater::of(packet),
        };
        if let Some(crowded_out) = self.copies.remember(first) {
            self.on_lone(&crowded_out, telemetry);
        }
        self.sweep_due = self.sweep_due.min(now + self.max_skew);
        (self.book.known_as(from.address), self.progress(&first, network, from.via))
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
            self.sweep_due = self.sweep_due.min(now + self.max_skew);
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

    fn progress(&self, first: &FirstCopy, network: Network, via: Via) -> Option<LineProgress> {
        let max_skew = first.is_twofold.then_some(self.max_skew);
        let is_forwarded = !first.is_twofold && self.health.knows(first.source);
        let high_water = first.high_water.filter(|_| !is_forwarded)?;
        Some(LineProgress { publisher: first.source, high_water, network, via, max_skew })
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
            self.socket_pairs.iter_mut().map(SocketPair::take_unsent).sum::<u64>();
        if now < self.sweep_due {
            return;
        }
        while let Some(first) = self.copies.next_overdue() {
            self.on_lone(&first, telemetry);
        }
        self.copies.begin_round();
        self.health.end_round(now, self.node_timeout, telemetry);
        self.sweep_due = match (self.copies.is_empty(), self.health.is_empty()) {
            (false, _) => now + self.max_skew,
            (true, false) => now + self.node_timeout,
            (true, true) => Time::NEVER,
        };
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.socket_pairs.iter().map(|exit| exit.deadline(now)).fold(self.sweep_due, Time::min)
    }

    /// The wire as the node's machines are to see it.
    pub fn doubling<'a>(&'a mut self, now: Time, io: &'a mut dyn TransportIo) -> DualSender<'a> {
        DualSender::new(now, io, &self.book, &mut self.socket_pairs)
    }
}
