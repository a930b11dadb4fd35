//! Where a node's views of topics come from: from the protocol's beacons, or from etcd.

#[cfg_attr(not(feature = "etcd"), path = "no_etcd.rs")]
mod etcd;

use std::sync::Arc;

use fanwire_proto::Node;
use fanwire_sys::Waker;

pub(crate) use self::etcd::Etcd;
use super::queues::view_queue::{ViewQueue, WatchKey};
use crate::error::Result;
use crate::io::clock::now;
use crate::settings::Settings;

#[derive(Debug)]
pub(crate) struct ViewSource {
    pub views: Arc<ViewQueue>,
    /// `None` without the setting `etcd`.
    pub etcd: Option<Etcd>,
    /// Views have been posted since the application's event loop was last woken.
    has_posted: bool,
}

impl ViewSource {
    /// With the setting `etcd`, this waits a while for the node to be registered.
    pub fn start(settings: &Settings, node: &mut Node, waker: &Waker) -> Result<Self> {
        let views = Arc::<ViewQueue>::default();
        Ok(Self { etcd: Etcd::start(settings, node, &views, waker)?, views, has_posted: false })
    }

    /// Adds a watch of a topic. With etcd, the caller must then call [`Etcd::watch`].
    pub fn watch(&self, topic: &str, node: &mut Node) -> Result<WatchKey> {
        let key = self.views.add(topic)?;
        if self.etcd.is_none() {
            node.watch(now(), topic).into_iter().for_each(|view| self.views.post(&view, false));
        }
        Ok(key)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.etcd.as_ref().is_some_and(Etcd::has_changes)
    }

    /// Gives the node what etcd's threads have learnt.
    #[inline]
    pub fn before_send(&mut self, node: &mut Node) {
        if let Some(etcd) = self.etcd.as_ref().filter(|etcd| etcd.has_changes()) {
            etcd.apply_changes(node);
            self.has_posted |= self.views.has_views();
        }
    }

    /// Posts the views that the protocol has formed.
    #[inline]
    pub fn after_send(&mut self, node: &mut Node) {
        while let Some(view) = node.next_view() {
            self.views.post(&view, false);
            self.has_posted = true;
        }
    }

    /// Whether a view has been posted since the last call.
    pub fn take_posted(&mut self) -> bool {
        std::mem::take(&mut self.has_posted)
    }
}
