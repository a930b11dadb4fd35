//! The stages between the sockets and the rest of a node, which sees only plain packets on one
//! network.
//!
//! ```text
//! in:  sockets -> reassemble segments -> drop second copies -> decrypt -> decode -> node
//! out: node -> encrypt -> split for the path's MTU -> send on both networks -> sockets
//! ```
//!
//! A stage that a node does not need costs it one branch. The stages use `base`, `wire`,
//! `telemetry` and `transport`, and reach the node only through [`PacketEndpoint`].

mod encryption;
mod endpoint;
mod path_mtu;
mod redundancy;
mod rejected;
mod stage;

pub use self::encryption::UserSecret;
use self::encryption::{Decrypted, Encryption};
pub(crate) use self::endpoint::{PacketEndpoint, ReceivedPacket};
use self::path_mtu::PathMtu;
use self::redundancy::{Arrival, FirstArrival, Redundancy};
pub(crate) use self::rejected::RejectedSenders;
pub use self::rejected::{OtherVersion, Outsider};
use self::stage::Staged;
use crate::base::config::Config;
use crate::base::ids::LinkId;
use crate::base::network::Network;
use crate::base::time::{ClockReading, Time};
use crate::delivery::Sink;
use crate::telemetry::counters::Counters;
use crate::transport::{PacketSource, TransportIo};
use crate::wire::{Header, Packet, is_segment};

/// Where a datagram came from, and what the stages so far have learnt of it.
#[derive(Clone, Copy)]
struct Ingress {
    from: PacketSource,
    /// `None` unless the datagram may have a second copy on the other network.
    first_copy: Option<FirstArrival>,
    proves_liveness: bool,
}

impl Ingress {
    fn new(from: PacketSource) -> Self {
        Self { from, first_copy: None, proves_liveness: true }
    }
}

#[derive(Debug)]
pub(crate) struct Pipeline {
    domain: u32,
    redundancy: Option<Box<Redundancy>>,
    path_mtu: Box<PathMtu>,
    encryption: Option<Box<Encryption>>,
    /// The buffer that packets are decrypted into.
    plain: Vec<u8>,
    pub rejected: RejectedSenders,
}

impl Pipeline {
    /// `salt` makes this run's subkeys its own, and `secret` keys the tokens of MTU probes.
    pub fn new(config: &Config, header: Header, (salt, secret): (u64, u64), now: Time) -> Self {
        let encryption = |keys| Encryption::new(keys, header, salt, config.node_timeout, now);
        Self {
            domain: header.domain,
            redundancy: config.redundant.map(|_| Box::new(Redundancy::new(config, header.source))),
            path_mtu: Box::new(PathMtu::new(config, header, secret)),
            encryption: config.keys.clone().map(encryption).map(Box::new),
            plain: Vec::new(),
            rejected: RejectedSenders::new(header, config.key_id()),
        }
    }

    /// Takes a UDP datagram through every stage.
    #[inline]
    pub fn receive_datagram(
        &mut self,
        clock: ClockReading,
        (network, from): (Network, PacketSource),
        datagram: &[u8],
        endpoint: &mut impl PacketEndpoint,
        sink: &mut dyn Sink,
    ) {
        if is_segment(datagram) {
            self.reassemble(clock, (network, from), datagram, endpoint, sink);
        } else {
            self.drop_second_copy(clock, (network, from), datagram, endpoint, sink);
        }
    }

    /// Takes a packet from a link, which is never segmented or sent twice.
    pub fn receive_from_link(
        &mut self,
        clock: ClockReading,
        from: PacketSource,
        packet: &[u8],
        endpoint: &mut impl PacketEndpoint,
        sink: &mut dyn Sink,
    ) {
        self.decrypt(clock, Ingress::new(from), packet, endpoint, sink);
    }

    #[cold]
    fn reassemble(
        &mut self,
        clock: ClockReading,
        origin: (Network, PacketSource),
        datagram: &[u8],
        endpoint: &mut impl PacketEndpoint,
        sink: &mut dyn Sink,
    ) {
        let segment = match Packet::decode(datagram) {
            Ok((header, Packet::Segment(segment))) if header.domain == self.domain => segment,
            // The later stages reject it, and say why.
            _ => return self.drop_second_copy(clock, origin, datagram, endpoint, sink),
        };
        let Some(whole) = self.path_mtu.reassembler.add(origin, &segment) else { return };
        if is_segment(&whole) {
            endpoint.context().telemetry.counters.datagrams_rejected += 1;
        } else {
            self.drop_second_copy(clock, origin, &whole, endpoint, sink);
        }
        self.path_mtu.reassembler.recycle(whole);
    }

