//! How far a node's subscriptions have reached its own topics. A node subscribes to itself as to any
//! other publisher, so that takes a round trip.

use super::endpoint::Endpoint;
use crate::base::ids::{NodeId, Version};
use crate::base::topic_name::matches;

/// A pattern is tried against no more topics than this, since the node stands still meanwhile.
const MAX_TRIED: usize = 1024;

/// From [`Node::self_subscription`](crate::Node::self_subscription).
#[derive(Clone, Copy, Debug)]
pub struct SelfSubscription<'a>(pub(super) &'a Endpoint, pub(super) NodeId);

impl SelfSubscription<'_> {
    /// The present version of the node's patterns.
    pub fn version(self) -> Version {
        self.0.inbound.subscriptions().version()
    }

    /// Whether the patterns of this version get all that the node publishes from now on.
    pub fn has_applied(self, version: Version) -> bool {
        self.0.outbound.has_applied(self.1, version)
    }

    pub fn wants_topic(self, topic: &str) -> bool {
        self.0.inbound.subscriptions().interests().matching(topic).next().is_some()
    }

    /// False only if the pattern matches none of the node's topics.
    pub fn may_match_a_topic(self, pattern: &str) -> bool {
        let mut candidates = self.0.outbound.router().topics.candidates(pattern, None).enumerate();
        candidates.any(|(tried, (name, _))| tried == MAX_TRIED || matches(pattern, name))
    }
}
