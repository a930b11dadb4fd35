//! The lanes that a session receives, and the control frames that change them (wire format,
//! "Barriers").

use std::collections::VecDeque;

use super::assignments::Assignments;
use super::context::SessionContext;
use super::frame_reader::SessionPosition;
use super::rx_lane::RxLane;
use super::shm_reader::{FinalStatus, QUANTUM, ShmPoll, ShmReader};
use crate::base::ids::{BarrierId, LaneId, SessionId, SubscriptionId};
use crate::base::limits::MAX_LANES;
use crate::base::policy::Pace;
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::delivery::{Backlogs, DeliveryContext, EndReason, LaneScope, Streams};
use crate::history::rx::ReplayReceivers;
use crate::lane::rx::{
    FeedbackContext, LaneContext, LaneReceiver, ReadResult, ReceiveWindow, RxPath, StatusHeader,
};
use crate::transport::ring::RingReader;
use crate::wire::{Begin, Frame, Heartbeat, Retained};

/// The ring of a publisher that has gone is read to its end in one go. No ring is larger than this.
const DRAIN_QUANTUM: usize = 256 << 20;

/// During a barrier, the lanes that are joined and those that are left exist together.
const MAX_DATA_LANES: usize = 2 * MAX_LANES;

/// All lanes of a session but its control lane.
#[derive(Debug)]
pub(super) struct LaneSet {
    at: SessionPosition,
    assignments: Assignments,
    /// A barrier of this session has listed the last of its topics.
    has_all_topics: bool,
    pub data: Vec<RxLane>,
    rings: Vec<ShmReader>,
    pub replays: ReplayReceivers,
    /// Rings that arrived before the Join frame that tells this node to read them. The rings of one
    /// lane are queued in the order of that lane's Join frames.
    pending_rings: VecDeque<(LaneId, Box<dyn RingReader>)>,
    /// Statuses that are still owed for rings that have been left.
    final_statuses: Vec<FinalStatus>,
    /// A Join frame has named a ring that never arrived, so the session cannot go on.
    is_ring_missing: bool,
    /// The publisher is gone, so what has arrived is all that there will be.
    is_draining: bool,
    /// Grows whenever packets are skipped. The publisher answers each increase with a sequence
    /// snapshot, which shows what those packets held.
    skips: u64,
    /// A status has been hurried for a skip since the last barrier. The status that confirms the
    /// next barrier reports any later skips.
    is_snapshot_requested: bool,
}

impl LaneSet {
    pub fn new(session: SessionId) -> Self {
        Self {
            at: SessionPosition { session, barrier: BarrierId::default() },
            assignments: Assignments::default(),
            has_all_topics: false,
            data: Vec::new(),
            rings: Vec::new(),
            replays: ReplayReceivers::new(),
            pending_rings: VecDeque::new(),
            final_statuses: Vec::new(),
            is_ring_missing: false,
            is_draining: false,
            skips: 0,
            is_snapshot_requested: false,
        }
    }

    #[inline]
    pub fn position(&self) -> SessionPosition {
        self.at
    }

    pub fn skips(&self) -> u64 {
        self.skips
    }

    pub fn count_skip(&mut self) {
        self.skips += 1;
    }

    #[inline]
    pub fn find(&mut self, id: LaneId) -> Option<&mut RxLane> {
        self.data.iter_mut().find(|lane| lane.receiver.id == id)
    }

    pub fn has_rings(&self) -> bool {
        !self.rings.is_empty()
    }

    #[inline]
    pub fn is_ring_missing(&self) -> bool {
        self.is_ring_missing
    }

