//! The numbered views of a topic, and the handle that watches them.

use std::sync::Arc;
use std::time::Duration;

use super::node::Node;
use crate::error::{Error, Result, check_topic};
use crate::runtime::driver::Driver;
use crate::runtime::membership::Etcd;
use crate::runtime::queues::view_queue::{View, ViewQueue, WatchKey};

/// Yields a topic's present [`View`], and then each later one. From [`Node::watch`]. Dropping it
/// ends the watch.
///
/// It holds up to 256 views, and beyond that drops the oldest. A waiting view counts as an event
/// for [`Node::prepare_wait`].
#[derive(Debug)]
pub struct Views {
    pub(crate) driver: Arc<Driver>,
    pub(crate) queue: Arc<ViewQueue>,
    key: WatchKey,
    /// Where the views come from, if not from the reactor.
    etcd: Option<Etcd>,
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
        let (queue, key, etcd) = self.driver.change(|reactor| {
            if reactor.is_stopped() {
                return Err(Error::Closed);
            }
            let source = &reactor.view_source;
            Ok((source.views.clone(), source.watch(topic, &mut reactor.node)?, source.etcd.clone()))
        })?;
        etcd.iter().for_each(|etcd| etcd.watch(topic));
        Ok(Views { driver: self.driver.clone(), queue, key, etcd })
    }
}

impl Views {
    /// The topic that is watched.
    pub fn topic(&self) -> &str {
        &self.key.0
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
        self.driver.wait_for(&self.queue.posted, timeout, || self.take())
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
        self.queue.take(&self.key).ok_or(Error::WouldBlock)
    }
}

impl Drop for Views {
    fn drop(&mut self) {
        if self.driver.check_process().is_err() {
            return;
        }
        self.queue.remove(&self.key);
        if let Some(etcd) = &self.etcd {
            return etcd.unwatch(self.topic());
        }
        // The lock fails only if this thread holds the reactor. The node then keeps querying the
        // topic's membership, which is harmless.
        if let Ok(mut reactor) = self.driver.lock() {
            reactor.node.unwatch(self.topic());
        }
    }
}
