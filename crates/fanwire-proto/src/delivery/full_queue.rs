//! What becomes of a message that its subscription's queue has refused (wire format, "Backlogs" and
//! "Holds").
//!
//! A lane waits for the queue if that harms nobody whom the pace does not tie to the subscription.
//! Otherwise the message goes to the subscription's backlog, and once that is full the subscription
//! asks its publisher to hold back its own topics.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::backlog::{Backlogs, WAITING_BYTES};
use super::scope::LaneScope;
use super::sink::Sink;
use super::subscriptions::Subscriptions;
use crate::base::allowance::STOPPED_AFTER;
use crate::base::ids::{NodeId, SubscriptionId};
use crate::base::policy::Pace;
use crate::base::time::Time;
use crate::wire::{HOLD_LIFETIME, HeldSubscription};

/// Two publishers that a queue refuses within this time compete for it, and take turns.
const CONTENTION_WINDOW: Duration = Duration::from_secs(1);

/// How often holds are repeated, so that a few lost packets do not end them.
const HOLD_INTERVAL: Duration = HOLD_LIFETIME.checked_div(4).unwrap();

/// What is done with a message that does not go to the backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FullQueueAction {
    /// Stop the lane until the queue has room.
    Block,
    /// Let the lane go on. The stream reports later what it has missed.
    Skip,
    /// As `Skip`, for a subscription that is not passive. Its publisher is told.
    DropAsSlow,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FullQueueDecision {
    pub tries_backlog: bool,
    /// What to do if not, or if the backlog has no memory.
    pub otherwise: FullQueueAction,
}

/// How long one publisher's lanes wait for a full queue, and what happens then.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StallPolicy {
    /// `None` waits for ever.
    pub max_stall: Option<Duration>,
    /// The limit applies only while other subscribers wait.
    pub waits_for_sole_subscriber: bool,
    /// The publisher is closing or gone, and would never hear of a drop. Its remaining messages are
    /// finite, so they go to the backlog whatever its size.
    pub is_ending: bool,
}

/// A message that a queue has refused.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal<'a> {
    pub subscription: SubscriptionId,
    pub publisher: NodeId,
    pub scope: &'a LaneScope,
    pub policy: StallPolicy,
}

/// A queue that has been found full.
#[derive(Clone, Copy, Debug)]
struct FullQueue {
    /// Since when it has not been polled, and `Sink::consumed` at that time.
    since: Time,
    consumed: u64,
    /// Since when its backlog has had no room, if it has none.
    no_room_since: Time,
    /// It has lost a message since it was last polled.
    is_dropping: bool,
    /// The publisher that it last refused, and when.
    last_refused: (NodeId, Time),
}

impl FullQueue {
    fn stalled_for(&mut self, now: Time, consumed: u64) -> Duration {
        if consumed != self.consumed {
            (self.since, self.consumed, self.is_dropping) = (now, consumed, false);
        }
        now - self.since
    }

    /// The time that counts towards `max-stall`. Call `stalled_for` first.
    fn held_for(&mut self, now: Time, has_room: bool) -> Duration {
        if !self.is_dropping && (has_room || self.no_room_since == Time::NEVER) {
            self.no_room_since = if has_room { Time::NEVER } else { now };
        }
        now - self.since.max(self.no_room_since)
    }
}

/// Whether waiting on this lane would keep the node's other subscriptions at a barrier.
fn delays_barrier(scope: &LaneScope, subscriptions: &Subscriptions) -> bool {
    scope.is_awaited && subscriptions.len() > 1
}

#[derive(Debug)]
pub(crate) struct FullQueues {
    pub backlogs: Backlogs,
    queues: BTreeMap<SubscriptionId, FullQueue>,
    /// The publishers that are asked to hold back a subscription's topics.
    holds: BTreeSet<(NodeId, SubscriptionId)>,
    /// What is to be sent in Hold packets, in order of publisher.
    unsent: BTreeMap<(NodeId, SubscriptionId), HeldSubscription>,
    holds_due: Time,
}

impl FullQueues {
    pub fn new(backlogs: Backlogs) -> Self {
        let (queues, holds, unsent) = Default::default();
        Self { backlogs, queues, holds, unsent, holds_due: Time::NEVER }
    }

