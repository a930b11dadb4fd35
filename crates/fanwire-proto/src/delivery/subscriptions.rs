//! This node's own subscriptions, and how long each may keep a lane waiting.

use std::collections::BTreeMap;
use std::time::Duration;

use super::merge::MergeAccounts;
use super::sink::Sink;
use crate::base::ids::{SubscriptionId, Version};
use crate::base::interests::{Interest, Interests};
use crate::base::limits::{BASE_PACKET, MAX_PATTERNS};
use crate::base::time::Time;
use crate::wire::{ListWriter, Pattern};

/// The most bytes that a Subscribe packet needs beside its patterns.
const SUBSCRIBE_HEADER: usize = 96;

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

/// What to do with a message that a subscription's queue has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FullQueueAction {
    /// Stop the lane until the queue has room.
    Block,
    /// Let the lane go on. The stream reports later what it has missed.
    Skip,
    /// As `Skip`, for a subscription that is not passive but has not been polled for `max-stall`.
    DropAsSlow,
}

#[derive(Debug)]
struct SubscriptionState {
    options: SubscriptionOptions,
    /// The subscription was created as one that may hold the publisher back.
    binding: bool,
    patterns: Box<[Box<str>]>,
    /// Since when the queue has been full without being polled, and `Sink::consumed` at that time.
    full_since: Option<(Time, u64)>,
}

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    version: Version,
    interests: Interests,
    states: BTreeMap<SubscriptionId, SubscriptionState>,
    /// The patterns in their wire form; empty after a change.
    pages: Vec<Vec<u8>>,
    /// How many subscriptions take messages in arrival order.
    in_arrival_order: usize,
    /// How many subscriptions are not passive.
    binding: usize,
    /// The distinct values of `max_delay`, in rising order.
    delays: Vec<Duration>,
    /// How many subscriptions have each of those values.
    delay_uses: BTreeMap<Duration, usize>,
    without_max_delay: usize,
    pub(super) merge_accounts: MergeAccounts,
}

impl Subscriptions {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn interests(&self) -> &Interests {
        &self.interests
    }

    fn bump_version(&mut self) -> Version {
        self.pages.clear();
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
        for pattern in patterns {
            self.interests
                .insert(pattern, Interest { subscription, passive, history: options.history > 0 });
        }
        let patterns = patterns.iter().map(|&pattern| pattern.into()).collect();
        self.states.insert(
            subscription,
            SubscriptionState { options, binding: !passive, patterns, full_since: None },
        );
        self.in_arrival_order += usize::from(options.arrival);
        self.binding += usize::from(!passive);
        match options.max_delay {
            Some(delay) => self.add_delay(delay),
            None => self.without_max_delay += 1,
        }
        Some(subscription)
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        self.bump_version();
        self.merge_accounts.remove(subscription);
        let Some(state) = self.states.remove(&subscription) else { return };
        state.patterns.iter().for_each(|pattern| self.interests.remove(pattern, subscription));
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
        for state in self.states.values_mut() {
            (state.options.passive, state.options.history) = (true, 0);
        }
    }

    /// A subscription that has been removed counts as passive.
    pub fn options(&self, subscription: SubscriptionId) -> SubscriptionOptions {
        let removed = SubscriptionOptions { passive: true, ..SubscriptionOptions::default() };
        self.states.get(&subscription).map_or(removed, |state| state.options)
    }

    /// Decides what becomes of a message that the subscription's queue has just refused.
    pub(super) fn on_full_queue(
        &mut self,
        now: Time,
        subscription: SubscriptionId,
        max_stall: Option<Duration>,
        sink: &dyn Sink,
    ) -> FullQueueAction {
        let Some(state) = self.states.get_mut(&subscription).filter(|state| !state.options.passive)
        else {
            return FullQueueAction::Skip;
        };
        let consumed = sink.consumed(subscription);
        state.full_since.take_if(|(_, then)| *then != consumed);
        let (since, _) = *state.full_since.get_or_insert((now, consumed));
        if max_stall.is_some_and(|limit| now - since >= limit) {
            FullQueueAction::DropAsSlow
        } else {
            FullQueueAction::Block
        }
    }

    /// The encoded patterns, in pages that each fit a packet on any path. There is always a page.
    pub fn pages(&mut self) -> &[Vec<u8>] {
        let mut patterns =
            self.interests.iter().map(|(text, interest)| Pattern { interest, text }).peekable();
        if self.pages.is_empty() {
            while self.pages.is_empty() || patterns.peek().is_some() {
                let mut page = Vec::new();
                let mut list = ListWriter::new(&mut page, BASE_PACKET - SUBSCRIBE_HEADER);
                while patterns.next_if(|pattern| list.push(pattern)).is_some() {}
                self.pages.push(page);
            }
        }
        &self.pages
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
            ((false, true), Some(short), Some(long), 9),
            ((false, true), Some(short), Some(long), 6),
            ((false, true), Some(long), Some(long), 3),
            ((false, false), None, None, 0),
        ];
        assert_eq!(after_each, expected);
    }
}
