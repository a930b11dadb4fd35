//! Finds the subscribers that make no progress (wire format, "Unreachable publishers").

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::subscribers::RemoteSubscribers;
use crate::base::config::Config;
use crate::base::ids::{BarrierId, NodeId};
use crate::base::time::Time;
use crate::lane::tx::{DataLane, LaneCore, ReceiverState};
use crate::routing::DataLanes;
use crate::wire::StalledSet;

const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// The result of one check.
#[derive(Debug, Default)]
pub(super) struct Stalls {
    /// The subscribers that the beacons are to name: those that have made no progress for half a
    /// beacon interval, or have been evicted and are not back.
    pub suspects: StalledSet,
    /// The subscribers that have made no progress for `max_stall`, and are to be evicted.
    pub expired: BTreeSet<NodeId>,
    /// The subscribers that one lane no longer waits for, while another lane still does.
    pub passed_over: BTreeSet<NodeId>,
}

#[derive(Debug)]
pub(super) struct StallDetector {
    due: Time,
    interval: Duration,
    suspect_after: Duration,
    /// The node's own.
    max_stall: Duration,
}

impl StallDetector {
    pub fn new(config: &Config) -> Self {
        let max_stall = config.max_stall.unwrap_or(Duration::MAX);
        let interval = config.beacon_interval();
        let mut detector =
            Self { due: Time::NEVER, interval, suspect_after: interval / 2, max_stall };
        detector.allow_for(config.max_stall);
        detector
    }

    /// Checks often enough for a topic with this `max_stall`.
    pub fn allow_for(&mut self, max_stall: Option<Duration>) {
        let interval = max_stall.map_or(self.interval, |most| self.interval.min(most / 8));
        if interval < self.interval && self.due != Time::NEVER {
            self.due = Time::ZERO;
        }
        self.interval = interval.max(MIN_CHECK_INTERVAL);
    }

    #[inline]
    pub fn due(&self) -> Time {
        self.due
    }

    /// A session has opened. Checks go on for as long as there is a session or an eviction.
    pub fn start(&mut self, now: Time) {
        self.due = self.due.min(now);
    }

    pub fn check(
        &mut self,
        now: Time,
        lanes: &mut DataLanes,
        subscribers: &mut RemoteSubscribers,
    ) -> Stalls {
        let mut stalls = Stalls::default();
        // A session carries all of a subscriber's lanes, so the most patient of them decides. The
        // control lane is one of them, and has the node's own limit.
        let (mut limits, mut stopped) = (BTreeMap::<NodeId, Duration>::new(), BTreeSet::new());
        for lane in lanes.iter() {
            for receiver in lane.receivers().iter() {
                let limit = limits.entry(receiver.node).or_insert(self.max_stall);
                *limit = lane.core().terms.max_stall.max(*limit);
                stopped
                    .extend((receiver.is_held || receiver.is_set_aside).then_some(receiver.node));
            }
        }
        let max_stall = |node| limits.get(&node).copied().unwrap_or(self.max_stall);
        let could_take_more = |receiver: &ReceiverState| !stopped.contains(&receiver.node);
        let others_wait = lanes.iter().any(|lane| lane.receivers().staying().any(could_take_more));
        for lane in lanes.iter_mut() {
            let (has_unsent, order_group) = (!lane.is_drained(), lane.core().terms.order_group);
            let confirmed = |node| {
                let session = subscribers.session(node);
                session.map(|it| it.confirmed_in(order_group).barrier).unwrap_or_default()
            };
            lane.core_mut().terms.others_wait = others_wait;
            let any = self.check_lane(
                now,
                lane.core_mut(),
                has_unsent,
                confirmed,
                max_stall,
                &mut stalls,
            );
            // A steady stream has no heartbeats, so a reader that waits for its application is
            // never asked for the Status that would say so.
            if any && let DataLane::Ring(ring) = lane {
                ring.request_status();
            }
        }
        let mut due = Time::NEVER;
        for subscriber in subscribers.iter_mut() {
            if let Some(session) = &mut subscriber.session {
                let core = &mut session.lane.socket.core;
                let has_unsent = !core.is_drained();
                self.check_lane(
                    now,
                    core,
                    has_unsent,
                    |_| BarrierId::default(),
                    max_stall,
                    &mut stalls,
                );
            }
            if subscriber.is_evicted() {
                stalls.suspects.insert(subscriber.node);
            }
            if subscriber.session.is_some() || subscriber.is_evicted() {
                due = now + self.interval;
            }
        }
        self.due = due;
        stalls
    }

    /// Returns whether any receiver has been without progress since an earlier check.
    fn check_lane(
        &self,
        now: Time,
        lane: &mut LaneCore,
        has_unsent: bool,
        confirmed: impl Fn(NodeId) -> BarrierId,
        max_stall: impl Fn(NodeId) -> Duration,
        stalls: &mut Stalls,
    ) -> bool {
        let (sent, mut any) = (lane.buffer.sent(), false);
        // A subscriber that has yet to reach the barrier at which it joins a lane is judged by its
        // other lanes.
        for receiver in lane.receivers.iter_mut().filter(|r| r.joined_at <= confirmed(r.node)) {
            receiver.end_probation_if_idle(sent);
            let stalled_for = receiver.stalled_for(now, sent, has_unsent);
            any |= !stalled_for.is_zero();
            if stalled_for >= self.suspect_after {
                stalls.suspects.insert(receiver.node);
            }
            if stalled_for >= max_stall(receiver.node) {
                stalls.expired.insert(receiver.node);
            } else if stalled_for >= lane.terms.max_stall && receiver.is_binding() {
                receiver.on_probation = true;
                stalls.passed_over.insert(receiver.node);
            }
        }
        any
    }
}