    pub(super) fn decide(
        &mut self,
        now: Time,
        refusal: Refusal<'_>,
        subscriptions: &Subscriptions,
        sink: &dyn Sink,
    ) -> FullQueueDecision {
        let Refusal { subscription, publisher, scope, policy } = refusal;
        if subscriptions.options(subscription).passive {
            // What a closing node has yet to deliver is finite, and can be read after the close.
            let tries_backlog = subscriptions.is_closing;
            return FullQueueDecision { tries_backlog, otherwise: FullQueueAction::Skip };
        }
        let (is_lossless, may_wait) =
            (scope.pace == Pace::Slowest, self.may_wait(refusal, subscriptions));
        let (consumed, last_refused) = (sink.consumed(subscription), (publisher, now));
        let new = FullQueue {
            since: now,
            consumed,
            no_room_since: now,
            is_dropping: false,
            last_refused,
        };
        let queue = self.queues.entry(subscription).or_insert(new);
        let stalled_for = queue.stalled_for(now, consumed);
        let (rival, refused_at) = std::mem::replace(&mut queue.last_refused, last_refused);
        let is_contended = rival != publisher && now - refused_at < CONTENTION_WINDOW;

        let frees_others = !policy.waits_for_sole_subscriber
            || queue.is_dropping
            || scope.is_shared
            || now < scope.others_wait_until
            || scope.subscriptions().nth(1).is_some();
        let has_expired = policy.max_stall.is_some_and(|most| stalled_for >= most);
        // Where the publisher does not wait for it, a slow subscription is as good as stopped.
        let has_stopped = match is_lossless {
            true => stalled_for >= STOPPED_AFTER || has_expired,
            false => !may_wait || delays_barrier(scope, subscriptions),
        };
        let has_room = self.backlogs.has_room(subscription, has_stopped);
        let held_for = queue.held_for(now, has_room);
        let is_overdue = policy.max_stall.is_some_and(|most| held_for >= most) && frees_others;
        let waiting = self.backlogs.bytes_of(subscription, publisher);

        let (tries_backlog, otherwise) = if is_overdue || !(is_lossless || may_wait) {
            queue.is_dropping |= !has_room;
            (has_room || policy.is_ending, FullQueueAction::DropAsSlow)
        } else if may_wait {
            let takes_turn = is_contended && waiting == 0;
            (has_room || takes_turn || delays_barrier(scope, subscriptions), FullQueueAction::Block)
        } else {
            if !has_room && waiting >= WAITING_BYTES && self.holds.insert((publisher, subscription))
            {
                self.holds_due = Time::ZERO;
            }
            (true, FullQueueAction::Block)
        };
        FullQueueDecision { tries_backlog, otherwise }
    }

    /// Whether the lane can wait for the subscription and harm no other that the pace does not tie
    /// to it.
    fn may_wait(&self, refusal: Refusal<'_>, subscriptions: &Subscriptions) -> bool {
        let Refusal { subscription, scope, .. } = refusal;
        let is_unharmed = |other| {
            other == subscription
                || self.backlogs.contains(other)
                || !subscriptions.contains(other)
                || (scope.pace == Pace::Fastest && subscriptions.options(other).passive)
        };
        match scope.pace {
            Pace::Slowest => !scope.is_shared && !delays_barrier(scope, subscriptions),
            Pace::Source if delays_barrier(scope, subscriptions) => false,
            Pace::Fastest | Pace::Source => scope.subscriptions().all(is_unharmed),
        }
    }

    /// When `review_holds` is due, if no backlog shrinks before.
    #[inline]
    pub fn holds_due(&self) -> Time {
        self.holds_due
    }

    /// Releases the holds of the subscriptions that have room again, and repeats the others.
    pub fn review_holds(&mut self, now: Time, sink: &dyn Sink) {
        let is_due = now >= self.holds_due;
        self.holds.retain(|&(publisher, subscription)| {
            let Some(queue) = self.queues.get_mut(&subscription) else { return false };
            let stalled_for = queue.stalled_for(now, sink.consumed(subscription));
            let has_room = self.backlogs.has_room(subscription, stalled_for >= STOPPED_AFTER);
            let released =
                has_room || self.backlogs.bytes_of(subscription, publisher) < WAITING_BYTES / 2;
            if released || is_due {
                let stalled_for = queue.held_for(now, has_room);
                let held = HeldSubscription { subscription, released, stalled_for };
                self.unsent.insert((publisher, subscription), held);
            }
            !released
        });
        if self.holds.is_empty() {
            self.holds_due = Time::NEVER;
        } else if is_due {
            self.holds_due = now + HOLD_INTERVAL;
        }
    }

    #[inline]
    pub fn has_unsent_holds(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Takes what one publisher is to be told.
    pub fn take_unsent_holds(&mut self) -> Option<(NodeId, Vec<HeldSubscription>)> {
        let (&(publisher, _), _) = self.unsent.first_key_value()?;
        let own = self.unsent.extract_if(..=(publisher, SubscriptionId(u64::MAX)), |_, _| true);
        Some((publisher, own.map(|(_, held)| held).collect()))
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.queues.remove(&subscription);
        self.backlogs.remove(subscription);
    }
}
