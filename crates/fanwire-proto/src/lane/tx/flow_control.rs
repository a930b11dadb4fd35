//! Who is on a lane, and the credit that follows from what they report.

use std::cmp::Ordering;
use std::ops::Range;
use std::time::Duration;

use super::nak_state::Requests;
use super::retransmit_buffer::RetransmitBuffer;
use super::route::{DeliveryMode, ReceiverRoute};
use crate::base::config::Pace;
use crate::base::ids::{BarrierId, NodeId, SessionId};
use crate::base::time::Time;
use crate::transport::Route;
use crate::wire::Status;

/// The packets that may be sent to a member that has not yet reported its room.
pub(crate) fn initial_credit(datagram: usize) -> u64 {
    ((24 << 10) / datagram as u64).clamp(1, 16)
}

/// The cut that takes a member off a lane, and the first packet that it is not owed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Departure {
    pub barrier: BarrierId,
    pub end: u64,
}

/// One member's stay on one lane.
#[derive(Debug)]
pub(crate) struct ReceiverState {
    pub node: NodeId,
    pub session: SessionId,
    pub route: Route,
    /// It is not served by the lane's group.
    pub unicast: bool,
    /// It has joined the group, whether or not that serves it.
    pub listens: bool,
    falls_back: bool,
    /// What its last report said of the group, and whether one has come since the last probe.
    pub doubts: bool,
    pub deaf: bool,
    pub reported: bool,
    /// The packet from which it last began or ceased to have copies of its own.
    moved_at: u64,
    /// With its own copies: the next that it is to be sent, and since when that has been waiting.
    pub sent: u64,
    behind: Option<(u64, Time)>,
    /// Packets below this were dropped for it, which it may be still to hear.
    pub gone: u64,
    pub owes_refusal: bool,
    /// The cut that brought the member here. Reports from before it are about another stay.
    pub since: BarrierId,
    pub departure: Option<Departure>,
    /// Its place in the lane's view.
    pub rank: Option<u16>,
    pub received: u64,
    pub requests: Requests,
    /// The member was left behind as stalled, and holds nobody back until a packet reaches it.
    pub on_probation: bool,
    /// Packets below this are for a subscription that is not passive.
    binding_end: u64,
    credit: u64,
    /// The cut that the member had completed when it gave that credit.
    credit_cut: BarrierId,
    stuck_since: Option<Time>,
    /// Its requests in a row for large packets, with no sign that any such packet arrives.
    pub large_naks: u32,
    /// The end of the furthest gap that it has reported, whether or not that request was taken.
    pub reported_end: u64,
    /// It has stepped over packets, so one that it reports as received may never have arrived.
    pub has_skipped: bool,
}

impl ReceiverState {
    /// `open` has the first packet that the member is owed, and those that may be sent at once.
    pub fn new(
        node: NodeId,
        session: SessionId,
        reach: ReceiverRoute,
        since: BarrierId,
        open: Range<u64>,
    ) -> Self {
        let listens = matches!(reach.way, DeliveryMode::Group { .. });
        Self {
            node,
            session,
            route: reach.route,
            unicast: reach.is_direct(),
            listens,
            falls_back: reach.way == DeliveryMode::Group { falls_back: true },
            doubts: false,
            deaf: listens && reach.is_direct(),
            reported: false,
            moved_at: 0,
            sent: open.start,
            behind: None,
            gone: 0,
            owes_refusal: false,
            binding_end: u64::MAX,
            since,
            departure: None,
            rank: None,
            received: open.start,
            requests: Requests::default(),
            on_probation: false,
            credit: open.end,
            credit_cut: BarrierId::default(),
            stuck_since: None,
            large_naks: 0,
            reported_end: 0,
            has_skipped: false,
        }
    }

    /// The first packet that the member is not owed.
    pub fn end(&self) -> u64 {
        self.departure.map_or(u64::MAX, |departure| departure.end)
    }

    /// Whether the member still lacks a packet below `number`.
    pub fn lacks(&self, number: u64) -> bool {
        self.received < number.min(self.end())
    }

    /// Says whether the packets from `next` on are for a subscription that is not passive. What
    /// was promised before stays promised.
    pub fn bind(&mut self, binding: bool, next: u64) {
        self.binding_end = if binding { u64::MAX } else { self.binding_end.min(next) };
    }

    pub fn is_binding(&self) -> bool {
        self.lacks(self.binding_end) && !self.on_probation
    }

    pub fn stays_binding(&self) -> bool {
        self.binding_end == u64::MAX
    }

    /// Whether a repair that is multicast would reach it.
    pub fn hears_group(&self) -> bool {
        !self.unicast && !self.doubts && !self.deaf
    }

    /// Whether a packet went to it only through a group that seems not to reach it.
    pub fn was_deaf_to(&self, number: u64) -> bool {
        self.doubts || (self.deaf && (!self.unicast || number < self.moved_at))
    }

    /// About when the next packet that it is to be sent left for the others.
    pub fn behind_since(&mut self, now: Time, window: &RetransmitBuffer) -> Time {
        let passed = self.behind.is_none_or(|(end, _)| self.sent >= end);
        if passed {
            self.behind = Some((window.sent, now));
        }
        self.behind.map_or(now, |(_, since)| since)
    }

    pub fn drop_below(&mut self, number: u64) {
        (self.sent, self.gone, self.owes_refusal) = (number, number, true);
    }

