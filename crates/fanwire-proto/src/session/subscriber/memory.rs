//! Keeps the streams of all publishers, live or gone, within the node's memory.
//!
//! A silent publisher's table shrinks to the positions of its streams, and the positions of the
//! longest silent publishers are forgotten. A live publisher whose table does not fit is suspended:
//! it is treated as silent, so its streams end with `timeout`, and loss events cover the gap if it
//! is joined again.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::context::SessionContext;
use super::remote_publisher::{PUBLISHER_BYTES, RemotePublisher};
use crate::base::budget::Budget;
use crate::base::ids::{NodeId, Version};
use crate::base::limits::MAX_PEERS;

/// How long a new stream waits for memory before a publisher is suspended. The stream's publisher
/// is held back meanwhile.
const MAX_TABLE_WAIT: Duration = Duration::from_secs(1);

/// The id of one forgotten publisher is kept for each so many bytes of `memory`.
const MEMORY_PER_ID: usize = 4096;

const MAX_SILENT: usize = 2 * MAX_PEERS;

/// Decides which publishers' streams are compacted, suspended and forgotten.
#[derive(Debug, Default)]
pub(super) struct StreamReclaimer {
    /// The publishers whose positions have been forgotten, oldest first, each with the version of
    /// the last subscription that had a stream of it.
    forgotten: VecDeque<(NodeId, Version)>,
    /// The memory of the silent publishers that are not forgotten, as of the last count.
    saved_bytes: usize,
}

fn can_compact(publisher: &RemotePublisher) -> bool {
    publisher.silent_since().is_some() && publisher.streams.can_compact()
}

impl StreamReclaimer {
    pub fn saved_bytes(&self) -> usize {
        self.saved_bytes
    }

    /// If a publisher that has come back was forgotten: the last subscription that had a stream.
    pub fn take_forgotten(&mut self, node: NodeId) -> Option<Version> {
        let index = self.forgotten.iter().rposition(|(forgotten, _)| *forgotten == node)?;
        self.forgotten.remove(index).map(|(_, last)| last)
    }

    /// Whether this publisher gives `reclaim` anything to do.
    #[inline]
    pub fn is_needed_for(publisher: &RemotePublisher) -> bool {
        publisher.streams.table.full_since.is_some() || can_compact(publisher)
    }

    /// Compacts the tables of silent publishers. If there is none, and a new stream has waited too
    /// long for memory, suspends a publisher. Returns whether it suspended one.
    #[cold]
    pub fn reclaim(
        &mut self,
        publishers: &mut BTreeMap<NodeId, RemotePublisher>,
        cx: &mut SessionContext,
    ) -> bool {
        let (now, budgets) = (cx.now(), cx.delivery.budgets);
        let (mut has_compacted, mut overdue) = (false, None);
        for (&node, publisher) in publishers.iter_mut() {
            if can_compact(publisher) {
                publisher.streams.compact();
                has_compacted = true;
            }
            let table = &mut publisher.streams.table;
            if table.full_since.is_some_and(|since| now - since >= MAX_TABLE_WAIT) {
                let still_waits = publisher.session.is_some() && !table.has_room();
                table.full_since = still_waits.then_some(now);
                overdue = overdue.or(still_waits.then_some(node));
            }
        }
        if has_compacted {
            self.forget_longest_silent(publishers, &budgets.all);
            return false;
        }
        let Some(waiting) = overdue else { return false };
        // Suspending another publisher is worthwhile only if its table is large.
        let largest = (publishers.values())
            .filter(|it| it.session.is_some())
            .filter(|it| it.streams.table.bytes() >= budgets.tables.limit() / 16)
            .max_by_key(|it| it.streams.table.bytes());
        let node = largest.map_or(waiting, RemotePublisher::id);
        publishers.get_mut(&node).map(|publisher| publisher.suspend(cx)).is_some()
    }

    /// Keeps the silent publishers within an eighth of `memory`, and within what is free.
    #[cold]
    pub fn forget_longest_silent(
        &mut self,
        publishers: &mut BTreeMap<NodeId, RemotePublisher>,
        budget: &Budget,
    ) {
        let mut silent: Vec<_> = (publishers.values())
            .filter(|publisher| publisher.streams.table.bytes() == 0)
            .filter_map(|publisher| {
                let since = publisher.silent_since()?;
                let bytes = PUBLISHER_BYTES + publisher.streams.table.saved_bytes();
                Some((since, publisher.id(), bytes))
            })
            .collect();
        silent.sort_unstable();
        let (limit, mut count) = (budget.room().min(budget.limit() / 8), silent.len());
        self.saved_bytes = silent.iter().map(|(_, _, bytes)| bytes).sum();
        for (_, node, bytes) in silent {
            if self.saved_bytes <= limit && count <= MAX_SILENT {
                break;
            }
            (self.saved_bytes, count) = (self.saved_bytes - bytes, count - 1);
            let last = publishers.remove(&node).map(|gone| gone.streams.last_subscription());
            let last = last.filter(|last| *last > Version::default());
            self.forgotten.extend(last.map(|last| (node, last)));
        }
        let excess = self.forgotten.len().saturating_sub(budget.limit() / MEMORY_PER_ID);
        self.forgotten.drain(..excess);
    }
}
