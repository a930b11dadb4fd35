//! The desired state of the node's record: what the node publishes and subscribes to.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fanwire_proto::SubscriptionId;

use crate::record::Role;

/// Whether each name has been added or removed. A name that comes and goes leaves no entry, so
/// these are bounded by the node's limits on topics and patterns.
pub(crate) type DesiredChanges = BTreeMap<(Role, Arc<str>), bool>;

/// Turns the reactor's calls into changes, each in a time that does not depend on the rest.
#[derive(Debug, Default)]
pub(crate) struct ChangeTracker {
    subscriptions: BTreeMap<SubscriptionId, BTreeSet<Arc<str>>>,
    /// How many subscriptions have each pattern.
    uses: BTreeMap<Arc<str>, usize>,
    /// What the lease keeper has not yet taken.
    pending: DesiredChanges,
}

impl ChangeTracker {
    pub fn publish(&mut self, topic: &str) {
        self.pending.insert((Role::Publishes, topic.into()), true);
    }

    pub fn add_patterns(&mut self, subscription: SubscriptionId, patterns: &[&str]) {
        for pattern in patterns.iter().map(|&pattern| Arc::<str>::from(pattern)) {
            if self.subscriptions.entry(subscription).or_default().insert(pattern.clone()) {
                let uses = self.uses.entry(pattern.clone()).or_default();
                *uses += 1;
                if *uses == 1 {
                    self.record(pattern, true);
                }
            }
        }
    }

    pub fn remove_patterns(&mut self, subscription: SubscriptionId, patterns: &[&str]) {
        for &pattern in patterns {
            let held = self.subscriptions.get_mut(&subscription).and_then(|all| all.take(pattern));
            held.into_iter().for_each(|pattern| self.release(pattern));
        }
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        let held = self.subscriptions.remove(&subscription);
        held.into_iter().flatten().for_each(|pattern| self.release(pattern));
    }

    pub fn take(&mut self) -> DesiredChanges {
        std::mem::take(&mut self.pending)
    }

    fn release(&mut self, pattern: Arc<str>) {
        match self.uses.get_mut(&pattern) {
            Some(uses) if *uses > 1 => *uses -= 1,
            _ => {
                self.uses.remove(&pattern);
                self.record(pattern, false);
            }
        }
    }

    /// A pattern is added and removed by turns, so a change cancels the one that is pending.
    fn record(&mut self, pattern: Arc<str>, is_added: bool) {
        match self.pending.entry((Role::Subscribes, pattern)) {
            Entry::Occupied(opposite) => _ = opposite.remove(),
            Entry::Vacant(entry) => _ = entry.insert(is_added),
        }
    }
}

/// What the node's record should say.
#[derive(Debug, Default)]
pub(crate) struct DesiredState {
    /// Each topic and pattern.
    pub names: BTreeSet<(Role, Arc<str>)>,
    /// Grows with each change.
    pub version: u64,
}

impl DesiredState {
    pub fn apply(&mut self, changes: DesiredChanges) {
        self.version += u64::from(!changes.is_empty());
        for (name, is_added) in changes {
            if is_added {
                self.names.insert(name);
            } else {
                self.names.remove(&name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: SubscriptionId = SubscriptionId(1);
    const SECOND: SubscriptionId = SubscriptionId(2);

    fn changes(tracker: &mut ChangeTracker) -> Vec<String> {
        let sign = |is_added| if is_added { '+' } else { '-' };
        tracker.take().into_iter().map(|((_, name), it)| format!("{}{name}", sign(it))).collect()
    }

    #[test]
    fn a_pattern_stays_in_the_record_while_any_subscription_has_it() {
        let mut tracker = ChangeTracker::default();
        tracker.add_patterns(FIRST, &["a", "b", "a"]);
        tracker.add_patterns(SECOND, &["b"]);
        assert_eq!(changes(&mut tracker), ["+a", "+b"]);
        tracker.remove_patterns(SECOND, &["a"]);
        tracker.remove_patterns(FIRST, &["b", "b"]);
        tracker.add_patterns(FIRST, &["c"]);
        assert_eq!(changes(&mut tracker), ["+c"]);
        tracker.remove_patterns(FIRST, &["a"]);
        tracker.unsubscribe(SECOND);
        assert_eq!(changes(&mut tracker), ["-a", "-b"]);
    }

    #[test]
    fn a_pattern_that_comes_and_goes_leaves_no_change() {
        let mut tracker = ChangeTracker::default();
        tracker.add_patterns(FIRST, &["a"]);
        tracker.remove_patterns(FIRST, &["a"]);
        assert!(tracker.take().is_empty() && tracker.uses.is_empty());
    }
}
