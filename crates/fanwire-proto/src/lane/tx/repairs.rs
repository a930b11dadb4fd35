//! Takes a lane's repair requests, and serves its members in turn.

use super::nak_state::RetransmitMode;
use super::{Lane, Sent, send_range};
use crate::base::ids::NodeId;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::transport::{Route, TxContext};
use crate::wire::Nak;

/// One member's turn takes at most this share of a batch, and of what the budget allows.
const SHARES_PER_BATCH: u64 = 4;

/// What became of a request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Taken {
    /// Some of its packets are no longer held.
    pub overrun: bool,
    /// None below this is, for this member.
    pub gone: u64,
    /// The member has a subscription here that is not passive.
    pub binding: bool,
    /// The packets that the member had not asked for before, unless multicast failed them.
    pub asked_anew: u64,
    /// How many packets ago the first of those was sent.
    pub age: u64,
    /// About how much the member is now waiting for.
    pub queued_bytes: u64,
}

impl Lane {
    /// `None` if the request is about another stay on this lane.
    pub fn on_nak(&mut self, now: Time, node: NodeId, nak: &Nak<'_>) -> Option<Taken> {
        let index = self.seat_index(node, nak.barrier)?;
        let seat = &mut self.seats[index];
        seat.requests.note_nak(now, nak.round_trip);
        let asker = seat.hears_group().then_some(node);
        let gone = self.window.low().max(seat.gone);
        let mut taken = Taken { binding: seat.is_binding(), gone, ..Taken::default() };
        // Ranges ascend, which also bounds the work that one request can cause.
        let mut floor = seat.received;
        for range in nak.ranges.iter() {
            let range = range.start.max(floor)..range.end.min(self.window.sent).min(seat.end());
            if range.is_empty() {
                continue;
            }
            floor = range.end;
            let anew = seat.requests.count_new(&range);
            if anew > 0 && !nak.for_region && !seat.was_deaf_to(range.start) {
                taken.asked_anew += anew;
                taken.age = taken.age.max(self.window.sent - (range.end - anew));
            }
            taken.overrun |= range.start < gone;
            let held = range.start.max(gone)..range.end;
            if !held.is_empty() {
                let size = self.window.size(held.start);
                seat.requests.add(held, asker, nak.for_region, &mut self.window);
                taken.queued_bytes = seat.requests.len() * size;
                self.repair_turn.get_or_insert(index);
            }
        }
        Some(taken)
    }

    /// Sends one batch of repairs.
    #[inline]
    pub fn send_repairs(
        &mut self,
        now: Time,
        limiter: &mut Limiter,
        tx: &mut TxContext<'_>,
    ) -> Sent {
        match self.repair_turn {
            Some(turn) => self.serve_requests(now, turn, limiter, tx),
            None => Sent::default(),
        }
    }

    fn serve_requests(
        &mut self,
        now: Time,
        mut turn: usize,
        limiter: &mut Limiter,
        tx: &mut TxContext<'_>,
    ) -> Sent {
        let (mut sent, mut idle_seats) = (0, 0);
        while idle_seats < self.seats.len() {
            turn %= self.seats.len();
            self.repair_turn = Some(turn);
            let seat = &mut self.seats[turn];
            let (floor, share) =
                (seat.received.max(self.window.low()), self.batch.div_ceil(SHARES_PER_BATCH));
            let unicast_only = !seat.hears_group();
            let Some((range, remedy)) =
                seat.requests.next(floor, share, unicast_only, &self.window)
            else {
                (turn, idle_seats) = (turn + 1, idle_seats + 1);
                continue;
            };
            let route = match (remedy, self.group) {
                (RetransmitMode::AlreadySent, _) => {
                    seat.requests.served(now, range, remedy, &mut self.window);
                    continue;
                }
                (RetransmitMode::Multicast, Some(group)) => Route::Group(group),
                _ => seat.route,
            };
            let range =
                self.window.within(range, limiter.allowance(now).div_ceil(SHARES_PER_BATCH));
            if range.is_empty() {
                limiter.want();
            }
            if range.is_empty() || sent >= self.batch {
                return Sent { any: sent > 0, more: !range.is_empty() };
            }
            let (count, bytes) = send_range(&self.window, range.clone(), route, tx);
            limiter.spend(now, bytes);
            seat.requests.served(now, range.start..range.start + count, remedy, &mut self.window);
            if self.shared {
                count_repairs(seat.node, route, count, bytes, tx);
            } else {
                tx.telemetry.counters.control_packets_sent += count;
            }
            sent += count;
            if count == 0 && matches!(route, Route::Link(_)) {
                // A full link must not keep the others waiting. Its member asks again.
                seat.requests = Default::default();
            } else if range.start + count < range.end && !matches!(route, Route::Link(_)) {
                return Sent { any: sent > 0, more: false };
            }
            (turn, idle_seats) = (turn + 1, 0);
        }
        self.repair_turn = None;
        Sent { any: sent > 0, more: false }
    }
}

fn count_repairs(asker: NodeId, route: Route, count: u64, bytes: u64, tx: &mut TxContext<'_>) {
    let counters = &mut tx.telemetry.counters;
    counters.repair_packets_sent += count;
    counters.repair_bytes_sent += bytes;
    if matches!(route, Route::Group(_)) {
        counters.multicast_repair_packets_sent += count;
    }
    tx.telemetry.subscriber_stats.update(asker, |stats| stats.repair_packets += count);
}
