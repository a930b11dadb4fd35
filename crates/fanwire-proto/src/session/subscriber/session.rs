//! One session with one publisher: its control lane, and the lanes that the control frames name
//! (wire format, "Sessions" and "Barriers").

use super::context::SessionContext;
use super::lane_set::LaneSet;
use super::order_groups::{BarrierTarget, OrderGroups};
use super::rx_lane::RxLane;
use super::shm_reader::ShmPoll;
use crate::base::ids::{BarrierId, NodeId, SessionId};
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::{Backlogs, Streams};
use crate::lane::rx::{
    FeedbackContext, LaneContext, LaneReceiver, ReadResult, ReceiveWindow, RxPath, StatusHeader,
};
use crate::transport::{LineProgress, Via};
use crate::wire::{Data, Frame, Heartbeat, Refused};

/// Routes a session's packets to their lanes, and keeps the control lane and the others in step:
/// each side may wait for the other at a barrier.
#[derive(Debug)]
pub(super) struct RxSession {
    control: LaneReceiver,
    order_groups: OrderGroups,
    pub lanes: LaneSet,
    pub path: RxPath,
}

impl RxSession {
    pub fn new(id: SessionId, path: RxPath) -> Self {
        let control = LaneReceiver::control(id.control_lane(), &path);
        Self { control, order_groups: OrderGroups::new(id), lanes: LaneSet::new(id), path }
    }

    pub fn id(&self) -> SessionId {
        self.lanes.session
    }

    /// The last barrier that is complete in every order group.
    pub fn completed(&self) -> BarrierId {
        self.order_groups.completed()
    }

    #[inline]
    pub fn is_draining(&self) -> bool {
        self.lanes.is_draining()
    }

