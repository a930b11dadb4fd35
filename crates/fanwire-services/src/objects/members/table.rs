//! The other members of one object, and what they have that this member lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{Node, NodeId, Time, TopicId};

use super::member::{MemberContact, RemoteMember};
use super::missing_updates::{MissingUpdates, UpdateSeries};
use super::peer_sync::{PROPAGATION_TIMEOUT, PeerSync};
use crate::objects::store::{Journal, ReplicaStore};
use crate::wire::{ReplicaDigest, SyncMode, SyncResponse, SyncScope, WriterId};

/// What the other members have told a member that has no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BootstrapState {
    /// Some member may have the state.
    MayExist,
    /// No member has the state, but one will create it.
    WillBeCreated,
    Absent,
}

#[derive(Debug, Default)]
pub(crate) struct MemberTable {
    pub(super) members: BTreeMap<NodeId, RemoteMember>,
    missing_updates: MissingUpdates,
    /// How many updates this member had applied when it last compared fingerprints.
    compared_at: u64,
}

impl MemberTable {
    /// Adds the member if it is new and there is room.
    fn entry(&mut self, node: NodeId) -> Option<&mut RemoteMember> {
        let has_room = self.members.len() < 2 * MAX_PEERS || self.members.contains_key(&node);
        has_room.then(|| self.members.entry(node).or_default())
    }

    /// Changes the sync state of a member, which is added if it is new and there is room.
    pub fn update_sync(&mut self, node: NodeId, update: impl FnOnce(&mut PeerSync)) {
        if let Some(member) = self.entry(node) {
            update(&mut member.sync);
        }
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.members.contains_key(&node)
    }

    /// How many members get this member's updates.
    pub fn subscribed(&self) -> usize {
        let open = self.members.values().filter(|member| member.contact != MemberContact::Closed);
        open.filter(|member| member.is_subscribed).count()
    }

    pub(super) fn in_touch(&self) -> impl Iterator<Item = &RemoteMember> {
        self.members.values().filter(|member| member.is_in_touch())
    }

    pub fn can_respond(&self, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(RemoteMember::can_respond)
    }

    /// The members that can be sent a sync request.
    pub fn sync_sources(&mut self) -> impl Iterator<Item = (NodeId, &mut PeerSync)> {
        let able = self.members.iter_mut().filter(|(_, member)| member.can_respond());
        able.map(|(&node, member)| (node, &mut member.sync))
    }

    /// The members that a handover is for, each with whether it is in touch or only joining.
    pub fn successors(&self) -> impl Iterator<Item = (NodeId, bool)> {
        self.members.iter().filter_map(|(&id, member)| match member.contact {
            MemberContact::InTouch => Some((id, true)),
            MemberContact::Joining if member.is_subscribed => Some((id, false)),
            _ => None,
        })
    }

    pub fn sync_with_all(&mut self) {
        self.members.values_mut().for_each(|member| member.sync.request(SyncScope::Log));
    }

    pub fn on_digest(
        &mut self,
        now: Time,
        node: NodeId,
        digest: &ReplicaDigest,
        is_report: bool,
        journal: &Journal,
    ) {
        let Some(member) = self.entry(node) else { return };
        member.sync.on_digest(now, digest, is_report, journal);
        if member.health.is_none_or(|health| health.revision <= digest.health.revision) {
            member.health = Some(digest.health);
        }
    }

    /// Call this before the response's body is applied.
    pub fn on_response(&mut self, now: Time, node: NodeId, response: &SyncResponse<'_>) {
        let will_create = response.mode == SyncMode::WillCreate;
        let stateless = (!response.mode.has_state()).then_some(will_create);
        if stateless.is_some() {
            self.on_member_left(now, node);
        }
        if let Some(member) = self.members.get_mut(&node) {
            member.sync.on_response(now, response.serial, stateless);
            member.health.take_if(|_| stateless.is_some());
        }
    }

    /// Call this after the response's body has been applied to `store`.
    pub fn on_response_applied(
        &mut self,
        now: Time,
        node: NodeId,
        response: &SyncResponse<'_>,
        store: &ReplicaStore,
    ) {
        if response.scope == SyncScope::LogOrSnapshot
            && let Some(member) = self.members.get_mut(&node)
        {
            // A map's member loses updates only by binding anew. Any other object's member may have
            // discarded them on purpose, and then they are not to be missed.
            let missing = store.map().map(|_| &mut self.missing_updates);
            member.sync.on_full_response(now, node, &response.digest, missing);
        }
        if response.mode.has_state() {
            self.on_digest(now, node, &response.digest, false, &store.journal);
        }
    }

    /// What the member had and this member lacks is not forgotten with it.
    fn on_member_left(&mut self, now: Time, node: NodeId) {
        if let Some(member) = self.members.get_mut(&node) {
            member.sync.move_to_missing(now, node, &mut self.missing_updates);
        }
    }

    pub fn on_close(&mut self, now: Time, node: NodeId) {
        self.on_member_left(now, node);
        if let Some(member) = self.members.get_mut(&node) {
            *member = RemoteMember { contact: MemberContact::Closed, ..RemoteMember::default() };
        }
    }

    /// The node's process has ended, so if it is missing, no partition is the cause.
    pub fn on_crash(&mut self, node: NodeId) {
        if self.members.get(&node).is_some_and(RemoteMember::is_lost) {
            self.members.remove(&node);
        }
    }

