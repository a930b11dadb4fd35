//! One stay with one publisher: a private lane of orders, and the lanes that they name (wire
//! format, "Cuts").

use std::net::SocketAddr;

use super::Context;
use super::credit::Room;
use super::lane::{Lane, Path, Reading};
use super::reader::{Followed, Position, Reader};
use super::streams::Streams;
use super::timing::RoundTrip;
use crate::ids::{CutId, LaneId, NodeId, SessionId, Version};
use crate::io::{EndReason, Out, Via};
use crate::limits::MAX_LANES;
use crate::rng::Rng;
use crate::time::Time;
use crate::wire::{Data, Frame, Heartbeat};

/// What every report to a publisher says, and where it goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub publisher: NodeId,
    pub address: SocketAddr,
    pub session: SessionId,
    pub cut: CutId,
    pub round_trip: RoundTrip,
    pub shed: bool,
}

#[derive(Debug)]
pub(super) struct Session {
    private: Lane,
    following: Following,
    pub path: Path,
}

/// The state that orders change.
#[derive(Debug)]
struct Following {
    at: Position,
    /// The cut under way, and the version that it honours.
    begun: (CutId, Version),
    lanes: Vec<Followed>,
    /// The publisher is gone, so what has arrived is all there will be.
    salvage: bool,
}

impl Session {
    pub fn new(id: SessionId, path: Path) -> Self {
        let at = Position { session: id, cut: CutId::default() };
        let following = Following { at, begun: Default::default(), lanes: vec![], salvage: false };
        Self { private: Lane::new(id, 0, 0), following, path }
    }

    pub fn id(&self) -> SessionId {
        self.following.at.session
    }

    pub fn cut(&self) -> CutId {
        self.following.at.cut
    }

    pub fn salvage(&mut self) {
        self.following.salvage = true;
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
        self.following.lanes.iter().any(|lane| lane.is_blocked(self.following.at))
    }

    #[inline]
    pub fn on_data(&mut self, data: &Data<'_>, via: Via, streams: &mut Streams, cx: &mut Context) {
        let at = self.following.at;
        if let Some(Followed { lane, reader }) = self.following.find(data.lane) {
            cx.log.counters.data_packets_received += 1;
            if !lane.admit(data, via, &mut self.path, cx) {
                return;
            }
            let is_next = data.number == lane.next();
            lane.read_or_store(data, &self.path, cx, |frame, cx| {
                reader.read(frame, at, streams, cx)
            });
            if is_next && (lane.has_stored() || self.private.held) {
                self.read_stored(streams, cx);
            }
        } else if data.lane == self.private.id {
            cx.log.counters.control_packets_received += 1;
            self.private.reporter.urge();
            if self.private.admit(data, via, &mut self.path, cx) {
                if data.frames.into_iter().any(|order| order == Frame::End) {
                    streams.foresee_end(cx);
                }
                self.private.read_or_store(data, &self.path, cx, |_, _| Reading::Wait);
                self.read_stored(streams, cx);
            }
        }
    }

    pub fn on_heartbeat(&mut self, now: Time, beat: &Heartbeat, rng: &mut Rng) {
        let private = Some(&mut self.private).filter(|lane| lane.id == beat.lane);
        if let Some(lane) = self.following.find(beat.lane).map(|found| &mut found.lane).or(private)
        {
            lane.on_heartbeat(now, beat, &self.path, rng);
        }
    }

    /// Reads every lane as far as gaps, cuts and the queues allow.
    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut Context) {
        let following = &mut self.following;
        let before = following.at.cut;
        following.read_lanes(streams, cx);
        self.private.read_stored(cx, |order, cx| following.obey(order, streams, cx));
        if following.at.cut > before {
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
        out: &mut Out,
    ) {
        let at = self.following.at;
        for followed in &mut self.following.lanes {
            let held = followed.lane.held || followed.is_at_cut(at);
            followed.lane.room = room;
            followed.lane.send_nak(now, reply, (buffer, rng), out);
            followed.lane.send_status(now, reply, held, out);
        }
        self.private.send_nak(now, reply, (buffer, rng), out);
        self.private.send_status(now, reply, self.private.held, out);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let lanes = self.following.lanes.iter().map(|followed| followed.lane.deadline());
        lanes.fold(self.private.deadline(), Time::min)
    }

    pub fn tidy(&mut self) {
        self.following.lanes.iter_mut().for_each(|lane| lane.reader.reassembly.tidy());
    }

    pub fn discard(self, cx: &mut Context) {
        self.private.discard(cx.pool);
        self.following.lanes.into_iter().for_each(|lane| lane.discard(cx));
    }
}

impl Following {
    #[inline]
    fn find(&mut self, id: LaneId) -> Option<&mut Followed> {
        self.lanes.iter_mut().find(|followed| followed.lane.id == id)
    }

    fn read_lanes(&mut self, streams: &mut Streams, cx: &mut Context) {
        for followed in &mut self.lanes {
            followed.read_stored(self.at, self.salvage, streams, cx);
        }
    }

    fn obey(&mut self, order: Frame<'_>, streams: &mut Streams, cx: &mut Context) -> Reading {
        let (cut, version) = self.begun;
        match order {
            Frame::Begin { cut, version } => self.begun = (cut, version),
            Frame::Await { lane, packet } => {
                let (at, salvage) = (self.at, self.salvage);
                if let Some(followed) = self.find(lane)
                    && followed.reader.reached < cut
                    && followed.lane.next() <= packet
                    && (!salvage || followed.is_blocked(at))
                {
                    return Reading::Wait;
                }
            }
            Frame::Leave { lane } => {
                let left = self.lanes.extract_if(.., |followed| followed.lane.id == lane);
                left.for_each(|followed| followed.discard(cx));
            }
            // During a cut, the lanes that are joined and those that are left overlap.
            Frame::Join { lane, first, group, members }
                if self.find(lane).is_none() && self.lanes.len() < 2 * MAX_LANES =>
            {
                cx.groups.join(group);
                let reader = Reader { group, reached: cut, reassembly: Default::default() };
                self.lanes.push(Followed { lane: Lane::new(lane, first, members), reader });
            }
            Frame::Topic { topic, next, name } => streams.learn(topic, name, next, version, cx),
            Frame::Resume => {
                self.at.cut = self.at.cut.max(cut);
                streams.honoured = streams.honoured.max(version);
                // The publisher believes a report of a new lane only from after the cut.
                let joined = self.lanes.iter_mut().filter(|lane| lane.reader.reached == cut);
                joined.for_each(|followed| followed.lane.reporter.urge());
                self.read_lanes(streams, cx);
            }
            Frame::End => streams.end(EndReason::Closed, cx),
            _ => {}
        }
        Reading::Taken
    }
}
