//! What a lane knows about one of its receivers.

use std::cmp::Ordering;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use super::black_hole::BlackHoleDetector;
use super::nak_queue::NakQueue;
use super::route::{DeliveryMode, ReceiverRoute};
use crate::base::allowance::STOPPED_AFTER;
use crate::base::ids::{BarrierId, NodeId, SessionId, SubscriptionId};
use crate::base::time::Time;
use crate::transport::Route;
use crate::wire::Status;

/// The barrier that takes a receiver off a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Departure {
    pub barrier: BarrierId,
    /// The first packet that the receiver is not owed.
    pub end: u64,
}

/// A receiver's state just before a Status was applied to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiverFlags {
    pub binding: bool,
    /// `None` for a receiver that has not joined the lane's group.
    pub multicast_down: Option<bool>,
}

/// Whether the lane's group reaches a receiver (wire format, "When multicast fails").
#[derive(Debug, Default)]
pub(crate) struct MulticastStatus {
    /// The receiver has joined the group, whether or not the group serves it.
    pub has_joined: bool,
    /// What its last Status said of the group.
    pub is_suspect: bool,
    pub is_down: bool,
    /// It has sent a Status since the last round of probes.
    pub(super) has_reported: bool,
    /// It is switched to unicast while multicast is down.
    falls_back: bool,
    /// The packet from which it was last switched to unicast, or back.
    switched_at: u64,
}

/// How far a receiver that gets its own copies has been sent the lane.
#[derive(Debug, Default)]
pub(super) struct UnicastCursor {
    pub next: u64,
    /// A packet that is ahead of `next`, and when the lane had got that far.
    checkpoint: Option<(u64, Time)>,
    /// Packets below this were dropped instead of being sent to the receiver.
    pub dropped_end: u64,
    /// The receiver is yet to be sent the Refused that announces the drop.
    pub owes_refusal: bool,
}

impl UnicastCursor {
    /// About how long ago the lane sent the packet that this receiver is to be sent next.
    pub fn lag(&mut self, now: Time, lane_sent: u64) -> Duration {
        self.checkpoint.take_if(|(packet, _)| self.next >= *packet);
        now - self.checkpoint.get_or_insert((lane_sent, now)).1
    }

    pub fn drop_below(&mut self, number: u64) {
        (self.next, self.dropped_end, self.owes_refusal) = (number, number, true);
    }
}

/// One subscriber on one lane, from the barrier at which it joins to the one at which it leaves. A
/// subscriber that joins again before it has confirmed leaving has two of these.
#[derive(Debug)]
pub(crate) struct ReceiverState {
    pub node: NodeId,
    pub session: SessionId,
    pub route: Route,
    pub joined_at: BarrierId,
    pub departure: Option<Departure>,
    /// The node's subscriptions that the lane serves, in rising order.
    pub subscriptions: Vec<SubscriptionId>,
    /// It has stopped, or is catching up. The lane keeps its packets, and does not wait for it.
    pub is_set_aside: bool,
    /// Its last Status said that it waits for its application, or at a barrier.
    pub is_held: bool,
    /// Its index in the view of the lane's region.
    pub rank: Option<u16>,
    /// It was evicted as stalled, and holds nobody back until a packet reaches it or the lane
    /// falls idle.
    pub on_probation: bool,
    /// The receiver lacked nothing at the last check for stalls.
    was_caught_up: bool,
    pub multicast: MulticastStatus,
    /// The lane's group does not serve it.
    pub(super) is_unicast: bool,
    pub(super) cursor: UnicastCursor,
    pub(super) naks: NakQueue,
    pub(super) black_hole: BlackHoleDetector,
    /// It has every packet below this.
    received: u64,
    /// It has room for every packet below this.
    credit: u64,
    /// The last barrier that it had completed when it gave that credit.
    credit_barrier: BarrierId,
    /// Packets below this are for a subscription that is not passive.
    binding_end: u64,
    stalled_since: Option<Time>,
    /// Since when the lane has been seen to wait for it with no answer.
    pub(super) silent_since: Option<Time>,
    round_trip: Duration,
}

