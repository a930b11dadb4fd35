//! One stay with one publisher: a control lane of orders, and the lanes that they name (wire
//! format, "Cuts").

use super::Context;
use super::lane_set::LaneSet;
use super::rx_lane::RxLane;
use super::shm_reader::{QUANTUM, Read, ShmReader};
use crate::base::ids::{BarrierId, LaneId, SessionId};
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::Streams;
use crate::lane::rx::receive_window::ReceiveWindow;
use crate::lane::rx::status::StatusHeader;
use crate::lane::rx::{LaneReceiver, PathState, ReadResult};
use crate::transport::ring::RingReader;
use crate::transport::{LineProgress, TxContext, Via};
use crate::wire::{Data, Frame, Heartbeat, Refused};

#[derive(Debug)]
pub(crate) struct Session {
    private: LaneReceiver,
    lanes: LaneSet,
    pub path: PathState,
}

impl Session {
    pub fn new(id: SessionId, path: PathState) -> Self {
        Self {
            private: LaneReceiver::private(id.control_lane(), &path),
            lanes: LaneSet::new(id),
            path,
        }
    }

    pub fn id(&self) -> SessionId {
        self.lanes.at.session
    }

    pub fn barrier(&self) -> BarrierId {
        self.lanes.at.barrier
    }

    pub fn rx_lane(&mut self, lane: LaneId) -> Option<&mut RxLane> {
        self.lanes.find(lane)
    }

    pub fn lanes(&self) -> &[RxLane] {
        &self.lanes.lanes
    }

    pub fn skips(&self) -> u64 {
        self.lanes.skips
    }

    /// A figure that changes whenever a lane is read further.
    pub fn progress(&self) -> u64 {
        let LaneSet { lanes, rings, .. } = &self.lanes;
        let positions = lanes.iter().map(|l| l.lane.next()).chain(rings.iter().map(|r| r.next()));
        positions.fold(self.private.next(), u64::wrapping_add)
    }

    pub fn draining(&mut self, cx: &mut Context) {
        self.lanes.draining = true;
        self.lanes.replays.draining(cx);
        for rx_lane in &mut self.lanes.lanes {
            rx_lane.lane.give_up(u64::MAX, cx);
        }
    }

    /// Delivers what has arrived behind gaps, as far as cuts and the queues allow.
    pub fn read_past_gaps(&mut self, streams: &mut Streams, cx: &mut Context) {
        for rx_lane in &mut self.lanes.lanes {
            rx_lane.lane.give_up(u64::MAX, cx);
            rx_lane.read_stored(self.lanes.at, streams, cx);
        }
    }

    pub fn is_draining(&self) -> bool {
        self.lanes.draining
    }

    pub fn urge_report(&mut self) {
        self.private.status_timer.send_now();
    }

