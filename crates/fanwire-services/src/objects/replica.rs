//! One member of one object. It passes events to its parts, runs them on a timer, and decides the
//! status that the application sees.

use std::time::Duration;

use fanwire_proto::{Delivery, EndReason, Node, NodeId, StreamName, Time, try_copy};

use super::binding::ObjectBinding;
use super::handover::{Handover, PendingLeaves};
use super::members::{BootstrapState, CrashProbe, MemberTable, Quorum};
use super::provisional::Provisional;
use super::store::{ObjectState, ReplicaStore, StateMachine};
use super::sync::{self, SyncRequester};
use crate::base::error::{ReplicaError, ServiceError};
use crate::base::messages;
use crate::base::search::PeerSearch;
use crate::base::status::Status;
use crate::context::RunContext;
use crate::direct::DirectSendQueue;
use crate::map::LwwMap;
use crate::wire::{
    DirectMessage, Health, LoggedUpdate, ReplicaDigest, ReplicaMessage, SyncMode, SyncRequest,
    SyncResponse, SyncScope, VersionEntry, WriterId,
};

/// How often a replica checks on the other members, when no event makes it.
const TICK: Duration = Duration::from_millis(100);

/// The same while this member or another is joining or leaving.
const FAST_TICK: Duration = Duration::from_millis(2);

/// For how long after a stream has started its publisher is taken to be joining.
const JOIN_TIME: Duration = Duration::from_millis(100);

/// How long after a change to the state the report of it is published.
const REPORT_DELAY: Duration = Duration::from_millis(200);

#[derive(Debug)]
enum ReplicaPhase {
    Importing(PeerSearch),
    Live,
    Failed { error: ReplicaError, has_unsubscribed: bool },
}

/// What the application has last been shown.
#[derive(Debug)]
struct VisibleState {
    status: Status,
    status_changes: u64,
    other_members: usize,
    /// The replica's version when the application was last woken.
    woken_at_version: u64,
}

#[derive(Debug)]
pub struct LocalReplica {
    pub(super) binding: ObjectBinding,
    pub(super) store: ReplicaStore,
    phase: ReplicaPhase,
    provisional: Option<Provisional>,
    members: MemberTable,
    quorum: Quorum,
    sync: SyncRequester,
    /// Present once this member is leaving.
    pub(super) handover: Option<Handover>,
    pending_leaves: PendingLeaves,
    health: Health,
    is_health_reported: bool,
    visible: VisibleState,
    has_written: bool,
    tick_due: Time,
    fast_ticks_until: Time,
}

/// What the application may read.
impl LocalReplica {
    pub fn status(&self) -> Status {
        self.visible.status
    }

    /// How many members get this member's updates, itself included.
    pub fn members(&self) -> usize {
        self.visible.other_members + 1
    }

    /// Grows whenever the state or the status changes.
    pub fn version(&self) -> u64 {
        self.store.changes + self.visible.status_changes
    }

    /// How many updates were undone to adopt a conflicting state.
    pub fn discarded(&self) -> u64 {
        self.store.discarded
    }

    pub fn map(&self) -> Option<&LwwMap> {
        self.store.map()
    }

    pub fn object(&self) -> Option<&dyn StateMachine> {
        if let ObjectState::Custom(object) = &self.store.state { Some(&**object) } else { None }
    }
}

/// Binding, writing and leaving.
impl LocalReplica {
    pub(super) fn new(
        now: Time,
        binding: ObjectBinding,
        store: ReplicaStore,
        node_timeout: Duration,
        memory: usize,
    ) -> Self {
        Self {
            phase: ReplicaPhase::Importing(PeerSearch { began: now }),
            provisional: None,
            members: MemberTable::default(),
            quorum: Quorum::new(node_timeout),
            sync: SyncRequester::new(binding.counter_base(), memory),
            handover: None,
            pending_leaves: PendingLeaves::default(),
            health: Health { revision: binding.counter_base(), ..Health::default() },
            is_health_reported: true,
            visible: VisibleState {
                status: Status::Importing,
                status_changes: 0,
                other_members: 0,
                woken_at_version: 0,
            },
            has_written: false,
            tick_due: now,
            fast_ticks_until: now,
            binding,
            store,
        }
    }