    /// Sends again, over a new link, whatever the old one may not have delivered.
    pub fn relink(&mut self, route: Route) {
        (self.route, self.sent) = (route, self.received.max(self.gone));
        self.owes_refusal = self.gone > self.received;
    }

    /// `sent` is the lane's next packet.
    pub fn update(&mut self, status: &Status, sent: u64) {
        (self.doubts, self.deaf) =
            (self.listens && status.multicast_suspect, self.listens && status.multicast_down);
        self.reported = true;
        self.has_skipped |= status.skips > 0;
        if self.falls_back && self.unicast != self.deaf {
            (self.unicast, self.sent, self.moved_at) = (self.deaf, sent, sent);
        }
        if self.is_progress(status.received, status.credit, sent) || status.held {
            self.stuck_since = None;
        }
        self.on_probation &= status.received <= self.received;
        self.received = self.received.max(status.received);
        // Reports may overtake each other, so credit shrinks only with a cut, which may have given
        // the member more lanes to share its socket among.
        match status.barrier.cmp(&self.credit_cut) {
            Ordering::Greater => (self.credit, self.credit_cut) = (status.credit, status.barrier),
            Ordering::Equal => self.credit = self.credit.max(status.credit),
            Ordering::Less => {}
        }
    }

    /// Credit grows with each packet that arrives beyond a gap, so a slow stream would keep a gap
    /// that never closes from being taken for a stall.
    fn is_progress(&self, received: u64, credit: u64, sent: u64) -> bool {
        received > self.received || (credit > self.credit && !self.lacks(sent))
    }

    /// Takes what a token has shown the member to have at least. If that leaves it in the way, it
    /// counts as silent, and is soon asked itself.
    pub fn update_by_token(&mut self, received: u64, credit: u64, sent: u64) {
        let has_moved = self.is_progress(received, credit, sent);
        if has_moved {
            self.stuck_since = None;
        }
        self.on_probation &= received <= self.received;
        (self.received, self.credit) = (self.received.max(received), self.credit.max(credit));
        self.reported |= has_moved || (self.received >= sent && self.credit > sent);
    }

    /// How long the member has been seen to get no further, while it lacks what was sent or has
    /// no room for what is `waiting`. A lane held by its application does not count: the
    /// subscriber applies that rule itself.
    pub fn stuck_for(&mut self, now: Time, sent: u64, waiting: bool) -> Duration {
        if self.lacks(sent) || (waiting && self.within_stay(self.credit) <= sent) {
            now - *self.stuck_since.get_or_insert(now)
        } else {
            self.stuck_since = None;
            Duration::ZERO
        }
    }

    /// The member could not have got further until now, through no fault of its own.
    pub fn restart_stall_timer(&mut self) {
        self.stuck_since = None;
    }

    /// Whether half of the member's room would be unused, with every packet below `sent` sent.
    fn has_room_to_spare(&self, sent: u64) -> bool {
        self.within_stay(self.credit) > sent.saturating_add(sent.saturating_sub(self.received))
    }

    /// A position past the member's departure is no constraint on the lane.
    fn within_stay(&self, position: u64) -> u64 {
        if position >= self.end() { u64::MAX } else { position }
    }
}

/// What a lane's seats add up to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FlowControlState {
    /// The pace allows every packet below this.
    pub credit: u64,
    /// The member whose credit that is.
    pub limiting_receiver: Option<NodeId>,
    /// The others could all take much more. Among equals, one is the slowest only by chance.
    pub pacemaker_lags: bool,
    /// Every member has every packet below this.
    pub stable: u64,
    /// The pace promises to keep every packet from this one on.
    pub promised: u64,
    pub multicast_members: u16,
    pub any_unicast: bool,
}

impl FlowControlState {
    pub fn of(seats: &[ReceiverState], pace: Pace) -> Self {
        let paced = |position: fn(&ReceiverState) -> u64| {
            let binding = seats.iter().filter(|seat| seat.is_binding());
            match pace {
                Pace::Slowest => binding.map(|s| (s.within_stay(position(s)), s.node)).min(),
                Pace::Fastest => {
                    binding.filter(|s| s.departure.is_none()).map(|s| (position(s), s.node)).max()
                }
                Pace::Source => None,
            }
        };
        let credit = paced(|seat| seat.credit);
        let pacemaker_lags = credit.is_some_and(|(credit, node)| {
            let mut others = seats.iter().filter(|seat| seat.node != node && seat.is_binding());
            others.all(|seat| seat.has_room_to_spare(credit))
        });
        let multicast_members = seats.iter().filter(|seat| !seat.unicast).count();
        Self {
            credit: credit.map_or(u64::MAX, |(credit, _)| credit),
            limiting_receiver: credit.map(|(_, node)| node),
            pacemaker_lags,
            stable: seats.iter().map(|s| s.within_stay(s.received)).min().unwrap_or(u64::MAX),
            promised: paced(|seat| seat.received).map_or(u64::MAX, |(received, _)| received),
            multicast_members: multicast_members.try_into().unwrap_or(u16::MAX),
            any_unicast: multicast_members < seats.len(),
        }
    }

    /// With every packet below `end` let go, and room for a feed to add the next.
    pub fn skip_slow(self, end: u64) -> Self {
        Self { credit: self.credit.max(end + 1), promised: self.promised.max(end), ..self }
    }
}
