//! Updates that a member knows of and lacks, and whose holder has gone.

use std::collections::BTreeMap;
use std::time::Duration;

use super::journal::Journal;
use crate::wire::Writer;
use fanwire_proto::NodeId;
use fanwire_proto::Time;

/// One is enough to make a member stale, so more need not be kept.
const MAX_ORPHANS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Series {
    Of(Writer),
    /// Counted by the numbers of the node's messages, as only their loss tells of them.
    From(NodeId),
}

#[derive(Clone, Copy, Debug)]
struct Orphan {
    count: u64,
    holder: NodeId,
    /// Until then they may be on their way from their writer.
    due: Time,
    overdue: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Orphans {
    known: BTreeMap<Series, Orphan>,
    /// Every member has been asked for them.
    hopeless: bool,
}

impl Orphans {
    pub fn add(&mut self, series: Series, count: u64, holder: NodeId, due: Time) {
        let is_news = match self.known.get(&series) {
            Some(known) => known.count < count,
            None => self.known.len() < MAX_ORPHANS,
        };
        if is_news {
            self.known.insert(series, Orphan { count, holder, due, overdue: false });
        }
    }

    /// Gives up those of a member that is back, with their counts.
    pub fn reclaim(&mut self, holder: NodeId) -> Vec<(Series, u64)> {
        let its_own = self.known.extract_if(.., |_, orphan| orphan.holder == holder);
        its_own.map(|(series, orphan)| (series, orphan.count)).collect()
    }

    /// Forgets those that have come or are older than `memory`. Returns whether others have just
    /// fallen due.
    pub fn review(&mut self, now: Time, journal: &Journal, memory: Duration) -> bool {
        self.known.retain(|series, orphan| {
            let own = match *series {
                Series::Of(writer) => journal.count(writer),
                Series::From(node) => journal.last_message(node),
            };
            own < orphan.count && now - orphan.due < memory
        });
        self.hopeless &= self.are_overdue();
        let due = self.known.values_mut().filter(|orphan| now >= orphan.due);
        due.fold(false, |any, orphan| any | !std::mem::replace(&mut orphan.overdue, true))
    }

    pub fn are_overdue(&self) -> bool {
        self.known.values().any(|orphan| orphan.overdue)
    }

    pub fn are_lost_messages(&self) -> bool {
        self.known.keys().any(|series| matches!(series, Series::From(_)))
    }

    pub fn note_all_asked(&mut self) {
        self.hopeless = self.are_overdue();
    }

    pub fn are_hopeless(&self) -> bool {
        self.hopeless
    }
}
