//! Someone on the network who has no key, but sees every datagram and can send any.

use std::net::SocketAddr;

use fanwire_proto::wire::{Envelope, KeyHandshake, Series};
use fanwire_proto::{Counters, Route, Via};

use super::Sim;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::network::{Datagram, Hop};

/// The datagrams that it keeps, from all through the run.
const MEMORY: usize = 200;

/// No node is there.
const HIDEOUT: ([u8; 4], u16) = ([192, 0, 2, 66], 666);

#[derive(Debug)]
pub(super) struct Attacker {
    share: f64,
    rng: Rng,
    memory: Vec<Hop>,
}

fn alter(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let (anywhere, in_envelope) = (rng.below(bytes.len()), rng.below(Envelope::LEN));
    match rng.below(4) {
        0 => bytes.truncate(anywhere),
        1 => bytes.insert(anywhere, rng.bits() as u8),
        2 => bytes[in_envelope] ^= 1 << rng.below(8),
        _ => bytes[anywhere] ^= 1 << rng.below(8),
    }
    bytes
}

/// The counters that moved, by name.
fn changes(before: &Counters, after: &Counters) -> Vec<&'static str> {
    let pairs = before.iter().zip(after.iter());
    pairs.filter(|(before, after)| before != after).map(|((name, _), _)| name).collect()
}

impl Sim {
    /// Until the faults stop, this share of the sealed datagrams that arrive is overtaken by an
    /// altered copy, by its plaintext or by a replay of an earlier one. Each must be rejected.
    pub fn start_attacker(&mut self, share: f64) {
        self.attacker = Some(Attacker { share, rng: self.rng.fork(), memory: Vec::new() });
    }

    /// Hands a node a datagram, which may be from another simulation, as coming from `source`.
    /// Returns the names of the counters that it moved.
    pub fn inject(
        &mut self,
        to: NodeKey,
        source: SocketAddr,
        datagram: &Datagram,
    ) -> Vec<&'static str> {
        let (now, before) = (self.now, self.counters(to).clone());
        let is_unicast = matches!(datagram.route, Route::Unicast(_));
        let via = if is_unicast { Via::Unicast } else { Via::Multicast };
        let side = self.network.spec(to).side_of(&Hop { datagram: datagram.clone(), to, source });
        self.with_sink(to, |node, sink| {
            node.handle_copy(now, side, source, via, &datagram.bytes, sink)
        });
        self.wake(to, now);
        changes(&before, self.counters(to))
    }

    /// The hop is in its socket, and has not been read.
    pub(super) fn show_attacker(&mut self, hop: &Hop) {
        let Some(mut attacker) = self.attacker.take() else { return };
        let Attacker { share, rng, memory } = &mut attacker;
        let is_awake = self.processes[hop.to.0].paused_until <= self.now;
        let is_keyed = self.config(hop.to).keys.is_some() && hop.datagram.opened.is_some();
        // An altered segment is rejected only with the rest of its datagram.
        if is_awake && is_keyed && hop.datagram.whole.is_none() && rng.chance(*share) {
            if memory.len() == MEMORY {
                memory.swap_remove(rng.below(MEMORY));
            }
            memory.push(hop.clone());
            match rng.below(5) {
                0..2 => self.forge(hop, &alter(&hop.datagram.bytes, rng), "intruder: altered"),
                2 => self.forge(hop, hop.datagram.plain(), "intruder: in the clear"),
                _ => {
                    // What was sent to a node's predecessor at its address is of an earlier run.
                    let is_for_here = |old: &&Hop| self.place(old.to) == self.place(hop.to);
                    let old = rng.pick_any(memory.iter().filter(is_for_here)).unwrap_or(hop);
                    self.repeat(&Hop { to: hop.to, ..old.clone() });
                }
            }
        }
        self.attacker = Some(attacker);
    }

    fn forge(&mut self, hop: &Hop, bytes: &[u8], name: &'static str) {
        self.totals.count(name);
        let forged = Datagram { bytes: bytes.into(), ..hop.datagram.clone() };
        let moved = self.inject(hop.to, HIDEOUT.into(), &forged);
        // A node on two networks drops what looks like a second copy without opening it.
        let is_copy =
            self.is_on_both_networks(hop.to) && moved.iter().all(|name| name.contains("_path_"));
        assert!(
            is_copy || matches!(moved[..], ["datagrams_rejected", "datagrams_unauthentic"]),
            "{:?} did not just reject a forgery ({name}): it moved {moved:?}",
            hop.to
        );
    }

    /// The first copy may stand in for one that was never read. The second cannot.
    fn repeat(&mut self, hop: &Hop) {
        self.totals.count("intruder: replayed");
        self.checkers.loss_accounting.arrived(hop, &self.checkers.oracle);
        // On two networks, one may first be dropped as the twin of a copy that was of no use.
        for _ in 0..=u8::from(self.is_on_both_networks(hop.to)) {
            self.inject(hop.to, hop.source, &hop.datagram);
        }
        let moved = self.inject(hop.to, hop.source, &hop.datagram);
        let series = Envelope::decode(&hop.datagram.bytes).map(|envelope| envelope.series);
        let is_harmless = |name: &&str| match series {
            // A repair is the same bytes, so it is the lane that knows them.
            Some(Series::Lane(_)) => !name.contains("delivered"),
            // A stranger's greeting is answered without being remembered.
            _ if KeyHandshake::decode(hop.datagram.plain()).is_some() => !name.contains("control"),
            _ => name.starts_with("datagrams_"),
        };
        assert!(moved.iter().all(is_harmless), "{:?} took a replay: it moved {moved:?}", hop.to);
    }
}
