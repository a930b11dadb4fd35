//! Tells members that have crashed from those that a partition may hide.
//!
//! Silence alone cannot. But members that were never alive at the same time cannot all be behind
//! a partition, and a host that refuses a member's port is in reach and no longer runs that member.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use fanwire_proto::{NodeId, Time};

/// Asks the caller to find out whether a missing member's port is closed. The probe is repeated, so
/// the caller may report the result of one probe when it is given the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CrashProbe {
    pub node: NodeId,
    pub address: SocketAddr,
    /// The member listens for TCP there too. That makes the better probe, since hosts limit the
    /// rate at which they refuse UDP.
    pub has_tcp: bool,
}

/// Where a member has been heard, and from when until when.
#[derive(Clone, Copy, Debug)]
pub(super) struct MemberLifetime {
    pub probe: CrashProbe,
    /// An address translator may refuse the port, or give it to another node, while the member
    /// lives.
    pub is_translated: bool,
    pub first: Time,
    pub last: Time,
}

/// The most of the `lost` members that can have been alive together. A member may have lived for
/// `slack` after it was last heard, unless one of `all` has since taken its place on its host.
pub(super) fn max_concurrent(
    lost: impl Iterator<Item = MemberLifetime>,
    all: impl Iterator<Item = MemberLifetime>,
    slack: Duration,
) -> u64 {
    let mut lost = lost.peekable();
    if lost.peek().is_none() {
        return 0;
    }
    let mut latest_start = BTreeMap::<IpAddr, Time>::new();
    for member in all {
        let start = latest_start.entry(member.probe.address.ip()).or_default();
        *start = member.first.max(*start);
    }
    let mut edges = Vec::new();
    for MemberLifetime { probe, first, last, .. } in lost {
        let is_replaced = latest_start.get(&probe.address.ip()).is_some_and(|start| *start > last);
        edges.extend([(first, false), (if is_replaced { last } else { last + slack }, true)]);
    }
    edges.sort_unstable();
    let alive = edges.iter().scan(0, |alive, &(_, is_end)| {
        *alive = if is_end { *alive - 1 } else { *alive + 1 };
        Some(*alive)
    });
    alive.max().unwrap_or(0)
}
