//! Encrypted packets in a capture. They are decrypted if their key is given; otherwise only their
//! clear headers are read.

use fanwire_proto::Keys;
use fanwire_proto::wire::{Data, Envelope, Frames, Packet, Series};

use crate::net::Datagram;

pub(crate) enum Protection {
    Plain,
    Decrypted(Vec<u8>),
    /// The packet's key is not given, or the packet is cut short or altered.
    Encrypted(Envelope),
}

impl Protection {
    #[inline]
    pub fn of(datagram: &Datagram<'_>, keys: Option<&Keys>) -> Self {
        let Some(envelope) = Envelope::decode(datagram.bytes) else { return Self::Plain };
        let decrypted = keys.and_then(|keys| keys.decrypt_packet(datagram.bytes));
        decrypted.map_or(Self::Encrypted(envelope), Self::Decrypted)
    }

    /// The datagram as it would have been with no key, as far as that is known.
    #[inline]
    pub fn contents<'a>(&'a self, datagram: &Datagram<'a>) -> Datagram<'a> {
        match self {
            Self::Decrypted(bytes) => Datagram { bytes, len: bytes.len(), ..*datagram },
            Self::Plain | Self::Encrypted(_) => *datagram,
        }
    }
}

/// A data packet shows its lane and number in the clear.
pub(crate) fn clear_header(envelope: &Envelope) -> Option<Packet<'static>> {
    let Series::Lane(lane) = envelope.series else { return None };
    Some(Packet::Data(Data { lane, number: envelope.number, frames: Frames(&[]) }))
}
