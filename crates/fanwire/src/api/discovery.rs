//! Waiting until a node has reached its seeds or etcd.

use std::time::Duration;

use super::node::Node;
use crate::error::{Error, Result};

impl Node {
    /// Waits until one of the seeds in the setting `peer`, or etcd, has answered. Until then,
    /// finding no subscriber, responder or member does not show that there is none. It returns at
    /// once if one has ever answered, or if the node has neither setting. A node whose interface
    /// has never had an address waits for that too.
    ///
    /// A node that is its own only seed answers itself. One that is among several seeds waits for
    /// another of them, or for any other node of its domain.
    ///
    /// # Errors
    ///
    /// [`Error::Discovery`] if there has been no answer within `timeout`, also once the node has
    /// closed. An open node goes on trying.
    pub fn wait_for_discovery(&self, timeout: Duration) -> Result<()> {
        let driver = &self.driver;
        let check = || match driver.lock()?.node.discovery().error() {
            Some(cause) => Err(Error::Discovery { cause }),
            None => Ok(()),
        };
        let attempt = || match check() {
            Err(Error::Discovery { .. }) => Err(Error::WouldBlock),
            result => result,
        };
        match driver.wait_for(&driver.progress, timeout, attempt) {
            Err(Error::TimedOut | Error::Closed) => check(),
            result => result,
        }
    }
}
