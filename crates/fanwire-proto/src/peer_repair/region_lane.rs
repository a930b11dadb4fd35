//! Peer repair's access to the lanes that this node receives.

use std::time::Duration;

use super::member::{AnswerMode, RegionMember};
use crate::base::ids::{LaneId, NodeId};
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::lane::rx::{LaneReceiver, StatusHeader};
use crate::wire::{AckRequest, AggregateAck, PeerNak, STRIPE, ViewId};

/// An ack request that arrives this long after the last data packet did not queue behind it.
const IDLE_GAP: Duration = Duration::from_micros(250);

/// Finds the lanes whose views list this node.
pub(crate) trait RegionLanes {
    fn find(&mut self, publisher: NodeId, lane: LaneId) -> Option<RegionLane<'_>>;

    /// The lane of a view, provided that this is the latest view that the node has read.
    fn find_view(&mut self, view: ViewId) -> Option<RegionLane<'_>> {
        self.find(view.publisher, view.lane).filter(|lane| lane.member.view.number == view.number)
    }
}

/// A lane whose view lists this node, borrowed from its session.
pub(crate) struct RegionLane<'a> {
    pub receiver: &'a mut LaneReceiver,
    pub member: &'a mut RegionMember,
    pub header: StatusHeader,
    /// The lane is at a barrier or its multicast is failing, which only a status can report.
    pub needs_status: bool,
}

impl RegionLane<'_> {
    /// Returns whether tokens report this node's progress. If not, the node must send a status.
    pub fn on_ack_request(&mut self, now: Time, request: &AckRequest, pool: &mut Pool) -> bool {
        let member = &mut *self.member;
        let is_path_idle = request.waiting && now - member.last_arrival >= IDLE_GAP;
        self.receiver.on_ack_request(request, is_path_idle);
        // The congestion window is left out: statuses would only add to a congested path's load.
        let window = self.receiver.window.socket.min(self.receiver.window.memory);
        member.is_window_limited = request.waiting && member.is_too_small_for_tokens(window);
        member.on_stable(request.stable, pool);
        if request.reply {
            member.owes_answer = true;
            member.answer_mode = match request.aggregated {
                true => AnswerMode::Hold(request.round_time),
                false => AnswerMode::Direct,
            };
        }
        let own_rank = member.view.members.own_rank;
        if member.view.number != request.view || self.must_send_status(now) {
            self.receiver.status_timer.resume();
            return false;
        }
        let is_covered = !request.absent.contains(own_rank);
        if is_covered {
            self.receiver.status_timer.suspend();
        }
        is_covered
    }

    fn must_send_status(&mut self, now: Time) -> bool {
        self.member.has_trouble_to_report(now, self.receiver, &self.header)
            || self.member.is_window_limited
            || self.needs_status
    }

    /// Learns from a token's ack what is stable and how far the lane goes. Then adds this node's
    /// progress to the ack, or marks the node absent.
    pub(super) fn contribute(
        &mut self,
        now: Time,
        ack: &mut AggregateAck,
        pool: &mut Pool,
        rng: &mut Rng,
    ) {
        self.member.on_stable(ack.stable, pool);
        let tail =
            self.member.confirmed_tail(now, ack.seen, self.receiver.gaps().high_water_mark());
        self.receiver.detect_gap(now, tail, self.header.round_trip, rng);
        ack.stable = self.member.stable();
        ack.seen = ack.seen.max(self.receiver.gaps().high_water_mark());
        let rank = self.member.view.members.own_rank;
        if self.must_send_status(now) {
            self.receiver.status_timer.resume();
            ack.absent.insert(rank..rank + 1);
        } else {
            let progress = self.receiver.report_via_token();
            let credit = self.member.view.binding.then_some(progress.credit);
            ack.add_member(rank, progress.received, credit);
        }
    }

    /// Whether this node knows of packets that the publisher has not yet declared stable.
    pub(super) fn has_unstable_packets(&self) -> bool {
        self.member.stable() < self.receiver.gaps().high_water_mark()
    }

    /// A NAK to send along with a token: for the oldest gap, if its own NAKs have gone unanswered.
    pub(super) fn piggybacked_nak(&self) -> Option<PeerNak> {
        let gap = &self.receiver.gaps().oldest().filter(|gap| gap.tries > 1)?.range;
        Some(self.member.nak(self.header.publisher, self.receiver.id, gap.start / STRIPE, gap))
    }

    /// The frames of a packet that is cached, or that is still in the reorder buffer.
    pub(super) fn packet(&self, number: u64) -> Option<&[u8]> {
        let unread = || (number >= self.receiver.next()).then(|| self.receiver.stored(number))?;
        self.member.cached(number).or_else(unread)
    }
}
