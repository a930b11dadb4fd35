//! Finds out whether a lane's group reaches its members (wire format, "When multicast fails").

use std::time::Duration;

use super::Lane;
use crate::io::{Out, Route};
use crate::time::Time;

/// A member that owes a report is asked by unicast after the longest time between two heartbeats.
/// One that has begun to doubt the group is asked this often, until it has made up its mind.
const IN_DOUBT: Duration = Duration::from_millis(10);

/// How often the group is tried for the sake of members that it did not reach.
const INVITATION: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Probe {
    pub due: Time,
    /// What had been sent at the last probe.
    sent: u64,
    next_invitation: Time,
}

impl Probe {
    pub const IDLE: Self = Self { due: Time::NEVER, sent: 0, next_invitation: Time::ZERO };

    /// Something has happened that the members should report on.
    #[inline]
    pub fn arm(&mut self, now: Time, interval: Duration, sent: u64) {
        if self.due == Time::NEVER {
            (self.due, self.sent) = (now + interval, sent);
        }
    }
}

impl Lane {
    /// Sends a heartbeat both ways to those who may not hear the group: only if the one by
    /// unicast keeps arriving alone is multicast to blame.
    #[cold]
    pub(super) fn send_probes(&mut self, now: Time, out: &mut Out<'_>) {
        let Some(group) = self.group else { return };
        let (waiting, sent, interval) = (self.is_waiting(), self.window.sent, self.pulse.ceiling());
        let (mut suspects, mut invite, mut next) = (Vec::new(), false, Time::NEVER);
        for seat in self.seats.iter_mut().filter(|seat| seat.listens) {
            let reported = std::mem::take(&mut seat.reported);
            if seat.unicast {
                invite |= now >= self.probe.next_invitation;
                continue;
            }
            let overdue = !reported && (waiting || seat.lacks(self.probe.sent));
            let owed = waiting || seat.lacks(sent);
            if overdue || seat.doubts || (seat.deaf && owed) {
                suspects.push(seat.route);
            }
            if owed || seat.doubts {
                let urgent = reported && (seat.doubts || seat.deaf);
                next = next.min(now + if urgent { IN_DOUBT.min(interval) } else { interval });
            }
        }
        (self.probe.due, self.probe.sent) = (next, sent);
        if invite || !suspects.is_empty() {
            self.probe.next_invitation = now + INVITATION;
            self.beat(Route::Group(group), sent, false, out);
        }
        suspects.into_iter().for_each(|route| self.beat(route, sent, true, out));
    }
}
