//! Goes through the topics that a subscriber's change of patterns affects, a slice for each barrier
//! (wire format, "Barriers"). So a join to a million topics never keeps the node from its other
//! subscribers for long, and one more pattern costs only its own topics.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::base::ids::{SubscriptionId, TopicId};
use crate::base::interests::PatternChange;
use crate::base::topic_name::matches;
use crate::routing::Topics;

/// More patterns than this are not looked up one by one, which bounds the queue.
const MAX_QUEUED_PATTERNS: usize = 1024;

/// Patterns may overlap. Once their searches have cost this many passes over all topics, one pass
/// replaces those that are left, which bounds a scan however many changes it has.
const MAX_PASSES_BY_PATTERN: usize = 2;

#[derive(Debug)]
enum Search {
    /// Every topic from this index on.
    All(usize),
    /// The topics that match a pattern, after the last name that was looked at.
    Matching(Box<str>, Option<Arc<str>>),
}

#[derive(Debug, Default)]
pub(super) struct TopicScan {
    searches: VecDeque<Search>,
    /// The subscriptions whose patterns have changed. Each slice must stop their lanes.
    changed: BTreeSet<SubscriptionId>,
    /// Any subscription may have changed.
    is_for_all: bool,
    /// How many topics have been looked at since the last pass over all of them.
    cost: usize,
}

impl TopicScan {
    /// The scan with which a session begins and ends.
    pub fn everything() -> Self {
        Self { searches: [Search::All(0)].into(), is_for_all: true, ..Self::default() }
    }

    pub fn is_done(&self) -> bool {
        self.searches.is_empty()
    }

    pub fn affects(&self, subscription: SubscriptionId) -> bool {
        self.is_for_all || self.changed.contains(&subscription)
    }

    /// Has the next slice stop a subscription's lanes, though its patterns are as they were.
    pub fn include(&mut self, subscription: SubscriptionId) {
        self.changed.insert(subscription);
    }

    pub fn add(&mut self, changes: Vec<PatternChange>) {
        if self.searches.len().max(self.changed.len()) + changes.len() > MAX_QUEUED_PATTERNS {
            // A pass over all topics is finished first, or frequent changes would starve the last.
            let under_way = self.searches.pop_front().filter(|it| matches!(it, Search::All(1..)));
            *self = Self::everything();
            return under_way.into_iter().for_each(|search| self.searches.push_front(search));
        }
        for PatternChange { text, interest, .. } in changes {
            self.include(interest.subscription);
            let is_repeat =
                |search: &_| matches!(search, Search::Matching(last, None) if *last == text);
            if !self.searches.back().is_some_and(is_repeat) {
                self.searches.push_back(Search::Matching(text, None));
            }
        }
    }

    /// The next topics in rising order, found by looking at no more than `limit`.
    pub fn next_slice(&mut self, topics: &Topics, limit: usize) -> Vec<TopicId> {
        let (mut found, mut left) = (Vec::new(), limit);
        while left > 0
            && let Some(search) = self.searches.front_mut()
        {
            let (looked_at, is_done) = search.advance(topics, left, &mut found);
            left -= looked_at;
            self.cost = if matches!(search, Search::All(_)) { 0 } else { self.cost + looked_at };
            if is_done {
                self.searches.pop_front();
                if self.searches.len() > 1 && self.cost > MAX_PASSES_BY_PATTERN * topics.len() {
                    self.searches = [Search::All(0)].into();
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The barrier for the last slice has been written.
    pub fn on_slice_written(&mut self) {
        if self.is_done() {
            *self = Self::default();
        }
    }
}

impl Search {
    /// Returns how many topics it has looked at, and whether those were the last.
    fn advance(
        &mut self,
        topics: &Topics,
        limit: usize,
        found: &mut Vec<TopicId>,
    ) -> (usize, bool) {
        match self {
            Self::All(next) => {
                let count = limit.min(topics.len() - *next);
                found.extend((*next..*next + count).map(|index| TopicId(index as u32)));
                *next += count;
                (count, *next == topics.len())
            }
            Self::Matching(pattern, last) => {
                let (mut named, mut count) =
                    (topics.candidates(pattern, last.as_deref()).peekable(), 0);
                for (name, &id) in named.by_ref().take(limit) {
                    found.extend(matches(pattern, name).then_some(id));
                    (*last, count) = (Some(name.clone()), count + 1);
                }
                (count.max(1), named.peek().is_none())
            }
        }
    }
}
