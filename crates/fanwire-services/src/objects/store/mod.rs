//! A replica's data: its state, and the record of which updates have gone into it.
//!
//! Nothing here knows of other members or of the node. After an error the state may be half
//! changed, and the replica must fail.

mod early;
mod journal;
mod state;

use fanwire_proto::{Budget, NodeId, Time};

use self::early::EarlyUpdates;
pub(super) use self::journal::Journal;
pub use self::state::{ObjectState, StateMachine};
use crate::base::error::{ReplicaError, try_box};
use crate::base::hash::{hash, mix};
use crate::map::{CausalContext, LwwMap};
use crate::wire::{Fingerprint, LoggedUpdate, ReplicaDigest, VersionEntry, WriterId};

/// The memory that a node's replicas may use.
#[derive(Debug)]
pub(crate) struct StoreBudgets {
    /// The node's setting, which bounds each map and each sync response that arrives.
    pub memory: usize,
    /// For the logs of all replicas together.
    logs: Budget,
    /// For the early updates of all replicas together.
    early: Budget,
}

impl StoreBudgets {
    pub fn new(memory: usize, budget: &Budget) -> Self {
        Self { memory, logs: budget.share(memory / 8), early: budget.share(memory / 8) }
    }
}

#[derive(Debug)]
pub(crate) struct ReplicaStore {
    pub state: ObjectState,
    pub journal: Journal,
    pub early: EarlyUpdates,
    /// The series in which this member's own updates go.
    pub local_writer: WriterId,
    /// A fingerprint of the updates that have been applied. A map uses a checksum of its entries
    /// instead, since its members may have applied different updates and still be equal.
    pub applied: Fingerprint,
    /// The updates that were undone to adopt a conflicting snapshot.
    pub discarded: u64,
    /// Counts the changes to the state.
    pub changes: u64,
    pub changed_at: Time,
    /// When the state first changed after the last report.
    pub unreported_since: Option<Time>,
}

impl ReplicaStore {
    pub fn new(
        now: Time,
        mut state: ObjectState,
        local_writer: WriterId,
        budgets: &StoreBudgets,
    ) -> Self {
        if let ObjectState::Map(map) = &mut state {
            map.memory = budgets.memory;
        }
        Self {
            state,
            journal: Journal::new(budgets.memory / 64, &budgets.logs),
            early: EarlyUpdates::new(&budgets.early),
            local_writer,
            applied: Fingerprint::default(),
            discarded: 0,
            changes: 0,
            changed_at: now,
            unreported_since: None,
        }
    }

    pub fn map(&self) -> Option<&LwwMap> {
        if let ObjectState::Map(map) = &self.state { Some(map) } else { None }
    }

    pub fn map_mut(&mut self) -> Option<&mut LwwMap> {
        if let ObjectState::Map(map) = &mut self.state { Some(map) } else { None }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.map().map_or(self.applied, |map| Fingerprint { updates: 0, checksum: map.checksum() })
    }

    /// Whether this member has updates that the other lacks.
    pub fn is_ahead_of(&self, other: &ReplicaDigest) -> bool {
        !self.journal.diff(&other.versions).is_empty()
    }

    /// Whether the other member has updates that this one lacks.
    pub fn is_behind(&self, other: &ReplicaDigest) -> bool {
        other.versions.iter().any(|entry| self.journal.lacks(entry))
    }

    /// Members keep their clocks together even when they do not write, ready for a partition.
    pub fn observe_clock(&mut self, now: Time, other: &ReplicaDigest) {
        if let Some(map) = self.map_mut() {
            map.clock.observe(now, other.clock);
        }
    }

    /// The sequence number of the writer's update that can be applied next.
    pub fn next_seq(&self, writer: WriterId) -> u64 {
        self.journal.count(writer) + 1
    }

    /// Applies a writer's next update.
    pub fn apply(
        &mut self,
        now: Time,
        writer: WriterId,
        data: Box<[u8]>,
    ) -> Result<(), ReplicaError> {
        let seq = self.next_seq(writer);
        match &mut self.state {
            ObjectState::Map(map) => map.apply(now, writer, seq, &data)?,
            ObjectState::Custom(object) => {
                object.apply(writer.node, &data).map_err(ReplicaError::Broken)?;
            }
        }
        self.journal.append(writer, data);
        let update_hash = mix(mix(u64::from(writer.node) ^ writer.epoch) ^ seq);
        self.applied.updates += 1;
        self.applied.checksum = self.applied.checksum.wrapping_add(update_hash);
        self.mark_changed(now);
        Ok(())
    }