    /// Fails if the member has left its object.
    pub(crate) fn check(&self) -> Result<(), ServiceError> {
        match &self.phase {
            ReplicaPhase::Failed { error, .. } => Err(ServiceError::Failed(error.clone())),
            _ => Ok(()),
        }
    }

    fn is_live(&self) -> bool {
        matches!(self.phase, ReplicaPhase::Live)
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.phase, ReplicaPhase::Failed { .. })
    }

    /// Takes the member out of its object if `result` is an error. The first error is kept.
    fn fail_on(&mut self, result: Result<(), ReplicaError>) {
        if let Err(error) = result
            && !self.has_failed()
        {
            self.phase = ReplicaPhase::Failed { error, has_unsubscribed: false };
        }
    }

    pub(crate) fn write(
        &mut self,
        now: Time,
        node: &mut Node,
        data: &[u8],
    ) -> Result<(), ServiceError> {
        self.check()?;
        // The status follows an import only at the next run, and until then a watcher would miss
        // the write.
        if self.status() == Status::Importing {
            return Err(ServiceError::Busy);
        }
        // Copy before publishing, so that a refusal by the allocator changes nothing.
        let copy = try_copy(data).ok_or(ServiceError::NoMemory { size: data.len() })?;
        let writer = self.store.local_writer;
        let update =
            ReplicaMessage::Update { epoch: writer.epoch, seq: self.store.next_seq(writer), data };
        self.binding.publish(node, &update)?;
        self.has_written = true;
        let applied = self.store.apply(now, writer, copy.into());
        self.fail_on(applied);
        self.check()
    }

    /// Whether the replica must outlive the application's last handle, to hand over its updates.
    pub(super) fn needs_handover(&self) -> bool {
        match self.handover {
            Some(_) => !self.has_handed_over(),
            None => {
                self.has_written && self.is_live() && self.members.successors().next().is_some()
            }
        }
    }

    pub(super) fn begin_handover(&mut self, linger: Duration) {
        if self.handover.is_none() {
            let digest = self.digest(self.store.changed_at, self.store.journal.versions());
            self.handover = Some(Handover::new(digest, linger, self.is_live()));
            self.tick_due = Time::ZERO;
        }
    }

    pub(super) fn has_handed_over(&self) -> bool {
        !self.is_live() || self.handover.as_ref().is_some_and(|handover| handover.is_done)
    }

    fn digest(&self, now: Time, versions: Vec<VersionEntry>) -> ReplicaDigest {
        let clock = self.map().map_or(0, |map| map.clock.read(now));
        ReplicaDigest {
            fingerprint: self.store.fingerprint(),
            clock,
            health: self.health,
            versions,
        }
    }
}

/// What arrives from other members.
impl LocalReplica {
    pub(super) fn on_delivery(
        &mut self,
        now: Time,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
    ) {
        let source = stream.source;
        if source == self.binding.local_node {
            return;
        }
        let is_report_topic = stream.topic != self.binding.topic_name;
        match delivery {
            // Once an application's object is unbound, only its snapshot remains.
            Delivery::Run(_) | Delivery::Message { .. }
                if !self.binding.is_bound() && self.map().is_none() =>
            {
                return;
            }
            Delivery::Run(_) | Delivery::Message { .. } => {
                let decoded = messages(delivery).flat_map(ReplicaMessage::decode);
                return decoded.for_each(|message| self.on_message(now, source, message));
            }
            Delivery::Loss { .. } if is_report_topic => {
                self.members.update_sync(source, |sync| sync.on_lost_reports());
            }
            _ if is_report_topic => {}
            Delivery::Start { .. } => {
                self.members.update_sync(source, |sync| sync.request(SyncScope::Log));
                self.fast_ticks_until = now + JOIN_TIME;
            }
            Delivery::Loss { last, .. } => {
                self.members.update_sync(source, |sync| sync.on_lost_updates(last));
            }
            Delivery::End(EndReason::Closed | EndReason::Aborted) => {
                self.members.on_close(now, source)
            }
            Delivery::End(_) => {}
        }
        self.tick_due = now;
    }

