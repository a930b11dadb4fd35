//! Stands in for `etcd` in a build without that feature. No value of this `Etcd` can exist.

use std::sync::Arc;
use std::time::Duration;

use fanwire_proto::{Node, SubscriptionId};
use fanwire_sys::Waker;

use crate::error::Result;
use crate::runtime::queues::view_queue::ViewQueue;
use crate::settings::Settings;

#[derive(Clone, Debug)]
pub(crate) enum Etcd {}

impl Etcd {
    /// `Settings::validate` has refused the setting `etcd`.
    pub fn start(
        _: &Settings,
        _: &mut Node,
        _: &Arc<ViewQueue>,
        _: &Waker,
    ) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn update_addresses(&self, _: &Node) {}

    pub fn publish(&self, _: &str) {}

    pub fn add_patterns(&self, _: SubscriptionId, _: &[&str]) {}

    pub fn remove_patterns(&self, _: SubscriptionId, _: &[&str]) {}

    pub fn unsubscribe(&self, _: SubscriptionId) {}

    pub fn watch(&self, _: &str) {}

    pub fn unwatch(&self, _: &str) {}

    pub fn has_changes(&self) -> bool {
        false
    }

    pub fn apply_changes(&self, _: &mut Node) {}

    pub fn leave(&self) {}

    pub fn wait_until_left(&self, _: Duration) {}
}
