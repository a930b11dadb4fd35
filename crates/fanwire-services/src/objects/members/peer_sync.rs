//! What one other member may have that this member lacks, and so whether to send it a sync request.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::{NodeId, Time};

use super::missing_updates::{MissingUpdates, UpdateSeries};
use crate::objects::store::Journal;
use crate::wire::{Fingerprint, ReplicaDigest, SyncScope, WriterId};

/// How long an update that another member has may take to arrive by itself.
pub(crate) const PROPAGATION_TIMEOUT: Duration = Duration::from_millis(500);

/// How soon a member that had no state is asked again for a snapshot.
const IMPORT_RETRY: Duration = Duration::from_millis(50);

/// The most writers in which one member is tracked as being ahead.
const MAX_AHEAD: usize = 8192;

/// The peer has more of one writer's updates than this member.
#[derive(Clone, Copy, Debug)]
struct PeerAhead {
    peer_count: u64,
    local_count: u64,
    /// When `local_count` last grew.
    progress_at: Time,
    is_overdue: bool,
}

/// A reason to send the peer a sync request. Only the response to a later request removes it.
#[derive(Clone, Copy, Debug)]
struct SyncReason {
    scope: SyncScope,
    /// The serial of the first request since the reason arose.
    first_request: Option<u64>,
}

/// The peer has said that it has no state.
#[derive(Clone, Copy, Debug)]
pub(super) struct StatelessPeer {
    said_at: Time,
    pub will_create: bool,
}

#[derive(Debug, Default)]
pub(crate) struct PeerSync {
    reason: Option<SyncReason>,
    /// The serial of the last sync request that the peer was sent.
    pub last_request: u64,
    pub(super) stateless: Option<StatelessPeer>,
    ahead: BTreeMap<WriterId, PeerAhead>,
    /// The sequence number of the peer's last lost message, unless its digest has come since.
    last_lost: Option<u64>,
    /// The peer's latest fingerprint, and when it came.
    fingerprint: Option<(Fingerprint, Time)>,
    /// This member's and the peer's fingerprints, when their difference last led to a request.
    compared: Option<[Fingerprint; 2]>,
}

impl PeerSync {
    /// The peer may have updates that will not come by themselves.
    pub fn request(&mut self, scope: SyncScope) {
        let scope = self.reason.map_or(scope, |reason| reason.scope.max(scope));
        self.reason = Some(SyncReason { scope, first_request: None });
    }

    /// The scope of the request that the peer should be sent, if any.
    pub fn wanted_scope(&self, now: Time, is_importing: bool) -> Option<SyncScope> {
        if is_importing {
            let is_due = self.stateless.is_none_or(|it| now - it.said_at >= IMPORT_RETRY);
            is_due.then_some(SyncScope::Snapshot)
        } else {
            self.reason.map(|reason| reason.scope)
        }
    }

    pub fn on_request_sent(&mut self, serial: u64) {
        self.last_request = serial;
        if let Some(reason) = &mut self.reason {
            reason.first_request.get_or_insert(serial);
        }
    }

    /// `will_create` is given if the peer has no state.
    pub(super) fn on_response(&mut self, now: Time, serial: u64, will_create: Option<bool>) {
        let is_answered =
            |it: &mut SyncReason| it.first_request.is_some_and(|first| first <= serial);
        if self.reason.take_if(is_answered).is_some() {
            self.last_lost = None;
        }
        self.stateless = will_create.map(|will_create| StatelessPeer { said_at: now, will_create });
    }

    /// Whether the peer is known to have updates that are overdue here.
    pub(super) fn is_ahead(&self) -> bool {
        self.reason.is_some_and(|reason| reason.scope == SyncScope::LogOrSnapshot)
            || self.ahead.values().any(|ahead| ahead.is_overdue)
    }

    pub(super) fn is_ahead_in(&self, writer: WriterId) -> bool {
        self.ahead.contains_key(&writer)
    }

    /// Whether nothing that the peer has is known or suspected to be lacking here.
    pub(super) fn is_in_sync(&self) -> bool {
        self.reason.is_none() && self.ahead.is_empty()
    }

    /// The peer's updates were lost, up to the message with the sequence number `last`.
    pub fn on_lost_updates(&mut self, last: u64) {
        self.request(SyncScope::LogOrSnapshot);
        self.last_lost = Some(last);
    }

