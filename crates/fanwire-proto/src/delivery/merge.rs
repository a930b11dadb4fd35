//! Joins a replay of retained messages to the live messages that follow it.
//!
//! A live lane never waits for a replay. While a stream awaits retained messages, its live
//! messages are buffered here, and are delivered behind the retained ones. `history::rx` decides
//! what a stream awaits, and fetches it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::messages::Spilled;
use crate::base::ids::{LaneId, SubscriptionId};
use crate::base::ranges::RangeSet;

/// The state of a stream that has yet to catch up with the live messages.
#[derive(Debug)]
pub(super) struct ReplayMerge {
    /// The lane on which the awaited messages are to come.
    pub lane: LaneId,
    /// The sequence numbers of the retained messages that are still to come.
    pub awaited: RangeSet,
    /// The live messages that wait behind them, in order.
    pub live: VecDeque<Spilled>,
    /// Awaited messages below this have been given up. They are loss even if nothing follows them.
    given_up: u64,
}

impl ReplayMerge {
    pub fn new() -> Self {
        let (awaited, live) = Default::default();
        Self { lane: LaneId::NONE, awaited, live, given_up: 0 }
    }

    /// One past the last message that is awaited or buffered.
    pub fn end(&self) -> u64 {
        self.awaited.end().max(self.live.back().map_or(0, |live| live.messages().seqs().end))
    }

    pub fn is_awaiting(&self) -> bool {
        self.awaited.len() > 0
    }

    fn first_awaited(&self) -> u64 {
        self.awaited.first().map_or(u64::MAX, |seqs| seqs.start)
    }

    /// The oldest live messages, if no awaited message comes before them.
    pub fn ready(&self) -> Option<&Spilled> {
        self.live.front().filter(|live| live.messages().seqs().start <= self.first_awaited())
    }

    /// How far the stream may report loss, when the live lanes have passed everything below `seq`.
    pub fn loss_limit(&self, seq: u64) -> u64 {
        seq.max(self.given_up).min(self.first_awaited())
    }

    /// Whether the last of these messages is awaited.
    pub fn expects(&self, seqs: &Range<u64>) -> bool {
        self.awaited.covers(seqs.end - 1..seqs.end)
    }

    /// Stops awaiting the messages below `end`, and returns whether any was awaited.
    pub fn give_up(&mut self, end: u64) -> bool {
        let was_awaiting = self.first_awaited() < end;
        if was_awaiting {
            self.given_up = self.given_up.max(self.awaited.end().min(end));
        }
        self.awaited.remove_below(end);
        was_awaiting
    }
}

#[derive(Debug, Default)]
struct MergeAccount {
    merges: usize,
    bytes: usize,
}

/// The memory that each subscription's merges hold, over all topics and publishers.
#[derive(Debug, Default)]
pub(super) struct MergeAccounts {
    accounts: BTreeMap<SubscriptionId, MergeAccount>,
    total: usize,
}

impl MergeAccounts {
    /// Whether any stream of the subscription is merging.
    pub fn is_merging(&self, subscription: SubscriptionId) -> bool {
        self.accounts.contains_key(&subscription)
    }

    /// A subscription may hold as much of `budget` as is still free. So a subscription that nobody
    /// polls leaves half for the others.
    pub fn has_room(&self, subscription: SubscriptionId, budget: usize) -> bool {
        let own = self.accounts.get(&subscription).map_or(0, |account| account.bytes);
        own + self.total < budget
    }

    pub fn on_merge_started(&mut self, subscription: SubscriptionId) {
        self.accounts.entry(subscription).or_default().merges += 1;
    }

    pub fn on_merge_finished(&mut self, subscription: SubscriptionId) {
        let Some(account) = self.accounts.get_mut(&subscription) else { return };
        account.merges -= 1;
        if account.merges == 0 {
            self.remove(subscription);
        }
    }

    pub fn charge(&mut self, subscription: SubscriptionId, bytes: usize) {
        if let Some(account) = self.accounts.get_mut(&subscription) {
            (account.bytes, self.total) = (account.bytes + bytes, self.total + bytes);
        }
    }

    pub fn refund(&mut self, subscription: SubscriptionId, bytes: usize) {
        if let Some(account) = self.accounts.get_mut(&subscription) {
            (account.bytes, self.total) = (account.bytes - bytes, self.total - bytes);
        }
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        self.total -= self.accounts.remove(&subscription).map_or(0, |account| account.bytes);
    }
}
