//! Reads one ring in shared memory (wire format, "Rings"). A ring has no gaps to repair and needs
//! no buffer: a record that a queue has no room for stays where it is.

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

/// Reading a record costs about as much as reading this many more bytes.
const RECORD_COST: usize = 32;

#[derive(Debug)]
pub(super) struct ShmReader {
    pub id: LaneId,
    pub scope: LaneScope,
    pub status_timer: StatusTimer,
    ring: Box<dyn RingReader>,
    reader: FrameReader,
    /// The number of the next record, and how many of its bytes have been read.
    next: u64,
    offset: usize,
    /// Since when the reader has been blocked on a frame.
    held_since: Option<Time>,
    /// The writer has overwritten records before they were read.
    overrun: bool,
    /// The bytes that have been read since the last status.
    unreported: usize,
    /// The next record had been written before the buffer ahead of it was read.
    is_behind_buffer: bool,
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
            reader: FrameReader::new(DeliveryOrder::InOrder, Transport::Shm, start),
            next: first,
            offset: 0,
            held_since: None,
            overrun: false,
            unreported: 0,
            is_behind_buffer: false,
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
        self.is_held() && !self.reader.is_at_barrier(&self.scope)
    }

    /// Returns false if there is something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.is_held() || self.ring.prepare_sleep()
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
                (self.next, self.overrun, poll.skipped) = (number, true, true);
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
            // The writer sees this reader's position for itself. It can be waiting for a status only
            // if the buffer was not the only thing to read.
            let had_waited = self.is_behind_buffer;
            self.is_behind_buffer = buffer.is_some() && self.ring.peek().is_some();
            let counted = buffer.filter(|_| had_waited || self.is_behind_buffer);
            let cost = cost + counted.map_or(0, |buffer| buffer.len);
            (self.next, self.unreported) = (self.next + 1, self.unreported + cost);
            quantum = quantum.saturating_sub(cost);
            if quantum == 0 {
                poll.has_more = true;
                break;
            }
        }
        if self.unreported >= REPORT_BYTES {
            self.status_timer.send_now();
        } else if poll.found_records {
            // A ring's window is in bytes, so no number of records makes a status urgent.
            self.status_timer.on_progress(cx.lane.now, self.progress(), u64::MAX >> 2);
        }
        poll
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
        let (progress, held) =
            (self.progress(), self.is_held() || self.reader.is_at_barrier(&self.scope));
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
