//! Keeps the streams of all publishers, live or gone, within the node's memory.
//!
//! A silent publisher's table shrinks to its streams' positions, and those of the longest silent
//! are forgotten. A live publisher whose table does not fit is suspended: it is treated as silent,
//! so its streams end with `timeout`, and loss events cover the gap if it is joined again.

use std::collections::VecDeque;
use std::time::Duration;

use super::remote_publisher::{Presence, RemotePublisher, SOURCE_BYTES};
use super::{Context, Inbound, RxContext};
use crate::base::budget::{Budget, Shortage};
use crate::base::ids::{NodeId, Version};
use crate::base::limits::MAX_PEERS;
use crate::base::pool::Pool;
use crate::base::time::Time;

/// How long a new stream waits for other tables to go. Its publisher is held back meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// One forgotten publisher is remembered by its id for each so many bytes of `memory`.
const MEMORY_PER_ID: usize = 4096;

/// The node's budget, and the subscribing half's shares of it.
#[derive(Debug)]
pub(crate) struct Budgets {
    pub all: Budget,
    pub tables: Budget,
    /// Of publishers that are closing or gone, for queues that are full.
    pub last_messages: Budget,
}

impl Budgets {
    pub fn new(all: &Budget) -> Self {
        let (tables, last_messages) = (all.share(all.limit() / 8 * 7), all.share(all.limit() / 2));
        Self { all: all.clone(), tables, last_messages }
    }
}

/// A suspended publisher is joined again when there is this much room, or the patterns change.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Suspension {
    room: usize,
    version: Version,
}

/// What is kept of the publishers that fell silent.
#[derive(Debug, Default)]
pub(crate) struct Silent {
    /// Those whose positions are forgotten, oldest first, with their last subscriptions.
    forgotten: VecDeque<(NodeId, Version)>,
    /// Of the others' positions, as of the last count.
    bytes: usize,
}

impl Silent {
    /// Tells a new source what it had before it was forgotten.
    pub fn recognise(&mut self, source: &mut RemotePublisher, cx: &mut Context) {
        let index = self.forgotten.iter().rposition(|(node, _)| *node == source.id);
        if let Some((_, last)) = index.and_then(|index| self.forgotten.remove(index)) {
            source.streams.forgotten = last;
            cx.telemetry.report_shortage(cx.now, source.id, Shortage::Positions);
        }
    }
}

impl RemotePublisher {
    /// Ends a suspension if it is no longer needed. Returns whether there is none.
    pub fn try_unsuspend(&mut self, cx: &Context) -> bool {
        let (room, version) = (cx.budgets.tables.room(), cx.subscriptions.version());
        self.suspension.take_if(|it| room >= it.room || version != it.version);
        self.suspension.is_none()
    }

    fn suspend(&mut self, cx: &mut Context) {
        cx.telemetry.report_shortage(cx.now, self.id, Shortage::Streams);
        let room = 2 * (self.streams.table_bytes() + SOURCE_BYTES);
        self.suspension = Some(Suspension { room, version: cx.subscriptions.version() });
        self.streams.restart_wait(None);
        self.abandon(cx);
        let is_live = self.presence == Presence::Live;
        self.lose(if is_live { Presence::Silent { since: cx.now } } else { self.presence }, cx);
    }

    fn is_idle_and_silent(&self) -> bool {
        matches!(self.presence, Presence::Silent { .. }) && self.session.is_none()
    }

    #[inline]
    pub fn needs_memory_review(&self) -> bool {
        self.streams.full_since().is_some()
            || (self.is_idle_and_silent() && self.streams.can_compact())
    }
}

impl Inbound {
    pub fn pool(&self) -> &Pool {
        &self.common.pool
    }

    pub fn pool_mut(&mut self) -> &mut Pool {
        &mut self.common.pool
    }

    /// What is kept for silent publishers. It takes no charge, as it gives way to those that do.
    pub fn saved_bytes(&self) -> usize {
        self.silent.bytes
    }

    /// Has a publisher told that a subscription has lost messages which it had confirmed.
    pub fn on_dropped_as_slow(&mut self, node: NodeId) {
        let Some((session, streams)) =
            self.publishers.get_mut(&node).and_then(RemotePublisher::live_session)
        else {
            return;
        };
        streams.dropped_as_slow = true;
        session.urge_report();
        self.due = Time::ZERO;
    }

    /// Compacts the tables of silent publishers, and makes room for a stream that has waited.
    #[cold]
    pub(crate) fn review_memory(&mut self, rx: RxContext<'_>) {
        let cx = &mut self.common.context(rx);
        let (mut compacted, mut overdue) = (false, None);
        for source in self.publishers.values_mut() {
            if source.is_idle_and_silent() && source.streams.can_compact() {
                source.streams.compact();
                compacted = true;
            }
            if source.streams.full_since().is_some_and(|since| cx.now - since >= LONGEST_WAIT) {
                source.streams.restart_wait(source.session.as_ref().map(|_| cx.now));
                overdue = overdue.or(source.streams.full_since().map(|_| source.id));
            }
        }
        // A small table is not given up for another, as that would gain little.
        let is_large =
            |s: &&RemotePublisher| s.streams.table_bytes() >= cx.budgets.tables.limit() / 16;
        if let Some(waiting) = overdue.filter(|_| !compacted) {
            let joined = self.publishers.values().filter(|source| source.session.is_some());
            let largest = joined.filter(is_large).max_by_key(|source| source.streams.table_bytes());
            let node = largest.map_or(waiting, |source| source.id);
            self.publishers.get_mut(&node).into_iter().for_each(|source| source.suspend(cx));
            self.blocked = true;
        }
        if compacted {
            self.forget_longest_silent();
        }
    }

    /// Keeps the positions of silent publishers within an eighth of `memory`, and what is free.
    #[cold]
    pub fn forget_longest_silent(&mut self) {
        let budget = &self.common.budgets.all;
        let compact = self.publishers.values().filter(|source| source.streams.table_bytes() == 0);
        let mut silent: Vec<_> = compact
            .filter_map(|source| match source.presence {
                Presence::Silent { since } if source.session.is_none() => {
                    Some((since, source.id, SOURCE_BYTES + source.streams.saved_bytes()))
                }
                _ => None,
            })
            .collect();
        silent.sort_unstable();
        let (limit, mut count) = (budget.room().min(budget.limit() / 8), silent.len());
        self.silent.bytes = silent.iter().map(|(_, _, bytes)| bytes).sum();
        for (_, node, bytes) in silent {
            if self.silent.bytes <= limit && count <= 2 * MAX_PEERS {
                break;
            }
            (self.silent.bytes, count) = (self.silent.bytes - bytes, count - 1);
            let last =
                self.publishers.remove(&node).map(|source| source.streams.last_subscription());
            let last = last.filter(|last| *last > Version::default());
            self.silent.forgotten.extend(last.map(|last| (node, last)));
        }
        let excess = self.silent.forgotten.len().saturating_sub(budget.limit() / MEMORY_PER_ID);
        self.silent.forgotten.drain(..excess);
    }
}
