//! Sees all traffic, and alters some on its way or sends altered copies later.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fanwire_proto::wire::{Envelope, Packet};
use fanwire_proto::{Keys, LaneId, Network, NodeId, SubscriptionId, Via};

use super::STRANGER;
use super::edit::Edit;
use crate::input::Input;

const HEADER: usize = 16;
const DATA_HEADER: usize = 28;

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Packet { from: SocketAddr, via: Via, network: Network },
    Record,
    Letter { source: NodeId },
    Message { subscription: SubscriptionId, source: NodeId, topic: String, seq: u64 },
}

/// Something on its way to one host.
#[derive(Clone, Debug)]
pub(super) struct Specimen {
    pub to: usize,
    pub origin: Origin,
    pub bytes: Vec<u8>,
}

/// What is aimed at, by its kind on the wire. So a rare packet is hit as often as a common one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Aim {
    Packet(u8),
    Frame(u8),
    Record,
    Letter(u8),
    Bulletin(u8),
    Request,
}

impl Aim {
    fn all() -> impl Iterator<Item = Self> {
        let packets = (1..=17).chain([20, 27, 28, 35]).map(Self::Packet);
        let frames = (1..=5).chain(16..=22).chain([27, 28, 32]).map(Self::Frame);
        let messages = (1..=8).map(Self::Letter).chain((1..=2).map(Self::Bulletin));
        packets.chain(frames).chain(messages).chain([Self::Record, Self::Request])
    }
}

/// What a specimen in its plain form offers to aim at, each with its start and length.
fn parts(origin: &Origin, bytes: &[u8]) -> Vec<(Aim, (usize, usize))> {
    let (whole, first) = ((0, bytes.len()), bytes.first().copied().unwrap_or(0));
    let mut parts = vec![match origin {
        Origin::Packet { .. } if bytes.len() <= HEADER => return Vec::new(),
        Origin::Packet { .. } if bytes[3] == 1 => (Aim::Packet(1), (HEADER, DATA_HEADER - HEADER)),
        Origin::Packet { .. } => (Aim::Packet(bytes[3]), (HEADER, bytes.len() - HEADER)),
        Origin::Record => (Aim::Record, (0, bytes.len().min(24))),
        Origin::Letter { .. } => (Aim::Letter(first), whole),
        Origin::Message { topic, .. } if topic.contains("request") => (Aim::Request, whole),
        Origin::Message { .. } => (Aim::Bulletin(first), whole),
    }];
    let mut at = if parts[0].0 == Aim::Packet(1) { DATA_HEADER } else { bytes.len() };
    while let Some(&[kind @ 1..=u8::MAX, low, high, ..]) = bytes.get(at..) {
        let len = usize::from(u16::from_le_bytes([low, high]));
        // Beyond their first bytes these are payload.
        let fields = if matches!(kind, 1 | 2 | 32) { len.min(10) } else { len };
        parts.push((Aim::Frame(kind), (at + 3, fields)));
        at += 3 + len;
    }
    parts
}

#[derive(Clone, Debug)]
pub(super) struct Forgery {
    aim: Aim,
    edits: Vec<Edit>,
    from_stranger: bool,
    as_stranger: bool,
    /// The edits are made to a sealed packet as it is, or else under its seal.
    breaks_seal: bool,
    /// A copy of a data packet is numbered this far beyond its lane's last.
    ahead: u64,
}

