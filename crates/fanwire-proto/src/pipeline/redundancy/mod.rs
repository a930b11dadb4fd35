//! A/B redundancy: each datagram is sent on both networks, and only the first copy to arrive is let
//! in (wire format, "Two networks"). The rest of the node sees one address for each peer.

mod address_pairs;
mod dual_sender;
mod line_arbiter;
mod line_health;

use std::net::SocketAddr;
use std::time::Duration;

use self::address_pairs::AddressPairs;
use self::dual_sender::{DualSender, SocketPair};
use self::line_arbiter::{FirstCopy, LineArbiter};
use self::line_health::LineHealth;
use super::endpoint::{PacketEndpoint, ReceivedPacket};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::network::Network;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::transport::{HighWater, LineProgress, PacketSource, TransportIo, Via};
use crate::wire::Packet;

/// A first copy, which is remembered only once it has been authenticated.
#[derive(Clone, Copy)]
pub(super) struct FirstArrival {
    pub network: Network,
    fingerprint: u64,
}

pub(super) enum Arrival {
    First(FirstArrival),
    Second(Option<LineProgress>),
}

#[derive(Debug)]
pub(crate) struct Redundancy {
    own: NodeId,
    max_skew: Duration,
    node_timeout: Duration,
    address_pairs: AddressPairs,
    arbiter: LineArbiter,
    health: LineHealth,
    /// One pair for the node's own sockets, and one for the sockets that send to groups.
    socket_pairs: [SocketPair; 2],
    sweep_due: Time,
}

impl Redundancy {
    pub fn new(config: &Config, own: NodeId) -> Self {
        let max_skew = config.max_skew();
        Self {
            own,
            max_skew,
            node_timeout: config.node_timeout,
            address_pairs: AddressPairs::default(),
            arbiter: LineArbiter::new(),
            health: LineHealth::default(),
            socket_pairs: [SocketPair::new(max_skew / 4), SocketPair::new(max_skew / 4)],
            sweep_due: Time::NEVER,
        }
    }

    /// Looks at a datagram as it came, encrypted or not.
    pub fn on_arrival(
        &mut self,
        network: Network,
        via: Via,
        datagram: &[u8],
        telemetry: &mut Telemetry,
    ) -> Arrival {
        let fingerprint = line_arbiter::fingerprint(via, datagram);
        let Some(first) = self.arbiter.take_first_copy(fingerprint, network) else {
            return Arrival::First(FirstArrival { network, fingerprint });
        };
        if first.expects_second && first.source != self.own {
            self.health.on_second_copy(first.source, network, telemetry);
        }
        Arrival::Second(self.progress(&first, network, via))
    }

    /// A first copy has been authenticated. Returns the address by which the node knows its sender.
    #[inline(never)]
    pub fn on_verified(
        &mut self,
        now: Time,
        FirstArrival { network, fingerprint }: FirstArrival,
        &ReceivedPacket { from, header, packet, .. }: &ReceivedPacket<'_>,
        endpoint: &mut impl PacketEndpoint,
    ) -> SocketAddr {
        let (source, telemetry) = (header.source, &mut endpoint.context().telemetry);
        self.learn(now, (from, network), source, packet, telemetry);
        // A packet that another node forwards says nothing of the paths from its source.
        let expects_second = self.health.is_at(source, from.address.ip());
        if expects_second {
            let crossed = (source != self.own).then_some(network);
            self.health.on_first_copy(now, source, crossed, telemetry);
        }
        let high_water = HighWater::of(packet);
        let first = FirstCopy { fingerprint, network, source, expects_second, high_water };
        if let Some(evicted) = self.arbiter.remember(first) {
            self.on_second_missed(&evicted, telemetry);
        }
        self.sweep_due = self.sweep_due.min(now + self.max_skew);
        if let Some(progress) = self.progress(&first, network, from.via) {
            endpoint.on_line_progress(now, progress);
        }
        endpoint.run_by(now, self.deadline(now));
        self.address_pairs.canonical(from.address)
    }

    /// As `on_verified`, for a packet that waited for a key handshake. Its second copy is no longer
    /// awaited.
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
        self.address_pairs.canonical(from.address)
    }

    /// Learns a node's pair of addresses from its beacon.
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
            match self.address_pairs.learn(source, from, network, beacon, |node| health.knows(node))
            {
                Some(addresses) => self.health.watch(now, source, addresses),
                None => self.health.forget(source, telemetry),
            }
        }
    }

    fn progress(&self, first: &FirstCopy, network: Network, via: Via) -> Option<LineProgress> {
        let max_skew = first.expects_second.then_some(self.max_skew);
        let is_forwarded = !first.expects_second && self.health.knows(first.source);
        let high_water = first.high_water.filter(|_| !is_forwarded)?;
        Some(LineProgress { publisher: first.source, high_water, network, via, max_skew })
    }

    fn on_second_missed(&mut self, first: &FirstCopy, telemetry: &mut Telemetry) {
        if first.expects_second && first.source != self.own {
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
        while let Some(first) = self.arbiter.next_overdue() {
            self.on_second_missed(&first, telemetry);
        }
        self.arbiter.begin_round();
        self.health.end_round(now, self.node_timeout, telemetry);
        self.sweep_due = match (self.arbiter.is_empty(), self.health.is_empty()) {
            (false, _) => now + self.max_skew,
            (true, false) => now + self.node_timeout,
            (true, true) => Time::NEVER,
        };
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.socket_pairs.iter().map(|pair| pair.deadline(now)).fold(self.sweep_due, Time::min)
    }

    pub fn sender(&mut self, now: Time, io: &mut dyn TransportIo) -> DualSender<'_> {
        DualSender::new(now, io, &self.address_pairs, &mut self.socket_pairs)
    }
}
