//! The subscriptions that have asked this node to hold back their topics (wire format, "Holds").
//!
//! A subscription with a full queue usually holds its topics back by not reading its lane. On a
//! shared lane that would hold back other topics too, so it reads on, and asks for a hold instead.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::ids::{NodeId, SubscriptionId};
use crate::base::policy::Pace;
use crate::base::time::Time;
use crate::routing::{TopicSubscriber, Topics};
use crate::wire::{HOLD_LIFETIME, HeldSubscription};

#[derive(Clone, Copy, Debug)]
struct HoldState {
    renewed_at: Time,
    stalled_for: Duration,
}

#[derive(Debug)]
pub(super) struct Holds {
    by_subscription: BTreeMap<(NodeId, SubscriptionId), HoldState>,
    /// When the holds must next be applied to the topics.
    due: Time,
}

impl Holds {
    pub fn new() -> Self {
        Self { by_subscription: BTreeMap::new(), due: Time::NEVER }
    }

    #[inline]
    pub fn due(&self) -> Time {
        self.due
    }

    /// Returns for how much longer the subscription has held its topics than it had.
    pub fn on_hold(&mut self, now: Time, node: NodeId, held: HeldSubscription) -> Duration {
        let HeldSubscription { subscription, released, stalled_for } = held;
        let (key, state) = ((node, subscription), HoldState { renewed_at: now, stalled_for });
        self.due = now;
        let before = match released {
            true => self.by_subscription.remove(&key),
            false => self.by_subscription.insert(key, state),
        };
        before.map_or(Duration::ZERO, |before| now - before.renewed_at)
    }

    /// The subscriber sets have changed.
    pub fn invalidate(&mut self) {
        if self.due != Time::NEVER {
            self.due = Time::ZERO;
        }
    }

    /// Marks the topics that are held. A subscription that has not been polled for a topic's
    /// `max-stall` no longer holds that topic.
    pub fn apply(&mut self, now: Time, topics: &mut Topics) {
        self.by_subscription.retain(|_, hold| now - hold.renewed_at < HOLD_LIFETIME);
        let oldest = self.by_subscription.values().map(|hold| hold.renewed_at).min();
        self.due = oldest.map_or(Time::NEVER, |renewed_at| renewed_at + HOLD_LIFETIME);
        for set in topics.sets.iter_mut() {
            let policy = topics.policies.get(set.policy);
            let holds = |subscriber: &TopicSubscriber| {
                let hold = self.by_subscription.get(&(subscriber.node, subscriber.subscription));
                hold.is_some_and(|hold| policy.max_stall.is_none_or(|most| hold.stalled_for < most))
            };
            set.is_held = policy.flow.pace == Pace::Slowest
                && set.subscribers.iter().any(|subscriber| subscriber.binding && holds(subscriber));
        }
    }
}
