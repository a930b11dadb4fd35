//! The desired state of the node's record: what the node publishes and subscribes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use fanwire_proto::SubscriptionId;

use crate::record::Role;

/// The changes that the reactor has made and the lease keeper has not yet taken. They are bounded
/// by the node's limits on topics and patterns, as a subscription that comes and goes leaves
/// nothing.
#[derive(Debug, Default)]
pub(crate) struct DesiredChanges {
    topics: Vec<Arc<str>>,
    /// `None` for a subscription that has ended.
    subscriptions: BTreeMap<SubscriptionId, Option<Vec<Arc<str>>>>,
}

impl DesiredChanges {
    pub fn publish(&mut self, topic: &str) {
        self.topics.push(topic.into());
    }

    pub fn subscribe(&mut self, subscription: SubscriptionId, patterns: &[&str]) {
        self.subscriptions.insert(subscription, Some(patterns.iter().map(|&p| p.into()).collect()));
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        if self.subscriptions.remove(&subscription).is_none() {
            self.subscriptions.insert(subscription, None);
        }
    }
}

/// What the node's record should say.
#[derive(Debug, Default)]
pub(crate) struct DesiredState {
    /// Each topic or pattern, with the number of the node's uses of it.
    pub names: BTreeMap<(Role, Arc<str>), usize>,
    /// Grows with each change.
    pub version: u64,
    subscriptions: BTreeMap<SubscriptionId, Vec<Arc<str>>>,
}

impl DesiredState {
    pub fn apply(&mut self, changes: DesiredChanges) {
        self.version += u64::from(!changes.topics.is_empty() || !changes.subscriptions.is_empty());
        self.names.extend(changes.topics.into_iter().map(|topic| ((Role::Publishes, topic), 1)));
        for (subscription, patterns) in changes.subscriptions {
            for pattern in self.subscriptions.remove(&subscription).into_iter().flatten() {
                let name = (Role::Subscribes, pattern);
                let rest = self.names.remove(&name).filter(|&count| count > 1);
                self.names.extend(rest.map(|count| (name, count - 1)));
            }
            for pattern in patterns.iter().flatten() {
                *self.names.entry((Role::Subscribes, pattern.clone())).or_default() += 1;
            }
            self.subscriptions.extend(patterns.map(|patterns| (subscription, patterns)));
        }
    }
}
