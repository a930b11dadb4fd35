//! A lane whose members repair each other: its views, its calls, and what the answers say (wire
//! format, "Regions").

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::Lane;
use super::flow_control::ReceiverState;
use crate::base::config::{Config, Pace};
use crate::base::pool::Pool;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::peer_repair::MAX_ROUNDS;
use crate::transport::{Route, TxContext};
use crate::wire::{
    AckRequest, AggregateAck, AggregationHop, Frame, List, Packet, RankSet, Regional, ViewMember,
    ViewPage,
};

/// As many as fit the smallest packet, with the longest addresses.
const MEMBERS_PER_PAGE: usize = 16;

/// With no answer for this long, and for four times the usual, another member is made leader.
const LEAST_PATIENCE: Duration = Duration::from_millis(20);

/// The packets between two calls when no credit sets that. It bounds what the members cache.
const LONGEST_STRIDE: u64 = 512;

#[derive(Debug)]
pub(crate) struct TxRegion {
    replicas: u16,
    interval: Duration,
    view: u32,
    members: Vec<ViewMember>,
    /// The packet in which the view ends. Until that has left, members report for themselves.
    view_packet: u64,
    leader: u16,
    absent: RankSet,
    /// When the last call was made, what had been sent, and what it said was stable.
    last_request: (Time, u64, u64),
    /// When the oldest call was made that has had no answer at all.
    unanswered: Option<Time>,
    /// The latest calls whose packets no answer has covered yet: when, and what had been sent.
    timed: VecDeque<(Time, u64)>,
    /// The answers that may still come.
    owed: u8,
    /// An answer has come unasked, set off by another publisher. It saves the next call's.
    is_fed: bool,
    /// The heartbeats want an answer.
    pub is_urgent: bool,
    answer_time: RttEstimator,
    /// A quarter of the credit that the last answer gave.
    stride: u64,
}

impl TxRegion {
    pub fn new(config: &Config) -> Self {
        Self {
            replicas: config.replicas,
            interval: config.token_interval,
            view: config.initial_sequence.packets as u32,
            members: Vec::new(),
            view_packet: 0,
            leader: 0,
            absent: RankSet::default(),
            last_request: (Time::ZERO, 0, 0),
            unanswered: None,
            timed: VecDeque::new(),
            owed: 0,
            is_fed: false,
            is_urgent: false,
            answer_time: RttEstimator::default(),
            stride: 4,
        }
    }
}

impl Lane {
    /// The region, if its members have been sent a view.
    #[inline]
    pub(crate) fn live_region(&self) -> Option<&TxRegion> {
        let is_live = |r: &&TxRegion| !r.members.is_empty() && self.window.sent > r.view_packet;
        self.region.as_deref().filter(is_live)
    }

    /// Writes a new view into the lane, if the seats that `may_join` picks have changed.
    pub fn renew_view(
        &mut self,
        may_join: impl Fn(&ReceiverState) -> Option<SocketAddr>,
        pool: &mut Pool,
    ) {
        let Some(region) = &mut self.region else { return };
        let neighbour = |seat: &ReceiverState| {
            Some(ViewMember {
                id: seat.node,
                address: may_join(seat)?,
                binding: seat.stays_binding(),
            })
        };
        let mut members: Vec<_> = self.seats.iter().filter_map(neighbour).collect();
        members.sort_unstable_by_key(|member| member.id);
        // One member has nobody to ask.
        members.truncate(if members.len() > 1 { usize::MAX } else { 0 });
        let rank = |seat: &ReceiverState| {
            let index = members.binary_search_by_key(&seat.node, |member| member.id).ok();
            may_join(seat).and(index).map(|index| index as u16)
        };
        if members == region.members && self.seats.iter().all(|seat| seat.rank == rank(seat)) {
            return;
        }
        self.seats.iter_mut().for_each(|seat| seat.rank = rank(seat));
        // Views are only ever compared for equality.
        region.view = region.view.wrapping_add(1);
        region.timed.clear();
        (region.leader, region.absent, region.unanswered) = (0, RankSet::default(), None);
        let (number, replicas, total) = (region.view, region.replicas, members.len() as u16);
        let (mut buffer, mut packet) = (Vec::new(), 0);
        for offset in (0..total.max(1)).step_by(MEMBERS_PER_PAGE) {
            let page = members.iter().copied().skip(offset.into()).take(MEMBERS_PER_PAGE);
            let page =
                ViewPage { number, replicas, total, offset, members: List::of(page, &mut buffer) };
            packet = self.push_frame(Frame::View(page), pool);
        }
        if let Some(region) = &mut self.region {
            (region.members, region.view_packet) = (members, packet);
        }
    }

