//! A publisher's state for one region: its view, its ack requests, and what the aggregate acks say
//! (wire format, "Regions").

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::token_rings::MAX_ROUNDS;
use crate::base::config::Config;
use crate::base::ids::LaneId;
use crate::base::policy::Pace;
use crate::base::pool::Pool;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::lane::tx::{NetworkLane, ReceiverState};
use crate::transport::{Route, TxContext};
use crate::wire::{
    AckRequest, AggregateAck, AggregationHop, Frame, List, Packet, RankSet, Regional, ViewMember,
    ViewPage,
};

/// As many as fit the smallest packet, with the longest addresses.
const MEMBERS_PER_PAGE: usize = 16;

/// Another member is made leader after this long without an ack, plus four usual round times.
const MIN_LEADER_TIMEOUT: Duration = Duration::from_millis(20);

/// The packets between two requests when no credit sets that. It bounds what the members cache.
const MAX_PACKETS_PER_REQUEST: u64 = 512;

/// What all the regions of a publisher have in common.
#[derive(Clone, Copy, Debug)]
pub(super) struct RegionSettings {
    replicas: u16,
    token_interval: Duration,
    initial_view: u32,
}

impl RegionSettings {
    pub fn new(config: &Config) -> Self {
        let Config { replicas, token_interval, .. } = *config;
        Self { replicas, token_interval, initial_view: config.initial_sequence.packets as u32 }
    }
}

/// When an ack request left, and what it said.
#[derive(Clone, Copy, Debug, Default)]
struct SentRequest {
    at: Time,
    sent: u64,
    stable: u64,
}

#[derive(Debug)]
pub(super) struct TxRegion {
    pub lane: LaneId,
    settings: RegionSettings,
    view: u32,
    members: Vec<ViewMember>,
    /// The rank of the member that answers for the region.
    leader: u16,
    /// The members that the last ack left out.
    absent: RankSet,
    last_request: SentRequest,
    /// When the oldest request left that no ack of any kind has followed.
    unanswered_since: Option<Time>,
    /// The latest requests whose packets no ack has covered yet. They give samples of `round_time`.
    timed_requests: VecDeque<SentRequest>,
    /// The acks that may still come.
    acks_outstanding: u8,
    /// An ack has come from a round that another publisher began, so the next request needs none.
    has_unsolicited_ack: bool,
    round_time: RttEstimator,
    /// A quarter of the credit that the last ack gave.
    packets_per_request: u64,
}

impl TxRegion {
    pub fn new(lane: LaneId, settings: RegionSettings) -> Self {
        Self {
            lane,
            settings,
            view: settings.initial_view,
            members: Vec::new(),
            leader: 0,
            absent: RankSet::default(),
            last_request: SentRequest::default(),
            unanswered_since: None,
            timed_requests: VecDeque::new(),
            acks_outstanding: 0,
            has_unsolicited_ack: false,
            round_time: RttEstimator::default(),
            packets_per_request: 4,
        }
    }

    /// Writes a new view into the lane if the members have changed. `address_in_view` gives the
    /// address of each receiver that belongs in the view.
    pub fn renew_view(
        &mut self,
        lane: &mut NetworkLane,
        address_in_view: impl Fn(&ReceiverState) -> Option<SocketAddr>,
        pool: &mut Pool,
    ) {
        let receivers = &mut lane.socket.core.receivers;
        let member = |receiver: &ReceiverState| {
            let address = address_in_view(receiver)?;
            Some(ViewMember { id: receiver.node, address, binding: receiver.stays_binding() })
        };
        let mut members: Vec<_> = receivers.iter().filter_map(member).collect();
        members.sort_unstable_by_key(|member| member.id);
        // A lone member has no peer to ask.
        if members.len() == 1 {
            members.clear();
        }
        let rank = |receiver: &ReceiverState| {
            let index = members.binary_search_by_key(&receiver.node, |member| member.id).ok();
            address_in_view(receiver).and(index).map(|index| index as u16)
        };
        if members == self.members && receivers.iter().all(|r| r.rank == rank(r)) {
            return;
        }
        receivers.iter_mut().for_each(|receiver| receiver.rank = rank(receiver));
        // View numbers are only ever compared for equality.
        (self.view, self.members) = (self.view.wrapping_add(1), members);
        (self.leader, self.absent, self.unanswered_since) = (0, RankSet::default(), None);
        self.timed_requests.clear();
        self.write_view(lane, pool);
    }

    fn write_view(&self, lane: &mut NetworkLane, pool: &mut Pool) {
        let (number, replicas) = (self.view, self.settings.replicas);
        let (total, mut buffer) = (self.members.len() as u16, Vec::new());
        for offset in (0..total.max(1)).step_by(MEMBERS_PER_PAGE) {
            let members = self.members.iter().copied().skip(offset.into()).take(MEMBERS_PER_PAGE);
            let members = List::of(members, &mut buffer);
            let page = ViewPage { number, replicas, total, offset, members };
            let packet = lane.socket.core.push_frame(Frame::RegionView(page), pool);
            lane.aggregated_acks.view_packet = (total > 0).then_some(packet);
        }
    }

