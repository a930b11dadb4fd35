//! This node's own subscriptions and their patterns.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::merge::MergeAccounts;
use super::pattern_log::{PatternLog, PatternPages};
use super::replaced_patterns::ReplacedPatterns;
use crate::base::ids::{SubscriptionId, Version};
use crate::base::interests::{Interest, Interests, PatternChange};
use crate::base::limits::MAX_PATTERNS;

/// How a subscription wants its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SubscriptionOptions {
    /// A full queue loses messages instead of holding the publisher back.
    pub passive: bool,
    /// Messages are delivered as they arrive, even out of order.
    pub arrival: bool,
    /// The longest wait for a gap to be repaired. Setting it makes the subscription passive.
    pub max_delay: Option<Duration>,
    /// Each stream begins with up to this many retained messages.
    pub history: u64,
}

#[derive(Debug)]
struct SubscriptionState {
    options: SubscriptionOptions,
    /// The subscription was created as one that may hold the publisher back.
    binding: bool,
    patterns: BTreeMap<Box<str>, Interest>,
}

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    version: Version,
    interests: Interests,
    states: BTreeMap<SubscriptionId, SubscriptionState>,
    log: PatternLog,
    replaced: ReplacedPatterns,
    /// How many subscriptions take messages in arrival order.
    in_arrival_order: usize,
    /// How many subscriptions are not passive.
    binding: usize,
    /// The distinct values of `max_delay`, in rising order.
    delays: Vec<Duration>,
    /// How many subscriptions have each of those values.
    delay_uses: BTreeMap<Duration, usize>,
    without_max_delay: usize,
    pub(super) is_closing: bool,
    pub(super) merge_accounts: MergeAccounts,
}

impl Subscriptions {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn interests(&self) -> &Interests {
        &self.interests
    }

    /// The patterns that match a topic, in rising order. Among them are the removed patterns from
    /// which a present one has taken the topic over.
    pub fn matching(&self, topic: &str) -> Vec<Interest> {
        let mut matching: Vec<_> = self.interests.matching(topic).collect();
        matching.sort_unstable();
        self.replaced.add_predecessors(topic, &mut matching);
        matching
    }

    /// Remembers the patterns that were just removed, for the publishers that have not heard of it.
    /// Every publisher has `applied` the versions up to that.
    pub fn remember_removed(&mut self, removed: &[(&str, Interest)], applied: Version) {
        removed
            .iter()
            .for_each(|&(text, interest)| self.replaced.push(text, interest, self.version));
        self.replaced.forget_up_to(applied);
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    fn bump_version(&mut self) -> Version {
        self.version.0 += 1;
        self.version
    }

    /// `None` if the node would have too many patterns.
    pub fn add(
        &mut self,
        patterns: &[&str],
        mut options: SubscriptionOptions,
    ) -> Option<SubscriptionId> {
        if self.interests.len() + patterns.len() > MAX_PATTERNS {
            return None;
        }
        options.passive |= options.max_delay.is_some();
        let (subscription, passive) =
            (SubscriptionId::added_by(self.bump_version()), options.passive);
        let state = SubscriptionState { options, binding: !passive, patterns: BTreeMap::new() };
        self.states.insert(subscription, state);
        patterns.iter().for_each(|pattern| self.insert(subscription, pattern));
        self.in_arrival_order += usize::from(options.arrival);
        self.binding += usize::from(!passive);
        match options.max_delay {
            Some(delay) => self.add_delay(delay),
            None => self.without_max_delay += 1,
        }
        Some(subscription)
    }

    /// Returns false, having added none, if the node would have too many patterns.
    pub fn add_patterns(&mut self, subscription: SubscriptionId, patterns: &[&str]) -> bool {
        let Some(state) = self.states.get(&subscription) else { return true };
        let new: BTreeSet<_> =
            patterns.iter().filter(|&&it| !state.patterns.contains_key(it)).collect();
        let has_room = self.interests.len() + new.len() <= MAX_PATTERNS;
        if has_room && !new.is_empty() {
            self.bump_version();
            new.into_iter().for_each(|pattern| self.insert(subscription, pattern));
        }
        has_room
    }

    /// Returns those of the patterns that the subscription had.
    pub fn remove_patterns<'a>(
        &mut self,
        subscription: SubscriptionId,
        patterns: &[&'a str],
    ) -> Vec<(&'a str, Interest)> {
        let version = self.bump_version();
        let Some(state) = self.states.get_mut(&subscription) else { return Vec::new() };
        let remove = |&pattern: &&'a str| {
            let had = state.patterns.remove(pattern)?;
            self.interests.remove(pattern, subscription);
            let interest = Interest { added: version, ..had };
            self.log.push(PatternChange { text: pattern.into(), interest, removed: true });
            Some((pattern, had))
        };
        patterns.iter().filter_map(remove).collect()
    }

