//! A region's view: the publisher's numbered list of its members, as one of them holds it.

use std::net::SocketAddr;
use std::sync::Arc;

use super::layout::RingLayout;
use crate::base::ids::NodeId;
use crate::base::rng::Rng;
use crate::wire::{ViewMember, ViewPage};

/// The members of a view, in order of id. A member's index in the list is its *rank*.
#[derive(Debug)]
pub(super) struct RegionMembers {
    /// Equal for all views that have these members and this layout, whoever their publishers are.
    pub digest: u64,
    pub layout: RingLayout,
    pub own_rank: u16,
    list: Vec<ViewMember>,
}

impl RegionMembers {
    pub fn rank_of(&self, node: NodeId) -> Option<u16> {
        self.list.binary_search_by_key(&node, |member| member.id).ok().map(|rank| rank as u16)
    }

    pub fn own_id(&self) -> NodeId {
        self.list[usize::from(self.own_rank)].id
    }

    pub fn address(&self, rank: u16) -> Option<SocketAddr> {
        self.list.get(usize::from(rank)).map(|member| member.address)
    }
}

/// A view that lists this node.
#[derive(Debug)]
pub(crate) struct RegionView {
    pub(super) number: u32,
    /// This node's credit may hold the publisher back.
    pub(super) binding: bool,
    /// Shared with the token rings, which serve every view that has these members.
    pub(super) members: Arc<RegionMembers>,
}

/// Collects the pages of a view as they are read from the lane.
#[derive(Debug, Default)]
pub(crate) struct ViewAssembler {
    number: u32,
    replicas: u16,
    list: Vec<ViewMember>,
    complete: bool,
}

impl ViewAssembler {
    /// Pages count only in order, so a view is never complete if one of its pages was given up.
    #[cold]
    pub fn add(&mut self, page: &ViewPage<'_>) {
        if page.offset == 0 {
            *self = Self { number: page.number, replicas: page.replicas, ..Self::default() };
        }
        if page.number == self.number && usize::from(page.offset) == self.list.len() {
            let remaining = page.total.saturating_sub(page.offset);
            self.list.extend(page.members.iter().take(remaining.into()));
            self.complete = self.list.len() == page.total.into();
        }
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Takes the complete view. Returns `None` if it is malformed or does not list this node.
    pub fn finish(&mut self, own_id: NodeId) -> Option<RegionView> {
        let Self { number, replicas, list, .. } = std::mem::take(self);
        let is_valid = list.is_sorted_by(|one, next| one.id < next.id)
            && !list.iter().any(|member| member.address.ip().is_multicast());
        let rank = list.iter().position(|member| member.id == own_id).filter(|_| is_valid)?;
        let mix =
            |digest: u64, member: &ViewMember| Rng::new(digest ^ u64::from(member.id)).next_u64();
        let digest = list.iter().fold(replicas.into(), mix);
        let binding = list[rank].binding;
        let layout = RingLayout::new(list.len() as u16, replicas);
        let members = Arc::new(RegionMembers { digest, layout, own_rank: rank as u16, list });
        Some(RegionView { number, binding, members })
    }
}
