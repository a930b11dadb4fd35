//! Tells members that have crashed from those that a partition may hide.
//!
//! Silence alone cannot. But members that were never alive at the same time cannot all be behind
//! a partition, and a host that refuses a member's port is in reach and no longer runs it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use fanwire_proto::NodeId;
use fanwire_proto::{Backoff, Time};

const FIRST_PROBE: Duration = Duration::from_millis(50);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Asks the caller to find out whether a missing member's port is closed. It is asked again and
/// again, so the caller may give the result of one probe when it is given the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CrashProbe {
    pub node: NodeId,
    pub address: SocketAddr,
    /// The member listens for TCP there too. Hosts do not limit the rate at which they refuse that.
    pub has_tcp: bool,
}

/// Where and for how long a member has been known to be alive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lifetime {
    pub probe: CrashProbe,
    /// A translator may refuse the port, or give it to another node, while the member lives.
    pub is_translated: bool,
    pub first: Time,
    pub last: Time,
}

/// The most of the `lost` members that can have been alive together. One may have lived for
/// `slack` after it was last heard, unless one of `all` has since taken its place on its host.
pub(crate) fn most_at_once(
    lost: impl Iterator<Item = Lifetime>,
    all: impl Iterator<Item = Lifetime>,
    slack: Duration,
) -> u64 {
    let mut lost = lost.peekable();
    if lost.peek().is_none() {
        return 0;
    }
    let mut newest = BTreeMap::<IpAddr, Time>::new();
    for member in all {
        let first = newest.entry(member.probe.address.ip()).or_default();
        *first = member.first.max(*first);
    }
    let mut edges = Vec::new();
    for Lifetime { probe, first, last, .. } in lost {
        let is_replaced = newest.get(&probe.address.ip()).is_some_and(|newest| *newest > last);
        edges.extend([(first, false), (if is_replaced { last } else { last + slack }, true)]);
    }
    edges.sort_unstable();
    let alive = edges.iter().scan(0, |alive, &(_, ends)| {
        *alive = if ends { *alive - 1 } else { *alive + 1 };
        Some(*alive)
    });
    alive.max().unwrap_or(0)
}

#[derive(Debug)]
pub(crate) struct ProbeTimer(Backoff);

impl ProbeTimer {
    pub fn new() -> Self {
        Self(Backoff::starting_now(FIRST_PROBE))
    }

    pub fn fire(&mut self, now: Time) -> bool {
        self.0.fire(now, PROBE_INTERVAL)
    }
}
