//! One member of one object: its state, and the updates that reach it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::content::{ObjectState, StateMachine};
use super::handover::{HANDOVER_TICK, Handover};
use super::journal::Journal;
use super::members::{Members, PATIENCE, Prospect};
use super::provisional::Provisional;
use super::{Allowance, BindOptions, ObjectId, ReplicaError, Status, Timing, hash, mix, no_memory};
use crate::map::LwwMap;
use crate::search::Search;
use crate::wire::{
    Fingerprint, Health, LoggedUpdate, ReplicaMessage, Scope, Standing, Tally, Writer,
};
use crate::{ServiceError, Turn, messages};
use fanwire_proto::Node;
use fanwire_proto::Time;
use fanwire_proto::WhenFull;
use fanwire_proto::try_copy;
use fanwire_proto::{Delivery, EndReason, StreamName};
use fanwire_proto::{NodeId, TopicId};

/// How often a member looks at the others, if nothing tells it to.
const TICK: Duration = Duration::from_millis(100);

/// For this long after a stream has begun it looks more often, as a member is on its way.
const ALERT_FOR: Duration = Duration::from_millis(100);
const ALERT_TICK: Duration = Duration::from_millis(2);

/// How long after a change the others are told where this member stands.
const REPORT_DELAY: Duration = Duration::from_millis(200);

/// The most that a bulletin adds to an update: its kind and two numbers.
const UPDATE_HEADER: usize = 1 + 10 + 10;

/// What a member has of its node.
#[derive(Debug)]
pub(crate) struct Seat {
    pub id: ObjectId,
    pub own: NodeId,
    pub topic: TopicId,
    pub report_topic: TopicId,
    /// The messages that the node's earlier bindings have published on `topic`.
    pub published: u64,
    pub name: String,
    pub options: BindOptions,
}

#[derive(Debug)]
pub(crate) enum Phase {
    Importing(Search),
    Live,
    Failed { failure: ReplicaError, has_left: bool },
}

#[derive(Debug)]
pub struct LocalReplica {
    pub(crate) seat: Seat,
    pub(crate) phase: Phase,
    pub(crate) content: ObjectState,
    pub(crate) journal: Journal,
    pub(crate) members: Members,
    /// This member, as it now writes.
    pub(crate) writer: Writer,
    /// Of the updates in an application's object. A map has one of its entries.
    pub(crate) history: Fingerprint,
    pub(crate) discarded: u64,
    /// The answers in a row for which there was no memory.
    pub(crate) dropped_answers: u32,
    pub(crate) provisional: Option<Provisional>,
    pub(crate) tick_due: Time,
    /// Once it is leaving.
    pub(crate) handover: Option<Handover>,
    /// The others that are leaving and wait for a receipt, with its serial and what they had.
    pub(crate) partings: BTreeMap<NodeId, (u64, Standing)>,
    status: Status,
    listening: usize,
    version: u64,
    news: bool,
    pub(crate) changed_at: Time,
    report_due: Time,
    health: Health,
    /// The weight of `history` when the members were last compared with this one.
    reviewed_weight: u64,
    alert_until: Time,
    bindings: usize,
    has_written: bool,
    buffer: Vec<u8>,
}

