//! Finds out whether a lane's group reaches its members (wire format, "When multicast fails").

use std::time::Duration;

use super::Lane;
use crate::base::time::Time;
use crate::transport::{Route, TxContext};

/// A member that owes a report is asked by unicast after the longest time between two heartbeats.
/// One that has begun to doubt the group is asked this often, until it has made up its mind.
const IN_DOUBT: Duration = Duration::from_millis(10);

/// How often the group is tried for the sake of members that it did not reach.
const INVITATION: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Probe {
    /// The next look at all members, and what had been sent at the last.
    round_due: Time,
    sent: u64,
    /// The next probe of those in doubt, and the earliest that there may be one.
    doubts_due: Time,
    rest_until: Time,
    next_invitation: Time,
}

impl Probe {
    pub const IDLE: Self = Self {
        round_due: Time::NEVER,
        sent: 0,
        doubts_due: Time::NEVER,
        rest_until: Time::ZERO,
        next_invitation: Time::ZERO,
    };

    #[inline]
    pub fn due(&self) -> Time {
        self.round_due.min(self.doubts_due)
    }

    /// Something has happened that the members should report on.
    #[inline]
    pub fn arm(&mut self, now: Time, interval: Duration, sent: u64) {
        if self.round_due == Time::NEVER {
            (self.round_due, self.sent) = (now + interval, sent);
        }
    }

    pub fn on_doubt(&mut self) {
        self.doubts_due = self.rest_until;
    }
}

impl Lane {
    /// Sends a heartbeat both ways to those who may not hear the group: only if the one by
    /// unicast keeps arriving alone is multicast to blame.
    #[cold]
    pub(crate) fn send_probes(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Some(group) = self.group else { return };
        let (waiting, sent, interval) = (self.is_waiting(), self.window.sent, self.pulse.ceiling());
        let (mut suspects, mut invite, mut again) = (Vec::new(), false, false);
        let (is_round, probe) = (now >= self.probe.round_due, &mut self.probe);
        (probe.doubts_due, probe.rest_until) = (Time::NEVER, now + IN_DOUBT);
        for seat in self.seats.iter_mut().filter(|seat| seat.listens) {
            if seat.unicast {
                invite |= now >= probe.next_invitation;
                continue;
            }
            let reported = seat.reported;
            seat.reported &= !is_round;
            let overdue = !reported && (waiting || seat.lacks(probe.sent));
            if seat.doubts || (is_round && overdue) {
                suspects.push(seat.route);
            }
            if seat.doubts && reported {
                probe.on_doubt();
            }
            again |= waiting || seat.lacks(sent) || seat.doubts;
        }
        if is_round {
            (probe.round_due, probe.sent) =
                (if again { now + interval } else { Time::NEVER }, sent);
        }
        if invite || !suspects.is_empty() {
            self.probe.next_invitation = now + INVITATION;
            self.beat(Route::Group(group), sent, false, tx);
        }
        suspects.into_iter().for_each(|route| self.beat(route, sent, true, tx));
    }
}
