//! A request, as its asker publishes it.

use std::time::Duration;

use fanwire_proto::wire::field::{Field, Malformed, Varint, put, read, read_varint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestMessage<'a> {
    pub id: u64,
    /// When the request was published, on the asker's monotonic clock.
    pub sent: Duration,
    /// How long after `sent` the asker gives up.
    pub timeout: Duration,
    pub data: &'a [u8],
}

impl<'a> RequestMessage<'a> {
    /// A longer time-out is sent as this one, about 50 days, so that the header fits in
    /// [`MAX_HEADER`](super::MAX_HEADER).
    pub const MAX_TIMEOUT: Duration = Duration::from_micros((1 << 42) - 1);

    pub fn decode(mut data: &'a [u8]) -> Result<Self, Malformed> {
        let input = &mut data;
        Ok(Self { id: read_varint(input)?, sent: read(input)?, timeout: read(input)?, data })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put!(out; Varint(self.id), self.sent, self.timeout);
        out.extend_from_slice(self.data);
    }
}