impl LocalReplica {
    pub(crate) fn new(
        now: Time,
        seat: Seat,
        mut content: ObjectState,
        allowance: Allowance,
    ) -> Self {
        if let ObjectState::Map(map) = &mut content {
            map.memory = allowance.memory;
        }
        Self {
            phase: Phase::Importing(Search { began: now }),
            content,
            journal: Journal::new(allowance),
            members: Members::new(seat.id.0 << 32),
            writer: Writer { node: seat.own, epoch: seat.published },
            history: Fingerprint::default(),
            discarded: 0,
            dropped_answers: 0,
            provisional: None,
            tick_due: now,
            handover: None,
            partings: BTreeMap::new(),
            status: Status::Importing,
            listening: 0,
            version: 0,
            news: false,
            changed_at: now,
            report_due: Time::NEVER,
            health: Health { revision: seat.id.0 << 32, ..Health::default() },
            reviewed_weight: 0,
            alert_until: now,
            bindings: 1,
            has_written: false,
            buffer: Vec::new(),
            seat,
        }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// It lost updates of a member that then went, and has not found them elsewhere.
    pub fn has_lost_messages(&self) -> bool {
        self.members.has_lost_messages()
    }

    /// Its state began on a node that could not look for members, and nobody has looked since.
    pub fn is_provisional(&self) -> bool {
        self.provisional.is_some()
    }

    /// The number, on the object's topic, of the latest of a node's updates that it has.
    pub fn last_message(&self, node: NodeId) -> u64 {
        self.journal.last_message(node)
    }

    /// The members that get this one's updates, itself included.
    pub fn members(&self) -> usize {
        self.listening + 1
    }

    /// Grows whenever the state or the status changes.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The updates that were undone when a conflicting state was adopted.
    pub fn discarded(&self) -> u64 {
        self.discarded
    }

    pub fn map(&self) -> Option<&LwwMap> {
        if let ObjectState::Map(map) = &self.content { Some(map) } else { None }
    }

    pub(crate) fn map_mut(&mut self) -> Option<&mut LwwMap> {
        if let ObjectState::Map(map) = &mut self.content { Some(map) } else { None }
    }

    pub fn object(&self) -> Option<&dyn StateMachine> {
        if let ObjectState::Custom(object) = &self.content { Some(&**object) } else { None }
    }

    pub(crate) fn checked(&self) -> Result<&Self, ServiceError> {
        match &self.phase {
            Phase::Failed { failure, .. } => Err(ServiceError::Failed(failure.clone())),
            _ => Ok(self),
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Live)
    }

    fn has_failed(&self) -> bool {
        matches!(self.phase, Phase::Failed { .. })
    }

    pub(crate) fn is_member_of(&self, topic: &str) -> bool {
        self.seat.name == topic && !self.has_failed()
    }

    /// Only a map can be bound again, as another object would bring a state of its own.
    pub(crate) fn share(&mut self, options: BindOptions) -> Result<ObjectId, ServiceError> {
        if self.map().is_none() || options.retention != self.seat.options.retention {
            return Err(ServiceError::AlreadyBound);
        }
        self.seat.options.create |= options.create;
        self.bindings += 1;
        Ok(self.seat.id)
    }

    /// Returns whether that was the last binding.
    pub(crate) fn release(&mut self) -> bool {
        self.bindings -= 1;
        self.bindings == 0
    }

    pub(crate) fn is_bound(&self) -> bool {
        self.bindings > 0
    }

    /// Whether it has made updates that the other members may lack.
    pub(crate) fn has_writes_to_hand_over(&self) -> bool {
        self.has_written && self.is_live() && self.members.heirs().next().is_some()
    }

    pub(crate) fn leave(self, node: &mut Node) -> ObjectState {
        node.unsubscribe(self.seat.id);
        self.content
    }

    pub(crate) fn fail(&mut self, failure: ReplicaError) {
        if !self.has_failed() {
            (self.phase, self.news) = (Phase::Failed { failure, has_left: false }, true);
        }
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        self.map().map_or(self.history, |map| Fingerprint { weight: 0, digest: map.digest() })
    }

    pub(crate) fn standing(&self, now: Time) -> Standing {
        self.standing_with(now, self.journal.tallies())
    }

    fn standing_with(&self, now: Time, tallies: Vec<Tally>) -> Standing {
        let clock = self.map().map_or(0, |map| map.clock.read(now));
        Standing { fingerprint: self.fingerprint(), clock, health: self.health, tallies }
    }

    /// Members keep their clocks together even if they do not write, ready for a partition.
    pub(crate) fn observe_clock(&mut self, now: Time, standing: &Standing) {
        self.map_mut().into_iter().for_each(|map| map.clock.observe(now, standing.clock));
    }

    pub(crate) fn review_health(&mut self, now: Time) {
        let health = Health {
            revision: self.health.revision,
            missing: self.members.missing_as_told(),
            provisional: self.is_provisional(),
            searching: self.provisional.is_some_and(|provisional| provisional.is_searching),
        };
        if health != self.health {
            self.health = Health { revision: health.revision + 1, ..health };
            self.report_due = now;
        }
    }

    pub(crate) fn note_change(&mut self, now: Time) {
        (self.version, self.news, self.changed_at) = (self.version + 1, true, now);
        self.report_due = self.report_due.min(now + REPORT_DELAY);
    }

    pub(crate) fn write(
        &mut self,
        now: Time,
        node: &mut Node,
        data: &[u8],
    ) -> Result<(), ServiceError> {
        // The status follows an import at the next run, and until then watchers are told nothing.
        if self.checked()?.status == Status::Importing {
            return Err(ServiceError::Busy);
        }
        let (epoch, seq) = (self.writer.epoch, self.journal.count(self.writer) + 1);
        // Before it is published, so that a refusal changes nothing. A map's own copy then takes
        // the place of the buffer.
        let size = data.len();
        let copy = try_copy(data).filter(|_| self.buffer.try_reserve(size + UPDATE_HEADER).is_ok());
        let copy = copy.ok_or(ServiceError::NoMemory { size })?;
        self.publish(node, &ReplicaMessage::Update { epoch, seq, data })?;
        self.has_written = true;
        self.apply(now, self.writer, copy.into());
        self.checked().map(drop)
    }

    fn publish(
        &mut self,
        node: &mut Node,
        bulletin: &ReplicaMessage<'_>,
    ) -> Result<(), ServiceError> {
        bulletin.encode(&mut self.buffer);
        let topic = match bulletin {
            ReplicaMessage::Update { .. } => self.seat.topic,
            ReplicaMessage::Report(_) => self.seat.report_topic,
        };
        let published = node.publish(topic, &self.buffer, WhenFull::Refuse);
        let published = published.map_err(|refusal| ServiceError::of(refusal, self.buffer.len()));
        self.buffer.clear();
        self.buffer.shrink_to(64 << 10);
        published.map(|_| node.flush())
    }

    /// Applies a writer's next update.
    pub(crate) fn apply(&mut self, now: Time, writer: Writer, data: Box<[u8]>) {
        if let Err(cause) = self.content.apply(now, writer.node, &data) {
            return self.fail(ReplicaError::Broken(cause));
        }
        self.journal.append(writer, data);
        let name = mix(mix(u64::from(writer.node) ^ writer.epoch) ^ self.journal.count(writer));
        self.history.weight += 1;
        self.history.digest = self.history.digest.wrapping_add(name);
        self.note_change(now);
    }

    /// Takes an update that `holder` has passed on, in or out of its turn.
    pub(crate) fn take(&mut self, now: Time, holder: NodeId, update: LoggedUpdate<'_>) {
        let count = self.journal.count(update.writer);
        if self.is_live() && update.seq == count + 1 {
            let Some(data) = try_copy(update.data) else {
                return self.fail(ReplicaError::Broken(no_memory(update.data.len())));
            };
            self.apply(now, update.writer, data.into());
            self.apply_early(now, update.writer);
        } else if update.seq > count && !self.has_failed() {
            self.journal.keep_early(update);
            self.members.note_lead(now, holder, update.writer, update.seq, count);
        }
    }

    pub(crate) fn apply_early(&mut self, now: Time, writer: Writer) {
        while self.is_live()
            && let Some(data) = self.journal.take_early(writer)
        {
            self.apply(now, writer, data);
        }
    }

    pub(crate) fn on_delivery(
        &mut self,
        now: Time,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
    ) {
        let source = stream.source;
        // An application's object that has been unbound is only a snapshot.
        let is_frozen = !self.is_bound() && self.map().is_none();
        if source == self.seat.own || (is_frozen && messages(delivery).next().is_some()) {
            return;
        }
        match delivery {
            Delivery::Run(_) | Delivery::Message { .. } => {
                let bulletins = messages(delivery).flat_map(ReplicaMessage::decode);
                return bulletins.for_each(|bulletin| self.on_bulletin(now, source, bulletin));
            }
            Delivery::Loss { .. } if stream.topic != self.seat.name => {
                self.members.on_lost_report(source);
            }
            _ if stream.topic != self.seat.name => {}
            Delivery::Start { .. } => {
                self.members.doubt(source, Scope::Recent);
                self.alert_until = now + ALERT_FOR;
            }
            Delivery::Loss { last, .. } => self.members.on_loss(source, last),
            Delivery::End(EndReason::Closed | EndReason::Aborted) => {
                self.members.on_close(now, source)
            }
            Delivery::End(_) => {}
        }
        self.tick_due = now;
    }

    fn on_bulletin(&mut self, now: Time, source: NodeId, bulletin: ReplicaMessage<'_>) {
        match bulletin {
            ReplicaMessage::Update { epoch, seq, data } => {
                self.take(
                    now,
                    source,
                    LoggedUpdate { writer: Writer { node: source, epoch }, seq, data },
                );
            }
            ReplicaMessage::Report(standing) => {
                self.observe_clock(now, &standing);
                self.members.note_standing(now, source, (&standing, true), &self.journal);
            }
        }
    }

    pub(crate) fn run(&mut self, turn: &mut Turn<'_>, timing: Timing, closing: bool) {
        if turn.now >= self.tick_due && !self.has_failed() {
            self.tick(turn, timing, closing);
        }
        turn.news |= std::mem::take(&mut self.news);
        match &mut self.phase {
            Phase::Failed { has_left: has_left @ false, .. } => {
                *has_left = true;
                turn.node.unsubscribe(self.seat.id);
            }
            Phase::Failed { .. } => {}
            _ => turn.again_at(self.tick_due),
        }
    }

    fn tick(&mut self, turn: &mut Turn<'_>, timing: Timing, closing: bool) {
        let now = turn.now;
        self.members.call_roll(now, turn.node, self.seat.topic);
        self.members.probe_lost(now, turn.node, turn.probes);
        self.members.forget_lost(now, timing.node_timeout, self.seat.options.retention);
        self.send_receipts(turn.post);
        if self.handover.is_some() {
            self.hand_over(turn, timing.linger, closing);
            self.tick_due = now + if self.has_handed_over() { TICK } else { HANDOVER_TICK };
            return;
        }
        if let Phase::Importing(search) = self.phase
            && search.is_over(now, turn.node)
        {
            match (self.members.prospect(!search.is_exhausted(now)), self.seat.options.create) {
                (Prospect::Open, _) | (Prospect::Promised, false) => {}
                (Prospect::None, false) => {
                    let cause = turn.node.discovery_error();
                    return self
                        .fail(cause.map_or(ReplicaError::NoMembers, ReplicaError::Discovery));
                }
                (_, true) => {
                    self.provisional =
                        turn.node.discovery_error().map(|_| Provisional::new(search));
                    self.create(now);
                }
            }
        }
        if self.is_live() {
            self.look_after_state(now, turn.node);
        }
        self.pull(turn);
        self.announce();
        let is_alert = !self.is_live() || now < self.alert_until || !self.partings.is_empty();
        self.tick_due = now + if is_alert { ALERT_TICK } else { TICK };
    }

    fn create(&mut self, now: Time) {
        // Members that create an object at once may begin with different states.
        match self.content.snapshot(now) {
            Ok(snapshot) => self.history.digest = hash(0, &snapshot.unwrap_or_default()),
            Err(cause) => return self.fail(ReplicaError::Broken(cause)),
        }
        self.phase = Phase::Live;
        self.go_on_from_new_state(now);
    }

    pub(crate) fn go_on_from_new_state(&mut self, now: Time) {
        self.journal.early_writers().into_iter().for_each(|writer| self.apply_early(now, writer));
        self.members.doubt_all();
        self.note_change(now);
    }

    fn look_after_state(&mut self, now: Time, node: &mut Node) {
        let quiet = (now - self.changed_at >= PATIENCE).then(|| self.fingerprint());
        if std::mem::replace(&mut self.reviewed_weight, self.history.weight) != self.history.weight
        {
            self.members.compare_afresh();
        }
        self.members.review(now, &self.journal, quiet);
        self.members.review_orphans(now, &self.journal, self.seat.options.retention);
        // Nobody is known to have the updates that these wait for.
        for writer in self.journal.early_writers() {
            if !self.members.is_led_in(writer) {
                self.journal.drop_early(writer);
            }
        }
        self.journal.forget_old(|node| node == self.seat.own || self.members.contains(node));
        let room = self.journal.allowance().tombstones;
        self.map_mut().into_iter().for_each(|map| map.bury(now, room));
        self.provisional.take_if(|provisional| provisional.review(now, node, &self.members));
        self.review_health(now);
        if now >= self.report_due {
            let report = ReplicaMessage::Report(self.standing_with(now, self.journal.unreported()));
            if self.publish(node, &report).is_ok() {
                self.report_due = Time::NEVER;
                self.journal.note_reported();
            }
        }
    }

    /// Brings up to date what the application sees.
    fn announce(&mut self) {
        let status = match self.is_live() {
            false => Status::Importing,
            true if self.is_provisional() => Status::Stale,
            true if self.journal.has_early() || self.members.is_behind() => Status::Stale,
            true => Status::Current,
        };
        if std::mem::replace(&mut self.status, status) != status {
            (self.version, self.news) = (self.version + 1, true);
            self.map_mut().into_iter().for_each(|map| map.set_status(status));
        }
        let listening = self.members.listening();
        self.news |= std::mem::replace(&mut self.listening, listening) != listening;
    }
}
