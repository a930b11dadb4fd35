//! The messages that one node sends to one other node.

use std::time::Duration;

use fanwire_proto::wire::field::{Field, Malformed, Varint, put, read, read_varint};
use fanwire_proto::wire::read_topic;

use super::replica::{ReplicaDigest, SyncRequest, SyncResponse};

const REPLY: u8 = 1;
const DECLINE: u8 = 2;
const SYNC_REQUEST: u8 = 3;
const SYNC_RESPONSE: u8 = 4;
const REQUEST_QUERY: u8 = 5;
const REQUEST_STATUS: u8 = 6;
const LEAVE: u8 = 7;
const LEAVE_ACK: u8 = 8;
const CLOCK_QUERY: u8 = 9;
const CLOCK_REPLY: u8 = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DirectMessage<'a> {
    /// A responder's reply to the request `id`.
    Reply {
        id: u64,
        data: &'a [u8],
    },
    /// A responder will not reply to the request `id`.
    Decline {
        id: u64,
    },
    SyncRequest(SyncRequest<'a>),
    SyncResponse(SyncResponse<'a>),
    /// Asks a node whose subscriptions have changed what has become of the request `id`.
    RequestQuery {
        id: u64,
    },
    /// Answers a `RequestQuery`: this many replies and declines are still to come.
    RequestStatus {
        id: u64,
        outstanding: u64,
    },
    /// A member is leaving its object, and stays until the others have all that its digest lists.
    Leave {
        topic: &'a str,
        serial: u64,
        digest: ReplicaDigest,
    },
    /// The sender needs nothing more from the member that is leaving.
    LeaveAck {
        serial: u64,
    },
    /// A responder asks for the clock by which an asker's requests expire.
    ClockQuery {
        echo: u64,
    },
    ClockReply {
        echo: u64,
        reading: Duration,
    },
}

impl<'a> DirectMessage<'a> {
    pub fn decode(mut data: &'a [u8]) -> Result<Self, Malformed> {
        let input = &mut data;
        Ok(match read(input)? {
            REPLY => Self::Reply { id: read_varint(input)?, data },
            DECLINE => Self::Decline { id: read_varint(input)? },
            SYNC_REQUEST => Self::SyncRequest(read(input)?),
            SYNC_RESPONSE => Self::SyncResponse(SyncResponse {
                topic: read_topic(input)?,
                serial: read(input)?,
                scope: read(input)?,
                digest: read(input)?,
                mode: read(input)?,
                body: data,
            }),
            REQUEST_QUERY => Self::RequestQuery { id: read_varint(input)? },
            REQUEST_STATUS => {
                Self::RequestStatus { id: read_varint(input)?, outstanding: read_varint(input)? }
            }
            LEAVE => Self::Leave {
                topic: read_topic(input)?,
                serial: read(input)?,
                digest: read(input)?,
            },
            LEAVE_ACK => Self::LeaveAck { serial: read(input)? },
            CLOCK_QUERY => Self::ClockQuery { echo: read(input)? },
            CLOCK_REPLY => Self::ClockReply { echo: read(input)?, reading: read(input)? },
            _ => return Err(Malformed),
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut message = Vec::new();
        let body = self.encode_head(&mut message);
        message.extend_from_slice(body);
        message
    }

    /// Writes the fields, and returns the body that must follow them. The caller appends the body,
    /// which may be too large to allocate.
    pub(crate) fn encode_head(&self, out: &mut Vec<u8>) -> &'a [u8] {
        match self {
            Self::Reply { id, data } => {
                put!(out; REPLY, Varint(*id));
                return data;
            }
            Self::Decline { id } => put!(out; DECLINE, Varint(*id)),
            Self::SyncRequest(request) => put!(out; SYNC_REQUEST, request),
            Self::SyncResponse(SyncResponse { topic, serial, scope, digest, mode, body }) => {
                put!(out; SYNC_RESPONSE, topic, serial, scope, digest, mode);
                return body;
            }
            Self::RequestQuery { id } => put!(out; REQUEST_QUERY, Varint(*id)),
            Self::RequestStatus { id, outstanding } => {
                put!(out; REQUEST_STATUS, Varint(*id), Varint(*outstanding));
            }
            Self::Leave { topic, serial, digest } => put!(out; LEAVE, topic, serial, digest),
            Self::LeaveAck { serial } => put!(out; LEAVE_ACK, serial),
            Self::ClockQuery { echo } => put!(out; CLOCK_QUERY, echo),
            Self::ClockReply { echo, reading } => put!(out; CLOCK_REPLY, echo, reading),
        }
        &[]
    }

    /// Whether these first bytes are those of a sync response.
    pub(crate) fn is_sync_response(head: &[u8]) -> bool {
        head.first() == Some(&SYNC_RESPONSE)
    }

    /// Whether these first bytes are those of a clock query.
    pub(crate) fn is_clock_query(head: &[u8]) -> bool {
        head.first() == Some(&CLOCK_QUERY)
    }
}
