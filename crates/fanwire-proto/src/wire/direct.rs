//! The frame that carries a message to one subscriber (wire format, "Direct messages").

use super::field::{Field, Malformed, Varint, put, read_varint, require};
use super::header::{DATA_HEADER, FRAME_HEADER};
use crate::base::limits::MAX_DIRECT;

/// Part of a direct message. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DirectFragment<'a> {
    pub total: usize,
    pub offset: usize,
    pub bytes: &'a [u8],
}

impl<'a> DirectFragment<'a> {
    /// The most that a packet with one fragment holds beside the fragment's bytes.
    pub(crate) const OVERHEAD: usize = DATA_HEADER + FRAME_HEADER + 5 + 5;

    pub(super) fn read(mut body: &'a [u8]) -> Result<Self, Malformed> {
        let (total, offset) = (read_varint(&mut body)?, read_varint(&mut body)?);
        require(total <= MAX_DIRECT as u64)?;
        require(!body.is_empty() && offset + body.len() as u64 <= total)?;
        Ok(Self { total: total as usize, offset: offset as usize, bytes: body })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        put!(out; Varint(self.total as u64), Varint(self.offset as u64));
        out.extend_from_slice(self.bytes);
    }
}
