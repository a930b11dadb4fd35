//! The packets and items by which nodes learn of views and regions (wire format, "Views").

use std::net::SocketAddr;

use super::field::{Field, Flags, Malformed, put, read, require};
use super::list::{Item, List, read_topic};
use crate::base::ids::{LaneId, NodeId};

/// The most topics in one inquiry, which bounds the work of answering it.
pub const MAX_INQUIRED: usize = 64;

/// Asks a node for its roles in each of these topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inquiry<'a> {
    pub serial: u64,
    pub topics: List<'a, TopicName<'a>>,
}

/// Has one byte for each name, so it is never longer than its inquiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer<'a> {
    pub serial: u64,
    pub roles: List<'a, Roles>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicName<'a>(pub &'a str);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    pub publishes: bool,
    pub subscribes: bool,
}

/// Some of the members of a data lane. A lane with many takes several items in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListedLane<'a> {
    pub lane: LaneId,
    pub ring: bool,
    pub group: Option<SocketAddr>,
    pub members: List<'a, NodeId>,
}

impl<'a> Item<'a> for TopicName<'a> {}
impl Item<'_> for Roles {}
impl<'a> Item<'a> for ListedLane<'a> {}

impl<'a> Field<'a> for Inquiry<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let inquiry = Self { serial: read(input)?, topics: read(input)? };
        require(inquiry.topics.iter().count() <= MAX_INQUIRED).map(|()| inquiry)
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.serial, self.topics);
    }
}

impl<'a> Field<'a> for Answer<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        Ok(Self { serial: read(input)?, roles: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.serial, self.roles);
    }
}

impl<'a> Field<'a> for TopicName<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        read_topic(input).map(Self)
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
    }
}

impl Field<'_> for Roles {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        read(input).map(|Flags([publishes, subscribes])| Self { publishes, subscribes })
    }

    fn write(&self, out: &mut Vec<u8>) {
        Flags([self.publishes, self.subscribes]).write(out);
    }
}

impl<'a> Field<'a> for ListedLane<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (lane, Flags([ring])) = (read(input)?, read(input)?);
        Ok(Self { lane, ring, group: read(input)?, members: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.lane, Flags([self.ring]), self.group, self.members);
    }
}
