//! The node's handle to the service.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fanwire_proto::SubscriptionId;
use fanwire_sys::lock;

use crate::lease_keeper::LeaseKeeper;
use crate::observer::Observer;
use crate::record::NodeAddresses;
use crate::shared::{MembershipOptions, SharedState};
use crate::syncer;

/// One node's part in the service. Dropping it [leaves](Self::leave).
#[derive(Debug)]
pub struct Membership(Arc<SharedState>);

impl Membership {
    pub fn start(options: MembershipOptions, observer: Arc<dyn Observer>) -> io::Result<Self> {
        let (doorbell, wake_ups) = mpsc::sync_channel(1);
        let membership = Self(Arc::new(SharedState::new(&options, observer, doorbell)));
        let shared = membership.0.clone();
        fanwire_sys::spawn_thread("fanwire-watch", move || syncer::run(&shared))?;
        let keeper = LeaseKeeper::new(membership.0.clone(), options.lease);
        fanwire_sys::spawn_thread("fanwire-lease", move || keeper.run(&wake_ups))?;
        Ok(membership)
    }

    /// Waits until this node is registered and the others are known, or no endpoint has answered.
    pub fn wait_until_registered(&self, timeout: Duration) {
        self.0.wait(timeout, |status| status.has_registered || status.is_unavailable());
    }

    /// Registers the node's new addresses. The watch is opened again, as its connection is unlikely
    /// to have survived the change.
    pub fn set_addresses(&self, addresses: NodeAddresses) {
        *lock(&self.0.addresses) = addresses;
        self.0.cancel_watch();
        self.0.wake_keeper();
    }

    /// Adds a topic to the node's record. Like the calls for patterns, this never waits for etcd
    /// or for work on views.
    pub fn publish(&self, topic: &str) {
        lock(&self.0.changes).publish(topic);
        self.0.wake_keeper();
    }

    pub fn add_patterns(&self, subscription: SubscriptionId, patterns: &[&str]) {
        lock(&self.0.changes).add_patterns(subscription, patterns);
        self.0.wake_keeper();
    }

    pub fn remove_patterns(&self, subscription: SubscriptionId, patterns: &[&str]) {
        lock(&self.0.changes).remove_patterns(subscription, patterns);
        self.0.wake_keeper();
    }

    pub fn unsubscribe(&self, subscription: SubscriptionId) {
        lock(&self.0.changes).unsubscribe(subscription);
        self.0.wake_keeper();
    }

    /// Gives the observer the topic's present view, as soon as there is one, and all later views.
    pub fn watch(&self, topic: &str) {
        let state = &mut *lock(&self.0.state);
        state.watches.add(topic, &state.mirror, &*self.0.observer);
    }

    /// Undoes one [`watch`](Self::watch).
    pub fn unwatch(&self, topic: &str) {
        lock(&self.0.state).watches.remove(topic);
    }

    /// Begins to take the node out of etcd, and ends the threads.
    pub fn leave(&self) {
        self.0.leaving.store(true, Ordering::SeqCst);
        self.0.wake_keeper();
        self.0.cancel_watch();
        self.0.update(|_| ());
    }

    /// Waits until the node is out of etcd, unless etcd is known to be unavailable.
    pub fn wait_until_left(&self, timeout: Duration) {
        self.0.wait(timeout, |status| status.has_left || status.is_unavailable());
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave();
    }
}
