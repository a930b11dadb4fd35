//! The way in: a datagram must verify, be fresh and be new.

use std::net::SocketAddr;
use std::time::Duration;

use super::known::{Known, micros};
use super::strangers::Held;
use super::subkey::Subkey;
use super::{FRESH_FOR, MAX_GREETINGS, MAX_KNOWN, Seal, count_stale};
use crate::base::network::Network;
use crate::base::time::Time;
use crate::telemetry::counters::Counters;
use crate::transport::{PacketSource, Route, Via};
use crate::wire::{Channel, Envelope, KeyHandshake, Packet, Series};

/// At most this many subkeys are derived for unknown incarnations in each period, so that a flood
/// of them leaves time for the nodes that are known.
const DERIVATIONS: u32 = 5000;
const DERIVATION_PERIOD: Duration = Duration::from_millis(100);

/// What became of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opened {
    /// It is a packet for the node. A repair is the same bytes again, so data may be a replay, and
    /// shows that its sender lives only beside fresh control packets.
    Packet {
        shows_life: bool,
    },
    /// It was a greeting, or calls for one. The node must be run.
    KeyHandshake,
    /// It is sealed with none of this node's keys.
    Foreign,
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

impl Seal {
    /// `real` is the caller's clock, and `now` the one that leaves out this node's pauses.
    #[inline]
    pub fn open(
        &mut self,
        (real, now): (Time, Time),
        (from, network): (PacketSource, Option<Network>),
        datagram: &[u8],
        plain: &mut Vec<u8>,
        counters: &mut Counters,
    ) -> Opened {
        let Some(envelope) = Envelope::decode(datagram) else { return Opened::Foreign };
        let Some(key) = self.keys.find(envelope.key_id) else { return Opened::Foreign };
        let known = self.known.get_mut(&envelope.header.source).filter(|k| k.has_sealed(&envelope));
        let (verifies, heard) = match known {
            Some(known) => {
                let open = |subkey: &Subkey| subkey.decrypt(&envelope, datagram, plain);
                (known.with_subkey(key, &envelope, open), Some(known.heard))
            }
            None => {
                // A stranger's data is only counted, and must not crowd out its greeting.
                let is_data = matches!(envelope.series, Series::Lane(_));
                let (left, until) = &mut self.derivations[usize::from(is_data)];
                if now >= *until {
                    (*left, *until) = (DERIVATIONS, now + DERIVATION_PERIOD);
                }
                let Some(fewer) = left.checked_sub(1) else {
                    counters.datagrams_rejected += 1;
                    return Opened::Dropped;
                };
                *left = fewer;
                (Subkey::derive(key, &envelope).decrypt(&envelope, datagram, plain), None)
            }
        };
        match (envelope.series, heard) {
            _ if !verifies => {
                counters.datagrams_rejected += 1;
                counters.datagrams_unauthentic += 1;
            }
            (Series::Lane(_), Some(heard)) => {
                if now - heard >= self.data_shows_life_for / 2 {
                    self.greet_quiet_publisher(now, from, &envelope);
                }
                return Opened::Packet { shows_life: now - heard < self.data_shows_life_for };
            }
            (Series::Control(channel), _) if channel.arrives_by(from.via) => {
                return match KeyHandshake::decode(plain) {
                    Some(greeting) => self.on_greeting(
                        (real, now),
                        from,
                        (&envelope, channel),
                        greeting,
                        counters,
                    ),
                    None => {
                        self.on_control(now, (from, network), (&envelope, channel), plain, counters)
                    }
                };
            }
            // A handshake comes before any data, and no packet changes its way by itself.
            _ => count_stale(counters, 1),
        }
        Opened::Dropped
    }

    fn sender_of(&mut self, envelope: &Envelope) -> Option<&mut Known> {
        self.known.get_mut(&envelope.header.source).filter(|known| known.has_sealed(envelope))
    }