    fn on_message(&mut self, now: Time, source: NodeId, message: ReplicaMessage<'_>) {
        match message {
            ReplicaMessage::Update { epoch, seq, data } => {
                let writer = WriterId { node: source, epoch };
                self.on_update(now, source, LoggedUpdate { writer, seq, data });
            }
            ReplicaMessage::Report(digest) => {
                self.store.observe_clock(now, &digest);
                self.members.on_digest(now, source, &digest, true, &self.store.journal);
            }
        }
    }

    /// Takes an update from `holder`, which is its writer or a member that passes it on.
    fn on_update(&mut self, now: Time, holder: NodeId, update: LoggedUpdate<'_>) {
        let LoggedUpdate { writer, seq, .. } = update;
        let count = self.store.journal.count(writer);
        if self.is_live() && seq == count + 1 {
            let applied = self.store.apply_remote(now, update);
            self.fail_on(applied);
        } else if seq > count && !self.has_failed() {
            self.store.early.insert(update);
            self.members.update_sync(holder, |sync| sync.note_ahead(now, writer, seq, count));
        }
    }

    pub(super) fn on_sync_request(
        &mut self,
        now: Time,
        source: NodeId,
        request: &SyncRequest<'_>,
        direct: &mut DirectSendQueue,
    ) {
        // The requester may be a member that the table does not have yet.
        self.tick_due = now;
        self.store.observe_clock(now, &request.digest);
        let store = match self.is_live() {
            true => Ok(&self.store),
            false if self.binding.options.create && self.handover.is_none() => {
                Err(SyncMode::WillCreate)
            }
            false => Err(SyncMode::NoState),
        };
        match sync::respond(now, store, source, request, direct) {
            Ok(Some((mode, body))) => {
                let digest = self.digest(now, self.store.journal.versions());
                let response = SyncResponse::to(request, digest, mode, &body);
                direct.send(source, &DirectMessage::SyncResponse(response));
            }
            unanswered => self.fail_on(unanswered.map(drop)),
        }
    }

    pub(super) fn on_sync_response(
        &mut self,
        now: Time,
        source: NodeId,
        response: &SyncResponse<'_>,
    ) {
        if self.handover.is_some() {
            return;
        }
        self.tick_due = now;
        self.sync.on_response(source, response);
        self.members.on_response(now, source, response);
        self.store.observe_clock(now, &response.digest);
        match response.mode {
            SyncMode::Updates => {
                let mut body = response.body;
                while let Ok(update) = LoggedUpdate::read(&mut body) {
                    self.on_update(now, source, update);
                }
            }
            SyncMode::Snapshot if self.needs_body(response) => {
                let restored = self.restore(now, source, response);
                self.fail_on(restored);
            }
            // A second member has responded to the import, and may have more than the first.
            SyncMode::Snapshot if response.scope == SyncScope::Snapshot => {
                self.members.update_sync(source, |sync| sync.request(SyncScope::Log));
            }
            SyncMode::TooLarge if self.needs_body(response) => {
                self.fail_on(Err(ReplicaError::TooLarge))
            }
            _ => {}
        }
        self.members.on_response_applied(now, source, response, &self.store);
    }

    /// There was no memory for a response of `size` bytes, so `response` has only part of its body.
    pub(super) fn on_dropped_response(&mut self, response: &SyncResponse<'_>, size: usize) {
        if self.handover.is_none() && self.needs_body(response) {
            let may_retry = self.sync.on_dropped_response(size, !self.is_live());
            self.fail_on(may_retry);
        }
    }

