//! Sees every packet, ring record and service message. It alters some on their way, and makes
//! altered copies of others for a later replay.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use fanwire_proto::wire::{Envelope, Packet};
use fanwire_proto::{Keys, LaneId, Network, NodeId, SubscriptionId, Via};

use super::edit::{Edit, LaterRun};
use crate::input::Input;

/// The source of forged packets. No host is there, so nothing answers.
pub const ATTACKER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 66)), 666);

const HEADER: usize = 16;
const DATA_HEADER: usize = 28;

/// How a sample reaches its host: as a packet, a ring's record, a direct message, or a message on
/// a topic of the services.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Packet { from: SocketAddr, via: Via, network: Network },
    Record,
    Direct { source: NodeId },
    Message { subscription: SubscriptionId, source: NodeId, topic: String, seq: u64 },
}

/// Some bytes on their way to the host of index `to`.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub to: usize,
    pub origin: Origin,
    pub bytes: Vec<u8>,
}

/// What a mutation alters, by its kind on the wire, so that a rare kind is altered as often as a
/// common one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Packet(u8),
    Frame(u8),
    Record,
    Direct(u8),
    Replica(u8),
    Request,
}

impl Target {
    fn all() -> impl Iterator<Item = Self> {
        let packets = (1..=17).chain([20, 27, 28, 35, 43]).map(Self::Packet);
        let frames =
            (1..=7).chain(16..=23).chain([27, 28, 32, LaterRun::FIRST_KIND]).map(Self::Frame);
        let messages = (1..=8).map(Self::Direct).chain((1..=2).map(Self::Replica));
        packets.chain(frames).chain(messages).chain([Self::Record, Self::Request])
    }
}

/// The targets in a sample's plain form, each with its start and length.
fn parts(origin: &Origin, bytes: &[u8]) -> Vec<(Target, (usize, usize))> {
    let (whole, first) = ((0, bytes.len()), bytes.first().copied().unwrap_or(0));
    let mut parts = vec![match origin {
        Origin::Packet { .. } if bytes.len() <= HEADER => return Vec::new(),
        Origin::Packet { .. } if bytes[3] == 1 => {
            (Target::Packet(1), (HEADER, DATA_HEADER - HEADER))
        }
        Origin::Packet { .. } => (Target::Packet(bytes[3]), (HEADER, bytes.len() - HEADER)),
        Origin::Record => (Target::Record, (0, bytes.len().min(24))),
        Origin::Direct { .. } => (Target::Direct(first), whole),
        Origin::Message { topic, .. } if topic.contains("request") => (Target::Request, whole),
        Origin::Message { .. } => (Target::Replica(first), whole),
    }];
    let mut at = if parts[0].0 == Target::Packet(1) { DATA_HEADER } else { bytes.len() };
    while let Some(&[kind @ 1..=u8::MAX, low, high, ..]) = bytes.get(at..) {
        let len = usize::from(u16::from_le_bytes([low, high]));
        // Beyond their first bytes, Run, Fragment and Direct frames are payload.
        let fields = if matches!(kind, 1 | 2 | 32) { len.min(10) } else { len };
        parts.push((Target::Frame(kind), (at + 3, fields)));
        at += 3 + len;
    }
    parts
}

#[derive(Clone, Debug)]
pub(super) struct Mutation {
    target: Target,
    /// What the target, which is then a Run frame, is turned into before the edits.
    later_run: Option<LaterRun>,
    edits: Vec<Edit>,
    from_attacker: bool,
    as_unknown_node: bool,
    /// An encrypted packet is edited as it is. Otherwise it is decrypted, edited and encrypted.
    edits_ciphertext: bool,
    /// A copy of a data packet is numbered this far beyond its lane's last.
    ahead: u64,
}

