//! Listing the other nodes, and fetching their topics and statistics.

use std::time::Duration;

use fanwire_proto::{Lists, Outsider};
use fanwire_sys::lock;

use super::node::Node;
use crate::diagnostics::node_info::NodeInfo;
use crate::error::{Error, Result};
use crate::io::clock::now;

impl Node {
    /// The other nodes heard so far, of every domain, without their topics and patterns.
    pub fn peers(&self) -> Vec<NodeInfo> {
        let Ok(reactor) = self.driver.lock() else { return Vec::new() };
        reactor.node.peers().iter().map(|peer| NodeInfo::new(peer, Lists::default())).collect()
    }

    /// The nodes heard in the last five seconds that this one cannot read, as they have another
    /// key, or as only one of the two has a key. They are not among the [`peers`](Self::peers).
    pub fn outsiders(&self) -> Vec<Outsider> {
        self.driver
            .lock()
            .map_or(Vec::new(), |reactor| reactor.node.peers().outsiders(now()).collect())
    }

    /// Asks the other nodes to announce themselves, listens for that long, and then fetches what
    /// each publishes and subscribes to, and its regions.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    pub fn survey(&self, listen: Duration) -> Result<Vec<NodeInfo>> {
        self.discover(listen)?;
        self.fetch(|node| node.discovery_mut().start_survey(), Duration::MAX)
    }

    /// Asks the other nodes to announce themselves, and listens for that long. Otherwise a new
    /// node that neither publishes nor subscribes takes a second to hear them all.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    pub fn discover(&self, listen: Duration) -> Result<()> {
        let driver = &self.driver;
        driver.change(|reactor| {
            reactor.node.discovery_mut().solicit();
            Ok(())
        })?;
        match driver.wait_for(&driver.progress, listen, || Err(Error::WouldBlock)) {
            Err(Error::TimedOut) => Ok(()),
            result => result,
        }
    }

    /// Fetches the [statistics](NodeInfo::statistics) of the nodes heard so far, with the first
    /// `limit` of each one's topics and patterns. After `patience` it returns what has come.
    ///
    /// A node answers between two batches of its own work. One that its application drives
    /// answers only when it is driven.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    pub fn sample(&self, limit: usize, patience: Duration) -> Result<Vec<NodeInfo>> {
        self.fetch(|node| node.discovery_mut().start_sample(limit), patience)
    }

    fn fetch(
        &self,
        start: impl FnOnce(&mut fanwire_proto::Node),
        timeout: Duration,
    ) -> Result<Vec<NodeInfo>> {
        let driver = &self.driver;
        // A thread that holds the reactor must fail here. Otherwise it would wait for another
        // thread's survey, which needs the reactor.
        drop(driver.lock()?);
        let _only_survey = lock(&self.surveying);
        driver.change(|reactor| {
            start(&mut reactor.node);
            Ok(())
        })?;
        let finished =
            || driver.lock()?.node.discovery_mut().finish_survey().ok_or(Error::WouldBlock);
        let mut lists = match driver.wait_for(&driver.progress, timeout, finished) {
            Err(Error::TimedOut) => driver.lock()?.node.discovery_mut().take_partial_survey(),
            result => result?,
        };
        let info = |peer| NodeInfo::new(peer, lists.remove(&peer.id).unwrap_or_default());
        Ok(driver.lock()?.node.peers().iter().map(info).collect())
    }
}