    /// Applies another member's next update, and then the early updates that waited for it.
    pub fn apply_remote(
        &mut self,
        now: Time,
        update: LoggedUpdate<'_>,
    ) -> Result<(), ReplicaError> {
        self.apply(now, update.writer, try_box(update.data)?)?;
        self.apply_early(now, update.writer)
    }

    fn apply_early(&mut self, now: Time, writer: WriterId) -> Result<(), ReplicaError> {
        while let Some(data) = self.early.take(writer, self.next_seq(writer)) {
            self.apply(now, writer, data)?;
        }
        Ok(())
    }

    /// Makes the initial state the object's first.
    pub fn create(&mut self, now: Time) -> Result<(), ReplicaError> {
        // Members that create an object at the same time may begin with different states, and must
        // then have different fingerprints.
        self.applied.checksum = hash(0, &self.state.snapshot(now, false)?.unwrap_or_default());
        self.resume_from_new_state(now)
    }

    /// Whether a member that has a state should take another member's snapshot. If that would undo
    /// updates, only the member with the lower fingerprint does, so that the two do not swap
    /// states.
    pub fn accepts_snapshot(&self, other: &ReplicaDigest) -> bool {
        if self.map().is_some() {
            return true;
        }
        let diff = self.journal.diff(&other.versions);
        let is_lower = self.fingerprint() < other.fingerprint;
        match self.is_behind(other) {
            true => self.journal.has_logged(&diff) || is_lower,
            false => diff.is_empty() && is_lower,
        }
    }

    /// Takes the snapshot of `sender`, whose digest is `other`. Returns false if it brought nothing
    /// new, which is never said of an import.
    pub fn restore(
        &mut self,
        now: Time,
        sender: NodeId,
        other: &ReplicaDigest,
        snapshot: &[u8],
        is_import: bool,
    ) -> Result<bool, ReplicaError> {
        let is_behind = self.is_behind(other);
        match &mut self.state {
            ObjectState::Map(map) => {
                let before = map.checksum();
                let sender_counts = VersionEntry::counts(&other.versions);
                let context = CausalContext {
                    sender,
                    local_count: &|writer| self.journal.count(writer),
                    sender_count: &|writer| sender_counts.get(&writer).copied().unwrap_or(0),
                };
                map.merge(now, snapshot, &context)?;
                if !is_import && !is_behind && map.checksum() == before {
                    return Ok(false);
                }
                self.journal.merge(&other.versions);
            }
            ObjectState::Custom(object) => {
                object.restore(snapshot).map_err(ReplicaError::Broken)?;
                self.replay_log(now, other)?;
            }
        }
        self.resume_from_new_state(now).map(|()| true)
    }

    /// After a snapshot has replaced the state, applies again the updates that it lacks, as far as
    /// the log has them. The rest are discarded.
    fn replay_log(&mut self, now: Time, snapshot: &ReplicaDigest) -> Result<(), ReplicaError> {
        let before = self.journal.versions();
        let diff = self.journal.diff(&snapshot.versions);
        self.applied = snapshot.fingerprint;
        for update in self.journal.replace(&snapshot.versions) {
            if update.seq == self.next_seq(update.writer) && diff.contains_key(&update.writer) {
                self.apply(now, update.writer, update.data)?;
            }
        }
        for entry in before {
            let undone = entry.count.saturating_sub(self.journal.count(entry.writer));
            self.discarded += if diff.contains_key(&entry.writer) { undone } else { 0 };
            // Other members may have the undone updates, so their numbers must not be used again.
            if undone > 0 && entry.writer == self.local_writer {
                self.local_writer.epoch += entry.count;
            }
        }
        Ok(())
    }

    fn resume_from_new_state(&mut self, now: Time) -> Result<(), ReplicaError> {
        self.mark_changed(now);
        self.early.writers().into_iter().try_for_each(|writer| self.apply_early(now, writer))
    }

    fn mark_changed(&mut self, now: Time) {
        (self.changes, self.changed_at) = (self.changes + 1, now);
        self.unreported_since.get_or_insert(now);
    }
}
