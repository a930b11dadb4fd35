//! Reads one ring in shared memory (wire format, "Rings"). A ring has no gaps to repair and needs
//! no buffer: a record that a queue has no room for stays where it is.

use super::attendance::Attendance;
use super::final_status::FinalStatus;
use super::frame_reader::{FramePlace, FrameReader};
use crate::base::config::Transport;
use crate::base::ids::{BarrierId, LaneId, SessionId};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::delivery::{DeliveryContext, DeliveryOrder, LaneScope, Streams};
use crate::lane::rx::{
    FeedbackContext, ReadResult, RxProgress, StatusHeader, StatusTimer, read_frames,
};
use crate::telemetry::stage::Stage;
use crate::transport::ring::{REPORT_BYTES, RING_CREDIT, RingReader};
use crate::wire::{BufferFrame, Frames, Packet, Status};

/// The bytes read in one duty cycle, so that a fast writer cannot keep the node from other work.
pub(super) const QUANTUM: usize = 64 << 10;

/// A record's header and padding take up to about this many bytes of the ring.
const RECORD_COST: usize = 64;

#[derive(Debug)]
pub(super) struct ShmReader {
    pub id: LaneId,
    pub scope: LaneScope,
    pub status_timer: StatusTimer,
    pub ring: Box<dyn RingReader>,
    pub attendance: Attendance,
    reader: FrameReader,
    /// The number of the next record, and how many of its bytes have been read.
    next: u64,
    offset: usize,
    /// Since when the reader has been blocked on a frame.
    held_since: Option<Time>,
    /// The writer has overwritten records before they were read.
    overrun: bool,
    /// The bytes that have been read since the writer was last seen not to wait, or sent a status.
    unreported: usize,
    /// The subscription has read by itself since the last duty cycle.
    has_passed: bool,
}

/// The next frame to read in a ring: its record's number, and its offset there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RingPosition {
    pub record: u64,
    pub offset: usize,
}

/// The outcome of polling a ring.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ShmPoll {
    pub found_records: bool,
    /// The quantum ran out before the records did.
    pub has_more: bool,
    /// Records were overwritten before they were read.
    pub skipped: bool,
}

impl ShmReader {
    /// The ring is not read until the barrier of `start` is complete.
    pub fn join(
        id: LaneId,
        scope: LaneScope,
        first: u64,
        start: (SessionId, BarrierId),
        ring: Box<dyn RingReader>,
    ) -> Self {
        Self {
            id,
            scope,
            status_timer: StatusTimer::new(first),
            ring,
            attendance: Attendance::default(),
            reader: FrameReader::new(DeliveryOrder::InOrder, Transport::Shm, start),
            next: first,
            offset: 0,
            held_since: None,
            overrun: false,
            unreported: 0,
            has_passed: false,
        }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    /// The last barrier that the ring has been read up to.
    pub fn reached(&self) -> BarrierId {
        self.reader.reached
    }

    /// The last record from which a frame has been read.
    pub fn last_read(&self) -> u64 {
        self.reader.last_read
    }

    /// Whether a frame waits for room in a queue, for memory or for a barrier.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.held_since.is_some()
    }

    /// Whether a frame waits for room in a queue, or for memory.
    pub fn is_blocked(&self) -> bool {
        self.is_held() && !self.is_at_barrier()
    }