    /// When the next call is due, if nothing more is sent.
    #[inline]
    pub fn ack_request_due(&self) -> Time {
        let Some(region) = self.live_region() else { return Time::NEVER };
        let ((at, sent, stable), now_sent) = (region.last_request, self.window.sent);
        let is_out_of_credit = self.pacing.held_by.is_some() && now_sent > sent;
        if now_sent - sent >= region.stride {
            Time::ZERO
        } else if region.is_urgent || is_out_of_credit {
            // More laps than can overlap would only lengthen the queues that they wait in.
            let spacing = (region.answer_time.get() / MAX_ROUNDS.into()).min(region.interval);
            if region.owed > 0 { at + spacing } else { Time::ZERO }
        } else if now_sent > sent
            || (stable < sent && self.summary.is_some_and(|s| s.stable >= sent))
        {
            at + region.interval
        } else {
            Time::NEVER
        }
    }

    /// Whether it could share an aggregate with other regions that are called now, and where that
    /// would stop. One that waits, or whose last answer is missing, answers directly.
    pub fn aggregation_hop(&self, now: Time) -> Option<AggregationHop> {
        let region = self.live_region().filter(|region| region.unanswered.is_none())?;
        let (at, sent, _) = region.last_request;
        let news = self.window.sent - sent;
        let is_near = 2 * news >= region.stride || (news > 0 && now >= at + region.interval / 2);
        let address = region.members.get(usize::from(region.leader))?.address;
        (is_near && !region.is_urgent && !region.is_fed)
            .then_some(AggregationHop { lane: self.id, address })
    }

    pub fn request_acks(&mut self, now: Time, aggregated: bool, tx: &mut TxContext<'_>) {
        let (sent, waiting) = (self.window.sent, self.pacing.held_by.is_some());
        let stable = self.summary().stable.min(sent);
        let (Some(region), Some(group)) = (&mut self.region, self.group) else { return };
        let is_needed = (stable < sent) & !std::mem::take(&mut region.is_fed);
        let reply = std::mem::take(&mut region.is_urgent) || waiting || is_needed;
        let patience = LEAST_PATIENCE + region.answer_time.get() * 4;
        if region.unanswered.take_if(|since| now - *since >= patience).is_some() {
            // Until the rings work again, everyone answers as if there were none.
            let count = region.members.len() as u16;
            (region.leader, region.absent) = ((region.leader + 1) % count, RankSet::of(0..count));
        }
        if reply {
            region.unanswered.get_or_insert(now);
            if sent > region.last_request.1 && region.timed.len() < 2 * usize::from(MAX_ROUNDS) {
                region.timed.push_back((now, sent));
            }
            region.owed = (region.owed + 1).min(MAX_ROUNDS);
        } else if stable == sent {
            (region.unanswered, region.owed) = (None, 0);
            region.timed.clear();
        }
        region.last_request = (now, sent, stable);
        let TxRegion { view, leader, absent, .. } = **region;
        let (lane, round_time) = (self.id, region.answer_time.get());
        let request = AckRequest {
            lane,
            view,
            sent,
            stable,
            leader,
            reply,
            waiting,
            aggregated,
            round_time,
            absent,
        };
        tx.send(Route::Group(group), &Packet::Regional(Regional::AckRequest(request)));
        tx.telemetry.counters.heartbeats_sent += 1;
    }

    /// Takes a region's answer as a report from each member that it covers.
    pub fn on_aggregate_ack(&mut self, now: Time, ack: &AggregateAck) {
        let sent = self.window.sent;
        let region = self.region.as_mut().filter(|region| region.view == ack.view.number);
        let Some(region) = region else { return };
        region.unanswered = None;
        let received = ack.received.value.min(ack.passive);
        let covered = region.timed.iter().take_while(|(_, sent)| *sent <= received).count();
        if let Some((since, _)) = region.timed.drain(..covered).next_back() {
            region.answer_time.sample(now - since);
        }
        (region.is_fed, region.owed) = (region.owed == 0, region.owed.saturating_sub(1));
        region.absent = ack.absent;
        let credit = match self.pace {
            Pace::Slowest => ack.credit.value,
            Pace::Fastest if ack.fastest.credit > 0 => ack.fastest.credit,
            Pace::Fastest | Pace::Source => u64::MAX,
        };
        region.stride = (credit.saturating_sub(ack.seen.min(sent)) / 4).clamp(2, LONGEST_STRIDE);
        for seat in &mut self.seats {
            let member =
                seat.rank.and_then(|rank| Some((rank, region.members.get(usize::from(rank))?)));
            let bounds = member.and_then(|(rank, member)| ack.bounds(rank, member.binding));
            if let Some((received, credit)) = bounds.filter(|(received, _)| *received <= sent) {
                seat.update_by_token(received, credit, sent);
            }
        }
        self.summary = None;
    }
}