    /// Whether a lane waits for room in a queue, or for memory.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.lanes.is_blocked() || self.lanes.replays.is_blocked()
    }

    /// A number that changes whenever a lane is read further.
    pub fn progress(&self) -> u64 {
        self.control.next().wrapping_add(self.lanes.progress())
    }

    /// Hurries the control lane's status, which carries the session's flags like any other.
    pub fn send_status_now(&mut self) {
        self.control.status_timer.send_now();
    }

    /// Reports again where each lane stands, as the last statuses may have been lost with a link.
    pub fn send_statuses_now(&mut self) {
        self.lanes.data.iter_mut().for_each(|lane| lane.receiver.status_timer.send_now());
        self.lanes.replays.send_statuses_now();
        self.send_status_now();
    }

    #[inline]
    pub fn on_data(
        &mut self,
        data: &Data<'_>,
        via: Via,
        streams: &mut Streams,
        cx: &mut SessionContext,
    ) {
        if let Some(lane) = self.lanes.find(data.lane) {
            cx.telemetry().counters.data_packets_received += 1;
            // The packet may have closed a gap, or reached the barrier that the control lane
            // awaits.
            if lane.on_data(data, via, &mut self.path, streams, cx)
                && (lane.receiver.has_backlog() || self.control.held)
            {
                self.read_stored(streams, cx);
            }
        } else if data.lane == self.control.id {
            self.on_control_data(data, via, streams, cx);
        } else {
            self.lanes.replays.on_data(data, via, streams, &mut cx.delivery);
        }
    }

    fn on_control_data(
        &mut self,
        data: &Data<'_>,
        via: Via,
        streams: &mut Streams,
        cx: &mut SessionContext,
    ) {
        cx.telemetry().counters.control_packets_received += 1;
        if !self.control.accept(data, via, &mut self.path, cx.lane()) {
            return self.send_status_now();
        }
        for frame in data.frames {
            match frame {
                // A status for each reply would take as long as the reply did.
                Frame::Direct(_) => continue,
                Frame::OrderGroup(id) => self.order_groups.on_named(id),
                Frame::End { .. } => streams.on_end_announced(),
                _ => {}
            }
            self.send_status_now();
        }
        // The packet is always stored, so that only `read_stored` applies control frames.
        self.control.read_or_store(data, &self.path, cx, |_, _| ReadResult::Blocked);
        self.read_stored(streams, cx);
    }

    pub fn on_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        via: Via,
        publisher: NodeId,
        cx: &mut LaneContext,
    ) {
        if let Some(lane) = self.lanes.find(heartbeat.lane) {
            lane.on_heartbeat(heartbeat, via, &self.path, publisher, cx);
        } else if heartbeat.lane == self.control.id {
            self.control.on_heartbeat(heartbeat, &self.path, cx);
        } else if !self.lanes.replays.on_heartbeat(heartbeat, cx) {
            self.lanes.on_ring_heartbeat(cx.now, heartbeat);
        }
    }

    pub fn on_line_progress(&mut self, now: Time, progress: LineProgress, rng: &mut Rng) {
        // A unicast probe arrives on another socket than the group's, and can overtake its backlog.
        let is_in_order =
            |lane: &&mut RxLane| progress.via == Via::Multicast || !lane.hears_group();
        let data = self.lanes.data.iter_mut().filter(is_in_order).map(|lane| &mut lane.receiver);
        let mut receivers = data.chain([&mut self.control]);
        if let Some(receiver) = receivers.find(|it| it.id == progress.high_water.lane) {
            receiver.on_line_progress(now, progress, self.path.round_trip, rng);
        }
    }

    pub fn on_refused(
        &mut self,
        refused: &Refused,
        streams: &mut Streams,
        cx: &mut SessionContext,
    ) {
        if refused.session != self.id() {
            return;
        }
        self.lanes.replays.on_closed(refused.lane, streams, &mut cx.delivery);
        if let Some(lane) = self.lanes.find(refused.lane)
            && lane.receiver.on_refused(refused.gone, refused.pause, &self.path, cx.lane())
        {
            self.lanes.count_skip();
            self.read_stored(streams, cx);
        }
    }

    /// Reads what is new in the rings.
    #[inline]
    pub fn poll_rings(&mut self, streams: &mut Streams, cx: &mut SessionContext) -> ShmPoll {
        let poll = self.lanes.poll_rings(streams, &mut cx.delivery);
        if poll.found_records && self.control.held {
            self.read_stored(streams, cx);
        }
        poll
    }

    /// Reads every lane as far as gaps, barriers and the queues allow.
    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut SessionContext) {
        let (before, lanes) = (self.completed(), &mut self.lanes);
        lanes.read_stored(streams, cx);
        let target = BarrierTarget { lanes, streams, path: &self.path };
        self.order_groups.read(&mut self.control, target, cx);
        lanes.replays.read_stored(streams, &mut cx.delivery);
        if lanes.is_draining() && !lanes.is_blocked() {
            // A blocked replay may keep the session for long yet, and needs no ring.
            lanes.discard_rings(cx.lane().pool);
        }
        if self.completed() > before {
            self.send_status_now();
        }
    }

    /// Stops waiting for gaps that have reached a `max_delay`, and returns when the next gap does.
    pub fn enforce_max_delay(&mut self, streams: &mut Streams, cx: &mut SessionContext) -> Time {
        let skips = self.lanes.skips();
        let due = self.lanes.give_up_expired_gaps(&mut cx.delivery);
        if self.lanes.skips() > skips {
            self.read_stored(streams, cx);
        }
        let lanes = self.lanes.data.iter_mut();
        lanes.map(|lane| lane.skip_expired_gaps(streams, &mut cx.delivery)).fold(due, Time::min)
    }

    /// Sends the NAKs, statuses and history requests that are due. Each data lane gets `window`.
    pub fn send(
        &mut self,
        header: &StatusHeader,
        window: ReceiveWindow,
        backlogs: &Backlogs,
        cx: &mut FeedbackContext,
    ) {
        if cx.now >= self.control.status_timer.deadline() {
            self.lanes.report_groups_ahead(header, cx.tx);
        }
        self.lanes.send(header, window, backlogs, cx);
        self.control.window.free = window.free;
        self.control.send_feedback(header, cx);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.control.deadline().min(self.lanes.deadline())
    }

    /// Leaves the session's groups, and returns its buffers to the pool.
    pub fn discard(self, cx: &mut SessionContext) {
        self.control.discard(cx.lane().pool);
        self.lanes.discard(cx);
    }
}
