//! What nodes tell each other about whether, and where, they can be reached (wire format,
//! "Migration" and "Unreachable publishers").

use std::net::SocketAddr;

use super::field::{Field, Malformed, put, read};
use crate::base::ids::NodeId;

/// The body of a Path challenge, which the Path response repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathProbe {
    /// The node that is to answer.
    pub node: NodeId,
    /// Where the challenge was sent.
    pub address: SocketAddr,
    /// A secret that went to that address alone.
    pub token: u64,
}

impl Field<'_> for PathProbe {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { node: read(input)?, address: read(input)?, token: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.node, self.address, self.token);
    }
}

/// The subscribers that a publisher sees no progress from, as one bit for each. Ids share bits, so
/// the set may seem to hold a subscriber that it does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StalledSet(pub u64);

impl StalledSet {
    /// As many as a `var` holds.
    const BITS: u64 = 62;

    fn bit(node: NodeId) -> u64 {
        1 << (u64::from(node) % Self::BITS)
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0 |= Self::bit(node);
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn may_contain(self, node: NodeId) -> bool {
        self.0 & Self::bit(node) != 0
    }
}

/// What a publisher's beacons say of its subscribers. Beacons may be all that still reaches a
/// subscriber, and would otherwise keep it waiting for ever.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unreachable {
    pub stalled: StalledSet,
    /// Grows when any subscriber may have lost its path to the publisher without knowing it: one
    /// has been given up for its silence, or the publisher has a new address.
    pub rechecks: u64,
}