    /// Adds a pattern in the present version, unless the subscription has it.
    fn insert(&mut self, subscription: SubscriptionId, pattern: &str) {
        let Some(state) = self.states.get_mut(&subscription) else { return };
        let (passive, history) = (!state.binding, state.options.history > 0);
        let interest = Interest { subscription, added: self.version, passive, history };
        if let Entry::Vacant(entry) = state.patterns.entry(pattern.into()) {
            entry.insert(interest);
            self.interests.insert(pattern, interest);
            self.log.push(PatternChange { text: pattern.into(), interest, removed: false });
        }
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        let patterns = self.states.get(&subscription).map(|state| state.patterns.clone());
        self.remove_patterns(
            subscription,
            &Vec::from_iter(patterns.iter().flatten().map(|(it, _)| &**it)),
        );
        self.merge_accounts.remove(subscription);
        let Some(state) = self.states.remove(&subscription) else { return };
        self.in_arrival_order -= usize::from(state.options.arrival);
        self.binding -= usize::from(state.binding);
        match state.options.max_delay {
            Some(delay) => self.remove_delay(delay),
            None => self.without_max_delay -= 1,
        }
    }

    fn add_delay(&mut self, delay: Duration) {
        *self.delay_uses.entry(delay).or_default() += 1;
        if let Err(index) = self.delays.binary_search(&delay) {
            self.delays.insert(index, delay);
        }
    }

    fn remove_delay(&mut self, delay: Duration) {
        match self.delay_uses.remove(&delay).filter(|&uses| uses > 1) {
            Some(uses) => _ = self.delay_uses.insert(delay, uses - 1),
            None => self.delays.retain(|other| *other != delay),
        }
    }

    /// Whether any subscription is not passive.
    pub fn any_binding(&self) -> bool {
        self.binding > 0
    }

    pub fn any_arrival(&self) -> bool {
        self.in_arrival_order > 0
    }

    #[inline]
    pub fn shortest_delay(&self) -> Option<Duration> {
        self.delays.first().copied()
    }

    /// The age at which no subscription waits for a gap any more, so that the lane gives it up.
    pub fn give_up_delay(&self) -> Option<Duration> {
        self.delays.last().copied().filter(|_| self.without_max_delay == 0)
    }

    /// The values of `max_delay` that run out while another subscription still waits for the gap.
    pub fn gap_skip_delays(&self) -> &[Duration] {
        &self.delays[..self.delays.len() - usize::from(self.give_up_delay().is_some())]
    }

    /// Makes every subscription passive and cancels its history, so that a closing node waits for
    /// no queue and no replay.
    pub fn stop_waiting(&mut self) {
        self.is_closing = true;
        for state in self.states.values_mut() {
            (state.options.passive, state.options.history) = (true, 0);
        }
    }

    /// A subscription that has been removed counts as passive.
    pub fn options(&self, subscription: SubscriptionId) -> SubscriptionOptions {
        let removed = SubscriptionOptions { passive: true, ..SubscriptionOptions::default() };
        self.states.get(&subscription).map_or(removed, |state| state.options)
    }

    pub fn contains(&self, subscription: SubscriptionId) -> bool {
        self.states.contains_key(&subscription)
    }

    /// What brings a publisher that has version `base` up to date.
    pub fn pages(&mut self, base: Version) -> PatternPages {
        self.log.pages(base, self.version, &self.interests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_applies_until_the_last_subscription_with_it_is_removed() {
        let (short, long) = (Duration::from_millis(1), Duration::from_millis(2));
        let limited = |delay| SubscriptionOptions {
            max_delay: Some(delay),
            arrival: true,
            ..SubscriptionOptions::default()
        };
        let mut all = Subscriptions::default();
        let ids = [SubscriptionOptions::default(), limited(short), limited(short), limited(long)]
            .map(|options| all.add(&["a", "a", "b.*"], options).unwrap());
        let after_each = ids.map(|id| {
            all.remove(id);
            all.remove(id);
            let flags = (all.any_binding(), all.any_arrival());
            (flags, all.shortest_delay(), all.give_up_delay(), all.interests().len())
        });
        let expected = [
            ((false, true), Some(short), Some(long), 6),
            ((false, true), Some(short), Some(long), 4),
            ((false, true), Some(long), Some(long), 2),
            ((false, false), None, None, 0),
        ];
        assert_eq!(after_each, expected);
    }
}
