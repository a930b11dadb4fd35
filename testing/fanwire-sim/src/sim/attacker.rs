//! An attacker on the simulated network, who has no key but sees every datagram and can send any.

use fanwire_proto::wire::{Envelope, KeyHandshake, Series};

use super::Sim;
use super::access::{driver, wake};
use crate::base::rng::Rng;
use crate::network::datagram::{Datagram, Hop};
use crate::process::defects::Defect;

/// How many datagrams the attacker keeps for replay, from all through the run.
const MAX_CAPTURED: usize = 200;

/// The source of forgeries, where no node is.
const ADDRESS: ([u8; 4], u16) = ([192, 0, 2, 66], 666);

#[derive(Debug)]
pub(super) struct Attacker {
    /// The share of the datagrams that it attacks.
    share: f64,
    rng: Rng,
    captured: Vec<Hop>,
}

enum Attack {
    Altered(Vec<u8>),
    Plaintext,
    Replay(Hop),
}

impl Attacker {
    pub fn new(share: f64, rng: Rng) -> Self {
        Self { share, rng, captured: Vec::new() }
    }

    /// `is_for_same_port` says whether a captured hop went to the port that `hop` goes to.
    fn plan(&mut self, hop: &Hop, is_for_same_port: impl Fn(&Hop) -> bool) -> Option<Attack> {
        if !self.rng.chance(self.share) {
            return None;
        }
        if self.captured.len() == MAX_CAPTURED {
            self.captured.swap_remove(self.rng.below(MAX_CAPTURED));
        }
        self.captured.push(hop.clone());
        Some(match self.rng.below(5) {
            0..2 => Attack::Altered(self.alter(&hop.datagram.bytes)),
            2 => Attack::Plaintext,
            _ => {
                // This includes what was sent to the receiver's predecessors at that port.
                let candidates = self.captured.iter().filter(|old| is_for_same_port(old));
                let old = self.rng.pick_any(candidates).unwrap_or(hop);
                Attack::Replay(Hop { to: hop.to, ..old.clone() })
            }
        })
    }

    fn alter(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (rng, mut bytes) = (&mut self.rng, bytes.to_vec());
        let (anywhere, in_envelope) = (rng.below(bytes.len()), rng.below(Envelope::LEN));
        match rng.below(4) {
            0 => bytes.truncate(anywhere),
            1 => bytes.insert(anywhere, rng.bits() as u8),
            2 => bytes[in_envelope] ^= 1 << rng.below(8),
            _ => bytes[anywhere] ^= 1 << rng.below(8),
        }
        bytes
    }
}

/// Lets the attacker get ahead of a hop that is in its receiver's socket and has not been read.
pub(super) fn on_arrival(sim: &mut Sim, hop: &Hop) {
    let Sim { attacker: Some(attacker), processes, now, .. } = sim else { return };
    let receiver = &processes[hop.to.0];
    let is_encrypted = receiver.spec.config.keys.is_some() && hop.datagram.plaintext.is_some();
    // An altered segment is rejected only with the rest of its datagram.
    if *now < receiver.paused_until || !is_encrypted || hop.datagram.reassembled.is_some() {
        return;
    }
    match attacker.plan(hop, |old| processes[old.to.0].spec.place == receiver.spec.place) {
        Some(Attack::Altered(bytes)) => forge(sim, hop, &bytes, "attacker: altered"),
        Some(Attack::Plaintext) => forge(sim, hop, hop.datagram.plain(), "attacker: in the clear"),
        // A node that has forgotten a datagram takes its replay as it would take the original.
        Some(Attack::Replay(_)) if receiver.defects.has(Defect::ForgetsDatagrams) => {
            check_replay(sim, hop);
        }
        Some(Attack::Replay(old)) => replay(sim, &old),
        None => {}
    }
}

/// Hands a hop straight to its node, and returns the names of the node's counters that changed.
pub(super) fn inject(sim: &mut Sim, hop: &Hop) -> Vec<&'static str> {
    let Hop { datagram, to, source } = hop;
    let (now, before, network) =
        (sim.now, sim.counters(*to).clone(), sim.spec(*to).network_of(hop));
    driver(sim, *to).with_sink(|node, sink| {
        node.handle_datagram(now, network, *source, datagram.via(), &datagram.bytes, sink);
    });
    wake(sim, *to, now);
    let counters = before.iter().zip(sim.counters(*to).iter());
    counters.filter(|(before, after)| before != after).map(|((name, _), _)| name).collect()
}

fn forge(sim: &mut Sim, genuine: &Hop, bytes: &[u8], label: &'static str) {
    sim.totals.count(label);
    let (to, mut datagram) = (genuine.to, genuine.datagram.clone());
    if !sim.processes[to.0].defects.has(Defect::AcceptsForgeries) {
        datagram = Datagram { bytes: bytes.into(), ..datagram };
    }
    let changed = inject(sim, &Hop { datagram, to, source: ADDRESS.into() });
    // A node on two networks drops what looks like a second copy without decrypting it.
    let passed_for_copy =
        sim.spec(to).redundant_lan.is_some() && changed.iter().all(|name| name.contains("_path_"));
    assert!(
        passed_for_copy || matches!(changed[..], ["datagrams_rejected", "datagrams_unauthentic"]),
        "{to:?} did not just reject a forgery ({label}): it changed {changed:?}"
    );
}

/// Only the last of several copies is judged, as the first may stand in for an original that the
/// node never read.
fn replay(sim: &mut Sim, hop: &Hop) {
    sim.totals.count("attacker: replayed");
    sim.checkers.on_replay(hop);
    inject(sim, hop);
    // On two networks, that copy may have been dropped as the twin of a useless earlier one.
    if sim.spec(hop.to).redundant_lan.is_some() {
        inject(sim, hop);
    }
    check_replay(sim, hop);
}

fn check_replay(sim: &mut Sim, hop: &Hop) {
    let changed = inject(sim, hop);
    let series = Envelope::decode(&hop.datagram.bytes).map(|envelope| envelope.series);
    let is_harmless = |name: &&str| match series {
        // A repair has the same bytes as the original, so the lane must recognise the duplicate.
        Some(Series::Lane(_)) => !name.contains("delivered"),
        // The key handshake of an unverified peer is answered without being remembered.
        _ if KeyHandshake::decode(hop.datagram.plain()).is_some() => !name.contains("control"),
        _ => name.starts_with("datagrams_"),
    };
    assert!(changed.iter().all(is_harmless), "{:?} took a replay: it changed {changed:?}", hop.to);
}
