//! One other member of an object.

use fanwire_proto::{LastHeard, NodeId, Time};

use super::crashes::{CrashProbe, MemberLifetime};
use super::peer_sync::PeerSync;
use crate::wire::Health;

/// Whether this node receives from a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum MemberContact {
    /// There has not yet been a session in both directions.
    #[default]
    Joining,
    InTouch,
    /// The member has been silent for `node-timeout`, as was noticed at this time.
    Lost(Time),
    /// The member's node is closing.
    Closed,
}

#[derive(Debug, Default)]
pub(super) struct RemoteMember {
    /// The member is sure to get this member's updates, and can be sent direct messages.
    pub is_subscribed: bool,
    pub contact: MemberContact,
    pub lifetime: Option<MemberLifetime>,
    /// As the member last told it. From this a newcomer learns of members that are missing.
    pub health: Option<Health>,
    pub sync: PeerSync,
}

impl RemoteMember {
    pub fn is_in_touch(&self) -> bool {
        self.contact == MemberContact::InTouch
    }

    pub fn can_respond(&self) -> bool {
        self.is_subscribed && self.is_in_touch()
    }

    pub fn lost_at(&self) -> Option<Time> {
        if let MemberContact::Lost(at) = self.contact { Some(at) } else { None }
    }

    pub fn is_lost(&self) -> bool {
        self.lost_at().is_some()
    }

    pub fn extend_lifetime(&mut self, now: Time, node: NodeId, heard: LastHeard) {
        let LastHeard { address, has_tcp, is_translated, silence } = heard;
        let first = self.lifetime.map_or(now, |lifetime| lifetime.first);
        let (probe, last) =
            (CrashProbe { node, address, has_tcp }, now.earlier_by(silence).max(first));
        self.lifetime = Some(MemberLifetime { probe, is_translated, first, last });
    }
}
