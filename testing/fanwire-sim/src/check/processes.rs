//! What the checkers of waits must know of the processes and of the network between them.

use std::time::Duration;

use crate::base::keys::{NodeKey, TopicKey};

pub(crate) trait Processes {
    /// The application has published without a flush, so its node need not send yet.
    fn is_unflushed(&self, node: NodeKey) -> bool;
    /// The topic and length of the message that the application is waiting to publish.
    fn refused(&self, node: NodeKey) -> Option<(TopicKey, usize)>;
    /// The node has subscribers and topics that the oracle does not list.
    fn uses_services(&self, node: NodeKey) -> bool;
    fn reads_ring(&self, reader: NodeKey, writer: NodeKey) -> bool;
    /// Without faults and queues.
    fn longest_round_trip(&self) -> Duration;
    /// The node's multicast does not work, or its path has a bottleneck.
    fn has_poor_path(&self, node: NodeKey) -> bool;
}
