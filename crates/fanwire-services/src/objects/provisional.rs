//! A state that was created while its node could not look for members. The object may exist
//! elsewhere, so such a state, and every copy of it, is stale until some member has looked.

use fanwire_proto::{Node, Time};

use super::members::MemberTable;
use crate::base::search::PeerSearch;

#[derive(Clone, Copy, Debug)]
pub(super) struct Provisional {
    /// Starts again for as long as the node's seeds or etcd have not answered.
    search: PeerSearch,
    pub is_searching: bool,
}

impl Provisional {
    pub fn new(search: PeerSearch) -> Self {
        Self { search, is_searching: true }
    }

    /// Returns whether the state has ceased to be provisional.
    pub fn update(&mut self, now: Time, node: &Node, members: &MemberTable) -> bool {
        if node.discovery().error().is_some() {
            self.search.began = now;
        }
        self.is_searching = !self.search.is_over(now, node);
        members.is_in_sync_with_established()
            || (!self.is_searching && members.have_all_searched(!self.search.has_timed_out(now)))
    }
}
