//! Updates that this member knows of and lacks, and whose holder has left or fallen silent.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::{NodeId, Time};

use crate::objects::store::Journal;
use crate::wire::WriterId;

/// One entry is enough to make a member stale, so entries beyond these need not be kept.
const MAX_ENTRIES: usize = 8192;

/// The numbering in which updates are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum UpdateSeries {
    /// A writer's own numbering, as a version vector gives it.
    Writer(WriterId),
    /// The sequence numbers of a node's messages, which are all that a loss event gives.
    Messages(NodeId),
}

#[derive(Clone, Copy, Debug)]
struct MissingRange {
    /// The number of the last missing update.
    last: u64,
    holder: NodeId,
    /// Until this time the updates may still be on their way from their writer.
    due: Time,
    is_overdue: bool,
}

#[derive(Debug, Default)]
pub(super) struct MissingUpdates {
    ranges: BTreeMap<UpdateSeries, MissingRange>,
    /// Every member in touch has been asked for the overdue updates, in vain.
    is_unrecoverable: bool,
}

impl MissingUpdates {
    pub fn add(&mut self, series: UpdateSeries, last: u64, holder: NodeId, due: Time) {
        let is_new = match self.ranges.get(&series) {
            Some(known) => known.last < last,
            None => self.ranges.len() < MAX_ENTRIES,
        };
        if is_new {
            self.ranges.insert(series, MissingRange { last, holder, due, is_overdue: false });
        }
    }

    /// Takes out the ranges of a holder that is back in touch, each with its last number.
    pub fn take_held_by(&mut self, holder: NodeId) -> Vec<(UpdateSeries, u64)> {
        let held = self.ranges.extract_if(.., |_, range| range.holder == holder);
        held.map(|(series, range)| (series, range.last)).collect()
    }

    /// Forgets the ranges that have been filled or are older than `retention`. Returns whether any
    /// other has just become overdue.
    pub fn check(&mut self, now: Time, journal: &Journal, retention: Duration) -> bool {
        self.ranges.retain(|series, range| {
            let applied = match *series {
                UpdateSeries::Writer(writer) => journal.count(writer),
                UpdateSeries::Messages(node) => journal.last_message(node),
            };
            applied < range.last && now - range.due < retention
        });
        self.is_unrecoverable &= self.are_overdue();
        let due = self.ranges.values_mut().filter(|range| now >= range.due);
        due.fold(false, |any, range| any | !std::mem::replace(&mut range.is_overdue, true))
    }

    pub fn are_overdue(&self) -> bool {
        self.ranges.values().any(|range| range.is_overdue)
    }

    /// No member in touch has anything more to give.
    pub fn on_all_asked(&mut self) {
        self.is_unrecoverable = self.are_overdue();
    }

    pub fn are_unrecoverable(&self) -> bool {
        self.is_unrecoverable
    }
}
