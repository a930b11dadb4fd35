//! Updates that arrived before those which precede them, or before the state was imported.

use std::collections::{BTreeMap, BTreeSet};

use fanwire_proto::{Budget, Charge, try_copy};

use super::journal::footprint;
use crate::wire::{LoggedUpdate, WriterId};

#[derive(Debug)]
pub(crate) struct EarlyUpdates {
    /// By writer and sequence number.
    updates: BTreeMap<(WriterId, u64), Box<[u8]>>,
    bytes: Charge,
}

impl EarlyUpdates {
    pub fn new(budget: &Budget) -> Self {
        Self { updates: BTreeMap::new(), bytes: budget.empty_charge() }
    }

    pub fn is_empty(&self) -> bool {
        self.updates.is_empty()
    }

    /// An update for which there is no room is dropped, and a sync request fetches it later.
    pub fn insert(&mut self, LoggedUpdate { writer, seq, data }: LoggedUpdate<'_>) {
        if self.bytes.budget().room() > 0
            && !self.updates.contains_key(&(writer, seq))
            && let Some(data) = try_copy(data)
        {
            self.bytes.set(self.bytes.bytes() + footprint(&data));
            self.updates.insert((writer, seq), data.into());
        }
    }

    /// Takes a writer's update `seq` if it is here, and drops the writer's earlier updates.
    pub fn take(&mut self, writer: WriterId, seq: u64) -> Option<Box<[u8]>> {
        let mut wanted = None;
        for (key, data) in self.updates.extract_if((writer, 0)..=(writer, seq), |_, _| true) {
            self.bytes.set(self.bytes.bytes() - footprint(&data));
            wanted = (key.1 == seq).then_some(data);
        }
        wanted
    }

    pub fn drop_writer(&mut self, writer: WriterId) {
        self.take(writer, u64::MAX);
    }

    pub fn writers(&self) -> BTreeSet<WriterId> {
        let after =
            |last: &WriterId| self.updates.range((*last, u64::MAX)..).next().map(|(key, _)| key.0);
        std::iter::successors(self.updates.keys().next().map(|key| key.0), after).collect()
    }
}
