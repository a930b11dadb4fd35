//! Fanwire packets as a capture holds them: bundled by offload, or cut by a snap length.

use fanwire_proto::wire::{Header, Packet, Rejected};
use memchr::memmem;

use crate::net::Datagram;

const MAGIC: &[u8] = b"FW";
/// The length of the common header: magic number, version, kind, domain and sender.
const HEADER: usize = 16;
/// The common header, a lane and a packet number.
const DATA_HEADER: usize = HEADER + 12;

/// The length of each packet in a datagram, or `None` if it is not Fanwire's.
///
/// Above the network card, a burst is one long datagram of equal packets, of which only the last
/// may be shorter. Nothing records their size, but each starts with the same header.
#[inline]
pub(crate) fn stride(datagram: &Datagram<'_>) -> Option<usize> {
    let bytes = datagram.bytes;
    let header = bytes.get(..HEADER).filter(|header| header.starts_with(MAGIC))?;
    let repeats = |stride: &usize| {
        bytes.chunks(*stride).all(|packet| header.starts_with(&packet[..packet.len().min(HEADER)]))
    };
    let mut later = memmem::find_iter(&bytes[HEADER..], header).map(|at| at + HEADER);
    Some(later.find(repeats).unwrap_or(datagram.len))
}

/// A data packet that was cut short is given without its frames.
#[inline]
pub(crate) fn decode<'a>(datagram: &Datagram<'a>) -> Result<(Header, Packet<'a>), Rejected> {
    if datagram.is_cut_short()
        && let Some(Ok(head @ (_, Packet::Data(_)))) =
            datagram.bytes.get(..DATA_HEADER).map(Packet::decode)
    {
        return Ok(head);
    }
    Packet::decode(datagram.bytes)
}
