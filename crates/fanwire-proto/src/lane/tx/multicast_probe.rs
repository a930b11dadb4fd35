//! Finds out whether a lane's group reaches its receivers (wire format, "When multicast fails").
//!
//! A probe is a pair of heartbeats, one to the group and one by unicast. Multicast is to blame only
//! if the unicast heartbeat keeps arriving alone.

use std::net::SocketAddr;
use std::time::Duration;

use super::lane_core::LaneCore;
use crate::base::time::Time;
use crate::transport::{Route, TxContext};

/// A receiver that suspects the group is probed this often, until it has decided.
const SUSPECT_INTERVAL: Duration = Duration::from_millis(10);

/// How often the group is tried for the sake of receivers that have fallen back to unicast.
const RECOVERY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct MulticastProbe {
    /// The next round, which probes every receiver that owes a Status. Rounds are the longest
    /// heartbeat interval apart.
    round_due: Time,
    /// What the lane had sent at the last round.
    sent_at_round: u64,
    /// The next probe of the receivers that suspect the group, and the earliest time for one.
    suspects_due: Time,
    suspects_not_before: Time,
    recovery_due: Time,
}

impl MulticastProbe {
    pub const IDLE: Self = Self {
        round_due: Time::NEVER,
        sent_at_round: 0,
        suspects_due: Time::NEVER,
        suspects_not_before: Time::ZERO,
        recovery_due: Time::ZERO,
    };

    #[inline]
    pub fn due(&self) -> Time {
        self.round_due.min(self.suspects_due)
    }

    /// A receiver has reported that it suspects the group.
    pub fn on_suspicion(&mut self) {
        self.suspects_due = self.suspects_not_before;
    }

    /// Sends the probes that are due. Rounds run while the heartbeats do.
    #[inline]
    pub fn poll(
        &mut self,
        now: Time,
        group: SocketAddr,
        core: &mut LaneCore,
        tx: &mut TxContext<'_>,
    ) {
        if now >= self.due() {
            self.send(now, group, core, tx);
        }
        if self.round_due == Time::NEVER && core.heartbeat.due() != Time::NEVER {
            self.round_due = now + core.heartbeat.max_interval();
            self.sent_at_round = core.buffer.sent();
        }
    }

    #[cold]
    fn send(&mut self, now: Time, group: SocketAddr, core: &mut LaneCore, tx: &mut TxContext<'_>) {
        let (is_waiting, sent) = (core.is_waiting(), core.buffer.sent());
        let is_round = now >= self.round_due;
        (self.suspects_due, self.suspects_not_before) = (Time::NEVER, now + SUSPECT_INTERVAL);
        let (mut targets, mut tries_recovery, mut needs_round) = (Vec::new(), false, false);
        for receiver in
            core.receivers.as_mut_keeping_flow().iter_mut().filter(|r| r.multicast.has_joined)
        {
            if receiver.is_unicast {
                tries_recovery |= now >= self.recovery_due;
                continue;
            }
            let (has_reported, is_suspect) =
                (receiver.multicast.has_reported, receiver.multicast.is_suspect);
            receiver.multicast.has_reported &= !is_round;
            let is_overdue = !has_reported && (is_waiting || receiver.lacks(self.sent_at_round));
            if is_suspect || (is_round && is_overdue) {
                targets.push(receiver.route);
            }
            if is_suspect && has_reported {
                self.on_suspicion();
            }
            needs_round |= is_waiting || receiver.lacks(sent) || is_suspect;
        }
        if is_round {
            let interval = core.heartbeat.max_interval();
            self.round_due = if needs_round { now + interval } else { Time::NEVER };
            self.sent_at_round = sent;
        }
        if tries_recovery || !targets.is_empty() {
            self.recovery_due = now + RECOVERY_INTERVAL;
            core.send_heartbeat(Route::Group(group), sent, false, tx);
        }
        targets.into_iter().for_each(|route| core.send_heartbeat(route, sent, true, tx));
    }
}
