//! This node's own subscriptions, and how long each may keep a lane waiting.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::ids::{SubscriptionId, Version};
use crate::base::interests::{Interest, Interests};
use crate::base::limits::{BASE_PACKET, MAX_PATTERNS};
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::history::rx::Allowance;
use crate::wire::{ListWriter, Pattern};

/// A subscribe packet's fields, at their longest.
const SUBSCRIBE_HEADER: usize = 96;

/// How a subscription wants its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SubscriptionOptions {
    /// It takes loss where another would hold the publisher back.
    pub passive: bool,
    /// It takes messages as they arrive.
    pub arrival: bool,
    /// It waits no longer for a gap, and is passive.
    pub max_delay: Option<Duration>,
    /// It begins with up to this many retained messages of each topic.
    pub history: u64,
}

/// What to do with a message that a subscription's queue has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Wait,
    /// It asked for loss rather than delay.
    Skip,
    /// It has not been polled for too long.
    Shed,
}

#[derive(Debug)]
struct State {
    options: SubscriptionOptions,
    /// It was not passive when it was made.
    binding: bool,
    patterns: Box<[Box<str>]>,
    /// When its queue was first found full with the application at this point in it.
    full: Option<(Time, u64)>,
}

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    version: Version,
    interests: Interests,
    states: BTreeMap<SubscriptionId, State>,
    /// The patterns in their wire form; empty after a change.
    pages: Vec<Vec<u8>>,
    in_arrival_order: usize,
    binding: usize,
    /// The limits on delay, each once, in rising order.
    delays: Vec<Duration>,
    /// How many subscriptions have each of them.
    delay_uses: BTreeMap<Duration, usize>,
    /// How many have none.
    patient: usize,
    pub allowance: Allowance,
}

impl Subscriptions {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn interests(&self) -> &Interests {
        &self.interests
    }

    fn change(&mut self) -> Version {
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
        let (subscription, passive) = (SubscriptionId::added_by(self.change()), options.passive);
        for pattern in patterns {
            self.interests
                .insert(pattern, Interest { subscription, passive, history: options.history > 0 });
        }
        let patterns = patterns.iter().map(|&pattern| pattern.into()).collect();
        self.states
            .insert(subscription, State { options, binding: !passive, patterns, full: None });
        self.in_arrival_order += usize::from(options.arrival);
        self.binding += usize::from(!passive);
        match options.max_delay {
            Some(delay) => self.add_delay(delay),
            None => self.patient += 1,
        }
        Some(subscription)
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        self.change();
        self.allowance.remove(subscription);
        let Some(state) = self.states.remove(&subscription) else { return };
        state.patterns.iter().for_each(|pattern| self.interests.remove(pattern, subscription));
        self.in_arrival_order -= usize::from(state.options.arrival);
        self.binding -= usize::from(state.binding);
        match state.options.max_delay {
            Some(delay) => self.remove_delay(delay),
            None => self.patient -= 1,
        }
    }

    fn add_delay(&mut self, delay: Duration) {
        *self.delay_uses.entry(delay).or_default() += 1;
        if let Err(place) = self.delays.binary_search(&delay) {
            self.delays.insert(place, delay);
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

    /// After this long no subscription waits for a gap, so it is given up.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.delays.last().copied().filter(|_| self.patient == 0)
    }

    /// The limits that pass while another subscription still waits.
    pub fn scouted_delays(&self) -> &[Duration] {
        &self.delays[..self.delays.len() - usize::from(self.longest_wait().is_some())]
    }

    /// From now on no full queue is waited for, and no history.
    pub fn stop_waiting(&mut self) {
        for state in self.states.values_mut() {
            (state.options.passive, state.options.history) = (true, 0);
        }
    }

    pub fn options(&self, subscription: SubscriptionId) -> SubscriptionOptions {
        let gone = SubscriptionOptions { passive: true, ..SubscriptionOptions::default() };
        self.states.get(&subscription).map_or(gone, |state| state.options)
    }

    pub fn judge_full(
        &mut self,
        now: Time,
        subscription: SubscriptionId,
        max_stall: Option<Duration>,
        sink: &dyn Sink,
    ) -> Verdict {
        let Some(state) = self.states.get_mut(&subscription).filter(|state| !state.options.passive)
        else {
            return Verdict::Skip;
        };
        let consumed = sink.consumed(subscription);
        state.full.take_if(|(_, then)| *then != consumed);
        let (since, _) = *state.full.get_or_insert((now, consumed));
        if max_stall.is_some_and(|most| now - since >= most) {
            Verdict::Shed
        } else {
            Verdict::Wait
        }
    }

    /// The patterns as lists that each fit a packet on any path. There is at least one.
    pub fn pages(&mut self) -> &[Vec<u8>] {
        let mut patterns =
            self.interests.iter().map(|(text, want)| Pattern { want, text }).peekable();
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
    fn terms_hold_until_the_last_subscription_with_them_has_gone() {
        let (short, long) = (Duration::from_millis(1), Duration::from_millis(2));
        let hasty = |delay| SubscriptionOptions {
            max_delay: Some(delay),
            arrival: true,
            ..SubscriptionOptions::default()
        };
        let mut all = Subscriptions::default();
        let ids = [SubscriptionOptions::default(), hasty(short), hasty(short), hasty(long)]
            .map(|options| all.add(&["a", "a", "b.*"], options).unwrap());
        let after_each = ids.map(|id| {
            all.remove(id);
            all.remove(id);
            let flags = (all.any_binding(), all.any_arrival());
            (flags, all.shortest_delay(), all.longest_wait(), all.interests().len())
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