    /// The digest in a sync response takes the place of the lost reports.
    pub fn on_lost_reports(&mut self) {
        self.request(SyncScope::Log);
        self.fingerprint = None;
    }

    /// The peer has sent its final digest, which accounts for any lost messages.
    pub fn on_leave(&mut self) {
        self.last_lost = None;
    }

    /// The peer has `peer_count` of a writer's updates, and this member only `local_count`.
    pub fn note_ahead(&mut self, now: Time, writer: WriterId, peer_count: u64, local_count: u64) {
        if self.ahead.len() < MAX_AHEAD {
            let new = PeerAhead { peer_count, local_count, progress_at: now, is_overdue: false };
            let ahead = self.ahead.entry(writer).or_insert(new);
            ahead.peer_count = ahead.peer_count.max(peer_count);
        }
    }

    pub(super) fn on_digest(
        &mut self,
        now: Time,
        digest: &ReplicaDigest,
        is_report: bool,
        journal: &Journal,
    ) {
        for entry in digest.versions.iter().filter(|entry| journal.lacks(entry)) {
            self.note_ahead(now, entry.writer, entry.count, journal.count(entry.writer));
        }
        // A report may have overtaken a direct message, so only a report's fingerprint is sure to
        // be the latest.
        if is_report || self.fingerprint.is_none() {
            (self.fingerprint, self.compared) = (Some((digest.fingerprint, now)), None);
        }
    }

    /// The peer has given all that it can, and has this digest. Overdue updates that the digest
    /// does not count are gone from the peer: they go to `missing`, if that is given.
    pub(super) fn on_full_response(
        &mut self,
        now: Time,
        peer: NodeId,
        digest: &ReplicaDigest,
        mut missing: Option<&mut MissingUpdates>,
    ) {
        for (&writer, ahead) in self.ahead.iter_mut().filter(|(_, ahead)| ahead.is_overdue) {
            let entry = digest.versions.iter().find(|entry| entry.writer == writer);
            let count = entry.map_or(0, |entry| entry.count);
            if let Some(missing) = missing.as_mut().filter(|_| count < ahead.peer_count) {
                missing.add(UpdateSeries::Writer(writer), ahead.peer_count, peer, now);
            }
            (ahead.peer_count, ahead.progress_at) = (count, now);
        }
    }

    /// The peer can no longer supply what it had and this member lacks.
    pub(super) fn move_to_missing(
        &mut self,
        now: Time,
        peer: NodeId,
        missing: &mut MissingUpdates,
    ) {
        if let Some(last) = self.last_lost.take() {
            missing.add(UpdateSeries::Messages(peer), last, peer, now);
        }
        for (writer, ahead) in std::mem::take(&mut self.ahead) {
            let may_still_come = !ahead.is_overdue && writer.node != peer;
            let due = if may_still_come { now + PROPAGATION_TIMEOUT } else { now };
            missing.add(UpdateSeries::Writer(writer), ahead.peer_count, peer, due);
        }
    }

    /// Asks for the updates that the peer has had for a while, in which none of them came.
    pub(super) fn check_overdue(&mut self, now: Time, journal: &Journal) {
        self.ahead.retain(|writer, ahead| journal.count(*writer) < ahead.peer_count);
        let mut is_due = false;
        for (writer, ahead) in &mut self.ahead {
            let count = journal.count(*writer);
            if count != ahead.local_count {
                (ahead.local_count, ahead.progress_at, ahead.is_overdue) = (count, now, false);
            } else if now - ahead.progress_at >= PROPAGATION_TIMEOUT {
                (ahead.is_overdue, is_due) = (true, true);
            }
        }
        if is_due && self.reason.is_none_or(|reason| reason.scope < SyncScope::LogOrSnapshot) {
            self.request(SyncScope::LogOrSnapshot);
        }
    }

    /// Asks once about a difference between the fingerprints, if the peer's too has been steady.
    pub(super) fn compare(&mut self, now: Time, local: Fingerprint) {
        if let Some((remote, since)) = self.fingerprint
            && now - since >= PROPAGATION_TIMEOUT
            && local != remote
            && self.compared.replace([local, remote]) != Some([local, remote])
        {
            self.request(SyncScope::Log);
        }
    }

    /// Lets `compare` ask again about a difference that it has asked about before.
    pub(super) fn forget_comparison(&mut self) {
        self.compared = None;
    }
}
