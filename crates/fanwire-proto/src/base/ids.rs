//! The ids that packets carry.

use std::fmt;

/// One run of one node. It is drawn at random at each start, and prints as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u64);

impl From<u64> for NodeId {
    fn from(bits: u64) -> Self {
        Self(bits)
    }
}

impl From<NodeId> for u64 {
    fn from(id: NodeId) -> Self {
        id.0
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A lane of one publisher. Ids count from 1 and are never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId(pub u32);

impl LaneId {
    pub const NONE: Self = Self(0);
}

/// A session between a publisher and a subscribing node. Later sessions have higher ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(pub u32);

impl SessionId {
    pub const NONE: Self = Self(0);

    /// A session and its control lane have the same number.
    pub fn of_control_lane(lane: LaneId) -> Self {
        Self(lane.0)
    }

    pub fn control_lane(self) -> LaneId {
        LaneId(self.0)
    }
}

/// A topic of one publisher, numbered from 0 in order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicId(pub u32);

/// Counts the changes to one node's subscriptions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

/// A subscription of one node. It has the number of the [`Version`] that added it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SubscriptionId(pub u64);

impl SubscriptionId {
    pub fn added_by(version: Version) -> Self {
        Self(version.0)
    }

    /// The first version of the node's subscriptions that has this one.
    pub fn first_version(self) -> Version {
        Version(self.0)
    }
}

/// Counts one publisher's barriers from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BarrierId(pub u64);

/// One connection, TCP or local. The transport numbers links upwards, and never uses a number
/// again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);