    /// Whether this member cannot catch up without the response's body.
    fn needs_body(&self, response: &SyncResponse<'_>) -> bool {
        !self.is_live()
            || response.mode == SyncMode::Updates
            || (response.scope != SyncScope::Snapshot
                && self.store.accepts_snapshot(&response.digest))
    }

    fn restore(
        &mut self,
        now: Time,
        source: NodeId,
        response: &SyncResponse<'_>,
    ) -> Result<(), ReplicaError> {
        // After a snapshot with nothing new, syncing again would only fetch it again, and the
        // reports would keep its sender from comparing fingerprints.
        if !self.store.restore(now, source, &response.digest, response.body, !self.is_live())? {
            return Ok(());
        }
        if let ReplicaPhase::Importing(search) =
            std::mem::replace(&mut self.phase, ReplicaPhase::Live)
        {
            self.provisional = response.digest.health.provisional.then(|| Provisional::new(search));
            self.update_health();
        }
        self.members.sync_with_all();
        Ok(())
    }

    pub(super) fn on_leave(
        &mut self,
        now: Time,
        source: NodeId,
        serial: u64,
        digest: ReplicaDigest,
    ) {
        self.members.on_digest(now, source, &digest, false, &self.store.journal);
        self.members.update_sync(source, |sync| sync.on_leave());
        self.pending_leaves.insert(source, serial, digest);
        self.tick_due = now;
    }

    pub(super) fn on_leave_ack(&mut self, now: Time, source: NodeId) {
        if self.handover.as_mut().is_some_and(|handover| handover.on_ack(source)) {
            self.tick_due = now;
        }
    }

    pub(super) fn on_crash(&mut self, now: Time, node: NodeId) {
        self.members.on_crash(node);
        self.tick_due = now;
    }
}

/// The timer.
impl LocalReplica {
    pub(super) fn run(
        &mut self,
        cx: &mut RunContext<'_>,
        probes: &mut Vec<CrashProbe>,
        is_closing: bool,
    ) {
        if cx.now >= self.tick_due && !self.has_failed() {
            let ticked = self.tick(cx, probes, is_closing);
            self.fail_on(ticked);
        }
        let version = self.version();
        cx.wakeup |= std::mem::replace(&mut self.visible.woken_at_version, version) != version;
        match &mut self.phase {
            ReplicaPhase::Failed { has_unsubscribed, .. } => {
                if !std::mem::replace(has_unsubscribed, true) {
                    cx.node.unsubscribe(self.binding.id);
                    cx.wakeup = true;
                }
            }
            _ => cx.run_again_at(self.tick_due),
        }
    }

    fn tick(
        &mut self,
        cx: &mut RunContext<'_>,
        probes: &mut Vec<CrashProbe>,
        is_closing: bool,
    ) -> Result<(), ReplicaError> {
        let now = cx.now;
        if self.members.refresh(now, cx.node, self.binding.update_topic) {
            self.quorum.on_member_lost();
        }
        self.quorum.probe_lost(now, cx.node, &mut self.members, probes);
        self.quorum.update(now, &mut self.members, self.binding.options.retention);
        let (is_leaving, is_live) = (self.handover.is_some(), self.is_live());
        self.pending_leaves.send_acks(cx.direct, &self.members, |digest| {
            is_leaving || (is_live && !self.store.is_behind(digest))
        });
        if let Some(handover) = &mut self.handover {
            handover.run(cx, &self.binding, &self.members, is_closing);
            self.tick_due = now + if self.has_handed_over() { TICK } else { FAST_TICK };
            return Ok(());
        }
        if let ReplicaPhase::Importing(search) = self.phase
            && search.is_over(now, cx.node)
        {
            self.create_if_absent(now, cx.node, search)?;
        }
        if self.is_live() {
            self.maintain(now, cx.node);
            self.report_if_due(now, cx.node);
        }
        let is_importing = !self.is_live();
        if let Some((to, serial, scope)) =
            self.sync.next_request(cx, &mut self.members, is_importing)
        {
            let digest = self.digest(now, self.store.journal.versions());
            let (topic, wants_versions) = (&self.binding.topic_name, self.map().is_some());
            let request = SyncRequest { topic, serial, scope, digest, wants_versions };
            cx.direct.send(to, &DirectMessage::SyncRequest(request));
        }
        self.update_visible(cx);
        let is_busy =
            is_importing || now < self.fast_ticks_until || !self.pending_leaves.is_empty();
        self.tick_due = now + if is_busy { FAST_TICK } else { TICK };
        Ok(())
    }

