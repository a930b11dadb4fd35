//! One stay with one publisher: a control lane of orders, and the lanes that they name (wire
//! format, "Cuts").

use std::ops::Range;

use super::Context;
use super::lane_set::Following;
use super::rx_lane::Followed;
use super::shm_reader::{FollowedRing, QUANTUM, Read};
use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId};
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::Streams;
use crate::lane::rx::nak_timer::RoundTrip;
use crate::lane::rx::receive_window::{Progress, Room};
use crate::lane::rx::{Lane, Path, Reading};
use crate::transport::ring::RingReader;
use crate::transport::{LineProgress, Route, TxContext, Via};
use crate::wire::{Data, Frame, Heartbeat, List, Nak, Refused, Status};

/// What every report to a publisher says, and where it goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reply {
    pub publisher: NodeId,
    pub route: Route,
    pub session: SessionId,
    pub barrier: BarrierId,
    pub round_trip: RoundTrip,
    pub shed: bool,
    pub skips: u64,
}

impl Reply {
    pub fn nak<'a>(&self, lane: LaneId, ranges: List<'a, Range<u64>>) -> Nak<'a> {
        let Self { publisher, session, barrier, round_trip, .. } = *self;
        Nak {
            publisher,
            session,
            barrier,
            lane,
            round_trip: round_trip.get(),
            ranges,
            for_region: false,
        }
    }

    pub fn status(&self, lane: LaneId, progress: Progress) -> Status {
        Status {
            publisher: self.publisher,
            session: self.session,
            barrier: self.barrier,
            lane,
            received: progress.received,
            credit: progress.credit,
            held: false,
            shed: self.shed,
            overrun: false,
            doubt: false,
            deaf: false,
            skips: self.skips,
            round_trip: self.round_trip.get(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Session {
    private: Lane,
    following: Following,
    pub path: Path,
}

impl Session {
    pub fn new(id: SessionId, path: Path) -> Self {
        Self {
            private: Lane::private(id.control_lane(), &path),
            following: Following::new(id),
            path,
        }
    }

    pub fn id(&self) -> SessionId {
        self.following.at.session
    }

    pub fn barrier(&self) -> BarrierId {
        self.following.at.barrier
    }

    pub fn followed(&mut self, lane: LaneId) -> Option<&mut Followed> {
        self.following.find(lane)
    }

    pub fn lanes(&self) -> &[Followed] {
        &self.following.lanes
    }

    pub fn skips(&self) -> u64 {
        self.following.skips
    }

    /// A figure that changes whenever a lane is read further.
    pub fn progress(&self) -> u64 {
        let Following { lanes, rings, .. } = &self.following;
        let positions = lanes.iter().map(|l| l.lane.next()).chain(rings.iter().map(|r| r.next()));
        positions.fold(self.private.next(), u64::wrapping_add)
    }

    pub fn salvage(&mut self, cx: &mut Context) {
        self.following.salvage = true;
        self.following.replays.salvage(cx);
        for followed in &mut self.following.lanes {
            followed.lane.give_up(u64::MAX, cx);
        }
    }

    /// Delivers what has arrived behind gaps, as far as cuts and the queues allow.
    pub fn read_past_gaps(&mut self, streams: &mut Streams, cx: &mut Context) {
        for followed in &mut self.following.lanes {
            followed.lane.give_up(u64::MAX, cx);
            followed.read_stored(self.following.at, streams, cx);
        }
    }

    pub fn is_salvaging(&self) -> bool {
        self.following.salvage
    }

    pub fn urge_report(&mut self) {
        self.private.reporter.urge();
    }

    /// A lane waits for room in a queue.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.following.is_blocked() || self.following.replays.is_blocked()
    }

    /// A lane has packets that it has confirmed and not yet read.
    pub fn has_unread(&self) -> bool {
        self.following.lanes.iter().any(|followed| followed.lane.is_behind())
            || self.following.rings.iter().any(FollowedRing::is_held)
    }

    pub fn on_ring(&mut self, lane: LaneId, reader: Box<dyn RingReader>) {
        self.following.offers.push_back((lane, reader));
    }

    pub fn lacks_ring(&self) -> bool {
        self.following.ring_missing
    }

    /// Reads what is new in the rings that are not held.
    #[inline]
    pub fn read_rings(&mut self, streams: &mut Streams, cx: &mut Context) -> Read {
        let (following, mut all) = (&mut self.following, Read::default());
        for ring in following.rings.iter_mut().filter(|ring| !ring.is_held()) {
            let read = ring.read(QUANTUM, following.at, streams, cx);
            following.skips += u64::from(read.skipped);
            (all.any, all.more) = (all.any | read.any, all.more | read.more);
        }
        if all.any && self.private.held {
            self.read_stored(streams, cx);
        }
        all
    }

    /// Returns false if a ring has something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.following.rings.iter_mut().all(FollowedRing::prepare_sleep)
    }

    /// Says again where each lane stands, as the last reports may have gone with a link.
    pub fn urge_all_reports(&mut self) {
        self.following.lanes.iter_mut().for_each(|followed| followed.lane.reporter.urge());
        self.following.replays.urge_reports();
        self.urge_report();
    }

    #[inline]
    pub fn on_data(&mut self, data: &Data<'_>, via: Via, streams: &mut Streams, cx: &mut Context) {
        let at = self.following.at;
        if let Some(followed) = self.following.find(data.lane) {
            cx.telemetry.counters.data_packets_received += 1;
            if followed.on_data(data, via, &mut self.path, at, streams, cx)
                && (followed.lane.is_behind() || self.private.held)
            {
                self.read_stored(streams, cx);
            }
        } else if data.lane == self.private.id {
            cx.telemetry.counters.control_packets_received += 1;
            self.private.reporter.urge();
            if self.private.admit(data, via, &mut self.path, cx) {
                if data.frames.into_iter().any(|order| matches!(order, Frame::End { .. })) {
                    streams.foresee_end();
                }
                self.private.read_or_store(data, &self.path, cx, |_, _| Reading::Wait);
                self.read_stored(streams, cx);
            }
        } else {
            self.following.replays.on_data(data, via, streams, cx);
        }
    }

    pub fn on_heartbeat(
        &mut self,
        beat: &Heartbeat,
        via: Via,
        streams: &Streams,
        cx: &mut Context,
    ) {
        if let Some(followed) = self.following.find(beat.lane) {
            followed.on_heartbeat(beat, via, &self.path, streams, cx);
        } else if beat.lane == self.private.id {
            self.private.on_heartbeat(cx.now, beat, &self.path, cx.rng);
        } else if !self.following.replays.on_heartbeat(beat, cx) && beat.reply {
            let asked = self.following.rings.iter_mut().filter(|ring| ring.id == beat.lane);
            asked.for_each(|ring| ring.reporter.urge());
        }
    }

    pub fn on_line_progress(&mut self, now: Time, progress: LineProgress, rng: &mut Rng) {
        // A probe comes to another socket than the group's, and so can overtake its backlog.
        let in_order = |lane: &&mut Followed| progress.via == Via::Multicast || !lane.hears_group();
        let shared = self.following.lanes.iter_mut().filter(in_order).map(|f| &mut f.lane);
        if let Some(lane) =
            shared.chain([&mut self.private]).find(|l| l.id == progress.high_water.lane)
        {
            lane.on_line_progress(now, progress, self.path.round_trip, rng);
        }
    }

    pub fn on_refused(&mut self, refused: &Refused, streams: &mut Streams, cx: &mut Context) {
        let ours = refused.session == self.id();
        if ours {
            self.following.replays.on_closed(refused.lane, streams, cx);
        }
        let Some(followed) = self.following.find(refused.lane).filter(|_| ours) else { return };
        followed.lane.pause_requests(cx.now, refused.pause);
        if followed.lane.on_gone(refused.gone, &self.path, cx) {
            self.following.skips += 1;
            self.read_stored(streams, cx);
        }
    }

    /// Ends the waits that have reached a subscription's limit, and returns when the next does.
    pub fn enforce_delays(&mut self, streams: &mut Streams, cx: &mut Context) -> Time {
        let (mut due, skips) = (Time::NEVER, self.following.skips);
        if let Some(wait) = cx.subscriptions.longest_wait() {
            for Followed { lane, .. } in &mut self.following.lanes {
                while let Some((end, opened)) = lane.first_gap() {
                    if cx.now < opened + wait {
                        due = due.min(opened + wait);
                        break;
                    }
                    self.following.skips += u64::from(lane.give_up(end, cx));
                    // Only a table tells of a quiet topic's loss, or of a new topic.
                    if !std::mem::replace(&mut self.following.table_asked, true) {
                        lane.reporter.urge();
                    }
                }
            }
        }
        if self.following.skips > skips {
            self.read_stored(streams, cx);
        }
        let (at, lanes) = (self.following.at, &mut self.following.lanes);
        lanes.iter_mut().map(|followed| followed.scout(at, streams, cx)).fold(due, Time::min)
    }

    /// Reads every lane as far as gaps, cuts and the queues allow.
    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut Context) {
        let following = &mut self.following;
        let before = following.at.barrier;
        following.read_lanes(streams, cx);
        self.private.read_stored(cx, |order, cx| following.obey(order, &self.path, streams, cx));
        following.replays.retry(streams, cx);
        if following.salvage && !following.is_blocked() {
            // A history may keep the session for long yet, and needs no ring.
            following.rings.drain(..).for_each(|ring| ring.discard(cx));
        }
        if following.at.barrier > before {
            self.private.reporter.urge();
        }
    }

    pub fn send(
        &mut self,
        now: Time,
        reply: &Reply,
        room: Room,
        rng: &mut Rng,
        buffer: &mut Vec<u8>,
        tx: &mut TxContext,
    ) {
        let at = self.following.at;
        self.following.partings.drain(..).for_each(|parting| parting.send(reply, tx));
        for followed in &mut self.following.lanes {
            followed.lane.room = room;
            // The publisher is to know why so much is asked for.
            if followed.lane.unheard {
                followed.send_status(now, reply, at, tx);
            }
            followed.send_nak(now, reply, (buffer, rng), tx);
            followed.send_status(now, reply, at, tx);
        }
        self.following.rings.iter_mut().for_each(|ring| ring.send_status(now, reply, at, tx));
        self.following.replays.send(now, reply, room, (buffer, rng), tx);
        self.private.room.free = room.free;
        self.private.send_nak(now, reply, (buffer, rng), tx);
        self.private.send_status(now, reply, |status| status, tx);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let lanes = self.following.lanes.iter().map(|followed| followed.lane.deadline());
        let rings = self.following.rings.iter().map(|ring| ring.reporter.deadline());
        lanes
            .chain(rings)
            .fold(self.private.deadline().min(self.following.replays.deadline()), Time::min)
    }

    pub fn has_rings(&self) -> bool {
        !self.following.rings.is_empty()
    }

    pub fn discard(self, cx: &mut Context) {
        self.private.discard(cx.pool);
        self.following.replays.discard(cx);
        self.following.lanes.into_iter().for_each(|lane| lane.discard(cx));
        self.following.rings.into_iter().for_each(|ring| ring.discard(cx));
    }
}