impl ReceiverState {
    /// `window` starts at the first packet that the receiver is owed, and ends at its first credit.
    pub(super) fn new(
        node: NodeId,
        session: SessionId,
        route: ReceiverRoute,
        joined_at: BarrierId,
        window: Range<u64>,
    ) -> Self {
        let has_joined = matches!(route.mode, DeliveryMode::Multicast { .. });
        Self {
            node,
            session,
            route: route.unicast,
            joined_at,
            departure: None,
            subscriptions: Vec::new(),
            is_set_aside: false,
            is_held: false,
            rank: None,
            on_probation: false,
            was_caught_up: false,
            multicast: MulticastStatus {
                has_joined,
                is_down: has_joined && route.starts_unicast(),
                falls_back: route.falls_back(),
                ..MulticastStatus::default()
            },
            is_unicast: route.starts_unicast(),
            cursor: UnicastCursor { next: window.start, ..UnicastCursor::default() },
            naks: NakQueue::default(),
            black_hole: BlackHoleDetector::default(),
            received: window.start,
            credit: window.end,
            credit_barrier: BarrierId::default(),
            binding_end: u64::MAX,
            stalled_since: None,
            silent_since: None,
            round_trip: Duration::ZERO,
        }
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    pub(super) fn credit(&self) -> u64 {
        self.credit
    }

    /// The first packet that the receiver is not owed.
    pub fn end(&self) -> u64 {
        self.departure.map_or(u64::MAX, |departure| departure.end)
    }

    /// `position` as a limit on the lane: one at or past the receiver's departure limits nothing.
    pub(super) fn as_limit(&self, position: u64) -> u64 {
        if position >= self.end() { u64::MAX } else { position }
    }

    /// Whether the receiver is still owed a packet below `number`.
    pub fn lacks(&self, number: u64) -> bool {
        self.received < number.min(self.end())
    }

    /// Whether packets were dropped for a binding receiver that has not acknowledged the drop.
    pub fn has_unreported_drop(&self) -> bool {
        self.is_binding() && self.lacks(self.cursor.dropped_end)
    }

    pub fn awaits_repairs(&self) -> bool {
        self.naks.len() > 0
    }

    /// Sets whether the packets from `next` on are for a subscription that is not passive. Earlier
    /// packets stay promised.
    pub fn set_binding(&mut self, binding: bool, next: u64) {
        self.binding_end = if binding { u64::MAX } else { self.binding_end.min(next) };
    }

    /// Whether the receiver may hold the publisher back at present.
    pub fn is_binding(&self) -> bool {
        self.lacks(self.binding_end) && !self.on_probation
    }

    /// Whether packets that are still to be written are for a subscription that is not passive.
    pub fn stays_binding(&self) -> bool {
        self.binding_end == u64::MAX
    }

    /// `None` for a receiver on a link.
    pub fn udp_address(&self) -> Option<SocketAddr> {
        if let Route::Unicast(address) = self.route { Some(address) } else { None }
    }

    /// Whether a multicast repair would reach the receiver.
    pub(super) fn hears_group(&self) -> bool {
        !self.is_unicast && !self.multicast.is_suspect && !self.multicast.is_down
    }

    /// Whether a packet was sent to the receiver only through a group that seems not to reach it.
    pub(super) fn lost_to_multicast_failure(&self, number: u64) -> bool {
        let MulticastStatus { is_suspect, is_down, switched_at, .. } = self.multicast;
        is_suspect || (is_down && (!self.is_unicast || number < switched_at))
    }

    /// Moves to a new link, and sends again whatever the old link may not have delivered.
    pub(super) fn relink(&mut self, route: Route) {
        self.route = route;
        self.cursor.next = self.received.max(self.cursor.dropped_end);
        self.cursor.owes_refusal = self.cursor.dropped_end > self.received;
    }

    /// The lane has sent every packet below `sent`.
    pub(super) fn on_status(&mut self, status: &Status, sent: u64) -> ReceiverFlags {
        let binding = self.is_binding();
        let multicast = &mut self.multicast;
        let multicast_down = multicast.has_joined.then_some(multicast.is_down);
        multicast.is_suspect = multicast.has_joined && status.multicast_suspect;
        multicast.is_down = multicast.has_joined && status.multicast_down;
        if multicast.falls_back && self.is_unicast != multicast.is_down {
            self.is_unicast = multicast.is_down;
            (self.cursor.next, multicast.switched_at) = (sent, sent);
        }
        (self.silent_since, self.round_trip) = (None, status.round_trip);
        self.is_held = status.held || status.backlogged;
        self.black_hole.has_skipped |= status.skips > 0;
        if status.held {
            self.reset_stall_timer();
        }
        // A Status that a barrier prompted may come from a receiver that hears nothing of the lane.
        self.multicast.has_reported |= self.acknowledge(status.received, status.credit, sent)
            || !self.lacks(sent)
            || self.multicast.is_suspect;
        // A Status may overtake another, so credit shrinks only with a barrier, which may have
        // given the receiver more lanes to share its socket among.
        match status.barrier.cmp(&self.credit_barrier) {
            Ordering::Greater => {
                (self.credit, self.credit_barrier) = (status.credit, status.barrier);
            }
            Ordering::Equal => self.credit = self.credit.max(status.credit),
            Ordering::Less => {}
        }
        ReceiverFlags { binding, multicast_down }
    }

    /// Applies the lower bounds that a region's aggregate ack, or a ring, gives for this receiver. If
    /// those leave it blocking the lane, it counts as silent, and so is soon probed by unicast.
    pub fn on_lower_bounds(&mut self, received: u64, credit: u64, sent: u64) {
        let has_advanced = self.acknowledge(received, credit, sent);
        (self.credit, self.silent_since) = (self.credit.max(credit), None);
        self.multicast.has_reported |=
            has_advanced || (self.received >= sent && self.credit > sent);
    }

    /// Advances `received`, and returns whether the receiver has made progress.
    fn acknowledge(&mut self, received: u64, credit: u64, sent: u64) -> bool {
        // Credit grows with each packet that arrives beyond a gap. If that were progress, a slow
        // stream would keep a gap that never closes from being taken for a stall.
        let has_advanced = received > self.received || (credit > self.credit && !self.lacks(sent));
        if has_advanced {
            self.reset_stall_timer();
        }
        self.on_probation &= received <= self.received;
        self.received = self.received.max(received);
        has_advanced
    }

    /// How long the receiver has been seen to make no progress, while it lacks a packet that was
    /// sent or has no room for an unsent one. Time for which its application holds the lane does
    /// not count, as the subscriber applies `max_stall` to that itself.
    pub fn stalled_for(&mut self, now: Time, sent: u64, has_unsent: bool) -> Duration {
        // Copies that wait for this node's rate limit are no fault of the receiver's.
        let gets_udp_copies = self.is_unicast && self.udp_address().is_some();
        let sent_to_it = if gets_udp_copies { sent.min(self.cursor.next) } else { sent };
        if self.lacks(sent_to_it) || (has_unsent && self.as_limit(self.credit) <= sent) {
            now - *self.stalled_since.get_or_insert(now)
        } else {
            self.reset_stall_timer();
            Duration::ZERO
        }
    }

    /// Whether the receiver has stopped answering a lane that waits.
    pub(super) fn has_stopped(&mut self, now: Time, sent: u64) -> bool {
        let owes_status = self.lacks(sent) || self.as_limit(self.credit) <= sent;
        self.silent_since = owes_status.then(|| self.silent_since.unwrap_or(now));
        self.silent_since.is_some_and(|since| now - since >= STOPPED_AFTER + self.round_trip * 4)
    }

    /// Call it at each check for stalls. On an idle lane no packet can end a probation, and the next
    /// burst would overrun a receiver that has long recovered.
    pub fn end_probation_if_idle(&mut self, sent: u64) {
        let is_caught_up = !self.lacks(sent);
        self.on_probation &= !(is_caught_up && self.was_caught_up);
        self.was_caught_up = is_caught_up;
    }

    pub(super) fn reset_stall_timer(&mut self) {
        self.stalled_since = None;
    }

    /// Whether over half of the receiver's window would be unused, were every packet below `sent`
    /// sent.
    pub(super) fn has_room_to_spare(&self, sent: u64) -> bool {
        self.as_limit(self.credit) > sent.saturating_add(sent.saturating_sub(self.received))
    }
}