    #[inline]
    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    /// Whether a data lane or a ring waits for room in a queue, or for memory.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.data.iter().any(|lane| lane.is_blocked(self.at))
            || self.rings.iter().any(|ring| ring.is_blocked(self.at))
    }

    /// Whether a data lane or a ring has packets that have arrived and have not been read.
    pub fn has_unread(&self) -> bool {
        self.data.iter().any(|lane| lane.receiver.has_backlog())
            || self.rings.iter().any(ShmReader::is_held)
    }

    /// A number that changes whenever a data lane or a ring is read further.
    pub fn progress(&self) -> u64 {
        let data = self.data.iter().map(|lane| lane.receiver.next());
        data.chain(self.rings.iter().map(ShmReader::next)).fold(0, u64::wrapping_add)
    }

    pub fn on_ring(&mut self, lane: LaneId, reader: Box<dyn RingReader>) {
        self.pending_rings.push_back((lane, reader));
    }

    pub fn on_ring_heartbeat(&mut self, now: Time, heartbeat: &Heartbeat) {
        for ring in self.rings.iter_mut().filter(|ring| ring.id == heartbeat.lane) {
            ring.scope.on_heartbeat(now, heartbeat);
            if heartbeat.reply {
                ring.status_timer.send_now();
            }
        }
    }

    /// Reads the data lanes and rings as far as gaps, barriers and the queues allow.
    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut SessionContext) {
        for lane in &mut self.data {
            lane.read_stored(self.at, streams, cx);
        }
        let quantum = if self.is_draining { DRAIN_QUANTUM } else { QUANTUM };
        for ring in &mut self.rings {
            self.skips += u64::from(ring.read(quantum, self.at, streams, &mut cx.delivery).skipped);
        }
    }

    /// Reads what is new in the rings that are not held.
    #[inline]
    pub fn poll_rings(&mut self, streams: &mut Streams, cx: &mut DeliveryContext) -> ShmPoll {
        let mut all = ShmPoll::default();
        for ring in self.rings.iter_mut().filter(|ring| !ring.is_held()) {
            let poll = ring.read(QUANTUM, self.at, streams, cx);
            self.skips += u64::from(poll.skipped);
            all.found_records |= poll.found_records;
            all.has_more |= poll.has_more;
        }
        all
    }

    /// Returns false if a ring has something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.rings.iter_mut().all(ShmReader::prepare_sleep)
    }

    /// Gives up all gaps and delivers what lies behind them, as far as barriers and queues allow.
    pub fn read_past_gaps(&mut self, streams: &mut Streams, cx: &mut SessionContext) {
        for lane in &mut self.data {
            lane.receiver.give_up(u64::MAX, cx.lane());
            lane.read_stored(self.at, streams, cx);
        }
    }

    /// The publisher is gone, so no gap will be repaired.
    pub fn start_draining(&mut self, cx: &mut LaneContext) {
        self.is_draining = true;
        self.replays.give_up_gaps(cx);
        for lane in &mut self.data {
            lane.receiver.give_up(u64::MAX, cx);
        }
    }

    /// Gives up the gaps that no subscription waits for any more, and returns when the next gap
    /// gets that old.
    pub fn give_up_expired_gaps(&mut self, cx: &mut DeliveryContext) -> Time {
        let Some(delay) = cx.subscriptions.give_up_delay() else { return Time::NEVER };
        let mut due = Time::NEVER;
        for RxLane { receiver, .. } in &mut self.data {
            while let Some(gap) = receiver.gaps().oldest() {
                let (expiry, end) = (gap.detected_at + delay, gap.range.end);
                if cx.lane.now < expiry {
                    due = due.min(expiry);
                    break;
                }
                self.skips += u64::from(receiver.give_up(end, &mut cx.lane));
                // Only a sequence snapshot reveals a quiet topic's loss, or a missed new topic.
                if !std::mem::replace(&mut self.is_snapshot_requested, true) {
                    receiver.status_timer.send_now();
                }
            }
        }
        due
    }

    /// Applies one frame of the control lane.
    pub fn apply(
        &mut self,
        frame: Frame<'_>,
        path: &RxPath,
        streams: &mut Streams,
        cx: &mut SessionContext,
    ) -> ReadResult {
        let barrier = streams.begun().barrier;
        match frame {
            Frame::Begin(begin) => {
                streams.on_barrier_begun(begin);
                self.assignments.on_barrier_begun();
            }
            Frame::Await { lane, packet } if self.scope_of(lane).is_some() => {
                if !self.read_to_barrier(lane, packet, streams, cx) {
                    return ReadResult::Blocked;
                }
                self.assignments.on_awaited(lane, packet);
            }
            Frame::Assign { subscription, from, to } => {
                self.assign(subscription, [from, to], &cx.delivery)
            }
            Frame::Leave { lane } => self.leave(lane, cx),
            Frame::Join { lane, first, ring: true, pace, shared, .. } => {
                return self.join_ring(lane, LaneScope::new(pace, shared), first, barrier);
            }
            Frame::Join { lane, first, group, members, direct, pace, shared, .. }
                if self.find(lane).is_none() && self.data.len() < MAX_DATA_LANES =>
            {
                let receiver = LaneReceiver::data(lane, first, members, path);
                let scope = LaneScope::new(pace, shared);
                self.data.push(RxLane::join((receiver, scope), group, direct, barrier, path, cx));
            }
            Frame::Topic { topic, name, .. } | Frame::Retained(Retained { topic, name, .. })
                if !streams.can_bind_topic((topic, name), None, &cx.delivery) =>
            {
                return ReadResult::Blocked;
            }
            Frame::Topic { topic, next, name } => {
                // The data lanes may have dropped later messages of a missed topic while it was
                // unknown, and only another snapshot can account for those.
                let was_missed = streams.bind_topic((topic, name), next, None, &mut cx.delivery);
                self.skips += u64::from(was_missed);
            }
            Frame::MaxStall { topic, max_stall } => streams.set_max_stall(topic, max_stall),
            Frame::Retained(offer) => {
                self.replays.on_offer(&offer, path, streams, &mut cx.delivery)
            }
            Frame::Resume => self.complete_barrier(streams, cx),
            Frame::End { aborted: false } => streams.end(EndReason::Closed, &mut cx.delivery),
            Frame::End { aborted: true } => streams.end(EndReason::Aborted, &mut cx.delivery),
            Frame::Direct(fragment) => cx.delivery.sink.take_direct(streams.publisher, fragment),
            _ => {}
        }
        ReadResult::Consumed
    }

    /// Returns whether a lane has reached the barrier that is under way. Until it has, it waits for
    /// no full queue that a backlog can stand in for.
    fn read_to_barrier(
        &mut self,
        id: LaneId,
        packet: u64,
        streams: &mut Streams,
        cx: &mut SessionContext,
    ) -> bool {
        let barrier = streams.begun().barrier;
        let set_awaited = |lanes: &mut Self, is_awaited| {
            lanes.scope_of(id).is_some_and(|it| std::mem::replace(&mut it.is_awaited, is_awaited))
        };
        if self.is_short_of(id, barrier, packet) && !set_awaited(self, true) {
            self.read_stored(streams, cx);
        }
        let is_short = self.is_short_of(id, barrier, packet);
        set_awaited(self, is_short);
        !is_short
    }

    /// Whether a lane has yet to be read up to `barrier`, which lies no later than `packet`. While
    /// draining, only a blocked lane can still get there.
    fn is_short_of(&self, id: LaneId, barrier: BarrierId, packet: u64) -> bool {
        let is_short = |reached: BarrierId, next: u64, is_blocked: bool| {
            reached < barrier && next <= packet && (!self.is_draining || is_blocked)
        };
        let mut data = self.data.iter().filter(|lane| lane.receiver.id == id);
        let mut rings = self.rings.iter().filter(|ring| ring.id == id);
        data.any(|lane| is_short(lane.reached(), lane.receiver.next(), lane.is_blocked(self.at)))
            || rings.any(|ring| is_short(ring.reached(), ring.next(), ring.is_blocked(self.at)))
    }

    fn scope_of(&mut self, id: LaneId) -> Option<&mut LaneScope> {
        let data = self.data.iter_mut().map(|lane| (lane.receiver.id, &mut lane.scope));
        let rings = self.rings.iter_mut().map(|ring| (ring.id, &mut ring.scope));
        data.chain(rings).find_map(|(lane, scope)| (lane == id).then_some(scope))
    }

    fn assign(
        &mut self,
        subscription: SubscriptionId,
        [from, to]: [LaneId; 2],
        cx: &DeliveryContext,
    ) {
        self.scope_of(from).into_iter().for_each(|scope| scope.remove(subscription));
        let to = if cx.subscriptions.contains(subscription) && self.scope_of(to).is_some() {
            to
        } else {
            LaneId::NONE
        };
        let max_delay = cx.subscriptions.options(subscription).max_delay;
        let data = self.find(from).map(|lane| lane.last_read(max_delay));
        let ring = self.rings.iter().find(|ring| ring.id == from).map(ShmReader::last_read);
        if self.assignments.on_move(subscription, [from, to], data.or(ring).unwrap_or(0)) {
            self.scope_of(to).into_iter().for_each(|scope| scope.add(subscription));
        } else {
            self.skips += 1;
        }
    }

    fn join_ring(
        &mut self,
        id: LaneId,
        scope: LaneScope,
        first: u64,
        barrier: BarrierId,
    ) -> ReadResult {
        let index = self.pending_rings.iter().position(|(lane, _)| *lane == id);
        let Some((_, reader)) = index.and_then(|index| self.pending_rings.remove(index)) else {
            self.is_ring_missing = true;
            return ReadResult::Blocked;
        };
        self.rings.push(ShmReader::join(id, scope, first, barrier, reader));
        ReadResult::Consumed
    }

    fn leave(&mut self, id: LaneId, cx: &mut SessionContext) {
        self.assignments.on_leave(id);
        self.data.extract_if(.., |lane| lane.receiver.id == id).for_each(|lane| lane.discard(cx));
        for ring in self.rings.extract_if(.., |ring| ring.id == id) {
            self.final_statuses.extend(ring.final_status(self.at.barrier));
            ring.discard(cx.lane().pool);
        }
    }

    fn complete_barrier(&mut self, streams: &mut Streams, cx: &mut SessionContext) {
        let Begin { barrier, partial, snapshot, .. } = streams.begun();
        self.replays.on_barrier_complete();
        if !partial && !std::mem::replace(&mut self.has_all_topics, true) {
            // The session has offered again whatever remains of earlier sessions' replays.
            let control_lane = self.at.session.control_lane();
            streams.give_up_replays(|lane| lane < control_lane, &mut cx.delivery);
        }
        self.at.barrier = self.at.barrier.max(barrier);
        self.is_snapshot_requested = false;
        streams.on_barrier_complete();
        if snapshot {
            for (lane, subscription) in self.assignments.on_snapshot() {
                self.scope_of(lane).into_iter().for_each(|scope| scope.add(subscription));
                // Only another snapshot can account for what the lane has passed since this one.
                self.skips += 1;
            }
        } else {
            // The publisher ignores a new lane's statuses until they confirm the barrier, and a new
            // lane takes some of the other lanes' credit.
            self.data.iter_mut().for_each(|lane| lane.receiver.status_timer.send_now());
            self.rings.iter_mut().for_each(|ring| ring.status_timer.send_now());
        }
        self.read_stored(streams, cx);
    }

    /// Sends the NAKs, statuses and history requests that are due. Each data lane gets `window`.
    pub fn send(
        &mut self,
        header: &StatusHeader,
        window: ReceiveWindow,
        backlogs: &Backlogs,
        cx: &mut FeedbackContext,
    ) {
        let is_backlogged = |scope: &LaneScope| {
            !backlogs.is_empty() && scope.subscriptions().any(|it| backlogs.contains(it))
        };
        self.final_statuses.drain(..).for_each(|status| status.send(header, cx.tx));
        for lane in &mut self.data {
            let is_congestion_controlled =
                window.is_congestion_controlled && lane.scope.pace != Pace::Source;
            lane.receiver.window = ReceiveWindow { is_congestion_controlled, ..window };
            lane.send_feedback(header, self.at, is_backlogged(&lane.scope), cx);
        }
        for ring in &mut self.rings {
            ring.send_status(header, self.at, is_backlogged(&ring.scope), cx);
        }
        self.replays.send(header, window, cx);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let data = self.data.iter().map(|lane| lane.receiver.deadline());
        let rings = self.rings.iter().map(|ring| ring.status_timer.deadline());
        data.chain(rings).fold(self.replays.deadline(), Time::min)
    }

    pub fn discard_rings(&mut self, pool: &mut Pool) {
        self.rings.drain(..).for_each(|ring| ring.discard(pool));
    }

    pub fn discard(self, cx: &mut SessionContext) {
        self.replays.discard(cx.lane().pool);
        self.data.into_iter().for_each(|lane| lane.discard(cx));
        self.rings.into_iter().for_each(|ring| ring.discard(cx.lane().pool));
    }
}
