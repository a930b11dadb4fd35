//! The rate limits that a node's data lanes share.

use std::time::Duration;

use crate::base::config::Config;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::lane::tx::{DataLane, LaneKind};

/// A NAK that will be served within this is not worth a Refused.
const NEGLIGIBLE_WAIT: Duration = Duration::from_millis(2);

/// A pause is at most this long, or `MAX_PAUSE_PER_REQUESTER` for each requester if that is more.
/// That bounds all their NAKs together to about a thousand a second, unless refusals are lost.
const MAX_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE_PER_REQUESTER: Duration = Duration::from_millis(1);

/// The limits on the new packets of one kind of lane. Readers on this host take none of the
/// network's.
#[derive(Debug)]
struct DataLimits {
    node: Limiter,
    /// By order group, for the groups that have a limit of their own.
    groups: Vec<Option<Box<Limiter>>>,
}

#[derive(Debug)]
pub(crate) struct RateLimits {
    /// Indexed by [`LaneKind`].
    data: [DataLimits; 2],
    pub(super) repair: Limiter,
}

impl RateLimits {
    pub(super) fn new(config: &Config) -> Self {
        let data = || DataLimits { node: Limiter::new(config.data_limit), groups: Vec::new() };
        Self { data: [data(), data()], repair: Limiter::new(Some(config.repair_limit)) }
    }

    /// Gives an order group its own limit, unless it has it.
    pub(super) fn limit_group(&mut self, order_group: usize, bits_per_second: u64) {
        for DataLimits { groups, .. } in &mut self.data {
            groups.resize_with(groups.len().max(order_group + 1), || None);
            groups[order_group].get_or_insert_with(|| Limiter::new(Some(bits_per_second)).into());
        }
    }

    /// The node's own limit on new packets for the network.
    pub fn network(&mut self) -> &mut Limiter {
        &mut self.data[LaneKind::Network as usize].node
    }

    /// Calls `send` with the limiter for a lane's new packets.
    #[inline]
    pub fn with_data<T>(
        &mut self,
        lane: &mut DataLane,
        send: impl FnOnce(&mut DataLane, &mut Limiter) -> T,
    ) -> T {
        let DataLimits { node, groups } = &mut self.data[lane.kind() as usize];
        let mut unlimited = None;
        let group = groups.get_mut(lane.core().terms.order_group).unwrap_or(&mut unlimited);
        node.with(group, |limiter| send(lane, limiter))
    }

    #[inline]
    pub(super) fn take_deadline(&mut self, now: Time) -> Time {
        let mut deadline = self.repair.take_deadline(now);
        for DataLimits { node, groups } in &mut self.data {
            deadline = deadline.min(node.take_deadline(now));
            for group in groups.iter_mut().flatten() {
                deadline = deadline.min(group.take_deadline(now));
            }
        }
        deadline
    }

    /// How long a receiver with this many bytes of repairs queued is to send no NAK: half the time
    /// that its share of the repair limit needs for them, so that its queue never runs empty.
    pub(super) fn nak_pause(
        &self,
        now: Time,
        queued_bytes: u64,
        requesters: impl FnOnce() -> u64,
    ) -> Duration {
        if self.repair.available_bytes(now) >= queued_bytes {
            return Duration::ZERO;
        }
        let requesters = requesters();
        match self.repair.time_for(queued_bytes * requesters) {
            wait if wait <= NEGLIGIBLE_WAIT => Duration::ZERO,
            wait => (wait / 2).min(MAX_PAUSE.max(MAX_PAUSE_PER_REQUESTER * requesters as u32)),
        }
    }
}
