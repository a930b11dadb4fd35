//! Decrypts datagrams. To pass, a datagram must be authentic, recent and not seen before.

use std::net::SocketAddr;
use std::time::Duration;

use super::subkey::Subkey;
use super::unverified_peers::HeldPacket;
use super::verified_peer::{VerifiedPeer, micros};
use super::{Encryption, FRESH_FOR, MAX_HANDSHAKES, MAX_VERIFIED, count_stale};
use crate::base::network::Network;
use crate::base::time::{ClockReading, Time};
use crate::telemetry::counters::Counters;
use crate::transport::{PacketSource, Route, Via};
use crate::wire::{Channel, Envelope, KeyHandshake, Packet, Series};

/// At most this many subkeys are derived for unknown incarnations in each period, so that a flood
/// of them leaves time for the verified nodes.
const DERIVATIONS: u32 = 5000;
const DERIVATION_PERIOD: Duration = Duration::from_millis(100);

/// What became of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decrypted {
    /// A packet for the node. A repair repeats a data packet's bytes, so a replay of data cannot be
    /// detected, and data proves that its sender lives only soon after a control packet.
    Packet {
        proves_liveness: bool,
    },
    /// A key handshake, or a packet that calls for one. The node must be run.
    KeyHandshake,
    /// Encrypted with none of this node's keys.
    OtherKey,
    Dropped,
}

impl Channel {
    fn arrives_by(self, via: Via) -> bool {
        match self {
            Self::Beacon | Self::Group => via == Via::Multicast,
            Self::Unicast => via == Via::Unicast,
            Self::Dialled | Self::Accepted => via.link().is_some(),
        }
    }
}

impl Encryption {
    #[inline]
    pub fn decrypt(
        &mut self,
        clock: ClockReading,
        (from, network): (PacketSource, Option<Network>),
        datagram: &[u8],
        plain: &mut Vec<u8>,
        counters: &mut Counters,
    ) -> Decrypted {
        let now = clock.now;
        let Some(envelope) = Envelope::decode(datagram) else { return Decrypted::OtherKey };
        let Some(key) = self.keys.find(envelope.key_id) else { return Decrypted::OtherKey };
        let peer =
            self.verified.get_mut(&envelope.header.source).filter(|k| k.is_sender_of(&envelope));
        let (is_authentic, heard) = match peer {
            Some(peer) => {
                let decrypt = |subkey: &Subkey| subkey.decrypt(&envelope, datagram, plain);
                (peer.with_subkey(key, &envelope, decrypt), Some(peer.heard))
            }
            None => {
                // An unverified sender's data is only counted, and must not crowd out its
                // handshake.
                let is_data = matches!(envelope.series, Series::Lane(_));
                let (left, until) = &mut self.derivations[usize::from(is_data)];
                if now >= *until {
                    (*left, *until) = (DERIVATIONS, now + DERIVATION_PERIOD);
                }
                let Some(fewer) = left.checked_sub(1) else {
                    counters.datagrams_rejected += 1;
                    return Decrypted::Dropped;
                };
                *left = fewer;
                (Subkey::derive(key, &envelope).decrypt(&envelope, datagram, plain), None)
            }
        };
        match (envelope.series, heard) {
            _ if !is_authentic => {
                counters.datagrams_rejected += 1;
                counters.datagrams_unauthentic += 1;
            }
            (Series::Lane(_), Some(heard)) => {
                if now - heard >= self.data_proves_liveness_for / 2 {
                    self.challenge_quiet_publisher(now, from, &envelope);
                }
                return Decrypted::Packet {
                    proves_liveness: now - heard < self.data_proves_liveness_for,
                };
            }
            (Series::Control(channel), _) if channel.arrives_by(from.via) => {
                return match KeyHandshake::decode(plain) {
                    Some(handshake) => {
                        self.on_handshake(clock, from, (&envelope, channel), handshake, counters)
                    }
                    None => {
                        self.on_control(now, (from, network), (&envelope, channel), plain, counters)
                    }
                };
            }
            // Data before the key handshake is a replay, and so is a packet on the wrong channel.
            _ => count_stale(counters, 1),
        }
        Decrypted::Dropped
    }

    fn sender_of(&mut self, envelope: &Envelope) -> Option<&mut VerifiedPeer> {
        self.verified.get_mut(&envelope.header.source).filter(|peer| peer.is_sender_of(envelope))
    }

    #[cold]
    fn challenge_quiet_publisher(&mut self, now: Time, from: PacketSource, envelope: &Envelope) {
        // Data may come through a third node, or from a socket that nobody reads.
        let address = self.sender_of(envelope).and_then(|peer| peer.address);
        let route = from.via.link().map(Route::Link).or(address.map(Route::Unicast));
        self.unverified.challenge(now, envelope.incarnation(), [route, None]);
    }