    #[cold]
    fn greet_quiet_publisher(&mut self, now: Time, from: PacketSource, envelope: &Envelope) {
        // Data may come through a third node, or from a socket that nobody reads.
        let address = self.sender_of(envelope).and_then(|known| known.address);
        let route = from.via.link().map(Route::Link).or(address.map(Route::Unicast));
        self.strangers.greet(now, envelope.incarnation(), [route, None]);
    }

    fn on_control(
        &mut self,
        now: Time,
        (from, network): (PacketSource, Option<Network>),
        (envelope, channel): (&Envelope, Channel),
        plain: &[u8],
        counters: &mut Counters,
    ) -> Opened {
        let mut address = None;
        if let Some(known) = self.sender_of(envelope) {
            if !known.is_fresh(now, envelope.number) {
                address = known.address;
            } else if known.admit(now, from, channel, envelope.number) {
                return Opened::Packet { shows_life: true };
            } else {
                counters.datagrams_repeated += 1;
                return Opened::Dropped;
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
        match self.strangers.greet(now, envelope.incarnation(), routes) {
            Some(stranger) => stranger.hold((from, network), channel, envelope.number, plain),
            None => count_stale(counters, 1),
        }
        Opened::KeyHandshake
    }

    #[cold]
    fn on_greeting(
        &mut self,
        (real, now): (Time, Time),
        from: PacketSource,
        (envelope, channel): (&Envelope, Channel),
        greeting: KeyHandshake,
        counters: &mut Counters,
    ) -> Opened {
        let (number, clock) = (envelope.number, self.next_number(real));
        let is_answer =
            greeting.echo != 0 && greeting.echo.saturating_add(micros(FRESH_FOR)) >= clock;
        if greeting.to != self.own || !(is_answer || greeting.asks) {
            count_stale(counters, 1);
            return Opened::Dropped;
        }
        if is_answer && self.sender_of(envelope).is_none() {
            self.enrol(now, envelope);
        }
        let known = self.sender_of(envelope).filter(|k| is_answer || k.is_fresh(now, number));
        let is_proven = known.is_some();
        if let Some(known) = known {
            if !known.admit(now, from, channel, number) {
                counters.datagrams_repeated += 1;
                return Opened::Dropped;
            }
            if is_answer {
                known.set_clock(now, number);
            }
            self.release(now, envelope, counters);
        }
        counters.discovery_packets_received += 1;
        if greeting.asks && self.greetings.len() < MAX_GREETINGS {
            // An exchange ends with its third greeting, whatever has become of the first two.
            let asks = !is_proven && greeting.echo == 0;
            let answer = KeyHandshake { to: envelope.incarnation(), echo: number, asks };
            self.greetings.push((from.route(), answer));
        }
        Opened::KeyHandshake
    }

    fn enrol(&mut self, now: Time, envelope: &Envelope) {
        if self.known.len() >= MAX_KNOWN {
            let others = self.known.iter().filter(|(node, _)| **node != self.own.node);
            if let Some((&quietest, _)) = others.min_by_key(|(_, known)| known.heard) {
                self.known.remove(&quietest);
            }
        }
        // This node's own entry seals its packets, so nothing may replace it.
        if envelope.header.source != self.own.node {
            let known = Known::new(envelope.key_id, envelope.salt, now);
            self.known.insert(envelope.header.source, known);
        }
    }

    /// Judges what a node sent while it was a stranger.
    fn release(&mut self, now: Time, envelope: &Envelope, counters: &mut Counters) {
        let Some(stranger) = self.strangers.remove(envelope.incarnation()) else { return };
        let Some(known) = self.known.get_mut(&envelope.header.source) else { return };
        let (dropped, newest) = stranger.dropped;
        if !known.is_fresh(now, newest) {
            count_stale(counters, dropped);
        }
        for held in stranger.held {
            if !known.is_fresh(now, held.number) {
                count_stale(counters, 1);
            } else if known.admit(now, held.from, held.channel, held.number) {
                self.released.push_back(held);
            } else {
                counters.datagrams_repeated += 1;
            }
        }
    }

    /// The packets that a greeting has just shown to be fresh.
    pub fn next_released(&mut self) -> Option<Held> {
        self.released.pop_front()
    }
}
