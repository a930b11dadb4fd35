//! Changes to a packet or a message that tend to leave it well-formed.

use fanwire_proto::wire::Packet;

use crate::input::Input;

/// Offsets count from the start of the mutation's target.
#[derive(Clone, Debug)]
pub(super) enum Edit {
    Set(usize, u8),
    Add(usize, u8),
    /// Replaces the variable-length integer that begins there.
    Count(usize, u64),
    Overwrite(usize, Vec<u8>),
    Insert(usize, Vec<u8>),
    Remove(usize, usize),
    /// Puts a third party in the place of the next address.
    Address(usize),
    Truncate(usize),
}

fn leb128(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// The length of the variable-length integer that `bytes` begin with.
fn leb128_len(bytes: &[u8]) -> usize {
    1 + bytes.iter().take(8).take_while(|byte| **byte >= 0x80).count()
}

/// A form in which a later release may send messages. No node sends one, so it is made from a run.
#[derive(Clone, Copy, Debug)]
pub(super) enum LaterRun {
    Flagged(u8),
    OfKind(u8),
}

impl LaterRun {
    pub const FLAGGED: u8 = 6;
    /// The first of the 32 kinds of frame that are kept for messages.
    pub const FIRST_KIND: u8 = 64;

    /// Rewrites the Run frame whose body begins at `start`.
    pub fn apply(self, packet: &mut Vec<u8>, start: usize) {
        match self {
            Self::OfKind(kind) => packet[start - 3] = kind,
            Self::Flagged(flags) => {
                let skip = |at: usize| at + leb128_len(packet.get(at..).unwrap_or_default());
                let header_end = skip(skip(start + 2)).min(packet.len());
                let len = u16::from_le_bytes([packet[start - 2], packet[start - 1]]);
                let [low, high] = len.wrapping_add(1).to_le_bytes();
                packet[start - 3..start].copy_from_slice(&[Self::FLAGGED, low, high]);
                packet.insert(header_end, flags);
            }
        }
    }
}

impl Edit {
    pub fn read(input: &mut Input<'_>) -> Self {
        let at = input.byte().into();
        match input.below(16) {
            0..2 => Self::Set(at, input.byte()),
            2..6 => Self::Add(at, input.pick(&[1, 1, 2, 16, 0xFF, 0xFF, 0xFE])),
            6..11 => Self::Count(at, input.number() % (1 << 62)),
            11 => {
                Self::Overwrite(at, input.number().to_le_bytes()[..input.pick(&[2, 4, 8])].into())
            }
            12 => Self::Insert(at, input.bytes(24).into()),
            13 => Self::Remove(at, input.below(16)),
            14 => Self::Address(at),
            _ => Self::Truncate(at),
        }
    }

    /// `part` is a start and a length.
    pub fn apply(&self, bytes: &mut Vec<u8>, (start, len): (usize, usize), is_packet: bool) {
        let (Self::Set(at, _)
        | Self::Add(at, _)
        | Self::Count(at, _)
        | Self::Overwrite(at, _)
        | Self::Insert(at, _)
        | Self::Remove(at, _)
        | Self::Address(at)
        | Self::Truncate(at)) = self;
        let at = start + at % len.max(1);
        let Some(rest) = bytes.get(at..).filter(|rest| !rest.is_empty()) else { return };
        let (old, new) = match self {
            Self::Set(_, byte) => (1, vec![*byte]),
            Self::Add(_, step) => (1, vec![rest[0].wrapping_add(*step)]),
            Self::Count(_, count) => (leb128_len(rest), leb128(*count)),
            Self::Overwrite(_, new) => (new.len(), new.clone()),
            Self::Insert(_, new) => (0, new.clone()),
            Self::Remove(_, count) => (*count, Vec::new()),
            Self::Address(_) => {
                let found = rest.windows(5).position(|five| five.starts_with(&[4, 10, 0]));
                let Some(ip) = found.map(|offset| at + offset + 1) else { return };
                return bytes[ip..ip + 4].copy_from_slice(&[198, 51, 100, 9]);
            }
            Self::Truncate(_) => (rest.len(), Vec::new()),
        };
        let old = old.min(rest.len());
        let growth = new.len() as i16 - old as i16;
        bytes.splice(at..at + old, new);
        if is_packet && growth != 0 {
            fix_lengths(bytes, at, growth);
        }
    }
}

/// Frames and lists follow their lengths. This adjusts the one or two lengths that enclose a
/// change, and finds them by trying which adjustment makes the packet decode.
fn fix_lengths(bytes: &mut [u8], changed: usize, growth: i16) {
    let length = |bytes: &[u8], at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    let adjust = |bytes: &mut [u8], at: usize, by: i16| {
        let adjusted = length(bytes, at).wrapping_add_signed(by);
        bytes[at..at + 2].copy_from_slice(&adjusted.to_le_bytes());
    };
    let old_len = bytes.len().saturating_add_signed(-isize::from(growth));
    let encloses =
        |&at: &usize| (changed..=old_len).contains(&(at + 2 + usize::from(length(bytes, at))));
    let found: Vec<_> = (16..changed.saturating_sub(1)).rev().filter(encloses).take(4).collect();
    let pairs = found.iter().flat_map(|&inner| found.iter().map(move |&outer| (inner, outer)));
    for (inner, outer) in pairs.filter(|(inner, outer)| inner >= outer) {
        let both = [Some(inner), (outer != inner).then_some(outer)].into_iter().flatten();
        both.clone().for_each(|at| adjust(bytes, at, growth));
        if Packet::decode(bytes).is_ok() {
            return;
        }
        both.rev().for_each(|at| adjust(bytes, at, -growth));
    }
}
