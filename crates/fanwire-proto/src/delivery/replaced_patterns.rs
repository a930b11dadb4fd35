//! The patterns that a subscription has given up, and that a publisher may still go by.
//!
//! A program may add a pattern, and at once remove an older one that matches the same topics. Until
//! the publisher has heard of the change, it names those topics for the older pattern.

use std::collections::VecDeque;

use crate::base::ids::{SubscriptionId, Version};
use crate::base::interests::{Interest, Interests};
use crate::base::limits::MAX_PATTERNS;

#[derive(Debug)]
struct Removal {
    pattern: Box<str>,
    interest: Interest,
    removed_by: Version,
}

#[derive(Debug, Default)]
pub(super) struct ReplacedPatterns {
    /// Oldest first.
    removals: VecDeque<Removal>,
    /// The serial number of the oldest removal.
    first: u64,
    /// Finds removals by topic. Each entry has its removal's serial number as its `subscription`.
    index: Interests,
}

impl ReplacedPatterns {
    pub fn push(&mut self, pattern: &str, interest: Interest, removed_by: Version) {
        let subscription = SubscriptionId(self.first + self.removals.len() as u64);
        self.index.insert(pattern, Interest { subscription, ..interest });
        self.removals.push_back(Removal { pattern: pattern.into(), interest, removed_by });
        if self.removals.len() > MAX_PATTERNS {
            self.pop();
        }
    }

    /// Forgets the removals that every publisher has applied.
    pub fn forget_up_to(&mut self, applied: Version) {
        while self.removals.front().is_some_and(|oldest| oldest.removed_by <= applied) {
            self.pop();
        }
    }

    fn pop(&mut self) {
        if let Some(oldest) = self.removals.pop_front() {
            self.index.remove(&oldest.pattern, SubscriptionId(self.first));
            self.first += 1;
        }
    }

    /// `matching` has the present patterns that match a topic, in rising order. Adds each removed
    /// pattern since which its subscription has wanted the topic without a break.
    pub fn add_predecessors(&self, topic: &str, matching: &mut Vec<Interest>) {
        let mut serials: Vec<_> = self.index.matching(topic).map(|it| it.subscription.0).collect();
        serials.sort_unstable();
        for serial in serials.into_iter().rev() {
            let Removal { interest, removed_by, .. } =
                self.removals[(serial - self.first) as usize];
            let first = matching.partition_point(|it| it.subscription < interest.subscription);
            let is_successor =
                |it: &Interest| it.subscription == interest.subscription && it.added < removed_by;
            if matching.get(first).is_some_and(is_successor) {
                matching.insert(matching.partition_point(|it| *it < interest), interest);
            }
        }
    }
}
