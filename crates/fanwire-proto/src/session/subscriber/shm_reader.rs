//! A ring that this node reads (wire format, "Rings"). It has no gaps to repair and needs no
//! buffer: what a queue has no room for stays where it is.

use super::Context;
use super::frame_reader::{FrameReader, SessionPosition};
use crate::base::config::Transport;
use crate::base::ids::{BarrierId, LaneId};
use crate::base::time::Time;
use crate::delivery::{DeliveryOrder, Streams};
use crate::lane::rx::receive_window::{RxProgress, StatusTimer};
use crate::lane::rx::status::StatusHeader;
use crate::lane::rx::{ReadResult, read_frames};
use crate::telemetry::stage::Stage;
use crate::transport::TxContext;
use crate::transport::ring::{REPORT_BYTES, RING_CREDIT, RingReader};
use crate::wire::{Frames, Packet, Status};

/// The bytes read in one turn, so that a fast writer cannot keep the node from all else.
pub(crate) const QUANTUM: usize = 64 << 10;

/// A record costs about as much as this many bytes do.
const RECORD_COST: usize = 32;

#[derive(Debug)]
pub(crate) struct ShmReader {
    pub id: LaneId,
    ring: Box<dyn RingReader>,
    main: FrameReader,
    /// The record that is read next, and the bytes of it that have been.
    next: u64,
    offset: usize,
    /// Since when a frame has been waiting.
    held: Option<Time>,
    overrun: bool,
    pub status_timer: StatusTimer,
    unreported: usize,
}

/// What came of reading.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Read {
    pub any: bool,
    /// The quantum ran out first.
    pub more: bool,
    /// Records were overwritten before their turn.
    pub skipped: bool,
}

/// The last report on a ring, from before the cut that ended the stay.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FinalStatus {
    lane: LaneId,
    barrier: BarrierId,
    progress: RxProgress,
}

impl FinalStatus {
    pub fn send(self, reply: &StatusHeader, tx: &mut TxContext) {
        let status = Status {
            barrier: self.barrier,
            overrun: true,
            ..reply.status(self.lane, self.progress)
        };
        tx.send(reply.route, &Packet::Status(status));
    }
}

impl ShmReader {
    /// The ring is not read until `barrier` is complete.
    pub fn join(id: LaneId, first: u64, barrier: BarrierId, ring: Box<dyn RingReader>) -> Self {
        let (main, status_timer) = (
            FrameReader::new(DeliveryOrder::All, Transport::Shm, barrier),
            StatusTimer::new(first),
        );
        Self {
            id,
            ring,
            main,
            next: first,
            offset: 0,
            held: None,
            overrun: false,
            status_timer,
            unreported: 0,
        }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn reached(&self) -> BarrierId {
        self.main.reached
    }

    pub fn is_blocked(&self, at: SessionPosition) -> bool {
        self.held.is_some() && self.main.reached <= at.barrier
    }

    /// It goes on only when a queue has room or a cut is complete.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// Returns false if there is something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.is_held() || self.ring.prepare_sleep()
    }

    #[inline]
    pub fn read(
        &mut self,
        mut quantum: usize,
        at: SessionPosition,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> Read {
        let mut read = Read::default();
        while let Some((number, record)) = self.ring.peek() {
            read.any = true;
            if number > self.next {
                cx.telemetry.counters.packets_given_up += number - self.next;
                self.main.reassembly.finish(cx.pool);
                (self.next, self.overrun, read.skipped) = (number, true, true);
                self.status_timer.send_now();
            }
            let frames = Frames(record).check().unwrap_or_else(|_| {
                cx.telemetry.counters.datagrams_rejected += 1;
                Frames(&[])
            });
            let reading = read_frames(
                frames,
                &mut self.offset,
                cx,
                #[inline(always)]
                |frame, cx| self.main.read(frame, at, streams, cx),
            );
            if reading == ReadResult::Wait {
                self.held.get_or_insert(cx.now);
                break;
            }
            if let Some(since) = self.held.take() {
                cx.telemetry.delay(cx.now, Stage::ApplicationQueue, cx.now - since);
            }
            let cost = record.len() + RECORD_COST;
            self.ring.advance();
            (self.next, self.unreported) = (self.next + 1, self.unreported + cost);
            quantum = quantum.saturating_sub(cost);
            if quantum == 0 {
                read.more = true;
                break;
            }
        }
        if self.unreported >= REPORT_BYTES {
            self.status_timer.send_now();
        } else if read.any {
            self.status_timer.observe(cx.now, self.progress(), u64::MAX >> 2);
        }
        read
    }

    #[inline]
    fn progress(&self) -> RxProgress {
        RxProgress { received: self.next, credit: self.next + RING_CREDIT }
    }

    pub fn send_status(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        at: SessionPosition,
        tx: &mut TxContext,
    ) {
        if now < self.status_timer.deadline() {
            return;
        }
        let (progress, held) = (self.progress(), self.is_held() || self.main.reached > at.barrier);
        let status = Status { held, overrun: self.overrun, ..reply.status(self.id, progress) };
        tx.send(reply.route, &Packet::Status(status));
        self.status_timer.sent(progress);
        self.unreported = 0;
    }

    /// Only a reader knows that it was overrun, so it says so before it confirms that it has left.
    pub fn parting(&self, barrier: BarrierId) -> Option<FinalStatus> {
        self.overrun.then(|| FinalStatus { lane: self.id, barrier, progress: self.progress() })
    }

    pub fn discard(mut self, cx: &mut Context) {
        self.main.reassembly.finish(cx.pool);
    }
}
