//! One stay with one publisher: a private lane of orders, and the lanes that they name (wire
//! format, "Cuts").

use std::net::SocketAddr;

use super::Context;
use super::credit::Room;
use super::followed::Followed;
use super::lane::{Lane, Path, Reading};
use super::reader::Position;
use super::streams::Streams;
use super::timing::RoundTrip;
use crate::ids::{CutId, LaneId, NodeId, SessionId, Version};
use crate::io::{EndReason, Out, Via};
use crate::limits::MAX_LANES;
use crate::rng::Rng;
use crate::time::Time;
use crate::wire::{Data, Frame, Heartbeat, Refused};

/// What every report to a publisher says, and where it goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub publisher: NodeId,
    pub address: SocketAddr,
    pub session: SessionId,
    pub cut: CutId,
    pub round_trip: RoundTrip,
    pub shed: bool,
    pub skips: u64,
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
    /// Grows whenever packets are stepped over, which asks the publisher for a table of topics.
    skips: u64,
    /// It has asked for a table since the last cut. The end of the next reports any later skips.
    table_asked: bool,
}

impl Session {
    pub fn new(id: SessionId, path: Path) -> Self {
        let at = Position { session: id, cut: CutId::default() };
        let following = Following {
            at,
            begun: Default::default(),
            lanes: vec![],
            salvage: false,
            skips: 0,
            table_asked: false,
        };
        Self { private: Lane::private(id, &path), following, path }
    }

    pub fn id(&self) -> SessionId {
        self.following.at.session
    }

    pub fn cut(&self) -> CutId {
        self.following.at.cut
    }

    pub fn skips(&self) -> u64 {
        self.following.skips
    }

    pub fn salvage(&mut self, cx: &mut Context) {
        self.following.salvage = true;
        for followed in &mut self.following.lanes {
            followed.lane.give_up(u64::MAX, cx);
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
        self.following.lanes.iter().any(|lane| lane.is_blocked(self.following.at))
    }

    #[inline]
    pub fn on_data(&mut self, data: &Data<'_>, via: Via, streams: &mut Streams, cx: &mut Context) {
        let at = self.following.at;
        if let Some(followed) = self.following.find(data.lane) {
            cx.log.counters.data_packets_received += 1;
            if followed.on_data(data, via, &mut self.path, at, streams, cx)
                && (followed.lane.is_behind() || self.private.held)
            {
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

    pub fn on_refused(&mut self, refused: &Refused, streams: &mut Streams, cx: &mut Context) {
        let ours = refused.session == self.id();
        let Some(followed) = self.following.find(refused.lane).filter(|_| ours) else { return };
        followed.lane.pause_requests(cx.now, refused.pause);
        if followed.lane.give_up(refused.gone, cx) {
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
        let before = following.at.cut;
        following.read_lanes(streams, cx);
        self.private.read_stored(cx, |order, cx| following.obey(order, &self.path, streams, cx));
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
        self.following.lanes.iter_mut().for_each(Followed::tidy);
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
            followed.read_stored(self.at, streams, cx);
        }
    }

    fn obey(
        &mut self,
        order: Frame<'_>,
        path: &Path,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> Reading {
        let (cut, version) = self.begun;
        match order {
            Frame::Begin { cut, version } => self.begun = (cut, version),
            Frame::Await { lane, packet } => {
                let (at, salvage) = (self.at, self.salvage);
                if let Some(followed) = self.find(lane)
                    && followed.reached() < cut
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
                let lane = Lane::shared(lane, first, members, path);
                self.lanes.push(Followed::join(lane, group, cut, cx));
            }
            // The lanes may have passed more of a topic than its first table accounts for.
            Frame::Topic { topic, next, name } => {
                self.skips += u64::from(streams.learn(topic, name, next, version, cx));
            }
            Frame::Resume => {
                self.at.cut = self.at.cut.max(cut);
                self.table_asked = false;
                streams.honoured = streams.honoured.max(version);
                // The publisher believes a report of a new lane only from after the cut.
                let joined = self.lanes.iter_mut().filter(|lane| lane.reached() == cut);
                joined.for_each(|followed| followed.lane.reporter.urge());
                self.read_lanes(streams, cx);
            }
            Frame::End => streams.end(EndReason::Closed, cx),
            _ => {}
        }
        Reading::Taken
    }
}