    fn on_control(
        &mut self,
        now: Time,
        (from, network): (PacketSource, Option<Network>),
        (envelope, channel): (&Envelope, Channel),
        plain: &[u8],
        counters: &mut Counters,
    ) -> Decrypted {
        let mut address = None;
        if let Some(peer) = self.sender_of(envelope) {
            if !peer.is_fresh(now, envelope.number) {
                address = peer.address;
            } else if peer.admit(now, from, channel, envelope.number) {
                return Decrypted::Packet { proves_liveness: true };
            } else {
                counters.datagrams_repeated += 1;
                return Decrypted::Dropped;
            }
        }
        let routes = match Packet::decode(plain) {
            _ if from.via != Via::Multicast => [Some(from.route()), None],
            Ok((_, Packet::Beacon(beacon))) => {
                let observed = SocketAddr::new(from.address.ip(), beacon.port);
                let is_elsewhere = beacon.advertised && !observed.ip().is_loopback();
                let given = Some(beacon.address).filter(|&at| is_elsewhere && at != observed);
                [Some(observed), given].map(|address| address.map(Route::Unicast))
            }
            _ => [address.map(Route::Unicast), None],
        };
        match self.unverified.challenge(now, envelope.incarnation(), routes) {
            Some(unverified) => unverified.hold((from, network), channel, envelope.number, plain),
            None => count_stale(counters, 1),
        }
        Decrypted::KeyHandshake
    }

    #[cold]
    fn on_handshake(
        &mut self,
        ClockReading { real, now }: ClockReading,
        from: PacketSource,
        (envelope, channel): (&Envelope, Channel),
        handshake: KeyHandshake,
        counters: &mut Counters,
    ) -> Decrypted {
        let (number, clock) = (envelope.number, self.next_number(real));
        let is_answer =
            handshake.echo != 0 && handshake.echo.saturating_add(micros(FRESH_FOR)) >= clock;
        if handshake.to != self.own || !(is_answer || handshake.asks) {
            count_stale(counters, 1);
            return Decrypted::Dropped;
        }
        if is_answer && self.sender_of(envelope).is_none() {
            self.add_verified(now, envelope);
        }
        let peer = self.sender_of(envelope).filter(|k| is_answer || k.is_fresh(now, number));
        let is_verified = peer.is_some();
        if let Some(peer) = peer {
            if !peer.admit(now, from, channel, number) {
                counters.datagrams_repeated += 1;
                return Decrypted::Dropped;
            }
            if is_answer {
                peer.set_clock(now, number);
            }
            self.release(now, envelope, counters);
        }
        counters.discovery_packets_received += 1;
        if handshake.asks && self.handshakes.len() < MAX_HANDSHAKES {
            // An exchange ends with its third packet, whatever has become of the first two.
            let asks = !is_verified && handshake.echo == 0;
            let answer = KeyHandshake { to: envelope.incarnation(), echo: number, asks };
            self.handshakes.push((from.route(), answer));
        }
        Decrypted::KeyHandshake
    }

    fn add_verified(&mut self, now: Time, envelope: &Envelope) {
        if self.verified.len() >= MAX_VERIFIED {
            let others = self.verified.iter().filter(|(node, _)| **node != self.own.node);
            if let Some((&longest_silent, _)) = others.min_by_key(|(_, peer)| peer.heard) {
                self.verified.remove(&longest_silent);
            }
        }
        // This node's own entry encrypts its packets, so nothing may replace it.
        if envelope.header.source != self.own.node {
            let peer = VerifiedPeer::new(envelope.key_id, envelope.salt, now);
            self.verified.insert(envelope.header.source, peer);
        }
    }

    /// Releases the fresh packets that a node sent while it was unverified, and drops the rest.
    fn release(&mut self, now: Time, envelope: &Envelope, counters: &mut Counters) {
        let Some(unverified) = self.unverified.remove(envelope.incarnation()) else { return };
        let Some(peer) = self.verified.get_mut(&envelope.header.source) else { return };
        let (dropped, newest) = unverified.dropped;
        if !peer.is_fresh(now, newest) {
            count_stale(counters, dropped);
        }
        for held in unverified.held {
            if !peer.is_fresh(now, held.number) {
                count_stale(counters, 1);
            } else if peer.admit(now, held.from, held.channel, held.number) {
                self.released.push_back(held);
            } else {
                counters.datagrams_repeated += 1;
            }
        }
    }

    /// The packets that a key handshake has just shown to be fresh.
    pub fn next_released(&mut self) -> Option<HeldPacket> {
        self.released.pop_front()
    }
}
