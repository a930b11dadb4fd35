//! The receiving end of a lane: it puts packets in order and asks for those that are missing.

use std::time::Duration;

use super::credit::{Progress, REORDER_LIMIT, Reporter, Room};
use super::gaps::Gaps;
use super::reorder::Reorder;
use super::timing::{RoundTrip, Suppression};
use super::{Context, session::Reply};
use crate::ids::LaneId;
use crate::io::{Out, Route, Via};
use crate::pool::Pool;
use crate::rng::Rng;
use crate::time::Time;
use crate::wire::{Data, Frame, Frames, Heartbeat, ListWriter, Nak, Packet, Status};

/// Room for the ranges of a request in the smallest packet.
const NAK_ROOM: usize = 480;

/// How often a lane that has no memory for its repairs looks again.
const MEMORY_POLL: Duration = Duration::from_millis(20);

/// What a lane's reader does with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Taken,
    /// Offer it again later.
    Wait,
}

/// The path from one publisher, which its lanes share.
#[derive(Clone, Copy, Debug)]
pub(super) struct Path {
    pub round_trip: RoundTrip,
    pub datagram: usize,
}

#[derive(Debug)]
pub(super) struct Lane {
    pub id: LaneId,
    pub room: Room,
    pub reporter: Reporter,
    /// The reader left a frame waiting.
    pub held: bool,
    gaps: Gaps,
    reorder: Reorder,
    /// The bytes of the next packet's frames that have been read.
    offset: usize,
    suppression: Suppression,
    /// The latest repair that was asked for more than once. Only a second copy of it says that the
    /// round trip is too short: the network makes duplicates too, and a batch is one lesson.
    asked_twice: Option<u64>,
}

impl Lane {
    pub fn new(id: LaneId, first: u64, members: u16) -> Self {
        Self {
            id,
            room: Room::PRIVATE,
            reporter: Reporter::new(first),
            held: false,
            gaps: Gaps::new(first),
            reorder: Reorder::new(first),
            offset: 0,
            suppression: Suppression::new(members),
            asked_twice: None,
        }
    }

    /// The packet that is read next.
    pub fn next(&self) -> u64 {
        self.reorder.next()
    }

    pub fn has_stored(&self) -> bool {
        !self.reorder.is_empty()
    }

    /// Notes a packet's arrival, and returns whether it is one to keep.
    #[inline]
    pub fn admit(&mut self, data: &Data<'_>, via: Via, path: &mut Path, cx: &mut Context) -> bool {
        let number = data.number;
        if !self.gaps.lacks(number) {
            cx.log.counters.duplicate_packets_received += 1;
            if via == Via::Unicast && self.asked_twice.take_if(|last| *last == number).is_some() {
                path.round_trip.was_too_short();
            }
            return false;
        }
        self.reveal(cx.now, number, path.round_trip, cx.rng);
        // The next packet is always kept, so that a lane moves on however short memory is.
        let keep = number == self.next()
            || (number < self.next() + REORDER_LIMIT && cx.pool.has_room(path.datagram));
        if keep
            && let Some(filled) =
                self.gaps.arrive(number, || cx.now + path.round_trip.retry_after(1))
        {
            self.suppression.repaired(via);
            if filled.tries == 1 && via == Via::Unicast {
                path.round_trip.sample(cx.now - filled.asked_at);
            } else if filled.tries > 1 {
                self.asked_twice = Some(number);
            }
        }
        keep
    }

    #[inline]
    fn reveal(&mut self, now: Time, sent: u64, round_trip: RoundTrip, rng: &mut Rng) {
        let sent = sent.min(self.next() + REORDER_LIMIT);
        self.gaps.reveal(sent, || now + self.suppression.delay(round_trip, rng));
    }

    pub fn on_heartbeat(&mut self, now: Time, beat: &Heartbeat, path: &Path, rng: &mut Rng) {
        self.suppression.set_members(beat.members);
        self.reveal(now, beat.sent, path.round_trip, rng);
        if beat.reply {
            self.reporter.urge();
        }
        self.observe(now);
    }