    /// A lane waits for room in a queue.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.lanes.is_blocked() || self.lanes.replays.is_blocked()
    }

    /// A lane has packets that it has confirmed and not yet read.
    pub fn has_unread(&self) -> bool {
        self.lanes.lanes.iter().any(|rx_lane| rx_lane.lane.is_behind())
            || self.lanes.rings.iter().any(ShmReader::is_held)
    }

    pub fn on_ring(&mut self, lane: LaneId, reader: Box<dyn RingReader>) {
        self.lanes.offers.push_back((lane, reader));
    }

    pub fn lacks_ring(&self) -> bool {
        self.lanes.ring_missing
    }

    /// Reads what is new in the rings that are not held.
    #[inline]
    pub fn read_rings(&mut self, streams: &mut Streams, cx: &mut Context) -> Read {
        let (lanes, mut all) = (&mut self.lanes, Read::default());
        for ring in lanes.rings.iter_mut().filter(|ring| !ring.is_held()) {
            let read = ring.read(QUANTUM, lanes.at, streams, cx);
            lanes.skips += u64::from(read.skipped);
            (all.any, all.more) = (all.any | read.any, all.more | read.more);
        }
        if all.any && self.private.held {
            self.read_stored(streams, cx);
        }
        all
    }

    /// Returns false if a ring has something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.lanes.rings.iter_mut().all(ShmReader::prepare_sleep)
    }

    /// Says again where each lane stands, as the last reports may have gone with a link.
    pub fn urge_all_reports(&mut self) {
        self.lanes.lanes.iter_mut().for_each(|rx_lane| rx_lane.lane.status_timer.send_now());
        self.lanes.replays.urge_reports();
        self.urge_report();
    }

    #[inline]
    pub fn on_data(&mut self, data: &Data<'_>, via: Via, streams: &mut Streams, cx: &mut Context) {
        let at = self.lanes.at;
        if let Some(rx_lane) = self.lanes.find(data.lane) {
            cx.telemetry.counters.data_packets_received += 1;
            if rx_lane.on_data(data, via, &mut self.path, at, streams, cx)
                && (rx_lane.lane.is_behind() || self.private.held)
            {
                self.read_stored(streams, cx);
            }
        } else if data.lane == self.private.id {
            cx.telemetry.counters.control_packets_received += 1;
            self.private.status_timer.send_now();
            if self.private.admit(data, via, &mut self.path, cx) {
                if data.frames.into_iter().any(|order| matches!(order, Frame::End { .. })) {
                    streams.on_end_announced();
                }
                self.private.read_or_store(data, &self.path, cx, |_, _| ReadResult::Wait);
                self.read_stored(streams, cx);
            }
        } else {
            self.lanes.replays.on_data(data, via, streams, cx);
        }
    }

    pub fn on_heartbeat(
        &mut self,
        beat: &Heartbeat,
        via: Via,
        streams: &Streams,
        cx: &mut Context,
    ) {
        if let Some(rx_lane) = self.lanes.find(beat.lane) {
            rx_lane.on_heartbeat(beat, via, &self.path, streams, cx);
        } else if beat.lane == self.private.id {
            self.private.on_heartbeat(cx.now, beat, &self.path, cx.rng);
        } else if !self.lanes.replays.on_heartbeat(beat, cx) && beat.reply {
            let asked = self.lanes.rings.iter_mut().filter(|ring| ring.id == beat.lane);
            asked.for_each(|ring| ring.status_timer.send_now());
        }
    }

    pub fn on_line_progress(&mut self, now: Time, progress: LineProgress, rng: &mut Rng) {
        // A probe comes to another socket than the group's, and so can overtake its backlog.
        let in_order = |lane: &&mut RxLane| progress.via == Via::Multicast || !lane.hears_group();
        let shared = self.lanes.lanes.iter_mut().filter(in_order).map(|f| &mut f.lane);
        if let Some(lane) =
            shared.chain([&mut self.private]).find(|l| l.id == progress.high_water.lane)
        {
            lane.on_line_progress(now, progress, self.path.round_trip, rng);
        }
    }

    pub fn on_refused(&mut self, refused: &Refused, streams: &mut Streams, cx: &mut Context) {
        let ours = refused.session == self.id();
        if ours {
            self.lanes.replays.on_closed(refused.lane, streams, cx);
        }
        let Some(rx_lane) = self.lanes.find(refused.lane).filter(|_| ours) else { return };
        rx_lane.lane.pause_requests(cx.now, refused.pause);
        if rx_lane.lane.on_gone(refused.gone, &self.path, cx) {
            self.lanes.skips += 1;
            self.read_stored(streams, cx);
        }
    }

    /// Ends the waits that have reached a subscription's limit, and returns when the next does.
    pub fn enforce_delays(&mut self, streams: &mut Streams, cx: &mut Context) -> Time {
        let (mut due, skips) = (Time::NEVER, self.lanes.skips);
        if let Some(wait) = cx.subscriptions.longest_wait() {
            for RxLane { lane, .. } in &mut self.lanes.lanes {
                while let Some((end, opened)) = lane.first_gap() {
                    if cx.now < opened + wait {
                        due = due.min(opened + wait);
                        break;
                    }
                    self.lanes.skips += u64::from(lane.give_up(end, cx));
                    // Only a table tells of a quiet topic's loss, or of a new topic.
                    if !std::mem::replace(&mut self.lanes.table_asked, true) {
                        lane.status_timer.send_now();
                    }
                }
            }
        }
        if self.lanes.skips > skips {
            self.read_stored(streams, cx);
        }
        let (at, lanes) = (self.lanes.at, &mut self.lanes.lanes);
        lanes.iter_mut().map(|rx_lane| rx_lane.scout(at, streams, cx)).fold(due, Time::min)
    }

    /// Reads every lane as far as gaps, cuts and the queues allow.
    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut Context) {
        let lanes = &mut self.lanes;
        let before = lanes.at.barrier;
        lanes.read_lanes(streams, cx);
        self.private.read_stored(cx, |order, cx| lanes.apply(order, &self.path, streams, cx));
        lanes.replays.retry(streams, cx);
        if lanes.draining && !lanes.is_blocked() {
            // A history may keep the session for long yet, and needs no ring.
            lanes.rings.drain(..).for_each(|ring| ring.discard(cx));
        }
        if lanes.at.barrier > before {
            self.private.status_timer.send_now();
        }
    }

    pub fn send(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        room: ReceiveWindow,
        rng: &mut Rng,
        buffer: &mut Vec<u8>,
        tx: &mut TxContext,
    ) {
        let at = self.lanes.at;
        self.lanes.partings.drain(..).for_each(|parting| parting.send(reply, tx));
        for rx_lane in &mut self.lanes.lanes {
            rx_lane.lane.room = room;
            // The publisher is to know why so much is asked for.
            if rx_lane.lane.is_multicast_failing {
                rx_lane.send_status(now, reply, at, tx);
            }
            rx_lane.send_nak(now, reply, (buffer, rng), tx);
            rx_lane.send_status(now, reply, at, tx);
        }
        self.lanes.rings.iter_mut().for_each(|ring| ring.send_status(now, reply, at, tx));
        self.lanes.replays.send(now, reply, room, (buffer, rng), tx);
        self.private.room.free = room.free;
        self.private.send_nak(now, reply, (buffer, rng), tx);
        self.private.send_status(now, reply, |status| status, tx);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let lanes = self.lanes.lanes.iter().map(|rx_lane| rx_lane.lane.deadline());
        let rings = self.lanes.rings.iter().map(|ring| ring.status_timer.deadline());
        lanes
            .chain(rings)
            .fold(self.private.deadline().min(self.lanes.replays.deadline()), Time::min)
    }

    pub fn has_rings(&self) -> bool {
        !self.lanes.rings.is_empty()
    }

    pub fn discard(self, cx: &mut Context) {
        self.private.discard(cx.pool);
        self.lanes.replays.discard(cx);
        self.lanes.lanes.into_iter().for_each(|lane| lane.discard(cx));
        self.lanes.rings.into_iter().for_each(|ring| ring.discard(cx));
    }
}
