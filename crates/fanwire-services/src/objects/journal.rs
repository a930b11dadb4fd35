//! Which updates a member's state includes, the latest of them, and those that came too early.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Allowance;
use crate::wire::{LoggedUpdate, Tally, Writer};
use fanwire_proto::NodeId;
use fanwire_proto::{Charge, try_copy};

/// The writers that are remembered, beside those that are still members.
const REMEMBERED: usize = 1024;

/// Of those, the ones that every other member can be expected to remember too.
const VIVID: usize = REMEMBERED / 2;

/// What a kept update is counted as, beside its bytes.
const OVERHEAD: usize = 64;

#[derive(Clone, Copy, Debug)]
struct Record {
    count: u64,
    /// The log has every update after this one.
    logged_after: u64,
    /// Orders the writers by their last change.
    touched: u64,
}

#[derive(Debug)]
pub(crate) struct Update {
    pub writer: Writer,
    pub seq: u64,
    pub data: Box<[u8]>,
}

/// How many updates of each writer another member has.
#[derive(Debug)]
pub(crate) struct Counts(BTreeMap<Writer, u64>);

impl Counts {
    pub fn of(tallies: &[Tally]) -> Self {
        Self(tallies.iter().map(|tally| (tally.writer, tally.count)).collect())
    }

    /// A faded writer that it does not list is taken to have been forgotten, and not missed.
    pub fn beside(&self, own: &Tally) -> u64 {
        self.0.get(&own.writer).copied().unwrap_or(if own.faded { own.count } else { 0 })
    }
}

#[derive(Debug)]
pub(crate) struct Journal {
    records: BTreeMap<Writer, Record>,
    touches: u64,
    /// The value of `touches` at the last report.
    reported: u64,
    log: VecDeque<Update>,
    log_bytes: Charge,
    early: BTreeMap<(Writer, u64), Box<[u8]>>,
    early_bytes: Charge,
    allowance: Allowance,
}

impl Journal {
    pub fn new(allowance: Allowance) -> Self {
        let (records, log, early) = Default::default();
        Self {
            records,
            touches: 0,
            reported: 0,
            log,
            log_bytes: allowance.logs.empty_charge(),
            early,
            early_bytes: allowance.early.empty_charge(),
            allowance,
        }
    }

    pub fn count(&self, writer: Writer) -> u64 {
        self.records.get(&writer).map_or(0, |record| record.count)
    }

    /// The number, on the object's topic, of the latest of a node's updates that has been applied.
    pub fn last_message(&self, node: NodeId) -> u64 {
        let epochs = Writer { node, epoch: 0 }..=Writer { node, epoch: u64::MAX };
        let latest = self.records.range(epochs).next_back();
        latest.map_or(0, |(writer, record)| writer.epoch.saturating_add(record.count))
    }

    /// Whether another member has updates of this writer that this one has not.
    pub fn lacks(&self, other: &Tally) -> bool {
        self.records.get(&other.writer).map_or(!other.faded, |record| record.count < other.count)
    }

    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    fn set(&mut self, writer: Writer, count: u64, logged_after: u64) {
        self.touches += 1;
        self.records.insert(writer, Record { count, logged_after, touched: self.touches });
    }

    /// Notes that a writer's next update has been applied.
    pub fn append(&mut self, writer: Writer, data: Box<[u8]>) {
        let (count, logged_after) =
            self.records.get(&writer).map_or((0, 0), |record| (record.count, record.logged_after));
        self.set(writer, count + 1, logged_after);
        self.log_bytes.set(self.log_bytes.bytes() + data.len() + OVERHEAD);
        self.log.push_back(Update { writer, seq: count + 1, data });
        while (self.log_bytes.bytes() > self.allowance.log || self.allowance.logs.room() == 0)
            && let Some(oldest) = self.log.pop_front()
        {
            self.log_bytes.set(self.log_bytes.bytes() - (oldest.data.len() + OVERHEAD));
            if let Some(record) = self.records.get_mut(&oldest.writer) {
                record.logged_after = record.logged_after.max(oldest.seq);
            }
        }
    }

    /// Notes that a snapshot has been merged in.
    pub fn merge(&mut self, tallies: &[Tally]) {
        let is_empty = self.records.is_empty();
        for tally in tallies {
            if is_empty || self.lacks(tally) {
                self.set(tally.writer, tally.count, tally.count);
            }
        }
    }

