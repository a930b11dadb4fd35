//! What an encrypted packet shows in the clear, and the two packets that only keys need (wire
//! format, "Encryption").

use super::field::{Field, Flags, put, read, read_number};
use super::header::{COMMON_HEADER, Header, KIND_AT, read_header, write_header};
use crate::base::ids::{LaneId, NodeId};

const ENCRYPTED_DATA: u8 = 32;
const ENCRYPTED_CONTROL: u8 = 33;
const KEY_HINT: u8 = 34;
const KEY_HANDSHAKE: u8 = 35;
const USER_ENCRYPTED: u8 = 48;

/// One run of one node, identified by 128 random bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Incarnation {
    pub node: NodeId,
    pub salt: u64,
}

/// The path on which a control packet was sent. Packets of one channel stay roughly in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    Beacon = 1,
    Group = 2,
    Unicast = 3,
    /// A link that the sender made.
    Dialled = 4,
    Accepted = 5,
}

/// A packet number space. Each has its own subkeys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    Lane(LaneId),
    Control(Channel),
}

impl Series {
    pub(crate) fn kind_and_word(self) -> (u8, u32) {
        match self {
            Self::Lane(lane) => (ENCRYPTED_DATA, lane.0),
            Self::Control(channel) => (ENCRYPTED_CONTROL, channel as u32),
        }
    }

    fn from_kind_and_word(kind: u8, word: u32) -> Option<Self> {
        use Channel::{Accepted, Beacon, Dialled, Group, Unicast};
        let mut channels = [Beacon, Group, Unicast, Dialled, Accepted].into_iter();
        match kind {
            ENCRYPTED_DATA => Some(Self::Lane(LaneId(word))),
            ENCRYPTED_CONTROL => {
                channels.find(|&channel| channel as u32 == word).map(Self::Control)
            }
            _ => None,
        }
    }
}

/// The start of an encrypted packet, which is authenticated but not hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub header: Header,
    pub series: Series,
    /// A data packet's packet number. For a control packet, its sender's clock in microseconds.
    pub number: u64,
    pub key_id: u32,
    pub salt: u64,
}

impl Envelope {
    pub const LEN: usize = COMMON_HEADER + 4 + 8 + 4 + 8;
    pub const TAG: usize = 16;

    /// `None` for anything but an encrypted packet. Only the envelope needs to be there.
    #[inline]
    pub fn decode(mut datagram: &[u8]) -> Option<Self> {
        let input = &mut datagram;
        let (kind, header) = read_header(input).ok()?;
        let series = Series::from_kind_and_word(kind, read(input).ok()?)?;
        let number = read_number(input).ok()?;
        Some(Self { header, series, number, key_id: read(input).ok()?, salt: read(input).ok()? })
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let (kind, word) = self.series.kind_and_word();
        write_header(kind, self.header, out);
        put!(out; word, self.number, self.key_id, self.salt);
    }

    pub fn incarnation(&self) -> Incarnation {
        Incarnation { node: self.header.source, salt: self.salt }
    }
}

/// Shows a node that the sender is running now, or asks it to show the same. It is always
/// encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyHandshake {
    pub to: Incarnation,
    /// The number of the packet whose handshake this answers; 0 for none.
    pub echo: u64,
    /// The receiver is to answer.
    pub asks: bool,
}

impl KeyHandshake {
    /// From a packet that has been decrypted.
    pub fn decode(mut packet: &[u8]) -> Option<Self> {
        let input = &mut packet;
        read_header(input).ok().filter(|&(kind, _)| kind == KEY_HANDSHAKE)?;
        let to = Incarnation { node: read(input).ok()?, salt: read(input).ok()? };
        let (echo, Flags([asks])) = (read(input).ok()?, read(input).ok()?);
        Some(Self { to, echo, asks })
    }

    pub fn encode(&self, header: Header, out: &mut Vec<u8>) {
        write_header(KEY_HANDSHAKE, header, out);
        put!(out; self.to.node, self.to.salt, self.echo, Flags([self.asks]));
    }
}

/// Tells a node that the sender cannot read it. It is never encrypted, and serves only to explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyHint {
    /// The id of the key that the sender encrypts with; 0 for none.
    pub key_id: u32,
}

impl KeyHint {
    pub const LEN: usize = COMMON_HEADER + 4;

    pub fn decode(mut datagram: &[u8]) -> Option<(Header, Self)> {
        let input = &mut datagram;
        let (_, header) = read_header(input).ok().filter(|&(kind, _)| kind == KEY_HINT)?;
        Some((header, Self { key_id: read(input).ok()? }))
    }

    pub fn encode(&self, header: Header, out: &mut Vec<u8>) {
        write_header(KEY_HINT, header, out);
        self.key_id.write(out);
    }
}

/// The start of a datagram that only the nodes of its sender's user can decrypt. It may hold any
/// other packet, an encrypted one included (wire format, "Private nodes").
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserEnvelope {
    pub header: Header,
    /// The sender takes nothing that is not encrypted for its user.
    pub private: bool,
    /// Counts all that the sender has encrypted in this way, from 1.
    pub number: u64,
}

impl UserEnvelope {
    pub const LEN: usize = COMMON_HEADER + 1 + 8;
    /// What a packet grows by.
    pub const OVERHEAD: usize = Self::LEN + Envelope::TAG;

    #[inline]
    pub fn decode(mut datagram: &[u8]) -> Option<Self> {
        if datagram.get(KIND_AT) != Some(&USER_ENCRYPTED) {
            return None;
        }
        let input = &mut datagram;
        let (_, header) = read_header(input).ok()?;
        let Flags([private]) = read(input).ok()?;
        Some(Self { header, private, number: read(input).ok()? })
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        write_header(USER_ENCRYPTED, self.header, out);
        put!(out; Flags([self.private]), self.number);
    }
}