    /// The search for members is over. If none of them has the state, the object begins here, or
    /// the binding fails.
    fn create_if_absent(
        &mut self,
        now: Time,
        node: &Node,
        search: PeerSearch,
    ) -> Result<(), ReplicaError> {
        let found = self.members.bootstrap_state(!search.has_timed_out(now));
        match (found, self.binding.options.create) {
            (BootstrapState::MayExist, _) | (BootstrapState::WillBeCreated, false) => Ok(()),
            (BootstrapState::Absent, false) => Err(node
                .discovery()
                .error()
                .map_or(ReplicaError::NoMembers, ReplicaError::Discovery)),
            (_, true) => {
                self.provisional = node.discovery().error().map(|_| Provisional::new(search));
                self.phase = ReplicaPhase::Live;
                self.members.sync_with_all();
                self.store.create(now)
            }
        }
    }

    /// Looks for gaps, and drops what is no longer needed.
    fn maintain(&mut self, now: Time, node: &Node) {
        let Self { store, members, binding, .. } = self;
        members.check_for_gaps(now, store, binding.options.retention);
        for writer in store.early.writers() {
            // No member is known to have the updates that these are waiting for.
            if !members.is_any_ahead_in(writer) {
                store.early.drop_writer(writer);
            }
        }
        store.journal.forget_old_writers(|id| id == binding.local_node || members.contains(id));
        if let Some(map) = store.map_mut() {
            map.purge_tombstones(now);
        }
        self.provisional.take_if(|provisional| provisional.update(now, node, members));
        self.update_health();
    }

    fn update_health(&mut self) {
        let health = Health {
            revision: self.health.revision,
            missing: self.quorum.missing_to_report(&self.members),
            provisional: self.provisional.is_some(),
            searching: self.provisional.is_some_and(|provisional| provisional.is_searching),
        };
        if health != self.health {
            self.health = Health { revision: health.revision + 1, ..health };
            self.is_health_reported = false;
        }
    }

    fn report_if_due(&mut self, now: Time, node: &mut Node) {
        let is_state_due = self.store.unreported_since.is_some_and(|at| now - at >= REPORT_DELAY);
        if is_state_due || !self.is_health_reported {
            let digest = self.digest(now, self.store.journal.unreported_versions());
            if self.binding.publish(node, &ReplicaMessage::Report(digest)).is_ok() {
                (self.store.unreported_since, self.is_health_reported) = (None, true);
                self.store.journal.mark_reported();
            }
        }
    }

    fn update_visible(&mut self, cx: &mut RunContext<'_>) {
        let is_stale = self.provisional.is_some()
            || !self.store.early.is_empty()
            || self.members.has_overdue_updates()
            || self.quorum.is_lacking(&self.members);
        let status = match self.is_live() {
            false => Status::Importing,
            true if is_stale => Status::Stale,
            true => Status::Current,
        };
        if std::mem::replace(&mut self.visible.status, status) != status {
            self.visible.status_changes += 1;
            if let Some(map) = self.store.map_mut() {
                map.watches.on_status(status);
            }
        }
        let others = self.members.subscribed();
        cx.wakeup |= std::mem::replace(&mut self.visible.other_members, others) != others;
    }
}
