//! Whom a data lane serves on this node, and on what terms.

use std::time::Duration;

use crate::base::ids::{BarrierId, SubscriptionId, Version};
use crate::base::policy::Pace;
use crate::base::time::Time;
use crate::wire::Heartbeat;

/// How long a heartbeat's word that other subscribers wait is believed.
const OTHERS_WAIT_FOR: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(crate) struct LaneScope {
    /// In rising order. Other subscriptions get the same topics from other lanes.
    subscriptions: Vec<SubscriptionId>,
    pub order_group: u8,
    /// The last barrier that is complete in the order group.
    pub completed: BarrierId,
    /// The patterns up to this version get the lane's new topics.
    pub in_force: Version,
    /// `Source` if the publisher does not wait for this node on this lane.
    pub pace: Pace,
    /// The publisher has said that no subscription may hold the whole lane back.
    pub(super) is_shared: bool,
    /// The control lane waits for this lane to reach a barrier, and other lanes may wait for that.
    pub is_awaited: bool,
    pub(super) others_wait_until: Time,
}

impl LaneScope {
    pub fn new(pace: Pace, is_shared: bool, order_group: u8, completed: BarrierId) -> Self {
        Self {
            subscriptions: Vec::new(),
            order_group,
            completed,
            in_force: Version::default(),
            pace,
            is_shared,
            is_awaited: false,
            others_wait_until: Time::ZERO,
        }
    }

    #[inline]
    pub fn serves(&self, subscription: SubscriptionId) -> bool {
        match self.subscriptions[..] {
            [only] => only == subscription,
            ref all => all.binary_search(&subscription).is_ok(),
        }
    }

    /// The subscription, if the lane serves exactly one, and that wants all of it.
    #[inline]
    pub fn sole_subscription(&self) -> Option<SubscriptionId> {
        if let ([only], false) = (&self.subscriptions[..], self.is_shared) {
            Some(*only)
        } else {
            None
        }
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = SubscriptionId> {
        self.subscriptions.iter().copied()
    }

    pub fn add(&mut self, subscription: SubscriptionId) {
        if let Err(index) = self.subscriptions.binary_search(&subscription) {
            self.subscriptions.insert(index, subscription);
        }
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        if let Ok(index) = self.subscriptions.binary_search(&subscription) {
            self.subscriptions.remove(index);
        }
    }

    pub fn on_heartbeat(&mut self, now: Time, heartbeat: &Heartbeat) {
        self.is_shared = heartbeat.shared;
        self.others_wait_until =
            if heartbeat.others_wait { now + OTHERS_WAIT_FOR } else { Time::ZERO };
    }
}
