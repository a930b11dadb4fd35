//! A request, as its responder gets it.

use fanwire_proto::{NodeId, Time};

/// What is needed to answer a request. Its times are on the responder's own `real` clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyToken {
    pub asker: NodeId,
    pub(crate) id: u64,
    /// The asker gives up no earlier than this.
    pub earliest_deadline: Time,
    /// The asker gives up no later than this.
    pub(crate) latest_deadline: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IncomingRequest {
    pub topic: String,
    pub data: Vec<u8>,
    pub token: ReplyToken,
}

impl IncomingRequest {
    /// The bytes that the request is charged while it is queued.
    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.topic.len() + self.data.len()
    }
}
