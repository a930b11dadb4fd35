//! Telling MoldUDP64, which has no magic number and no port of its own, from other datagrams.

use fanwire_mold::wire::{END_OF_SESSION, HEADER_LEN, Header, PREFIX_LEN};

use crate::net::Datagram;

/// At ten million messages a second, a session would take most of a year to reach this number.
const MAX_LIKELY_SEQ: u64 = 1 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// A header alone: a heartbeat, an end of session or a request.
    Bare,
    /// Exactly as many messages as the header counts.
    Messages,
    /// Cut by a snap length, and well-formed as far as it goes.
    CutShort,
    Malformed,
}

/// A datagram that may be MoldUDP64.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub header: Header,
    pub shape: Shape,
    /// The packet's length. It is less than the datagram's if segmentation offload has put more
    /// packets behind it.
    pub len: usize,
}

impl Candidate {
    #[inline]
    pub fn read(datagram: &Datagram<'_>) -> Option<Self> {
        let (header, _) = Header::split(datagram.bytes).ok()?;
        let found = |shape, len| Some(Self { header, shape, len });
        header.seq.checked_add(header.count.into())?;
        if datagram.len == HEADER_LEN {
            return found(Shape::Bare, HEADER_LEN);
        }
        if matches!(header.count, 0 | END_OF_SESSION) {
            return found(Shape::Malformed, datagram.len);
        }
        let mut end = HEADER_LEN;
        for left in (1..=usize::from(header.count)).rev() {
            let Some(prefix) = datagram.bytes.get(end..).and_then(<[u8]>::first_chunk) else {
                let fits = end + left * PREFIX_LEN <= datagram.len;
                return found(if fits { Shape::CutShort } else { Shape::Malformed }, datagram.len);
            };
            end += PREFIX_LEN + usize::from(u16::from_be_bytes(*prefix));
        }
        let rest = datagram.bytes.get(end..).unwrap_or_default();
        if end == datagram.len || rest.starts_with(header.session.as_bytes()) {
            found(Shape::Messages, end)
        } else {
            found(Shape::Malformed, datagram.len)
        }
    }

    pub fn is_signal(&self) -> bool {
        self.shape == Shape::Bare && matches!(self.header.count, 0 | END_OF_SESSION)
    }

    /// Whether to wait for a second packet that confirms this packet as MoldUDP64.
    pub fn is_plausible(&self) -> bool {
        let seq = self.header.seq;
        match self.shape {
            Shape::Malformed => false,
            Shape::Messages => seq < MAX_LIKELY_SEQ || self.has_text_name(),
            Shape::Bare | Shape::CutShort => {
                (1..MAX_LIKELY_SEQ).contains(&seq) && self.has_text_name()
            }
        }
    }

    /// Whether this packet alone proves that the flow is MoldUDP64.
    pub fn is_convincing(&self) -> bool {
        let is_downstream = self.shape == Shape::Messages || self.is_signal();
        is_downstream && self.header.seq < MAX_LIKELY_SEQ && self.has_text_name()
    }

    fn has_text_name(&self) -> bool {
        let name = self.header.session.as_bytes().iter();
        name.skip_while(|byte| matches!(byte, b' '..=b'~')).all(|byte| *byte == 0)
    }
}
