//! Whether the faults so far are a real reason for a loss or a time-out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanwire_proto::Time;

use crate::base::keys::{NodeKey, SubscriptionKey};
use crate::seconds;

/// Random loss alone can outlast a time-out that is shorter than this.
pub(super) const OUT_OF_LUCKS_REACH: Duration = seconds(2);

/// Faults are added up over the whole run, as one can follow on another.
#[derive(Debug, Default)]
pub(crate) struct FaultHistory {
    /// The weather has been dropping packets.
    pub lossy: bool,
    /// From then on, not even a pace or a passive subscription excuses a loss.
    pub strict_since: Option<Time>,
    pauses: BTreeMap<NodeKey, Duration>,
    partitions: BTreeMap<(NodeKey, NodeKey), Duration>,
    neglect: BTreeMap<SubscriptionKey, Duration>,
    ringless: BTreeSet<NodeKey>,
}

fn add<K: Ord>(sums: &mut BTreeMap<K, Duration>, key: K, length: Duration) {
    let sum = sums.entry(key).or_default();
    *sum = sum.saturating_add(length);
}

impl FaultHistory {
    pub fn none_since(now: Time) -> Self {
        Self { strict_since: Some(now), ..Self::default() }
    }

    pub fn paused(&mut self, node: NodeKey, length: Duration) {
        add(&mut self.pauses, node, length);
    }

    pub fn parted(&mut self, from: NodeKey, to: NodeKey, length: Duration) {
        add(&mut self.partitions, (from, to), length);
    }

    pub fn unpolled(&mut self, key: SubscriptionKey, length: Duration) {
        add(&mut self.neglect, key, length);
    }

    pub fn lacked_ring(&mut self, node: NodeKey) {
        self.ringless.insert(node);
    }

    /// A ring that cannot be had ends its session.
    pub fn may_have_lacked_ring(&self, one: NodeKey, other: NodeKey) -> bool {
        self.ringless.contains(&one) || self.ringless.contains(&other)
    }

    /// Whether two nodes may have failed to hear each other for `timeout`. Half of it is
    /// enough, as beacons and retries leave gaps of their own.
    pub fn may_have_parted(&self, one: NodeKey, other: NodeKey, timeout: Duration) -> bool {
        let pauses = [one, other].map(|node| self.pauses.get(&node));
        let partitions = [(one, other), (other, one)].map(|way| self.partitions.get(&way));
        let faults = pauses.into_iter().chain(partitions).flatten().copied();
        faults.fold(Duration::ZERO, Duration::saturating_add) >= timeout / 2
            || (self.lossy && timeout < OUT_OF_LUCKS_REACH)
    }

    /// Whether a queue may have been left alone for `max_stall`.
    pub fn may_have_stalled(&self, key: SubscriptionKey, max_stall: Duration) -> bool {
        self.neglect.get(&key).is_some_and(|&length| length >= max_stall / 10 * 9)
    }
}
