//! A state that began while its node could not look for members. The object may exist elsewhere,
//! so such a state, and every copy of it, is stale until somebody has looked.

use super::members::Members;
use crate::search::Search;
use fanwire_proto::Node;
use fanwire_proto::Time;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Provisional {
    /// It starts again for as long as the node's seeds or etcd have not answered.
    search: Search,
    pub is_searching: bool,
}

impl Provisional {
    pub fn new(search: Search) -> Self {
        Self { search, is_searching: true }
    }

    /// Returns whether the state can now be relied on.
    pub fn review(&mut self, now: Time, node: &Node, members: &Members) -> bool {
        if node.discovery_error().is_some() {
            self.search.began = now;
        }
        self.is_searching = !self.search.is_over(now, node);
        members.is_level_with_established()
            || (!self.is_searching && members.have_all_searched(!self.search.is_exhausted(now)))
    }
}
