//! Sealed packets in a capture: opened if the key is given, and else read from the outside.

use fanwire_proto::Keys;
use fanwire_proto::wire::{Data, Envelope, Frames, Packet, Series};

use crate::net::Datagram;

pub(crate) enum Wrapping {
    Plain,
    Opened(Vec<u8>),
    /// Its key is not given, or it is cut short or altered.
    Shut(Envelope),
}

impl Wrapping {
    #[inline]
    pub fn of(datagram: &Datagram<'_>, keys: Option<&Keys>) -> Self {
        let Some(envelope) = Envelope::decode(datagram.bytes) else { return Self::Plain };
        let opened = keys.and_then(|keys| keys.open_packet(datagram.bytes));
        opened.map_or(Self::Shut(envelope), Self::Opened)
    }

    /// The datagram as it would have been with no key, as far as that is known.
    #[inline]
    pub fn contents<'a>(&'a self, datagram: &Datagram<'a>) -> Datagram<'a> {
        match self {
            Self::Opened(bytes) => Datagram { bytes, len: bytes.len(), ..*datagram },
            Self::Plain | Self::Shut(_) => *datagram,
        }
    }
}

/// A data packet shows its lane and number in the clear.
pub(crate) fn outline(envelope: &Envelope) -> Option<Packet<'static>> {
    let Series::Lane(lane) = envelope.series else { return None };
    Some(Packet::Data(Data { lane, number: envelope.number, frames: Frames(&[]) }))
}
