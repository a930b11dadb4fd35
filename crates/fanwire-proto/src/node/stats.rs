//! Reads a node's statistics, and records what only the node's caller can observe.

use std::time::Duration;

use super::endpoint::Endpoint;
use super::listings::{all_counters, subscriber_stats};
use crate::base::budget::Shortage;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::Notice;
use crate::telemetry::counters::Counters;
use crate::telemetry::stage::Stage;
use crate::telemetry::subscriber_stats::SubscriberStats;

/// From [`Node::stats`](crate::Node::stats).
#[derive(Clone, Copy, Debug)]
pub struct NodeStats<'a>(pub(super) &'a Endpoint);

impl NodeStats<'_> {
    /// The counters, with what was written to rings.
    pub fn all_counters(self) -> Counters {
        all_counters(&self.0.outbound, &self.0.context.telemetry)
    }

    pub fn subscribers(self) -> Vec<SubscriberStats> {
        subscriber_stats(&self.0.outbound, &self.0.context.telemetry, 0).collect()
    }

    /// The bytes that this node caches at the moment for the other members of its regions.
    pub fn cached_bytes(self) -> usize {
        self.0.inbound.cached_bytes()
    }

    /// The bytes that count against `memory` at present, spare buffers included.
    pub fn memory_used(self) -> usize {
        self.0.memory.used(&self.0.outbound, &self.0.inbound)
    }

    /// Whether there is a latency budget, and so a reason to time the stages that are costly to
    /// time.
    #[inline]
    pub fn has_latency_budget(self) -> bool {
        self.0.context.telemetry.budget.is_some()
    }
}

/// From [`Node::telemetry_writer`](crate::Node::telemetry_writer).
#[derive(Debug)]
pub struct TelemetryWriter<'a>(pub(super) &'a mut Endpoint);

impl TelemetryWriter<'_> {
    /// Queues a notice of the caller's, beside the protocol's own.
    #[cold]
    pub fn notice(self, now: Time, notice: Notice) {
        self.0.context.telemetry.notices.now = now;
        self.0.context.telemetry.report(notice);
    }

    pub fn delay(self, now: Time, stage: Stage, delay: Duration) {
        self.0.context.telemetry.delay(self.0.clock.peek(now), stage, delay);
    }

    /// The longest of several delays, and how many of them the caller found to breach the budget.
    pub fn delays(self, now: Time, stage: Stage, longest: Duration, breaches: u64) {
        self.0.context.telemetry.delays(self.0.clock.peek(now), stage, longest, breaches);
    }

    /// There was no memory for something of another node's.
    pub fn shortage(self, now: Time, node: NodeId, shortage: Shortage) {
        self.0.context.telemetry.report_shortage(self.0.clock.peek(now), node, shortage);
    }

    /// A queue had no memory for a message of `size` bytes from `source`. If `is_binding`, the
    /// subscription is not passive, so the publisher is to count it as left behind.
    pub fn unallocated_message(self, now: Time, source: NodeId, size: usize, is_binding: bool) {
        if is_binding {
            self.0.inbound.on_dropped_as_slow(source);
        }
        self.shortage(now, source, Shortage::Message(size));
    }
}