    /// Notes that a snapshot has replaced the state, and gives up the log.
    pub fn replace(&mut self, tallies: &[Tally]) -> VecDeque<Update> {
        self.records.clear();
        self.merge(tallies);
        self.log_bytes.set(0);
        std::mem::take(&mut self.log)
    }

    /// Every writer, the one that changed last at the end.
    pub fn tallies(&self) -> Vec<Tally> {
        self.tallies_since(0)
    }

    fn tallies_since(&self, touch: u64) -> Vec<Tally> {
        let mut records: Vec<_> = self.records.iter().filter(|(_, r)| r.touched > touch).collect();
        records.sort_unstable_by_key(|(_, record)| record.touched);
        let faded = records.len().saturating_sub(VIVID);
        let tally = |(index, (&writer, record)): (usize, (_, &Record))| Tally {
            writer,
            count: record.count,
            faded: index < faded,
        };
        records.into_iter().enumerate().map(tally).collect()
    }

    pub fn unreported(&self) -> Vec<Tally> {
        self.tallies_since(self.reported)
    }

    pub fn note_reported(&mut self) {
        self.reported = self.touches;
    }

    /// Forgets the writers that have been quiet for longest, unless they may write again.
    pub fn forget_old(&mut self, is_member: impl Fn(NodeId) -> bool) {
        let Some(excess @ 1..) = self.records.len().checked_sub(REMEMBERED) else { return };
        // Only a node's latest epoch is in use, and the writers are in order.
        let latest: BTreeMap<_, _> = self.records.keys().map(|w| (w.node, w.epoch)).collect();
        let writers = self.tallies().into_iter().take(excess).map(|tally| tally.writer);
        for writer in writers.filter(|w| !is_member(w.node) || latest[&w.node] != w.epoch) {
            self.records.remove(&writer);
        }
    }

    /// The writers of which the other member lacks something, each with the count that it has.
    pub fn surplus(&self, other: &Counts) -> BTreeMap<Writer, u64> {
        let behind =
            |own: Tally| Some((own.writer, other.beside(&own))).filter(|b| b.1 < own.count);
        self.tallies().into_iter().filter_map(behind).collect()
    }

    /// Whether the log has all of such a surplus.
    pub fn covers(&self, surplus: &BTreeMap<Writer, u64>) -> bool {
        surplus.iter().all(|(writer, count)| self.records[writer].logged_after <= *count)
    }

    /// `None` if the allocator refuses.
    pub fn encode(&self, surplus: &BTreeMap<Writer, u64>) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        let is_lacked = |u: &&Update| surplus.get(&u.writer).is_some_and(|count| u.seq > *count);
        let log = self.log.iter().take_while(|_| !surplus.is_empty());
        for Update { writer, seq, data } in log.filter(is_lacked) {
            out.try_reserve(data.len() + OVERHEAD).ok()?;
            LoggedUpdate { writer: *writer, seq: *seq, data }.write(&mut out);
        }
        Some(out)
    }

    /// Keeps an update until those before it have come. If there is no room, it is fetched later.
    pub fn keep_early(&mut self, LoggedUpdate { writer, seq, data }: LoggedUpdate<'_>) {
        if self.allowance.early.room() > 0
            && !self.early.contains_key(&(writer, seq))
            && let Some(data) = try_copy(data)
        {
            self.early_bytes.set(self.early_bytes.bytes() + data.len() + OVERHEAD);
            self.early.insert((writer, seq), data.into());
        }
    }

    /// The writer's next update, if it has been kept.
    pub fn take_early(&mut self, writer: Writer) -> Option<Box<[u8]>> {
        let next = self.count(writer) + 1;
        loop {
            let (&key, _) = self.early.range((writer, 0)..=(writer, next)).next()?;
            let data = self.early.remove(&key)?;
            self.early_bytes.set(self.early_bytes.bytes() - (data.len() + OVERHEAD));
            if key.1 == next {
                return Some(data);
            }
        }
    }

    pub fn has_early(&self) -> bool {
        !self.early.is_empty()
    }

    pub fn early_writers(&self) -> BTreeSet<Writer> {
        let after =
            |last: &Writer| self.early.range((*last, u64::MAX)..).next().map(|(key, _)| key.0);
        std::iter::successors(self.early.keys().next().map(|key| key.0), after).collect()
    }

    pub fn drop_early(&mut self, writer: Writer) {
        for (_, data) in self.early.extract_if((writer, 0)..=(writer, u64::MAX), |_, _| true) {
            self.early_bytes.set(self.early_bytes.bytes() - (data.len() + OVERHEAD));
        }
    }
}