    /// When the next ack request is due, if the lane sends nothing more.
    #[inline]
    pub fn request_due(&self, lane: &NetworkLane) -> Time {
        if !lane.aggregates_acks() {
            return Time::NEVER;
        }
        let (core, last, interval) =
            (&lane.socket.core, self.last_request, self.settings.token_interval);
        let new_packets = core.buffer.sent() - last.sent;
        if new_packets >= self.packets_per_request {
            Time::ZERO
        } else if lane.aggregated_acks.is_wanted || (core.is_back_pressured() && new_packets > 0) {
            // More rounds than can overlap would only lengthen the queues that they wait in.
            let spacing = (self.round_time.get() / MAX_ROUNDS.into()).min(interval);
            if self.acks_outstanding > 0 { last.at + spacing } else { Time::ZERO }
        } else if new_packets > 0
            || (last.stable < last.sent && core.receivers.stable() >= last.sent)
        {
            // The second case tells the members that they may empty their caches.
            last.at + interval
        } else {
            Time::NEVER
        }
    }

    /// The region's leader as a hop of an aggregate, if a request is nearly due anyway. A region
    /// whose ack is urgent or overdue answers directly.
    pub fn aggregation_hop(&self, now: Time, lane: &NetworkLane) -> Option<AggregationHop> {
        if !lane.aggregates_acks() || self.unanswered_since.is_some() {
            return None;
        }
        let new_packets = lane.socket.core.buffer.sent() - self.last_request.sent;
        let is_nearly_due = 2 * new_packets >= self.packets_per_request
            || (new_packets > 0 && now >= self.last_request.at + self.settings.token_interval / 2);
        let address = self.members.get(usize::from(self.leader))?.address;
        (is_nearly_due && !lane.aggregated_acks.is_wanted && !self.has_unsolicited_ack)
            .then_some(AggregationHop { lane: self.lane, address })
    }

    /// Multicasts an ack request. If `aggregated`, the leader keeps its ack for an aggregate.
    pub fn request_ack(
        &mut self,
        now: Time,
        aggregated: bool,
        lane: &mut NetworkLane,
        tx: &mut TxContext<'_>,
    ) {
        let core = &lane.socket.core;
        let (sent, waiting) = (core.buffer.sent(), core.is_back_pressured());
        let stable = core.receivers.stable().min(sent);
        let is_wanted = std::mem::take(&mut lane.aggregated_acks.is_wanted);
        let has_unsolicited_ack = std::mem::take(&mut self.has_unsolicited_ack);
        let reply = is_wanted || waiting || (stable < sent && !has_unsolicited_ack);
        self.replace_silent_leader(now);
        self.record_request(SentRequest { at: now, sent, stable }, reply);
        let request = AckRequest {
            lane: self.lane,
            view: self.view,
            sent,
            stable,
            leader: self.leader,
            reply,
            waiting,
            aggregated,
            round_time: self.round_time.get(),
            absent: self.absent,
        };
        tx.send(Route::Group(lane.group), &Packet::Regional(Regional::AckRequest(request)));
        tx.telemetry.counters.heartbeats_sent += 1;
    }

    fn replace_silent_leader(&mut self, now: Time) {
        let timeout = MIN_LEADER_TIMEOUT + self.round_time.get() * 4;
        if self.unanswered_since.take_if(|since| now - *since >= timeout).is_some() {
            // Until the token rings work again, every member is absent and answers for itself.
            let count = self.members.len() as u16;
            (self.leader, self.absent) = ((self.leader + 1) % count, RankSet::of(0..count));
        }
    }

    fn record_request(&mut self, request: SentRequest, expects_ack: bool) {
        if expects_ack {
            self.unanswered_since.get_or_insert(request.at);
            let has_room = self.timed_requests.len() < 2 * usize::from(MAX_ROUNDS);
            if request.sent > self.last_request.sent && has_room {
                self.timed_requests.push_back(request);
            }
            self.acks_outstanding = (self.acks_outstanding + 1).min(MAX_ROUNDS);
        } else if request.stable == request.sent {
            (self.unanswered_since, self.acks_outstanding) = (None, 0);
            self.timed_requests.clear();
        }
        self.last_request = request;
    }

    /// Applies an aggregate ack as if each member that it covers had sent a Status.
    pub fn on_ack(&mut self, now: Time, ack: &AggregateAck, lane: &mut NetworkLane) {
        if ack.view.number != self.view {
            return;
        }
        let received = ack.received.value.min(ack.passive);
        let covered = self.timed_requests.iter().take_while(|r| r.sent <= received).count();
        if let Some(request) = self.timed_requests.drain(..covered).next_back() {
            self.round_time.sample(now - request.at);
        }
        self.has_unsolicited_ack = self.acks_outstanding == 0;
        self.acks_outstanding = self.acks_outstanding.saturating_sub(1);
        (self.unanswered_since, self.absent) = (None, ack.absent);

        let sent = lane.socket.core.buffer.sent();
        let credit = match lane.socket.core.receivers.pace() {
            Pace::Slowest => ack.credit.value,
            Pace::Fastest if ack.fastest.credit > 0 => ack.fastest.credit,
            Pace::Fastest | Pace::Source => u64::MAX,
        };
        let window = credit.saturating_sub(ack.seen.min(sent));
        self.packets_per_request = (window / 4).clamp(2, MAX_PACKETS_PER_REQUEST);
        for receiver in lane.socket.core.receivers.iter_mut() {
            if let Some(rank) = receiver.rank
                && let Some(member) = self.members.get(usize::from(rank))
                && let Some((received, credit)) = ack.bounds(rank, member.binding)
                && received <= sent
            {
                receiver.on_lower_bounds(received, credit, sent);
            }
        }
    }
}
