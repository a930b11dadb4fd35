//! Goes on without the receivers that have stopped, and keeps their backlog (wire format,
//! "Backlogs").
//!
//! A receiver that is *set aside* is still promised every packet, but its credit no longer limits
//! the lane. Only a full backlog holds the lane's topics back.

use std::time::Duration;

use super::receivers::Receivers;
use crate::base::allowance::{Allowance, STOPPED_AFTER};
use crate::base::time::Time;

/// How often a lane that is held back looks for receivers that have stopped.
const CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// What a lane keeps for its receivers that are set aside.
#[derive(Clone, Copy, Debug)]
struct KeptBacklog {
    allowance: Allowance,
    bytes: usize,
    /// How many of the lane's bytes all those receivers have had, and since when.
    floor: u64,
    floor_since: Time,
}

#[derive(Debug)]
pub(crate) struct SetAside {
    /// The allowance of a receiver that has stopped. If it is empty, none is ever set aside.
    share: Allowance,
    check_due: Time,
    /// `None` while no receiver is set aside.
    backlog: Option<KeptBacklog>,
    /// What the node's other lanes leave of `backlog`.
    pub node_room: usize,
}

impl SetAside {
    pub(super) fn new(total_backlog: usize) -> Self {
        let share = Allowance::share_of(total_backlog);
        Self { share, check_due: Time::NEVER, backlog: None, node_room: total_backlog }
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        self.backlog.is_some()
    }

    pub fn bytes(&self) -> usize {
        self.backlog.map_or(0, |backlog| backlog.bytes)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.backlog.is_some_and(|kept| kept.bytes >= kept.allowance.bytes().min(self.node_room))
    }

    pub fn is_half_full(&self) -> bool {
        self.is_active() && self.bytes() >= self.share.bytes().min(self.node_room) / 2
    }

    #[inline]
    pub(super) fn deadline(&self) -> Time {
        self.check_due
    }

    /// Call it at the end of each duty cycle. The lane has sent every packet below `sent`. Returns
    /// whether a receiver has now been set aside.
    #[inline]
    pub(super) fn check(
        &mut self,
        now: Time,
        is_held_back: bool,
        receivers: &mut Receivers,
        sent: u64,
    ) -> bool {
        if !is_held_back || self.share.bytes() == 0 {
            self.check_due = Time::NEVER;
            return false;
        }
        // Most waits are over long before the first check.
        if self.check_due == Time::NEVER {
            self.check_due = now + CHECK_INTERVAL;
        }
        now >= self.check_due && self.set_silent_aside(now, receivers, sent)
    }

    #[cold]
    fn set_silent_aside(&mut self, now: Time, receivers: &mut Receivers, sent: u64) -> bool {
        self.check_due = now + CHECK_INTERVAL;
        let any = receivers.set_silent_aside(now, sent);
        if any {
            self.backlog =
                Some(KeptBacklog { allowance: self.share, bytes: 0, floor: 0, floor_since: now });
        }
        any
    }

    /// Measures the backlog, and lets the receivers that have caught up set the pace again. The lane
    /// has had `total` bytes, of which it keeps `bytes_from` a packet on, and runs `usual_lead` bytes
    /// ahead of a receiver that sets the pace.
    #[cold]
    pub(super) fn update(
        &mut self,
        now: Time,
        receivers: &mut Receivers,
        total: u64,
        bytes_from: impl Fn(u64) -> usize,
        usual_lead: usize,
    ) {
        let Some(kept) = &mut self.backlog else { return };
        let is_spent = kept.allowance.bytes() == 0;
        let oldest = receivers.restore(|received| is_spent || bytes_from(received) <= usual_lead);
        let Some(oldest) = oldest else { return self.backlog = None };
        kept.bytes = bytes_from(oldest);
        let floor = total.saturating_sub(kept.bytes as u64).max(1);
        if floor > kept.floor {
            kept.allowance.on_read(if kept.floor == 0 { 0 } else { (floor - kept.floor) as usize });
            (kept.floor, kept.floor_since) = (floor, now);
        } else if now - kept.floor_since >= STOPPED_AFTER {
            kept.allowance = self.share;
        }
    }
}
