//! What a subscription's full queue has no room for, when its lanes must not wait (wire format,
//! "Backlogs").
//!
//! A backlog is an extension of the queue: what enters it counts as delivered, and reaches the
//! application in the same order. `full_queue` decides when a message goes here.

mod fifo;
mod subscription;

use std::collections::BTreeMap;

use self::subscription::SubscriptionBacklog;
use super::sink::{Delivery, Sink, StreamName};
use crate::base::allowance::Allowance;
use crate::base::budget::Budget;
use crate::base::config::Config;
use crate::base::ids::{NodeId, SubscriptionId};

/// Once a subscription has a backlog, each publisher may have this much waiting for its turn.
pub(super) const WAITING_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct Backlogs {
    /// Only the subscriptions that have a backlog.
    by_subscription: BTreeMap<SubscriptionId, SubscriptionBacklog>,
    bytes: usize,
    /// The setting `backlog`.
    limit: usize,
    /// Goes beyond `limit`, for messages that were under way and for a publisher's last ones.
    budget: Budget,
    /// While this is set, whatever a queue refuses is taken, as far as the budget allows.
    pub(super) takes_all: bool,
}

impl Backlogs {
    pub fn new(config: &Config, budget: &Budget) -> Self {
        let (limit, budget) = (config.total_backlog(), budget.share(config.memory / 2));
        Self { by_subscription: BTreeMap::new(), bytes: 0, limit, budget, takes_all: false }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_subscription.is_empty()
    }

    #[inline]
    pub fn contains(&self, subscription: SubscriptionId) -> bool {
        self.by_subscription.contains_key(&subscription)
    }

    pub(super) fn bytes_of(&self, subscription: SubscriptionId, publisher: NodeId) -> usize {
        self.by_subscription.get(&subscription).map_or(0, |backlog| backlog.bytes_of(publisher))
    }

    /// Whether the subscription may run further behind without holding anybody back. One that
    /// `has_stopped` gets its whole allowance again.
    pub(super) fn has_room(&mut self, subscription: SubscriptionId, has_stopped: bool) -> bool {
        let share = Allowance::share_of(self.limit);
        let has_own_room = match self.by_subscription.get_mut(&subscription) {
            Some(backlog) => {
                backlog.allowance = if has_stopped { share } else { backlog.allowance };
                backlog.bytes() < backlog.allowance.bytes()
            }
            None => has_stopped,
        };
        has_own_room && self.bytes < self.limit
    }

    /// Puts an event in its subscription's queue, or behind the backlog that is there.
    #[inline]
    pub(super) fn offer(
        &mut self,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
        sink: &mut dyn Sink,
    ) -> bool {
        if self.is_empty() && !self.takes_all {
            return sink.offer(stream, delivery);
        }
        self.offer_behind_backlog(stream, delivery, sink)
    }

    #[inline(never)]
    fn offer_behind_backlog(
        &mut self,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
        sink: &mut dyn Sink,
    ) -> bool {
        let StreamName { subscription, source, .. } = stream;
        let has_backlog = self.contains(subscription);
        if !has_backlog && sink.offer(stream, delivery) {
            return true;
        }
        if !(self.takes_all || (has_backlog && self.bytes_of(subscription, source) < WAITING_BYTES))
        {
            return false;
        }
        let backlog = self.by_subscription.entry(subscription).or_default();
        let (before, is_taken) = (backlog.bytes(), backlog.push(stream, delivery, &self.budget));
        self.bytes += backlog.bytes() - before;
        if backlog.is_empty() {
            self.by_subscription.remove(&subscription);
        }
        is_taken
    }

    /// Fills the queues from their backlogs, and returns whether any took something.
    pub fn drain(&mut self, sink: &mut dyn Sink) -> bool {
        let total = self.bytes;
        self.by_subscription.retain(|&subscription, backlog| {
            let before = backlog.bytes();
            backlog.drain(subscription, sink);
            self.bytes -= before - backlog.bytes();
            !backlog.is_empty()
        });
        self.bytes < total
    }

    pub(super) fn remove(&mut self, subscription: SubscriptionId) {
        self.bytes -= self.by_subscription.remove(&subscription).map_or(0, |it| it.bytes());
    }
}
