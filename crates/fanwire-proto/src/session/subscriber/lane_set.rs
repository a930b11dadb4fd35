//! The lanes that a session receives, which barriers change (wire format, "Barriers").

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::context::SessionContext;
use super::final_status::FinalStatuses;
use super::rx_lane::RxLane;
use super::shm_reader::{QUANTUM, ShmPoll, ShmReader};
use crate::base::ids::{BarrierId, LaneId, SessionId};
use crate::base::limits::MAX_LANES;
use crate::base::policy::Pace;
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::delivery::{Backlogs, DeliveryContext, LaneScope, Streams};
use crate::history::rx::ReplayReceivers;
use crate::lane::rx::{
    FeedbackContext, LaneContext, LaneReceiver, ReadResult, ReceiveWindow, RxPath, StatusHeader,
    StatusTimer,
};
use crate::transport::TxContext;
use crate::transport::ring::RingReader;
use crate::wire::{Begin, Heartbeat};

/// The ring of a publisher that has gone is read to its end in one go. No ring's records and
/// buffers are larger than this.
const DRAIN_QUANTUM: usize = (256 + 1024) << 20;

/// During a barrier, the lanes that are joined and those that are left exist together.
const MAX_DATA_LANES: usize = 2 * MAX_LANES;

/// All lanes of a session but its control lane.
#[derive(Debug)]
pub(super) struct LaneSet {
    pub session: SessionId,
    pub data: Vec<RxLane>,
    pub rings: Vec<ShmReader>,
    pub replays: ReplayReceivers,
    /// Rings that arrived before the Join frame that tells this node to read them. The rings of one
    /// lane are queued in the order of that lane's Join frames.
    pending_rings: VecDeque<(LaneId, Box<dyn RingReader>)>,
    final_statuses: FinalStatuses,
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
            session,
            data: Vec::new(),
            rings: Vec::new(),
            replays: ReplayReceivers::new(),
            pending_rings: VecDeque::new(),
            final_statuses: FinalStatuses::default(),
            is_ring_missing: false,
            is_draining: false,
            skips: 0,
            is_snapshot_requested: false,
        }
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
        self.data.iter().any(RxLane::is_blocked) || self.rings.iter().any(ShmReader::is_blocked)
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
            lane.read_stored(streams, cx);
        }
        let quantum = if self.is_draining { DRAIN_QUANTUM } else { QUANTUM };
        for ring in &mut self.rings {
            self.skips += u64::from(ring.read(quantum, streams, &mut cx.delivery).skipped);
        }
    }

    /// Reads what is new in the rings.
    #[inline]
    pub fn poll_rings(&mut self, streams: &mut Streams, cx: &mut DeliveryContext) -> ShmPoll {
        let mut all = ShmPoll::default();
        for ring in &mut self.rings {
            let poll = ring.poll(streams, cx);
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
            lane.read_stored(streams, cx);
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

    /// Returns whether a lane has reached a barrier, which lies no later than `packet`. Until it
    /// has, it waits for no full queue that a backlog can stand in for.
    pub fn read_to_barrier(
        &mut self,
        id: LaneId,
        (barrier, packet): (BarrierId, u64),
        streams: &mut Streams,
        cx: &mut SessionContext,
    ) -> bool {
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
        data.any(|lane| is_short(lane.reached(), lane.receiver.next(), lane.is_blocked()))
            || rings.any(|ring| is_short(ring.reached(), ring.next(), ring.is_blocked()))
    }

    pub fn scope_of(&mut self, id: LaneId) -> Option<&mut LaneScope> {
        let data = self.data.iter_mut().map(|lane| (lane.receiver.id, &mut lane.scope));
        let rings = self.rings.iter_mut().map(|ring| (ring.id, &mut ring.scope));
        data.chain(rings).find_map(|(lane, scope)| (lane == id).then_some(scope))
    }

    /// The last packet of a lane that a subscription with this `max_delay` may have had messages of.
    pub fn last_read(&mut self, id: LaneId, max_delay: Option<Duration>) -> u64 {
        let data = self.find(id).map(|lane| lane.last_read(max_delay));
        let ring = self.rings.iter().find(|ring| ring.id == id).map(ShmReader::last_read);
        data.or(ring).unwrap_or(0)
    }

    pub fn join(
        &mut self,
        lane: (LaneReceiver, LaneScope),
        group: Option<SocketAddr>,
        multicast_down: bool,
        barrier: BarrierId,
        path: &RxPath,
        cx: &mut SessionContext,
    ) {
        if self.find(lane.0.id).is_none() && self.data.len() < MAX_DATA_LANES {
            let start = (self.session, barrier);
            self.data.push(RxLane::join(lane, group, multicast_down, start, path, cx));
        }
    }

    pub fn join_ring(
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
        self.rings.push(ShmReader::join(id, scope, first, (self.session, barrier), reader));
        ReadResult::Consumed
    }

    pub fn leave(&mut self, id: LaneId, barrier: BarrierId, cx: &mut SessionContext) {
        for lane in self.data.extract_if(.., |lane| lane.receiver.id == id) {
            self.final_statuses.push(barrier, lane.final_status());
            lane.discard(cx);
        }
        for ring in self.rings.extract_if(.., |ring| ring.id == id) {
            self.final_statuses.push(barrier, ring.final_status());
            ring.discard(cx.lane().pool);
        }
    }

    /// An order group has completed a barrier, so its lanes may be read on.
    pub fn resume(&mut self, order_group: u8, Begin { barrier, version, snapshot, .. }: Begin) {
        let own = self.status_timers().filter(|(scope, _)| scope.order_group == order_group);
        for (scope, status_timer) in own {
            scope.completed = scope.completed.max(barrier);
            scope.in_force = scope.in_force.max(version);
            // The publisher ignores a new lane's statuses until they name the barrier, and a new
            // lane takes some of the other lanes' credit.
            if !snapshot {
                status_timer.send_now();
            }
        }
    }

    /// Every order group has completed a barrier.
    pub fn on_barrier_settled(&mut self, barrier: BarrierId) {
        self.replays.on_barrier_complete(barrier);
        self.is_snapshot_requested = false;
    }

    /// Goes before each status of the control lane, which the publisher asks for until a barrier is
    /// complete in every order group. Only the data lanes can tell it of the groups that are ahead.
    pub fn report_groups_ahead(&mut self, header: &StatusHeader, tx: &mut TxContext) {
        self.final_statuses.send(header, tx);
        let ahead = self.status_timers().filter(|(scope, _)| scope.completed > header.barrier);
        ahead.for_each(|(_, status_timer)| status_timer.send_now());
    }

    fn status_timers(&mut self) -> impl Iterator<Item = (&mut LaneScope, &mut StatusTimer)> {
        let data = self.data.iter_mut().map(|it| (&mut it.scope, &mut it.receiver.status_timer));
        data.chain(self.rings.iter_mut().map(|ring| (&mut ring.scope, &mut ring.status_timer)))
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
        for lane in &mut self.data {
            let is_congestion_controlled =
                window.is_congestion_controlled && lane.scope.pace != Pace::Source;
            lane.receiver.window = ReceiveWindow { is_congestion_controlled, ..window };
            lane.send_feedback(header, is_backlogged(&lane.scope), cx);
        }
        for ring in &mut self.rings {
            ring.send_status(header, is_backlogged(&ring.scope), cx);
        }
        self.replays.send(header, window, cx);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let data = self.data.iter().map(|lane| lane.receiver.deadline());
        let rings = self.rings.iter().map(ShmReader::deadline);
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
