//! A topic's view: the nodes that publish the topic, and those that subscribe to it.

use std::sync::Arc;

use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::wire::Roles;

/// The nodes in a view, each list in order of id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Members {
    pub publishers: Vec<NodeId>,
    pub subscribers: Vec<NodeId>,
}

impl Members {
    /// Returns whether that is a change.
    pub fn set(&mut self, node: NodeId, roles: Roles) -> bool {
        let place = |list: &mut Vec<NodeId>, belongs| match (list.binary_search(&node), belongs) {
            (Err(at), true) => {
                list.insert(at, node);
                true
            }
            (Ok(at), false) => {
                list.remove(at);
                true
            }
            _ => false,
        };
        place(&mut self.publishers, roles.publishes)
            | place(&mut self.subscribers, roles.subscribes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicView {
    pub topic: Arc<str>,
    pub number: u64,
    pub members: Members,
}

/// Watched topics are numbered in order, so one number says how far a node has answered.
pub(super) type WatchId = u64;

#[derive(Debug)]
pub(super) struct WatchedTopic {
    pub name: Arc<str>,
    pub watchers: usize,
    pub since: Time,
    pub members: Members,
    /// The last view that the application was given.
    pub shown: Option<TopicView>,
}