impl Forgery {
    pub fn read(input: &mut Input<'_>) -> Self {
        let (aim, bits) = (input.pick(&Aim::all().collect::<Vec<_>>()), input.byte());
        Self {
            aim,
            edits: (0..[1, 1, 2, 3][usize::from(bits & 3)]).map(|_| Edit::read(input)).collect(),
            from_stranger: bits & 12 == 12,
            as_stranger: bits & 28 == 28,
            breaks_seal: bits >> 5 == 7,
            ahead: [1, 1, 1, 1, 1, 2, 40, 20_000][usize::from(bits >> 5)],
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Vandal {
    pub keys: Option<Keys>,
    /// The forgeries that a decoder took.
    pub well_formed: u64,
    /// The latest of each kind.
    pub seen: BTreeMap<Aim, Specimen>,
    traps: Vec<Forgery>,
    last_numbers: BTreeMap<(NodeId, LaneId), u64>,
}

impl Vandal {
    pub fn plain(&self, bytes: &[u8]) -> Vec<u8> {
        self.keys
            .as_ref()
            .and_then(|keys| keys.decrypt_packet(bytes))
            .unwrap_or_else(|| bytes.into())
    }

    /// The next of that kind is to be altered.
    pub fn lie_in_wait(&mut self, forgery: Forgery) {
        self.traps.push(forgery);
    }

    /// Returns what is to go on in the specimen's place.
    pub fn see(&mut self, specimen: &Specimen) -> Option<Specimen> {
        let plain = self.plain(&specimen.bytes);
        if let Ok((header, Packet::Data(data))) = Packet::decode(&plain) {
            let last = self.last_numbers.entry((header.source, data.lane)).or_default();
            *last = data.number.max(*last);
        }
        let aims: Vec<_> = parts(&specimen.origin, &plain).iter().map(|part| part.0).collect();
        self.seen.extend(aims.iter().map(|&aim| (aim, specimen.clone())));
        let sprung = self.traps.iter().position(|trap| aims.contains(&trap.aim))?;
        let forgery = self.traps.remove(sprung);
        Some(self.forge(specimen.clone(), plain, &forgery))
    }

    /// An altered copy of the last of that kind.
    pub fn copy(&mut self, forgery: &Forgery) -> Option<Specimen> {
        let specimen = self.seen.get(&forgery.aim)?.clone();
        let mut plain = self.plain(&specimen.bytes);
        if let Ok((header, Packet::Data(data))) = Packet::decode(&plain) {
            let last = self.last_numbers.get_mut(&(header.source, data.lane))?;
            let number = *last + forgery.ahead;
            *last += u64::from(forgery.ahead == 1);
            plain[DATA_HEADER - 8..DATA_HEADER].copy_from_slice(&number.to_le_bytes());
        }
        Some(self.forge(specimen, plain, forgery))
    }

    fn forge(&mut self, mut specimen: Specimen, mut plain: Vec<u8>, forgery: &Forgery) -> Specimen {
        let envelope = Envelope::decode(&specimen.bytes);
        if envelope.is_some() && forgery.breaks_seal {
            let all = (0, specimen.bytes.len());
            forgery.edits.iter().for_each(|edit| edit.apply(&mut specimen.bytes, all, false));
            return specimen;
        }
        let found = parts(&specimen.origin, &plain).into_iter().find(|part| part.0 == forgery.aim);
        let is_packet = matches!(specimen.origin, Origin::Packet { .. });
        if let Some((_, part)) = found {
            forgery.edits.iter().for_each(|edit| edit.apply(&mut plain, part, is_packet));
        }
        if let Origin::Packet { from, via, .. } = &mut specimen.origin {
            if forgery.from_stranger && via.link().is_none() {
                *from = STRANGER;
            }
            plain[HEADER - 1] ^= u8::from(forgery.as_stranger);
        }
        let decoded = Packet::decode(&plain).ok();
        self.well_formed += u64::from(decoded.is_some());
        let sealed = envelope.zip(self.keys.as_ref()).and_then(|(envelope, keys)| {
            let number = match decoded? {
                (_, Packet::Data(data)) => data.number,
                _ => envelope.number + 1,
            };
            keys.encrypt_packet(&Envelope { header: decoded?.0, number, ..envelope }, &plain)
        });
        Specimen { bytes: sealed.unwrap_or(plain), ..specimen }
    }
}
