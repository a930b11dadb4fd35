//! The header that begins every packet, in every wire version (wire format, "Packets").

use super::field::{Field, Malformed, put, read, require};
use crate::base::ids::{LaneId, NodeId};

pub(super) const MAGIC: [u8; 2] = *b"FW";
/// The wire version. Nodes work together only within one version.
pub const VERSION: u8 = 2;

/// The offset of a packet's kind, and the offset of that kind's own fields.
pub(crate) const KIND_AT: usize = 3;
pub(crate) const COMMON_HEADER: usize = 16;

/// The kind of a data packet.
pub(crate) const DATA: u8 = 1;
/// The common header, a lane and a packet number.
pub(crate) const DATA_HEADER: usize = COMMON_HEADER + 4 + 8;
/// The kind and the length that begin each frame of a data packet.
pub(super) const FRAME_HEADER: usize = 3;

/// What every packet says of its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub domain: u32,
    pub source: NodeId,
}

/// Why a datagram could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejected {
    NotFanwire,
    UnknownVersion(u8),
    UnknownKind(u8),
    Malformed,
}

impl From<Malformed> for Rejected {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// Returns the packet's kind and its header.
pub(super) fn read_header(input: &mut &[u8]) -> Result<(u8, Header), Malformed> {
    let (magic, [version, kind]): ([u8; 2], _) = (read(input)?, read(input)?);
    require(magic == MAGIC && version == VERSION)?;
    Ok((kind, Header { domain: read(input)?, source: read(input)? }))
}

#[inline]
pub(super) fn write_header(kind: u8, header: Header, out: &mut Vec<u8>) {
    put!(out; MAGIC, VERSION, kind, header.domain, header.source);
}

/// The header of a plain packet, with its lane and packet number if it is a data packet.
#[inline]
pub(crate) fn peek(mut packet: &[u8]) -> Option<(Header, Option<(LaneId, u64)>)> {
    let input = &mut packet;
    let (kind, header) = read_header(input).ok()?;
    let place = if kind == DATA { Some((read(input).ok()?, read(input).ok()?)) } else { None };
    Some((header, place))
}

/// The version and the header of a packet of another wire version.
pub fn other_version(datagram: &[u8]) -> Option<(u8, Header)> {
    let input = &mut datagram.strip_prefix(&MAGIC)?;
    let [version, _kind] = read(input).ok()?;
    let header = Header { domain: read(input).ok()?, source: read(input).ok()? };
    (version != VERSION).then_some((version, header))
}
