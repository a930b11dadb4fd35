//! The replays of one session.

use std::collections::BTreeMap;

use super::replay::Replay;
use crate::base::ids::LaneId;
use crate::base::limits::MAX_PATTERNS;
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::Streams;
use crate::lane::rx::PathState;
use crate::lane::rx::receive_window::ReceiveWindow;
use crate::lane::rx::status::StatusHeader;
use crate::session::subscriber::Context;
use crate::transport::{TxContext, Via};
use crate::wire::{Data, Heartbeat, Retained, Span};

/// No replay begins while this many wait for an answer, so that requests do not flood a socket.
const MAX_ASKING: usize = 16;

/// The most packets that wait in one replay's lane for its queue.
const MAX_WAITING: u64 = 256;

#[derive(Debug)]
pub(crate) struct Replays {
    all: BTreeMap<LaneId, Replay>,
    /// Those up to this one have been told of all their topics.
    listed: LaneId,
    /// These two are asked after each live packet, so they are kept ready.
    due: Time,
    blocked: bool,
}

impl Replays {
    pub fn new() -> Self {
        Self { all: BTreeMap::new(), listed: LaneId::NONE, due: Time::NEVER, blocked: false }
    }

    pub fn on_offer(
        &mut self,
        offer: &Retained<'_>,
        path: &PathState,
        streams: &mut Streams,
        cx: &mut Context,
    ) {
        // A publisher has one for each subscription, and those that are done may be on their way.
        if offer.lane <= self.listed || self.all.len() > 2 * MAX_PATTERNS {
            return;
        }
        let new = || Replay::new(offer.lane, offer.subscription, path);
        let awaited = streams.await_history(offer, cx).into_iter();
        let spans = awaited.map(|numbers| Span { topic: offer.topic, numbers });
        self.all.entry(offer.lane).or_insert_with(new).add(spans);
    }

    /// A cut is complete. It may have ended a subscription, so all are looked at again.
    pub fn on_resume(&mut self) {
        if let Some((&last, _)) = self.all.last_key_value() {
            (self.listed, self.due, self.blocked) = (self.listed.max(last), Time::ZERO, true);
        }
    }

    pub fn on_data(&mut self, data: &Data<'_>, via: Via, streams: &mut Streams, cx: &mut Context) {
        let Some(replay) = self.all.get_mut(&data.lane).filter(|r| r.has_begun()) else { return };
        let was_asking = replay.is_asking();
        replay.on_data(data, via, streams, cx);
        self.due = if was_asking { Time::ZERO } else { self.due.min(replay.deadline()) };
        self.blocked |= replay.is_blocked();
    }

    /// Returns whether the heartbeat was for one of them.
    pub fn on_heartbeat(&mut self, beat: &Heartbeat, cx: &mut Context) -> bool {
        let Some(replay) = self.all.get_mut(&beat.lane) else { return false };
        replay.on_heartbeat(beat, cx);
        self.due = self.due.min(replay.deadline());
        true
    }

    /// The publisher has closed a lane.
    pub fn on_closed(&mut self, lane: LaneId, streams: &mut Streams, cx: &mut Context) {
        let Some(replay) = self.all.remove(&lane) else { return };
        if !replay.is_complete() {
            streams.forgo_history(|awaited_on| awaited_on == lane, cx);
        }
        replay.discard(cx);
        self.due = Time::ZERO;
    }

    /// Offers again what was waiting for room.
    pub fn retry(&mut self, streams: &mut Streams, cx: &mut Context) {
        if !std::mem::take(&mut self.blocked) {
            return;
        }
        for replay in self.all.values_mut().filter(|replay| replay.has_begun()) {
            replay.read_stored(streams, cx);
            self.due = self.due.min(replay.deadline());
            self.blocked |= replay.is_blocked();
        }
    }

    pub fn draining(&mut self, cx: &mut Context) {
        self.all.values_mut().for_each(|replay| replay.draining(cx));
        self.blocked = !self.all.is_empty();
    }

    pub fn urge_reports(&mut self) {
        for replay in self.all.values_mut() {
            replay.urge_report();
            self.due = Time::ZERO;
        }
    }

    /// `room` is that of a live lane. All replays together take no more than half as much again.
    #[inline]
    pub fn send(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        room: ReceiveWindow,
        (buffer, rng): (&mut Vec<u8>, &mut Rng),
        tx: &mut TxContext,
    ) {
        if now < self.due {
            return;
        }
        let each = |packets: u64| (packets / 2 / self.all.len().max(1) as u64).max(2);
        let (socket, memory) = (each(room.socket), each(room.memory).min(MAX_WAITING));
        let room = ReceiveWindow { socket, memory, heeded: true, ..room };
        let mut asking = self.all.values().filter(|replay| replay.is_asking()).count();
        self.due = Time::NEVER;
        for replay in self.all.range_mut(..=self.listed).map(|(_, replay)| replay) {
            if !replay.has_begun() && asking < MAX_ASKING {
                replay.begin();
                asking += 1;
            }
            replay.send(now, reply, room, (buffer, rng), tx);
            self.due = self.due.min(replay.deadline());
        }
    }

    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.blocked
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn discard(self, cx: &mut Context) {
        self.all.into_values().for_each(|replay| replay.discard(cx));
    }
}
