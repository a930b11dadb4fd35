//! Lists inside packets, and their items (wire format, "Fields").

use std::marker::PhantomData;
use std::net::SocketAddr;
use std::ops::Range;

use super::field::{
    COUNT_LIMIT, Field, Flags, Malformed, Varint, put, read, read_varint, require, take,
};
use crate::base::ids::{LaneId, NodeId, SessionId, SubscriptionId};
use crate::base::interests::{Interest, PatternChange};
use crate::base::reception::Reception;
use crate::base::topic_name::{check_pattern, check_topic};

/// What a [`List`] can hold.
pub trait Item<'a>: Field<'a> {}
impl Item<'_> for CounterValue {}
impl Item<'_> for LaneId {}
impl Item<'_> for SessionId {}
impl Item<'_> for NodeId {}
impl Item<'_> for ListedNode {}
impl Item<'_> for Range<u64> {}
impl<'a> Item<'a> for Pattern<'a> {}
impl<'a> Item<'a> for ListedSubscriber<'a> {}
impl<'a> Item<'a> for ListedTopic<'a> {}

/// Items in their wire form, behind their length in bytes.
#[derive(Debug, PartialEq, Eq)]
pub struct List<'a, T> {
    bytes: &'a [u8],
    item: PhantomData<T>,
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<'_, T> {}

impl<'a, T: Item<'a>> List<'a, T> {
    pub const EMPTY: Self = Self { bytes: &[], item: PhantomData };

    /// A list of `items`, encoded into `buffer`.
    pub fn of<'i, I: Item<'i>>(
        items: impl IntoIterator<Item = I>,
        buffer: &'a mut Vec<u8>,
    ) -> Self {
        let mut writer = ListWriter::new(buffer, usize::from(u16::MAX));
        items.into_iter().all(|item| writer.push(&item));
        writer.finish()
    }

    pub(crate) fn from_encoded(bytes: &'a [u8]) -> Self {
        Self { bytes, item: PhantomData }
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || read(&mut rest).ok())
    }
}

impl<'a, T: Item<'a>> Field<'a> for List<'a, T> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let len: u16 = read(input)?;
        let bytes = take(input, len.into())?;
        let mut rest = bytes;
        while !rest.is_empty() {
            T::read(&mut rest)?;
        }
        Ok(Self::from_encoded(bytes))
    }

    fn write(&self, out: &mut Vec<u8>) {
        (self.bytes.len() as u16).write(out);
        out.extend_from_slice(self.bytes);
    }
}

/// Fills a list up to a size.
pub(crate) struct ListWriter<'a> {
    buffer: &'a mut Vec<u8>,
    room: usize,
}

impl<'a> ListWriter<'a> {
    pub fn new(buffer: &'a mut Vec<u8>, room: usize) -> Self {
        buffer.clear();
        Self { buffer, room }
    }

    /// Adds the item if it fits.
    pub fn push<'i>(&mut self, item: &impl Item<'i>) -> bool {
        let before = self.buffer.len();
        item.write(self.buffer);
        let fits = self.buffer.len() <= self.room;
        if !fits {
            self.buffer.truncate(before);
        }
        fits
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
    }

    pub fn room_left(&self) -> usize {
        self.room - self.buffer.len()
    }

    pub fn finish<T: Item<'a>>(self) -> List<'a, T> {
        List::from_encoded(self.buffer)
    }
}

/// Packet numbers.
impl Field<'_> for Range<u64> {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let first = read_varint(input)?;
        Ok(first..first + read_varint(input)?)
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; Varint(self.start), Varint(self.end - self.start));
    }
}

/// One pattern of a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern<'a> {
    pub interest: Interest,
    pub text: &'a str,
    /// In a list of changes: the pattern was removed, by the version `interest.added`.
    pub removed: bool,
}

impl From<Pattern<'_>> for PatternChange {
    fn from(Pattern { interest, text, removed }: Pattern<'_>) -> Self {
        Self { text: text.into(), interest, removed }
    }
}

impl<'a> Field<'a> for Pattern<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let subscription: SubscriptionId = read(input)?;
        let (Flags([passive, history, removed, is_later]), text) = (read(input)?, read(input)?);
        let added = if is_later { read(input)? } else { subscription.first_version() };
        require(check_pattern(text).is_ok())?;
        Ok(Self { interest: Interest { subscription, added, passive, history }, text, removed })
    }

    fn write(&self, out: &mut Vec<u8>) {
        let Interest { subscription, added, passive, history } = self.interest;
        let is_later = added != subscription.first_version();
        put!(out; subscription, Flags([passive, history, self.removed, is_later]), self.text);
        if is_later {
            added.write(out);
        }
    }
}

/// A topic as its publisher describes it to a survey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListedTopic<'a> {
    pub name: &'a str,
    pub published: u64,
    pub group: Option<SocketAddr>,
    pub subscriber_count: u32,
    /// The first few of them.
    pub subscribers: List<'a, NodeId>,
}

impl<'a> Field<'a> for ListedTopic<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        Ok(Self {
            name: read_topic(input)?,
            published: read_varint(input)?,
            group: read(input)?,
            subscriber_count: read(input)?,
            subscribers: read(input)?,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.name, Varint(self.published), self.group);
        put!(out; self.subscriber_count, self.subscribers);
    }
}

/// A node that another knows of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListedNode {
    pub id: NodeId,
    pub address: SocketAddr,
}

impl Field<'_> for ListedNode {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { id: read(input)?, address: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.id, self.address);
    }
}

/// A count whose place in its list gives its meaning. One that is too large is sent as the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterValue(pub u64);

impl Field<'_> for CounterValue {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        read_varint(input).map(Self)
    }

    fn write(&self, out: &mut Vec<u8>) {
        Varint(self.0.min(COUNT_LIMIT - 1)).write(out);
    }
}

/// A subscribing node, as its publisher describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListedSubscriber<'a> {
    pub id: NodeId,
    pub address: SocketAddr,
    pub reception: Reception,
    pub values: List<'a, CounterValue>,
}

impl<'a> Field<'a> for ListedSubscriber<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        use Reception::{Absent, Fallback, Multicast, RepairsOnly, Shm, Tcp, Unicast, Unknown};
        let (id, address, code) = (read(input)?, read(input)?, read::<u8>(input)?);
        let mut known = [Absent, Multicast, Unicast, Tcp, Shm, Fallback, RepairsOnly].into_iter();
        let reception = known.find(|known| *known as u8 == code).unwrap_or(Unknown);
        Ok(Self { id, address, reception, values: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.id, self.address, self.reception as u8, self.values);
    }
}

pub fn read_topic<'a>(input: &mut &'a [u8]) -> Result<&'a str, Malformed> {
    let name = read(input)?;
    require(check_topic(name).is_ok()).map(|()| name)
}
