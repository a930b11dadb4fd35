//! A region's view, as one of its members has it.

use std::net::SocketAddr;
use std::sync::Arc;

use super::layout::Layout;
use crate::base::ids::NodeId;
use crate::base::rng::Rng;
use crate::wire::{ViewMember, ViewPage};

/// Who is in a view, and where this node stands among them.
#[derive(Debug)]
pub(crate) struct RegionMembers {
    /// The same for every view with these members and this layout.
    pub digest: u64,
    pub layout: Layout,
    pub rank: u16,
    members: Vec<ViewMember>,
}

impl RegionMembers {
    pub fn rank_of(&self, node: NodeId) -> Option<u16> {
        self.members.binary_search_by_key(&node, |member| member.id).ok().map(|at| at as u16)
    }

    pub fn own_id(&self) -> NodeId {
        self.members[usize::from(self.rank)].id
    }

    pub fn address(&self, rank: u16) -> Option<SocketAddr> {
        self.members.get(usize::from(rank)).map(|member| member.address)
    }
}

#[derive(Debug)]
pub(crate) struct RegionView {
    pub number: u32,
    /// This node may hold the publisher back.
    pub binding: bool,
    pub members: Arc<RegionMembers>,
}

/// The pages of a view, as they are read.
#[derive(Debug, Default)]
pub(crate) struct ViewDraft {
    number: u32,
    replicas: u16,
    members: Vec<ViewMember>,
    complete: bool,
}

impl ViewDraft {
    /// A view of which a page was stepped over is never complete.
    #[cold]
    pub fn add(&mut self, page: &ViewPage<'_>) {
        if page.offset == 0 {
            *self = Self { number: page.number, replicas: page.replicas, ..Self::default() };
        }
        if page.number == self.number && usize::from(page.offset) == self.members.len() {
            let room = page.total.saturating_sub(page.offset);
            self.members.extend(page.members.iter().take(room.into()));
            self.complete = self.members.len() == page.total.into();
        }
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// `None` if this node is not in it.
    pub fn finish(&mut self, own_id: NodeId) -> Option<RegionView> {
        let Self { number, replicas, members, .. } = std::mem::take(self);
        let is_usable = members.is_sorted_by(|one, next| one.id < next.id)
            && !members.iter().any(|member| member.address.ip().is_multicast());
        let rank = members.iter().position(|member| member.id == own_id).filter(|_| is_usable)?;
        let mix =
            |digest: u64, member: &ViewMember| Rng::new(digest ^ u64::from(member.id)).next_u64();
        let (digest, binding) = (members.iter().fold(replicas.into(), mix), members[rank].binding);
        let layout = Layout::new(members.len() as u16, replicas);
        let members = Arc::new(RegionMembers { digest, layout, rank: rank as u16, members });
        Some(RegionView { number, binding, members })
    }
}
