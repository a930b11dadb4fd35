//! Finds the subscribers that make no progress (wire format, "Unreachable publishers").

use std::collections::BTreeSet;
use std::time::Duration;

use super::subscribers::RemoteSubscribers;
use crate::base::config::Config;
use crate::base::ids::{BarrierId, NodeId};
use crate::base::time::Time;
use crate::lane::tx::{DataLane, LaneCore};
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
}

#[derive(Debug)]
pub(super) struct StallDetector {
    due: Time,
    interval: Duration,
    suspect_after: Duration,
    max_stall: Duration,
}

impl StallDetector {
    pub fn new(config: &Config) -> Self {
        let max_stall = config.max_stall.unwrap_or(Duration::MAX);
        let interval = (max_stall / 8).min(config.beacon_interval()).max(MIN_CHECK_INTERVAL);
        Self { due: Time::NEVER, interval, suspect_after: config.beacon_interval() / 2, max_stall }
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
        let confirmed = |node| subscribers.session(node).map(|s| s.confirmed).unwrap_or_default();
        for lane in lanes.iter_mut() {
            let has_unsent = !lane.is_drained();
            let any = self.check_lane(now, lane.core_mut(), has_unsent, confirmed, &mut stalls);
            // A steady stream has no heartbeats, so a reader that waits for its application is
            // never asked for the Status that would say so.
            if any && let DataLane::Ring(ring) = lane {
                ring.request_status();
            }
        }
        self.due = Time::NEVER;
        for subscriber in subscribers.iter_mut() {
            if let Some(session) = &mut subscriber.session {
                let core = &mut session.lane.socket.core;
                let has_unsent = !core.is_drained();
                self.check_lane(now, core, has_unsent, |_| BarrierId::default(), &mut stalls);
            }
            if subscriber.is_evicted() {
                stalls.suspects.insert(subscriber.node);
            }
            if subscriber.session.is_some() || subscriber.is_evicted() {
                self.due = now + self.interval;
            }
        }
        stalls
    }

    /// Returns whether any receiver has been without progress since an earlier check.
    fn check_lane(
        &self,
        now: Time,
        lane: &mut LaneCore,
        has_unsent: bool,
        confirmed: impl Fn(NodeId) -> BarrierId,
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
            if stalled_for >= self.max_stall {
                stalls.expired.insert(receiver.node);
            }
        }
        any
    }
}
