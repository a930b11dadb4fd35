//! The lanes that a session follows, and the orders that change them (wire format, "Cuts").

use std::collections::VecDeque;

use super::Context;
use super::frame_reader::SessionPosition;
use super::rx_lane::RxLane;
use super::shm_reader::{FinalStatus, QUANTUM, ShmReader};
use crate::base::ids::{BarrierId, LaneId, SessionId, Version};
use crate::base::limits::MAX_LANES;
use crate::delivery::EndReason;
use crate::delivery::Streams;
use crate::history::rx::Replays;
use crate::lane::rx::{LaneReceiver, PathState, ReadResult};
use crate::transport::ring::RingReader;
use crate::wire::{Frame, Retained};

/// What is left in the ring of a publisher that has gone is read in one turn. No ring is larger.
const LAST_QUANTUM: usize = 256 << 20;

#[derive(Debug)]
pub(crate) struct LaneSet {
    pub at: SessionPosition,
    /// The cut under way, and the version that it honours.
    begun: (BarrierId, Version),
    pub lanes: Vec<RxLane>,
    pub rings: Vec<ShmReader>,
    pub replays: Replays,
    /// Readers whose orders are still to come. Only those of one lane are in the order of those.
    pub offers: VecDeque<(LaneId, Box<dyn RingReader>)>,
    /// Overruns of rings that have been left, which the publisher has yet to be told of.
    pub partings: Vec<FinalStatus>,
    /// A ring was ordered that had not been offered, so the session is of no use.
    pub ring_missing: bool,
    /// The publisher is gone, so what has arrived is all there will be.
    pub draining: bool,
    /// Grows whenever packets are stepped over, which asks the publisher for a table of topics.
    pub skips: u64,
    /// It has asked for a table since the last cut. The end of the next reports any later skips.
    pub table_asked: bool,
}

impl LaneSet {
    pub fn new(session: SessionId) -> Self {
        Self {
            at: SessionPosition { session, barrier: BarrierId::default() },
            begun: Default::default(),
            lanes: Vec::new(),
            rings: Vec::new(),
            replays: Replays::new(),
            offers: VecDeque::new(),
            partings: Vec::new(),
            ring_missing: false,
            draining: false,
            skips: 0,
            table_asked: false,
        }
    }

    #[inline]
    pub fn find(&mut self, id: LaneId) -> Option<&mut RxLane> {
        self.lanes.iter_mut().find(|rx_lane| rx_lane.lane.id == id)
    }

    /// A data lane waits for room in a queue.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.lanes.iter().any(|lane| lane.is_blocked(self.at))
            || self.rings.iter().any(|ring| ring.is_blocked(self.at))
    }

    pub fn read_lanes(&mut self, streams: &mut Streams, cx: &mut Context) {
        for rx_lane in &mut self.lanes {
            rx_lane.read_stored(self.at, streams, cx);
        }
        let quantum = if self.draining { LAST_QUANTUM } else { QUANTUM };
        for ring in &mut self.rings {
            self.skips += u64::from(ring.read(quantum, self.at, streams, cx).skipped);
        }
    }

    /// Whether a lane has yet to be read up to a cut, which is no later than `packet`.
    fn is_short_of(&self, id: LaneId, barrier: BarrierId, packet: u64) -> bool {
        let lanes = self.lanes.iter().filter(|rx_lane| rx_lane.lane.id == id);
        let rings = self.rings.iter().filter(|ring| ring.id == id);
        (lanes.map(|l| (l.reached(), l.lane.next(), l.is_blocked(self.at))))
            .chain(rings.map(|ring| (ring.reached(), ring.next(), ring.is_blocked(self.at))))
            .any(|(reached, next, blocked)| {
                reached < barrier && next <= packet && (!self.draining || blocked)
            })
    }

    fn join_ring(&mut self, id: LaneId, first: u64, barrier: BarrierId) -> ReadResult {
        let offer = self.offers.iter().position(|(offered, _)| *offered == id);
        let Some((_, reader)) = offer.and_then(|index| self.offers.remove(index)) else {
            self.ring_missing = true;
            return ReadResult::Wait;
        };
        self.rings.push(ShmReader::join(id, first, barrier, reader));
        ReadResult::Taken
    }

    pub fn apply(
        &mut self,
        order: Frame<'_>,
        path: &PathState,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> ReadResult {
        let (barrier, version) = self.begun;
        match order {
            Frame::Begin { barrier, version } => self.begun = (barrier, version),
            Frame::Await { lane, packet } if self.is_short_of(lane, barrier, packet) => {
                return ReadResult::Wait;
            }
            Frame::Leave { lane } => {
                let left = self.lanes.extract_if(.., |rx_lane| rx_lane.lane.id == lane);
                left.for_each(|rx_lane| rx_lane.discard(cx));
                for ring in self.rings.extract_if(.., |ring| ring.id == lane) {
                    self.partings.extend(ring.parting(self.at.barrier));
                    ring.discard(cx);
                }
            }
            Frame::Join { lane, first, ring: true, .. } => {
                return self.join_ring(lane, first, barrier);
            }
            // During a cut, the lanes that are joined and those that are left overlap.
            Frame::Join { lane, first, group, members, direct, .. }
                if self.find(lane).is_none() && self.lanes.len() < 2 * MAX_LANES =>
            {
                let lane = LaneReceiver::shared(lane, first, members, path);
                self.lanes.push(RxLane::join(lane, (group, direct), barrier, path, cx));
            }
            Frame::Topic { topic, name, .. } | Frame::Retained(Retained { topic, name, .. })
                if !streams.may_learn((topic, name), version, cx) =>
            {
                return ReadResult::Wait;
            }
            // The lanes may have passed more of a topic than its first table accounts for.
            Frame::Topic { topic, next, name } => {
                self.skips += u64::from(streams.learn(topic, name, next, version, cx));
            }
            Frame::Retained(offer) => self.replays.on_offer(&offer, path, streams, cx),
            Frame::Resume => {
                self.replays.on_resume();
                if self.at.barrier == BarrierId::default() {
                    // What an earlier session was to bring, and this one has not offered again.
                    streams.forgo_history(|lane| lane < self.at.session.control_lane(), cx);
                }
                self.at.barrier = self.at.barrier.max(barrier);
                self.table_asked = false;
                streams.honour(version);
                // The publisher believes a report of a new lane only from after the cut.
                let joined = self.lanes.iter_mut().filter(|lane| lane.reached() == barrier);
                joined.for_each(|rx_lane| rx_lane.lane.status_timer.send_now());
                let joined = self.rings.iter_mut().filter(|ring| ring.reached() == barrier);
                joined.for_each(|ring| ring.status_timer.send_now());
                self.read_lanes(streams, cx);
            }
            Frame::End { aborted: false } => streams.end(EndReason::Closed, cx),
            Frame::End { aborted: true } => streams.end(EndReason::Aborted, cx),
            Frame::Direct(piece) => cx.sink.take_direct(streams.source, piece),
            _ => {}
        }
        ReadResult::Taken
    }
}
