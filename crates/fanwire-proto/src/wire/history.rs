//! The frame and the packet with which retained messages are offered and fetched
//! (wire format, "History").

use std::ops::Range;

use super::field::{COUNT_LIMIT, Field, Flags, Malformed, Varint, put, read, read_varint, require};
use super::list::{Item, List, read_topic};
use crate::base::ids::{LaneId, NodeId, SessionId, SubscriptionId, TopicId};

/// Offers a subscription the messages of a topic from `first` up to `next`, which is live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retained<'a> {
    /// The replay lane that would carry the messages.
    pub lane: LaneId,
    pub subscription: SubscriptionId,
    pub topic: TopicId,
    pub first: u64,
    pub next: u64,
    pub name: &'a str,
}

impl<'a> Field<'a> for Retained<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (lane, subscription, topic) = (read(input)?, read(input)?, read(input)?);
        let (first, next) = (read_varint(input)?, read_varint(input)?);
        require(0 < first && first < next)?;
        Ok(Self { lane, subscription, topic, first, next, name: read_topic(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.lane, self.subscription, self.topic);
        put!(out; Varint(self.first), Varint(self.next), self.name);
    }
}

/// Consecutive messages of one topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub topic: TopicId,
    pub numbers: Range<u64>,
}

impl Item<'_> for Span {}

impl Field<'_> for Span {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let span = Self { topic: read(input)?, numbers: read(input)? };
        require(span.numbers.end < COUNT_LIMIT).map(|()| span)
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.topic, self.numbers);
    }
}

/// Asks for one page of a subscription's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetch<'a> {
    pub publisher: NodeId,
    pub session: SessionId,
    pub lane: LaneId,
    /// Counts from 1.
    pub page: u64,
    /// The subscription will ask for no later page.
    pub last: bool,
    /// Nothing more is wanted, and the lane can close.
    pub done: bool,
    pub spans: List<'a, Span>,
}

impl<'a> Field<'a> for Fetch<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (publisher, session, lane) = (read(input)?, read(input)?, read(input)?);
        let (page, Flags([last, done])) = (read_varint(input)?, read(input)?);
        Ok(Self { publisher, session, lane, page, last, done, spans: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.publisher, self.session, self.lane, Varint(self.page));
        put!(out; Flags([self.last, self.done]), self.spans);
    }
}