    #[inline]
    fn drop_second_copy(
        &mut self,
        clock: ClockReading,
        (network, from): (Network, PacketSource),
        datagram: &[u8],
        endpoint: &mut impl PacketEndpoint,
        sink: &mut dyn Sink,
    ) {
        let mut ingress = Ingress::new(from);
        // What comes through loopback comes only once.
        if let Some(redundancy) = &mut self.redundancy
            && !from.address.ip().is_loopback()
        {
            let telemetry = &mut endpoint.context().telemetry;
            match redundancy.on_arrival(network, from.via, datagram, telemetry) {
                Arrival::First(first) => ingress.first_copy = Some(first),
                Arrival::Second(None) => return,
                Arrival::Second(Some(progress)) => {
                    return endpoint.on_line_progress(clock.now, progress);
                }
            }
        }
        self.decrypt(clock, ingress, datagram, endpoint, sink);
    }

    #[inline]
    fn decrypt(
        &mut self,
        clock: ClockReading,
        ingress: Ingress,
        datagram: &[u8],
        endpoint: &mut impl PacketEndpoint,
        sink: &mut dyn Sink,
    ) {
        let Some(encryption) = &mut self.encryption else {
            return self.decode(clock.now, ingress, datagram, endpoint, sink);
        };
        let (now, mut plain) = (clock.now, std::mem::take(&mut self.plain));
        let origin = (ingress.from, ingress.first_copy.map(|first| first.network));
        let counters = &mut endpoint.context().telemetry.counters;
        let decrypted = encryption.decrypt(clock, origin, datagram, &mut plain, counters);
        if now >= encryption.deadline() {
            endpoint.mark_dirty();
        }
        match decrypted {
            Decrypted::Packet { proves_liveness } => {
                self.decode(now, Ingress { proves_liveness, ..ingress }, &plain, endpoint, sink);
            }
            Decrypted::KeyHandshake => self.release_held_packets(now, endpoint, sink),
            Decrypted::OtherKey => {
                endpoint.context().telemetry.counters.datagrams_unauthentic += 1;
                self.reject(now, ingress.from, datagram, endpoint);
            }
            Decrypted::Dropped => {}
        }
        self.plain = plain;
    }

    /// Passes on the packets that waited for a key handshake to show that they are no replays.
    #[cold]
    fn release_held_packets(
        &mut self,
        now: Time,
        endpoint: &mut impl PacketEndpoint,
        sink: &mut dyn Sink,
    ) {
        endpoint.on_key_handshake(now);
        while let Some(held) = self.encryption.as_mut().and_then(|stage| stage.next_released()) {
            let mut from = held.from;
            if let Some((redundancy, network)) = self.redundancy.as_mut().zip(held.network) {
                let telemetry = &mut endpoint.context().telemetry;
                from.address =
                    redundancy.on_released(now, (from, network), &held.packet, telemetry);
                endpoint.run_by(now, redundancy.deadline(now));
            }
            self.decode(now, Ingress::new(from), &held.packet, endpoint, sink);
        }
    }

    fn decode(
        &mut self,
        now: Time,
        Ingress { from, first_copy, proves_liveness }: Ingress,
        plain: &[u8],
        endpoint: &mut impl PacketEndpoint,
        sink: &mut dyn Sink,
    ) {
        let decoded = Packet::decode(plain);
        let (header, packet) = match &decoded {
            Ok((header, packet)) => (*header, packet),
            Err(_) => return self.reject(now, from, plain, endpoint),
        };
        let counters = &mut endpoint.context().telemetry.counters;
        if packet.is_discovery() && from.via.link().is_some() {
            return counters.datagrams_rejected += 1;
        }
        let mut received =
            ReceivedPacket { from, header, packet, size: plain.len(), proves_liveness };
        if header.domain != self.domain {
            counters.datagrams_rejected += 1;
            return endpoint.on_other_domain(now, received);
        }
        // Only a copy that has been authenticated may cause its twin to be dropped.
        if let Some((redundancy, first)) = self.redundancy.as_mut().zip(first_copy) {
            received.from.address = redundancy.on_verified(now, first, &received, endpoint);
        }
        if let Packet::MtuAck(ack) = packet {
            let telemetry = &mut endpoint.context().telemetry;
            self.path_mtu.prober.on_ack(now, header.source, *ack, telemetry);
        }
        endpoint.on_packet(now, received, sink);
    }

