//! Sends a lane's packets each way that its members need: to the group, into the ring, or to each
//! of them in turn (wire format, "Unicast and links").

use std::ops::Range;
use std::time::Duration;

use super::flow_control::FlowControlState;
use super::{Lane, send_range};
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::stage::Stage;
use crate::transport::{Route, TxContext};
use crate::wire::{DATA_HEADER, Packet, Refused};

/// A link that does not set the pace is moved on to new packets once it is this far behind.
const STALE: Duration = Duration::from_secs(1);

impl Lane {
    /// How many times each new packet is sent.
    #[inline]
    pub(crate) fn copies(&self, summary: FlowControlState) -> u64 {
        match summary.any_unicast && self.outlet.is_none() {
            false => 1,
            true => {
                let direct = (0..self.seats.len()).filter(|&index| self.is_direct(index));
                direct.count() as u64 + u64::from(summary.multicast_members > 0)
            }
        }
    }

    /// Those of the copies that are paid for at once. The ones that go by unicast may have to wait
    /// for the socket, and pay as they leave.
    #[inline]
    pub(crate) fn prepaid_copies(&self, summary: FlowControlState) -> u64 {
        if !summary.any_unicast {
            return 1;
        }
        let by_udp = |&index: &usize| matches!(self.seats[index].route, Route::Unicast(_));
        let direct = (0..self.seats.len()).filter(|&index| self.is_direct(index));
        self.copies(summary) - direct.filter(by_udp).count() as u64
    }

    /// Whether a seat is sent its own copies. Its member may be back on the lane before it has
    /// confirmed that it left, and then needs only one.
    pub(crate) fn is_direct(&self, index: usize) -> bool {
        let seat = &self.seats[index];
        let is_back = || self.seats.iter().any(|s| s.node == seat.node && s.since > seat.since);
        seat.unicast && !(seat.departure.is_some() && is_back())
    }

    /// Sends new packets, and returns the bytes of one copy of those that now count as sent.
    #[inline]
    pub(crate) fn fan_out(
        &mut self,
        range: Range<u64>,
        summary: FlowControlState,
        tx: &mut TxContext,
    ) -> u64 {
        let (count, bytes) = match self.group.filter(|_| summary.multicast_members > 0) {
            Some(group) => {
                let sent = send_range(&self.window, range, Route::Group(group), tx);
                self.count_sent(sent, tx);
                sent
            }
            None => {
                let end =
                    if self.outlet.is_some() { self.fill_ring(range.clone()) } else { range.end };
                let bytes = (range.start..end).map(|number| self.window.size(number));
                (end - range.start, bytes.sum())
            }
        };
        self.window.sent += count;
        self.lagging |= summary.any_unicast && self.outlet.is_none();
        bytes
    }

    /// Returns the first packet that there was no room for.
    fn fill_ring(&mut self, mut range: Range<u64>) -> u64 {
        let (needs, end) = (self.needs(), range.end);
        let Some(outlet) = &mut self.outlet else { return range.start };
        let frames = |number: u64| &self.window[number].bytes[DATA_HEADER..];
        range.find(|&number| !outlet.write_frames(frames(number), needs)).unwrap_or(end)
    }

    fn count_sent(&self, (count, bytes): (u64, u64), tx: &mut TxContext<'_>) {
        let counters = &mut tx.telemetry.counters;
        if self.shared {
            counters.data_packets_sent += count;
            counters.data_bytes_sent += bytes;
        } else {
            counters.control_packets_sent += count;
        }
    }

    /// Sends each direct member a batch of what it has not had. Returns whether more could go now,
    /// and what holds the lane back, which a full link does not. Copies that are `fresh` have
    /// just been allowed for.
    pub(crate) fn catch_up(
        &mut self,
        now: Time,
        fresh: bool,
        limiter: &mut Limiter,
        tx: &mut TxContext<'_>,
    ) -> (bool, Option<Stage>) {
        let (mut more, mut held, promised) = (false, None, self.summary().promised);
        self.lagging = false;
        for index in 0..self.seats.len() {
            if !self.is_direct(index) {
                continue;
            }
            let (seat, window) = (&mut self.seats[index], &self.window);
            let end = window.sent.min(seat.end());
            let is_link = matches!(seat.route, Route::Link(_));
            seat.sent = seat.sent.max(seat.received);
            if seat.sent < end && is_link {
                let unpromised = seat.sent < promised || !seat.is_binding();
                if seat.sent < window.low()
                    || (unpromised && now - seat.behind_since(now, window) >= STALE)
                {
                    seat.drop_below(end);
                }
            }
            seat.sent = seat.sent.max(window.low());
            if seat.owes_refusal {
                let (session, lane, gone) = (seat.session, self.id, seat.gone);
                let refusal = Refused { session, lane, gone, pause: Duration::ZERO };
                seat.owes_refusal = !tx.try_send(seat.route, &Packet::Refused(refusal));
            }
            let range = seat.sent.min(end)..end.min(seat.sent + self.batch);
            let allowance = if fresh || is_link { u64::MAX } else { limiter.allowance(now) };
            let allowed = window.within(range.clone(), allowance);
            let sent = match seat.owes_refusal {
                false => send_range(window, allowed.clone(), seat.route, tx),
                true => (0, 0),
            };
            seat.sent += sent.0;
            let (blocked, behind) = (range.start + sent.0 < range.end, seat.sent < end);
            self.lagging |= behind || seat.owes_refusal;
            more |= behind && !blocked;
            if !is_link {
                limiter.spend(now, sent.1);
                if seat.sent < allowed.end {
                    held = Some(Stage::SocketQueue);
                } else if blocked {
                    limiter.want();
                    held = held.or(Some(Stage::RateLimit));
                }
            }
            self.count_sent(sent, tx);
        }
        (more, held)
    }
}