    /// Returns false if there is something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.is_held()
            || (self.is_attended() && !self.ring.is_awaited())
            || self.ring.prepare_sleep()
    }

    #[inline]
    fn is_attended(&self) -> bool {
        self.attendance.is_attended() && self.scope.sole_subscription().is_some()
    }

    #[inline]
    pub fn is_at_barrier(&self) -> bool {
        self.reader.is_at_barrier(&self.scope)
    }

    #[inline]
    pub fn position(&self) -> RingPosition {
        RingPosition { record: self.next, offset: self.offset }
    }

    /// The subscription has read on to `to` by itself, over this many bytes. Returns whether a
    /// status is now due.
    #[inline]
    pub fn pass(&mut self, to: RingPosition, bytes: usize, pool: &mut Pool) -> bool {
        let bytes = bytes + (to.record - self.next) as usize * RECORD_COST;
        self.reader.last_read = to.record - u64::from(to.offset == 0);
        self.reader.assembler.reset(pool);
        (self.next, self.offset, self.held_since) = (to.record, to.offset, None);
        self.attendance.visit();
        self.has_passed = true;
        self.count_read(bytes);
        self.status_timer.deadline() == Time::ZERO
    }

    #[inline]
    fn count_read(&mut self, bytes: usize) {
        self.unreported += bytes;
        if self.unreported >= REPORT_BYTES {
            self.unreported = 0;
            if self.ring.is_writer_waiting() {
                self.status_timer.send_now();
            }
        }
    }

    /// Reads what is new, unless the ring is held or its subscription reads it for itself.
    #[inline]
    pub fn poll(&mut self, streams: &mut Streams, cx: &mut DeliveryContext) -> ShmPoll {
        let has_moved = self.attendance.review(cx.lane.now) | std::mem::take(&mut self.has_passed);
        if has_moved {
            self.report_progress(cx.lane.now);
        }
        let mut has_records = !self.is_held() && self.is_attended() && self.ring.peek().is_some();
        if has_records && self.scope.subscriptions().any(|it| cx.sink.take_ring_refusal(it)) {
            self.attendance.end();
        }
        let mut poll = ShmPoll::default();
        if !self.is_held() && !self.is_attended() {
            poll = self.read(QUANTUM, streams, cx);
            has_records = poll.found_records;
        }
        if has_records {
            self.ring.clear_awaited();
            self.scope.subscriptions().for_each(|subscription| cx.sink.on_ring_ready(subscription));
        }
        poll.found_records |= has_moved;
        poll
    }

    /// Reads records until there are none, the reader blocks or `quantum` bytes have been read.
    #[inline]
    pub fn read(
        &mut self,
        mut quantum: usize,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> ShmPoll {
        let mut poll = ShmPoll::default();
        while let Some((number, record)) = self.ring.peek() {
            poll.found_records = true;
            if number > self.next {
                cx.lane.telemetry.counters.packets_given_up += number - self.next;
                self.reader.assembler.reset(cx.lane.pool);
                (self.next, self.offset, self.overrun, poll.skipped) = (number, 0, true, true);
                self.status_timer.send_now();
            }
            let place = FramePlace { scope: &self.scope, packet: number, overtaken: None };
            let (cost, buffer) = (record.len() + RECORD_COST, BufferFrame::in_record(record));
            let result = if let Some(frame) = buffer {
                self.reader.read_buffer((frame, &*self.ring), place, streams, cx).unwrap_or_else(
                    || {
                        cx.lane.telemetry.counters.packets_given_up += 1;
                        self.overrun = true;
                        self.status_timer.send_now();
                        ReadResult::Consumed
                    },
                )
            } else {
                let frames = Frames(record).check().unwrap_or_else(|_| {
                    cx.lane.telemetry.counters.datagrams_rejected += 1;
                    // The subscription may have taken the frames before the damage.
                    self.offset = 0;
                    Frames(&[])
                });
                read_frames(
                    frames,
                    &mut self.offset,
                    #[inline(always)]
                    |frame| self.reader.read(frame, place, streams, cx),
                )
            };
            if result == ReadResult::Blocked {
                self.held_since.get_or_insert(cx.lane.now);
                break;
            }
            if let Some(since) = self.held_since.take() {
                cx.lane.telemetry.delay(cx.lane.now, Stage::ApplicationQueue, cx.lane.now - since);
            }
            self.ring.advance();
            let cost = cost + buffer.map_or(0, |buffer| buffer.len);
            self.next += 1;
            self.count_read(cost);
            quantum = quantum.saturating_sub(cost);
            if quantum == 0 {
                poll.has_more = self.ring.peek().is_some();
                break;
            }
        }
        if poll.found_records {
            self.report_progress(cx.lane.now);
        }
        poll
    }

    #[inline]
    fn report_progress(&mut self, now: Time) {
        // A ring's window is in bytes, so no number of records makes a status urgent.
        self.status_timer.on_progress(now, self.progress(), u64::MAX >> 2);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.status_timer.deadline().min(self.attendance.deadline())
    }

    #[inline]
    fn progress(&self) -> RxProgress {
        RxProgress { received: self.next, credit: self.next + RING_CREDIT }
    }

    /// Sends a status if one is due.
    pub fn send_status(
        &mut self,
        header: &StatusHeader,
        backlogged: bool,
        cx: &mut FeedbackContext,
    ) {
        if cx.now < self.status_timer.deadline() {
            return;
        }
        let (progress, held) = (self.progress(), self.is_held() || self.is_at_barrier());
        let (barrier, overrun) = (self.scope.completed, self.overrun);
        let status =
            Status { barrier, held, backlogged, overrun, ..header.status(self.id, progress) };
        cx.tx.send(header.route, &Packet::Status(status));
        self.status_timer.on_sent(progress);
        self.unreported = 0;
    }

    pub fn final_status(&self) -> FinalStatus {
        FinalStatus {
            lane: self.id,
            barrier: self.scope.completed,
            progress: self.progress(),
            overrun: self.overrun,
            multicast_down: false,
        }
    }

    pub fn discard(mut self, pool: &mut Pool) {
        self.reader.assembler.reset(pool);
    }
}