    /// Reads an admitted packet where it lies if it is next, and otherwise stores it.
    #[inline]
    pub fn read_or_store(
        &mut self,
        data: &Data<'_>,
        path: &Path,
        cx: &mut Context,
        reader: impl FnMut(Frame<'_>, &mut Context) -> Reading,
    ) {
        let is_next = data.number == self.next();
        if is_next && read(data.frames, &mut self.offset, cx, reader) == Reading::Taken {
            self.reorder.advance(cx.pool);
        } else {
            self.reorder.store(data.number, data.frames.0, path.datagram, cx.pool);
        }
        self.observe(cx.now);
    }

    /// Reads stored packets up to the first gap, or until the reader waits.
    pub fn read_stored(
        &mut self,
        cx: &mut Context,
        mut reader: impl FnMut(Frame<'_>, &mut Context) -> Reading,
    ) {
        self.held = false;
        while let Some(frames) = self.reorder.head() {
            if read(Frames(frames), &mut self.offset, cx, &mut reader) == Reading::Wait {
                self.held = true;
                break;
            }
            self.reorder.advance(cx.pool);
        }
        self.observe(cx.now);
    }

    /// Steps over the gap before the stored packets, and returns whether there was one. Only
    /// for a lane that will not be repaired or heard from again.
    pub fn skip_gap(&mut self, pool: &mut Pool) -> bool {
        let before = self.next();
        while self.has_stored() && self.reorder.head().is_none() {
            self.reorder.advance(pool);
        }
        self.next() > before
    }

    #[inline]
    fn progress(&self) -> Progress {
        let credit = (self.gaps.horizon() + self.room.socket).min(self.next() + self.room.memory);
        Progress { received: self.gaps.received(), credit }
    }

    #[inline]
    fn observe(&mut self, now: Time) {
        self.reporter.observe(now, self.progress(), self.room);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.gaps.deadline().min(self.reporter.deadline())
    }

    pub fn send_nak(
        &mut self,
        now: Time,
        reply: &Reply,
        scratch: (&mut Vec<u8>, &mut Rng),
        out: &mut Out,
    ) {
        if now < self.gaps.deadline() {
            return;
        }
        // A repair that could not be kept would be asked for again without end.
        let keepable = self.room.free + u64::from(self.gaps.lacks(self.next()));
        if keepable == 0 {
            return self.gaps.postpone(now + MEMORY_POLL);
        }
        let (buffer, rng) = scratch;
        let mut ranges = ListWriter::new(buffer, NAK_ROOM);
        let crowd = self.suppression.delay(reply.round_trip, rng);
        let wait = |tries| reply.round_trip.retry_after(tries) + crowd;
        self.gaps.ask(now, self.room.socket.min(keepable), wait, |range| ranges.push(&range));
        if ranges.is_empty() {
            return;
        }
        let nak = Nak {
            publisher: reply.publisher,
            session: reply.session,
            cut: reply.cut,
            lane: self.id,
            round_trip: reply.round_trip.get(),
            ranges: ranges.finish(),
        };
        out.send(Route::Unicast(reply.address), &Packet::Nak(nak));
        out.log.counters.naks_sent += 1;
    }

    pub fn send_status(&mut self, now: Time, reply: &Reply, held: bool, out: &mut Out) {
        if now < self.reporter.deadline() {
            return;
        }
        let progress = self.progress();
        let status = Status {
            publisher: reply.publisher,
            session: reply.session,
            cut: reply.cut,
            lane: self.id,
            received: progress.received,
            credit: progress.credit,
            held,
            shed: reply.shed,
        };
        out.send(Route::Unicast(reply.address), &Packet::Status(status));
        self.reporter.sent(progress);
    }

    pub fn discard(self, pool: &mut Pool) {
        self.reorder.discard(pool);
    }
}

/// Gives `reader` a packet's frames from `offset` on.
#[inline]
fn read(
    whole: Frames<'_>,
    offset: &mut usize,
    cx: &mut Context,
    mut reader: impl FnMut(Frame<'_>, &mut Context) -> Reading,
) -> Reading {
    let mut frames = Frames(&whole.0[*offset..]);
    while let Some(frame) = frames.next() {
        if reader(frame, cx) == Reading::Wait {
            return Reading::Wait;
        }
        *offset = whole.0.len() - frames.0.len();
    }
    *offset = 0;
    Reading::Taken
}
