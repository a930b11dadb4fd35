//! How the service hands its results to the node.

use std::fmt;

use fanwire_proto::wire::ListedNode;
use fanwire_proto::{Notice, TopicView};

/// Receives the service's results. The methods are called on the service's threads with locks held,
/// so they must be quick and must not call the service.
pub trait Observer: fmt::Debug + Send + Sync {
    /// The same view may come more than once.
    fn view(&self, view: &TopicView, after_gap: bool);
    /// All the nodes that are registered now, each listed once for each of its addresses.
    fn nodes(&self, nodes: Vec<ListedNode>);
    fn report(&self, notice: Notice);
}
