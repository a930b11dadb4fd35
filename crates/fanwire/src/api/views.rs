//! The numbered views of a topic, and the handle that watches them.

use std::sync::Arc;
use std::time::Duration;

use fanwire_etcd::Membership;
use fanwire_proto::NodeId;

use crate::Node;
use crate::error::{Error, Result, check_topic};
use crate::runtime::driver::Driver;
pub(crate) use crate::runtime::view_queue::ViewQueue;
use crate::runtime::view_queue::WatchKey;

/// Who publishes a topic and who subscribes to it, at one point.
///
/// With the setting `etcd`, a number names the same members on every node. With beacons, each node
/// counts its own views from 1, and the nodes' latest views come to have the same members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// Higher than that of the view before. With etcd it is a revision, so it grows in steps.
    pub number: u64,
    /// The nodes that have opened a publisher or a feed on the topic, in order of id.
    pub publishers: Vec<NodeId>,
    /// The nodes that have a subscription which matches it, in order of id.
    pub subscribers: Vec<NodeId>,
    /// Views before this one may have been missed: they were not taken in time, or etcd no longer
    /// had them. This one is whole all the same.
    pub after_gap: bool,
}

/// Yields a topic's present [`View`], and then each later one. From [`Node::watch`]. Dropping it
/// ends the watch.
///
/// It holds up to 256 views, and beyond that drops the oldest. A waiting view counts as an event
/// for [`Node::prepare_wait`].
#[derive(Debug)]
pub struct Views {
    pub(crate) driver: Arc<Driver>,
    pub(crate) board: Arc<ViewQueue>,
    place: WatchKey,
    /// Where the views come from, if not from the reactor.
    etcd: Option<Arc<Membership>>,
}

impl Node {
    /// Watches who publishes a topic and who subscribes to it. Watching makes this node neither.
    ///
    /// ```
    /// let node = fanwire::Node::new()?;
    /// let _orders = node.subscribe("orders.*")?;
    /// let mut views = node.watch("orders.new")?;
    /// assert!(views.recv()?.subscribers.contains(&node.id()));
    /// # Ok::<(), fanwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Topic`], which includes a pattern, [`Error::Limit`] or [`Error::Closed`].
    pub fn watch(&self, topic: &str) -> Result<Views> {
        check_topic(topic)?;
        let (board, place, etcd) = self.driver.change(|reactor| {
            if reactor.is_stopped() {
                return Err(Error::Closed);
            }
            let place = reactor.views.add(topic)?;
            let etcd = reactor.etcd.as_ref().map(|etcd| etcd.membership.clone());
            if etcd.is_none() {
                let present = reactor.node.watch(crate::runtime::reactor::now(), topic);
                present.into_iter().for_each(|view| reactor.views.post(&view, false));
            }
            Ok((reactor.views.clone(), place, etcd))
        })?;
        // Not under the reactor's lock, as this can wait for a large change to be worked through.
        etcd.iter().for_each(|membership| membership.watch(topic));
        Ok(Views { driver: self.driver.clone(), board, place, etcd })
    }
}

impl Views {
    /// The topic that is watched.
    pub fn topic(&self) -> &str {
        &self.place.0
    }

    /// Waits for the next view.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`], once the node has closed and no view is left.
    pub fn recv(&mut self) -> Result<View> {
        self.recv_timeout(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<View> {
        self.driver.wait_for(&self.board.posted, timeout, || self.take())
    }

    /// As [`recv`](Self::recv), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], and as for [`recv`](Self::recv).
    pub fn try_recv(&mut self) -> Result<View> {
        match self.recv_timeout(Duration::ZERO) {
            Err(Error::TimedOut) => Err(Error::WouldBlock),
            result => result,
        }
    }

    pub(crate) fn take(&self) -> Result<View> {
        self.driver.check_process()?;
        self.board.take(&self.place).ok_or(Error::WouldBlock)
    }
}

impl Drop for Views {
    fn drop(&mut self) {
        if self.driver.check_process().is_err() {
            return;
        }
        self.board.remove(&self.place);
        if let Some(membership) = &self.etcd {
            return membership.unwatch(self.topic());
        }
        // This fails only if this thread holds the reactor, which then goes on asking in vain.
        if let Ok(mut reactor) = self.driver.lock() {
            reactor.node.unwatch(self.topic());
        }
    }
}
