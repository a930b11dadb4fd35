//! The packets that measure a path, and that carry a larger packet through it (wire format,
//! "Path MTU").

use super::field::{Field, Flags, Malformed, put, read, require};
use super::header::COMMON_HEADER;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_DATAGRAM;

/// Asks for an acknowledgement of its token. It is padded to the size that is being tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MtuProbe {
    pub token: u64,
    /// The one node that is to answer a probe that is sent to a group.
    pub member: Option<NodeId>,
}

/// Answers a probe. It is shorter than any probe, so it is of no use for flooding a third party.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MtuAck {
    pub token: u64,
}

/// Part of a datagram, encrypted or not, that is too large for its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment<'a> {
    /// The same whenever the same datagram is sent, so a repair can complete an earlier copy.
    pub id: u64,
    /// The length of the whole datagram.
    pub total: u16,
    pub count: u8,
    pub index: u8,
    pub bytes: &'a [u8],
}

impl MtuAck {
    pub(crate) const LEN: usize = COMMON_HEADER + 8;
}

impl Segment<'_> {
    pub(crate) const HEADER: usize = COMMON_HEADER + 8 + 2 + 1 + 1;
    /// Enough for the largest datagram on the narrowest path.
    pub(crate) const MAX_COUNT: usize = 128;

    /// Where the bytes belong in the whole datagram. All segments but the last have one length.
    pub fn range(&self) -> std::ops::Range<usize> {
        let total = usize::from(self.total);
        let len = total.div_ceil(self.count.max(1).into());
        let start = usize::from(self.index) * len;
        start..total.min(start + len)
    }
}

impl Field<'_> for MtuProbe {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (token, Flags([has_member])) = (read(input)?, read(input)?);
        Ok(Self { token, member: has_member.then(|| read(input)).transpose()? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.token, Flags([self.member.is_some()]));
        self.member.iter().for_each(|member| member.write(out));
    }
}

impl<'a> Field<'a> for Segment<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (id, total, count, index) = (read(input)?, read(input)?, read(input)?, read(input)?);
        let segment = Self { id, total, count, index, bytes: std::mem::take(input) };
        require(usize::from(total) <= MAX_DATAGRAM && usize::from(count) <= Self::MAX_COUNT)?;
        require(index < count && !segment.bytes.is_empty())?;
        require(segment.bytes.len() == segment.range().len()).map(|()| segment)
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.id, self.total, self.count, self.index);
        out.extend_from_slice(self.bytes);
    }
}