impl Mutation {
    pub fn read(input: &mut Input<'_>) -> Self {
        let (target, bits) = (input.pick(&Target::all().collect::<Vec<_>>()), input.byte());
        let later_run = match target {
            Target::Frame(LaterRun::FLAGGED) => Some(LaterRun::Flagged(input.pick(&[0, 1, 0x80]))),
            Target::Frame(kind @ LaterRun::FIRST_KIND) => {
                Some(LaterRun::OfKind(kind + input.byte() % 32))
            }
            _ => None,
        };
        Self {
            target: later_run.map_or(target, |_| Target::Frame(1)),
            later_run,
            edits: (0..[1, 1, 2, 3][usize::from(bits & 3)]).map(|_| Edit::read(input)).collect(),
            from_attacker: bits & 12 == 12,
            as_unknown_node: bits & 28 == 28,
            edits_ciphertext: bits >> 5 == 7,
            ahead: [1, 1, 1, 1, 1, 2, 40, 20_000][usize::from(bits >> 5)],
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Mutator {
    keys: Option<Keys>,
    /// The altered packets that still decode.
    pub well_formed: u64,
    /// The latest sample of each target, and of each form that a run has been turned into.
    pub latest: BTreeMap<Target, Sample>,
    /// The mutations that wait for the next sample of their target.
    armed: Vec<Mutation>,
    /// The highest packet number of each lane.
    last_numbers: BTreeMap<(NodeId, LaneId), u64>,
}

/// The one mutator of a cluster. The nodes own their ring readers, which each need a handle to it.
#[derive(Clone, Debug)]
pub(super) struct SharedMutator(Arc<Mutex<Mutator>>);

impl SharedMutator {
    pub fn new(keys: Option<Keys>) -> Self {
        Self(Arc::new(Mutex::new(Mutator { keys, ..Mutator::default() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Mutator> {
        self.0.lock().unwrap()
    }
}

impl Mutator {
    pub fn plain(&self, bytes: &[u8]) -> Vec<u8> {
        self.keys
            .as_ref()
            .and_then(|keys| keys.decrypt_packet(bytes))
            .unwrap_or_else(|| bytes.into())
    }

    /// Has the next sample of the mutation's target altered.
    pub fn arm(&mut self, mutation: Mutation) {
        self.armed.push(mutation);
    }

    /// Returns the altered sample that takes this one's place, if a mutation was waiting for it.
    pub fn intercept(&mut self, sample: &Sample) -> Option<Sample> {
        let plain = self.plain(&sample.bytes);
        if let Ok((header, Packet::Data(data))) = Packet::decode(&plain) {
            let last = self.last_numbers.entry((header.source, data.lane)).or_default();
            *last = data.number.max(*last);
        }
        let targets: Vec<_> = parts(&sample.origin, &plain).iter().map(|part| part.0).collect();
        self.latest.extend(targets.iter().map(|&target| (target, sample.clone())));
        let index = self.armed.iter().position(|armed| targets.contains(&armed.target))?;
        let mutation = self.armed.remove(index);
        Some(self.forge(sample.clone(), plain, &mutation))
    }

    /// An altered copy of the latest sample of the mutation's target.
    pub fn copy(&mut self, mutation: &Mutation) -> Option<Sample> {
        let sample = self.latest.get(&mutation.target)?.clone();
        let mut plain = self.plain(&sample.bytes);
        if let Ok((header, Packet::Data(data))) = Packet::decode(&plain) {
            let last = self.last_numbers.get_mut(&(header.source, data.lane))?;
            let number = *last + mutation.ahead;
            *last += u64::from(mutation.ahead == 1);
            plain[DATA_HEADER - 8..DATA_HEADER].copy_from_slice(&number.to_le_bytes());
        }
        Some(self.forge(sample, plain, mutation))
    }

    fn forge(&mut self, mut sample: Sample, mut plain: Vec<u8>, mutation: &Mutation) -> Sample {
        let envelope = Envelope::decode(&sample.bytes);
        if envelope.is_some() && mutation.edits_ciphertext {
            let all = (0, sample.bytes.len());
            mutation.edits.iter().for_each(|edit| edit.apply(&mut sample.bytes, all, false));
            return sample;
        }
        let found =
            parts(&sample.origin, &plain).into_iter().find(|part| part.0 == mutation.target);
        let is_packet = matches!(sample.origin, Origin::Packet { .. });
        if let Some((_, part @ (start, _))) = found {
            if let Some(later_run) = mutation.later_run {
                later_run.apply(&mut plain, start);
                let seed = Sample { bytes: plain.clone(), ..sample.clone() };
                self.latest.insert(Target::Frame(plain[start - 3]), seed);
            }
            mutation.edits.iter().for_each(|edit| edit.apply(&mut plain, part, is_packet));
        }
        if let Origin::Packet { from, via, .. } = &mut sample.origin {
            if mutation.from_attacker && via.link().is_none() {
                *from = ATTACKER;
            }
            plain[HEADER - 1] ^= u8::from(mutation.as_unknown_node);
        }
        let decoded = Packet::decode(&plain).ok();
        self.well_formed += u64::from(decoded.is_some());
        let encrypted = envelope.zip(self.keys.as_ref()).and_then(|(envelope, keys)| {
            let number = match decoded? {
                (_, Packet::Data(data)) => data.number,
                _ => envelope.number + 1,
            };
            keys.encrypt_packet(&Envelope { header: decoded?.0, number, ..envelope }, &plain)
        });
        Sample { bytes: encrypted.unwrap_or(plain), ..sample }
    }
}
