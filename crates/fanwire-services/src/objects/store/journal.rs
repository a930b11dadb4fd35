//! A replica's version vector, which says which updates its state includes, and a log of the
//! latest.

use std::collections::{BTreeMap, VecDeque};

use fanwire_proto::{Budget, Charge, NodeId};

use crate::wire::{LoggedUpdate, VersionEntry, WriterId};

/// The writers that are remembered, beyond those that are still members.
const MAX_WRITERS: usize = 1024;

/// The most recent writers, which every other member can be expected to remember too. The rest are
/// dormant.
const ACTIVE_WRITERS: usize = MAX_WRITERS / 2;

/// The bytes that a stored update is charged.
pub(super) fn footprint(data: &[u8]) -> usize {
    data.len() + 64
}

#[derive(Clone, Copy, Debug)]
struct WriterRecord {
    /// How many of the writer's updates have been applied.
    count: u64,
    /// The log has every update after this one.
    logged_after: u64,
    /// The journal's `revision` when this record last changed.
    revision: u64,
}

#[derive(Debug)]
pub(super) struct LogEntry {
    pub writer: WriterId,
    pub seq: u64,
    pub data: Box<[u8]>,
}

/// The writers of whose updates another member lacks some, each with the count that it has.
pub(crate) type VersionDiff = BTreeMap<WriterId, u64>;

#[derive(Debug)]
pub(crate) struct Journal {
    writers: BTreeMap<WriterId, WriterRecord>,
    /// Counts the changes to `writers`.
    revision: u64,
    reported_revision: u64,
    log: VecDeque<LogEntry>,
    log_bytes: Charge,
    max_log_bytes: usize,
}

impl Journal {
    /// The log keeps within both `max_log_bytes` and `budget`, which it shares with other logs.
    pub fn new(max_log_bytes: usize, budget: &Budget) -> Self {
        Self {
            writers: BTreeMap::new(),
            revision: 0,
            reported_revision: 0,
            log: VecDeque::new(),
            log_bytes: budget.empty_charge(),
            max_log_bytes,
        }
    }

    /// How many of a writer's updates have been applied.
    pub fn count(&self, writer: WriterId) -> u64 {
        self.writers.get(&writer).map_or(0, |record| record.count)
    }

    /// The sequence number, on the object's topic, of a node's latest update that has been applied.
    pub fn last_message(&self, node: NodeId) -> u64 {
        let epochs = WriterId { node, epoch: 0 }..=WriterId { node, epoch: u64::MAX };
        let latest = self.writers.range(epochs).next_back();
        latest.map_or(0, |(writer, record)| writer.epoch.saturating_add(record.count))
    }

    /// Whether another member's entry counts updates that this member lacks. A dormant writer that
    /// this member does not know is taken to have been forgotten here.
    pub fn lacks(&self, other: &VersionEntry) -> bool {
        self.writers.get(&other.writer).map_or(!other.dormant, |record| record.count < other.count)
    }

    fn set(&mut self, writer: WriterId, count: u64, logged_after: u64) {
        self.revision += 1;
        self.writers.insert(writer, WriterRecord { count, logged_after, revision: self.revision });
    }

    /// Records that a writer's next update has been applied.
    pub(super) fn append(&mut self, writer: WriterId, data: Box<[u8]>) {
        let (count, logged_after) =
            self.writers.get(&writer).map_or((0, 0), |record| (record.count, record.logged_after));
        self.set(writer, count + 1, logged_after);
        self.log_bytes.set(self.log_bytes.bytes() + footprint(&data));
        self.log.push_back(LogEntry { writer, seq: count + 1, data });
        while (self.log_bytes.bytes() > self.max_log_bytes || self.log_bytes.budget().room() == 0)
            && let Some(oldest) = self.log.pop_front()
        {
            self.log_bytes.set(self.log_bytes.bytes() - footprint(&oldest.data));
            if let Some(record) = self.writers.get_mut(&oldest.writer) {
                record.logged_after = record.logged_after.max(oldest.seq);
            }
        }
    }

    /// Records that a snapshot with these versions has been merged into the state.
    pub(super) fn merge(&mut self, versions: &[VersionEntry]) {
        let is_empty = self.writers.is_empty();
        for entry in versions {
            if is_empty || self.lacks(entry) {
                self.set(entry.writer, entry.count, entry.count);
            }
        }
    }

    /// Records that a snapshot with these versions has replaced the state. Returns the old log.
    pub(super) fn replace(&mut self, versions: &[VersionEntry]) -> VecDeque<LogEntry> {
        self.writers.clear();
        self.merge(versions);
        self.log_bytes.set(0);
        std::mem::take(&mut self.log)
    }

    /// The whole version vector, in order of last change.
    pub fn versions(&self) -> Vec<VersionEntry> {
        self.versions_since(0)
    }

    /// The entries that have changed since [`mark_reported`](Self::mark_reported).
    pub fn unreported_versions(&self) -> Vec<VersionEntry> {
        self.versions_since(self.reported_revision)
    }

    pub fn mark_reported(&mut self) {
        self.reported_revision = self.revision;
    }

    fn versions_since(&self, revision: u64) -> Vec<VersionEntry> {
        let mut records: Vec<_> =
            self.writers.iter().filter(|(_, r)| r.revision > revision).collect();
        records.sort_unstable_by_key(|(_, record)| record.revision);
        let dormant = records.len().saturating_sub(ACTIVE_WRITERS);
        let entries = records.into_iter().enumerate().map(|(index, (&writer, record))| {
            VersionEntry { writer, count: record.count, dormant: index < dormant }
        });
        entries.collect()
    }

    /// Forgets the writers that have been quiet for longest, unless they may write again.
    pub fn forget_old_writers(&mut self, is_member: impl Fn(NodeId) -> bool) {
        let Some(excess @ 1..) = self.writers.len().checked_sub(MAX_WRITERS) else { return };
        // Only a node's latest epoch can write again. The keys are sorted, so that is the one kept.
        let latest: BTreeMap<_, _> = self.writers.keys().map(|w| (w.node, w.epoch)).collect();
        let oldest = self.versions().into_iter().take(excess).map(|entry| entry.writer);
        for writer in oldest.filter(|w| !is_member(w.node) || latest[&w.node] != w.epoch) {
            self.writers.remove(&writer);
        }
    }

    /// What this member has and a member with the versions `other` lacks. A dormant writer that
    /// the other member does not list is taken to have been forgotten there.
    pub fn diff(&self, other: &[VersionEntry]) -> VersionDiff {
        let counts = VersionEntry::counts(other);
        let lacking = self.versions().into_iter().filter_map(|own| {
            let count = counts.get(&own.writer).copied().or((!own.dormant).then_some(0))?;
            (count < own.count).then_some((own.writer, count))
        });
        lacking.collect()
    }

    /// Whether the log has all the updates of a diff.
    pub fn has_logged(&self, diff: &VersionDiff) -> bool {
        diff.iter().all(|(writer, count)| self.writers[writer].logged_after <= *count)
    }

    /// The logged updates of a diff, or `None` if the allocator refuses.
    pub fn encode_log(&self, diff: &VersionDiff) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        if diff.is_empty() {
            return Some(out);
        }
        for LogEntry { writer, seq, data } in &self.log {
            if diff.get(writer).is_some_and(|count| seq > count) {
                out.try_reserve(footprint(data)).ok()?;
                LoggedUpdate { writer: *writer, seq: *seq, data }.write(&mut out);
            }
        }
        Some(out)
    }
}
