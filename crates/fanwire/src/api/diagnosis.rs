//! Telling an application why its subscription gets nothing.

use std::time::Duration;

use super::node::Node;
use crate::diagnostics::silence::{Clue, SilenceAnalysis};
use crate::error::{Result, check_pattern};
use crate::io::clock::now;

const LISTEN_TIME: Duration = Duration::from_millis(50);
const SAMPLE_TIMEOUT: Duration = Duration::from_millis(500);

/// A younger node may have missed a publisher's beacons by chance.
const THREE_BEACONS: Duration = Duration::from_millis(3500);

/// The most topics of one node that are searched.
const MAX_TOPICS: usize = 10_000;

impl Node {
    /// Says what this node can see of why nothing arrives for these patterns, the likeliest cause
    /// first. There is always at least one clue. It takes up to about half a second.
    ///
    /// Call it while still subscribed, since it asks each publisher how this node is faring.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let node = fanwire::Node::new()?;
    /// let mut prices = node.subscribe("prices.XNYS.*")?;
    /// if let Err(fanwire::Error::TimedOut) = prices.recv_timeout(Duration::from_millis(10)) {
    ///     for clue in node.explain_silence(["prices.XNYS.*"])? {
    ///         eprintln!("{clue}");
    ///     }
    /// }
    /// # Ok::<(), fanwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Pattern`](crate::Error::Pattern) or [`Error::Closed`](crate::Error::Closed).
    pub fn explain_silence(
        &self,
        patterns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<Clue>> {
        let patterns: Vec<String> = patterns.into_iter().map(|p| p.as_ref().into()).collect();
        patterns.iter().try_for_each(|pattern| check_pattern(pattern))?;
        self.discover(LISTEN_TIME)?;
        let heard = self.sample(MAX_TOPICS, SAMPLE_TIMEOUT)?;
        let can_tell_unheard = !self.uses_etcd() && self.opened.elapsed() > THREE_BEACONS;
        let reactor = self.driver.lock()?;
        let (node, now) = (&reactor.node, now());
        let ids = heard.iter().map(|other| other.id);
        let analysis = SilenceAnalysis {
            id: self.id(),
            domain: self.settings.domain,
            key_id: node.peers().key_id(),
            transport: self.settings.transport,
            interface: self.interface().clone(),
            seeds: node.discovery().silent_seeds(),
            unheard: ids
                .filter(|&id| can_tell_unheard && !node.peers().hears_multicast_of(now, id))
                .collect(),
            outsiders: node.peers().outsiders(now).collect(),
            other_version: node.peers().other_version(now),
            uses_etcd: self.uses_etcd(),
            patterns,
        };
        drop(reactor);
        Ok(analysis.clues(&heard))
    }
}