    #[cold]
    fn reject(
        &mut self,
        now: Time,
        from: PacketSource,
        datagram: &[u8],
        endpoint: &mut impl PacketEndpoint,
    ) {
        let is_verified = |node| self.encryption.as_ref().is_some_and(|stage| stage.knows(node));
        let telemetry = &mut endpoint.context().telemetry;
        self.rejected.on_rejected(now, (from, datagram), is_verified, telemetry);
        if self.rejected.has_hints_to_send() {
            endpoint.mark_dirty();
        }
    }

    pub fn on_hangup(&mut self, link: LinkId) {
        self.encryption.iter_mut().for_each(|stage| stage.forget_link(link));
    }

    /// Runs the stages' timers, and calls `send` with a transport that goes through the stages.
    #[inline]
    pub fn transmit<E: PacketEndpoint, T>(
        &mut self,
        clock: ClockReading,
        io: &mut dyn TransportIo,
        endpoint: &mut E,
        send: impl FnOnce(&mut E, &mut dyn TransportIo) -> T,
    ) -> T {
        let is_plain = self.redundancy.is_none()
            && self.encryption.is_none()
            && self.path_mtu.prober.is_idle(&endpoint.context().telemetry.mtu_checks)
            && !self.rejected.has_hints_to_send();
        if is_plain { send(endpoint, io) } else { self.transmit_staged(clock, io, endpoint, send) }
    }

    #[inline(never)]
    fn transmit_staged<E: PacketEndpoint, T>(
        &mut self,
        clock: ClockReading,
        io: &mut dyn TransportIo,
        endpoint: &mut E,
        send: impl FnOnce(&mut E, &mut dyn TransportIo) -> T,
    ) -> T {
        let (now, mut io): (_, &mut dyn TransportIo) = (clock.now, io);
        let (mut duplicating, mut segmenting, mut encrypting);
        if let Some(redundancy) = &mut self.redundancy {
            duplicating = Staged { stage: redundancy.sender(now, io), next: io };
            io = &mut duplicating;
        }
        if !self.path_mtu.prober.is_idle(&endpoint.context().telemetry.mtu_checks) {
            // Probes are encrypted but never segmented, since it is their size that is tested.
            let mut probe = |io: &mut dyn TransportIo| self.path_mtu.probe(now, io, endpoint);
            match &mut self.encryption {
                Some(stage) => probe(&mut Staged { stage: stage.sender(clock.real), next: io }),
                None => probe(io),
            }
            segmenting = Staged { stage: self.path_mtu.sender(now), next: io };
            io = &mut segmenting;
        }
        // Key hints go in the clear, as their receivers cannot decrypt.
        self.rejected.send_hints(&mut endpoint.context().tx(io));
        if let Some(encryption) = &mut self.encryption {
            encryption.reclaim(now, endpoint);
            encrypting = Staged { stage: encryption.sender(clock.real), next: io };
            encrypting.stage.send_handshakes(now, &mut endpoint.context().tx(encrypting.next));
            io = &mut encrypting;
        }

        let result = send(endpoint, io);

        endpoint.run_by(now, self.path_mtu.prober.deadline());
        if let Some(encryption) = &self.encryption {
            endpoint.run_by(now, encryption.deadline());
        }
        if let Some(redundancy) = &mut self.redundancy {
            redundancy.run_timers(now, &mut endpoint.context().telemetry);
            endpoint.run_by(now, redundancy.deadline(now));
        }
        result
    }

    /// The node has stopped.
    pub fn stop(&mut self, counters: &mut Counters) {
        self.encryption.iter_mut().for_each(|stage| stage.stop(counters));
    }
}
