//! The memory for live messages that wait behind a history, and whose it is.

use std::collections::BTreeMap;

use crate::base::ids::SubscriptionId;

#[derive(Debug, Default)]
struct Account {
    /// Its streams that are catching up.
    streams: usize,
    bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Allowance {
    accounts: BTreeMap<SubscriptionId, Account>,
    total: usize,
}

impl Allowance {
    /// Whether any of its streams, from any publisher, is.
    pub fn is_catching_up(&self, subscription: SubscriptionId) -> bool {
        self.accounts.contains_key(&subscription)
    }

    /// A subscription may hold as much as is still free, so one that nobody polls leaves half.
    pub fn has_room(&self, subscription: SubscriptionId, budget: usize) -> bool {
        let own = self.accounts.get(&subscription).map_or(0, |account| account.bytes);
        own + self.total < budget
    }

    pub(crate) fn open(&mut self, subscription: SubscriptionId) {
        self.accounts.entry(subscription).or_default().streams += 1;
    }

    pub(crate) fn charge(&mut self, subscription: SubscriptionId, bytes: usize) {
        if let Some(account) = self.accounts.get_mut(&subscription) {
            (account.bytes, self.total) = (account.bytes + bytes, self.total + bytes);
        }
    }

    pub(crate) fn refund(&mut self, subscription: SubscriptionId, bytes: usize) {
        if let Some(account) = self.accounts.get_mut(&subscription) {
            (account.bytes, self.total) = (account.bytes - bytes, self.total - bytes);
        }
    }

    pub(crate) fn close(&mut self, subscription: SubscriptionId) {
        let Some(account) = self.accounts.get_mut(&subscription) else { return };
        account.streams -= 1;
        if account.streams == 0 {
            self.remove(subscription);
        }
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        self.total -= self.accounts.remove(&subscription).map_or(0, |account| account.bytes);
    }
}
