//! This node's own subscriptions, and how long each may keep a lane waiting.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::ids::{SubscriptionId, Version};
use crate::interests::{Interests, Want};
use crate::io::Sink;
use crate::limits::MAX_PATTERNS;
use crate::time::Time;
use crate::wire::{ListWriter, Pattern};

/// A subscribe packet's fields, at their longest.
const SUBSCRIBE_HEADER: usize = 96;

/// What to do with a message that a subscription's queue has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Wait,
    /// It asked for loss rather than delay.
    Skip,
    /// It has not been polled for too long.
    Shed,
}

#[derive(Debug)]
struct State {
    passive: bool,
    /// When its queue was first found full with the application at this point in it.
    full: Option<(Time, u64)>,
}

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    version: Version,
    interests: Interests,
    states: BTreeMap<SubscriptionId, State>,
    /// The patterns in their wire form; empty after a change.
    pages: Vec<Vec<u8>>,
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
    pub fn add(&mut self, patterns: &[&str], passive: bool) -> Option<SubscriptionId> {
        if self.interests.len() + patterns.len() > MAX_PATTERNS {
            return None;
        }
        let subscription = self.change();
        for pattern in patterns {
            self.interests.insert(pattern, Want { subscription, passive });
        }
        self.states.insert(subscription, State { passive, full: None });
        Some(subscription)
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        self.change();
        self.states.remove(&subscription);
        self.interests.remove(subscription);
    }

    /// From now on no full queue is waited for.
    pub fn stop_waiting(&mut self) {
        self.states.values_mut().for_each(|state| state.passive = true);
    }

    pub fn is_passive(&self, subscription: SubscriptionId) -> bool {
        self.states.get(&subscription).is_none_or(|state| state.passive)
    }

    pub fn judge_full(
        &mut self,
        now: Time,
        subscription: SubscriptionId,
        max_stall: Option<Duration>,
        sink: &dyn Sink,
    ) -> Verdict {
        let Some(state) = self.states.get_mut(&subscription).filter(|state| !state.passive) else {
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

    /// The patterns as lists that each fit a packet. There is at least one.
    pub fn pages(&mut self, datagram: usize) -> &[Vec<u8>] {
        let mut patterns =
            self.interests.iter().map(|(text, want)| Pattern { want, text }).peekable();
        if self.pages.is_empty() {
            while self.pages.is_empty() || patterns.peek().is_some() {
                let mut page = Vec::new();
                let mut list = ListWriter::new(&mut page, datagram - SUBSCRIBE_HEADER);
                while patterns.next_if(|pattern| list.push(pattern)).is_some() {}
                self.pages.push(page);
            }
        }
        &self.pages
    }
}