    /// Finds out from the node who has come and gone. Returns whether a member has just been lost.
    pub fn refresh(&mut self, now: Time, node: &Node, topic: TopicId) -> bool {
        use MemberContact::{Closed, InTouch, Joining, Lost};
        let others = node
            .publications()
            .topic_subscribers(topic)
            .map(|(id, _)| id)
            .filter(|id| *id != node.id());
        let subscribers: BTreeSet<NodeId> = others.collect();
        for &id in &subscribers {
            self.entry(id);
        }
        let (mut left, mut returned, mut has_lost_one) = (Vec::new(), Vec::new(), false);
        for (&id, member) in &mut self.members {
            let (is_subscribed, is_heard) =
                (subscribers.contains(&id), node.peers().is_subscribed_to(id));
            if !std::mem::replace(&mut member.is_subscribed, is_subscribed) && is_subscribed {
                member.sync.request(SyncScope::Log);
            }
            if let Some(heard) = node.peers().last_heard(id).filter(|_| is_heard) {
                member.extend_lifetime(now, id, heard);
            }
            match member.contact {
                Closed if is_subscribed => {}
                Closed => left.push(id),
                // The member still has a session with this node, so it has unbound the object.
                _ if !is_subscribed && node.peers().is_subscriber(id) => left.push(id),
                Joining if !is_subscribed && !is_heard => left.push(id),
                Joining if is_subscribed && is_heard => member.contact = InTouch,
                Lost(_) if is_heard => {
                    member.contact = InTouch;
                    member.sync.request(SyncScope::LogOrSnapshot);
                    returned.push(id);
                }
                InTouch if !is_heard => {
                    std::mem::take(&mut member.sync).move_to_missing(
                        now,
                        id,
                        &mut self.missing_updates,
                    );
                    (member.contact, member.health, has_lost_one) = (Lost(now), None, true);
                }
                _ => {}
            }
        }
        for id in left {
            self.on_member_left(now, id);
            self.members.remove(&id);
        }
        returned.into_iter().for_each(|id| self.on_member_returned(now, id));
        has_lost_one
    }

    /// The updates that went missing with the member can be asked of it again.
    fn on_member_returned(&mut self, now: Time, node: NodeId) {
        for (series, last) in self.missing_updates.take_held_by(node) {
            self.update_sync(node, |sync| match series {
                UpdateSeries::Writer(writer) => sync.note_ahead(now, writer, last, 0),
                UpdateSeries::Messages(_) => sync.on_lost_updates(last),
            });
        }
    }

    /// Looks for reasons to send sync requests: overdue updates and, if this member's state has
    /// been steady, differences that the version vectors do not explain.
    pub fn check_for_gaps(&mut self, now: Time, store: &ReplicaStore, retention: Duration) {
        // After an update here, a difference that was asked about in vain may have become mendable.
        let has_moved = std::mem::replace(&mut self.compared_at, store.applied.updates)
            != store.applied.updates;
        let is_steady = now - store.changed_at >= PROPAGATION_TIMEOUT;
        for RemoteMember { sync, .. } in self.members.values_mut() {
            if has_moved {
                sync.forget_comparison();
            }
            sync.check_overdue(now, &store.journal);
            if is_steady {
                sync.compare(now, store.fingerprint());
            }
        }
        if self.missing_updates.check(now, &store.journal, retention) {
            // The remaining members may have what others have left with.
            let in_touch = self.members.values_mut().filter(|member| member.is_in_touch());
            in_touch.for_each(|member| member.sync.request(SyncScope::LogOrSnapshot));
        } else if !self.is_any_ahead() {
            self.missing_updates.on_all_asked();
        }
    }

    fn is_any_ahead(&self) -> bool {
        self.in_touch().any(|member| member.sync.is_ahead())
    }

    pub fn is_any_ahead_in(&self, writer: WriterId) -> bool {
        self.members.values().any(|member| member.sync.is_ahead_in(writer))
    }

    /// Whether this member knows of updates that should have reached it by now.
    pub fn has_overdue_updates(&self) -> bool {
        self.missing_updates.are_overdue() || self.is_any_ahead()
    }

    /// Whether this member knows of updates that no member in touch can supply.
    pub fn has_lost_updates(&self) -> bool {
        self.missing_updates.are_unrecoverable()
    }

    /// Whether this member has all that some member with a state that is not provisional has.
    pub fn is_in_sync_with_established(&self) -> bool {
        self.in_touch().any(|it| it.sync.is_in_sync() && it.health.is_some_and(|h| !h.provisional))
    }

    /// Whether no member can still find the object elsewhere, or has something to give.
    pub fn have_all_searched(&self, waits_for_joining: bool) -> bool {
        self.members.values().all(|member| match member.contact {
            MemberContact::InTouch => {
                member.sync.is_in_sync() && member.health.is_none_or(|health| !health.searching)
            }
            MemberContact::Joining => !waits_for_joining,
            MemberContact::Lost(_) | MemberContact::Closed => true,
        })
    }

    pub fn bootstrap_state(&self, waits_for_joining: bool) -> BootstrapState {
        let counts = |member: &&RemoteMember| {
            member.can_respond() || (waits_for_joining && member.contact == MemberContact::Joining)
        };
        let answers = || self.members.values().filter(counts).map(|member| member.sync.stateless);
        if answers().any(|stateless| stateless.is_none()) {
            BootstrapState::MayExist
        } else if answers().flatten().any(|stateless| stateless.will_create) {
            BootstrapState::WillBeCreated
        } else {
            BootstrapState::Absent
        }
    }
}
