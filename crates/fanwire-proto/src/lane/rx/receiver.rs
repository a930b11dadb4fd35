//! The state of one received lane.

use std::ops::Range;
use std::time::Duration;

use super::congestion::CongestionControl;
use super::context::{FeedbackContext, LaneContext, RxPath};
use super::frames::{ReadResult, read_frames};
use super::loss_detector::{Gap, LossDetector, NakAttempt};
use super::nak_timer::{MAX_PAUSE, NakTimer};
use super::receive_window::{REORDER_LIMIT, ReceiveWindow};
use super::reorder::ReorderBuffer;
use super::skew::SkewTracker;
use super::status::{RxProgress, StatusHeader, StatusTimer};
use crate::base::ids::LaneId;
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::telemetry::stage::Stage;
use crate::transport::{LineProgress, TransportKind, TxContext, Via};
use crate::wire::{AckRequest, Data, Frame, Frames, Heartbeat, ListWriter, Packet, Status};

/// The bytes of ranges that fit a NAK on any path.
const MAX_NAK_BYTES: usize = 448;

/// How often a lane that has no memory for its repairs checks again.
const MEMORY_POLL: Duration = Duration::from_millis(20);

/// Receives one lane reliably and in order.
///
/// Each data packet goes to `accept` and then, if that returns true, to `read_or_store`. When a gap
/// has closed or a blocked reader may go on, `read_stored` reads the backlog. `send_nak` and
/// `send_status` are due at `deadline`.
#[derive(Debug)]
pub(crate) struct LaneReceiver {
    pub id: LaneId,
    pub window: ReceiveWindow,
    pub status_timer: StatusTimer,
    /// The reader blocked on a frame of the next packet.
    pub held: bool,
    /// The lane's group seems not to reach this node, so gaps do not show congestion.
    pub is_multicast_failing: bool,
    /// The lane's NAKs go to the peers in a region.
    pub asks_peers: bool,
    /// The lane has skipped packets that the publisher no longer had.
    overrun: bool,
    /// Only a data lane's delays count against the latency budget.
    is_data_lane: bool,
    gaps: LossDetector,
    skew: SkewTracker,
    nak_timer: NakTimer,
    congestion: CongestionControl,
    reorder: ReorderBuffer,
    /// How many bytes of the next packet's frames have been read.
    offset: usize,
}

impl LaneReceiver {
    /// A lane that is sent to this node alone: a session's control lane, or that of a replay.
    pub fn control(id: LaneId, path: &RxPath) -> Self {
        Self { is_data_lane: false, ..Self::data(id, 0, 0, path) }
    }

    /// A data lane, from packet `first` on.
    pub fn data(id: LaneId, first: u64, group_size: u16, path: &RxPath) -> Self {
        Self {
            id,
            window: ReceiveWindow::CONTROL,
            status_timer: StatusTimer::new(first),
            held: false,
            is_multicast_failing: false,
            asks_peers: false,
            overrun: false,
            is_data_lane: true,
            gaps: LossDetector::new(first),
            skew: SkewTracker::ONE_NETWORK,
            nak_timer: NakTimer::new(group_size, path.repair_time),
            congestion: CongestionControl::new(path.datagram),
            reorder: ReorderBuffer::new(first),
            offset: 0,
        }
    }

    /// The number of the next packet to be read.
    pub fn next(&self) -> u64 {
        self.reorder.next()
    }

    #[inline]
    pub fn gaps(&self) -> &LossDetector {
        &self.gaps
    }

    /// Whether there are packets to read or to skip before the first gap.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.next() < self.gaps.received()
    }

    pub fn is_overrun(&self) -> bool {
        self.overrun
    }

    /// Whether the publisher has asked for no NAKs at present.
    pub fn is_paused(&self, now: Time) -> bool {
        now < self.nak_timer.paused_until()
    }

    /// The frames of a stored packet. `number` must not be below `next`.
    pub fn stored(&self, number: u64) -> Option<&[u8]> {
        self.reorder.get(number).map(|(frames, _)| frames)
    }

    /// Notes a packet's arrival. Returns false for a duplicate, and for a packet that there is no
    /// room to store, which stays missing.
    #[inline]
    pub fn accept(
        &mut self,
        data: &Data<'_>,
        via: Via,
        path: &mut RxPath,
        cx: &mut LaneContext,
    ) -> bool {
        let number = data.number;
        if !self.gaps.lacks(number) {
            cx.telemetry.counters.duplicate_packets_received += 1;
            match self.nak_timer.on_duplicate(number, via) {
                true if self.asks_peers => path.round_trip.on_spurious_peer_retry(),
                true => path.round_trip.on_spurious_retry(),
                false => {}
            }
            return false;
        }
        self.detect_gap(cx.now, number, path.round_trip, cx.rng);
        let against_credit = (number + 1).cmp(&self.status_timer.granted());
        let min_rtt = path.round_trip.min();
        self.congestion.on_arrival(cx.now, against_credit, min_rtt, self.window.socket);
        // The next packet is always accepted, so that a lane moves on however short memory is.
        let has_room = number == self.next()
            || (number < self.next() + REORDER_LIMIT
                && cx.pool.has_room(path.datagram)
                && self.reorder.has_slot(number, cx.pool));
        let retry_at = || cx.now + self.nak_timer.retry_after(path.round_trip, 1);
        if !has_room {
            self.gaps.on_discarded(number);
        } else if let Some(gap) = self.gaps.on_arrival(number, retry_at) {
            self.on_gap_filled((number, via), &gap, &mut path.round_trip, cx);
        }
        has_room
    }

    fn on_gap_filled(
        &mut self,
        (number, via): (u64, Via),
        gap: &Gap,
        round_trip: &mut RttEstimator,
        cx: &mut LaneContext,
    ) {
        if self.skew.is_confirmed_loss(number) {
            self.nak_timer.on_repair(via);
        } else if gap.tries > 0 {
            // The wait for the other network ran out, so this loss has not been counted yet.
            self.count_loss(1);
        }
        if self.is_data_lane {
            let stage = if gap.tries > 0 { Stage::Repair } else { Stage::Reordering };
            cx.telemetry.delay(cx.now, stage, cx.now - gap.detected_at);
        }
        self.nak_timer.sample_round_trip(cx.now, (number, via), gap, round_trip);
        // Without memory the lane requests one packet at a time, so the next NAK is due at once.
        if self.window.free == 0 && number == self.next() && self.gaps.missing() > 0 {
            self.gaps.set_deadline(cx.now);
        }
    }

    /// Notes that every packet below `sent` exists.
    #[inline]
    pub fn detect_gap(&mut self, now: Time, sent: u64, round_trip: RttEstimator, rng: &mut Rng) {
        let sent = sent.min(self.next() + REORDER_LIMIT);
        let skew = self.skew.wait_for(sent);
        let due = || now + skew.unwrap_or_default() + self.nak_timer.backoff(round_trip, rng);
        let missing = self.gaps.detect_gap(now, sent, due);
        if skew.is_none() {
            self.count_loss(missing);
        }
    }

    #[inline]
    fn count_loss(&mut self, packets: u64) {
        if !self.is_multicast_failing {
            self.congestion.on_loss(packets);
        }
    }

    /// Notes how far one of two networks has brought the lane, and requests what both have lost.
    pub fn on_line_progress(
        &mut self,
        now: Time,
        progress: LineProgress,
        round_trip: RttEstimator,
        rng: &mut Rng,
    ) {
        let passed = self.skew.on_line_progress(now, progress, self.gaps.high_water_mark());
        let lost = self.gaps.expedite_nak(passed, || now + self.nak_timer.backoff(round_trip, rng));
        self.count_loss(lost);
    }

    pub fn on_heartbeat(&mut self, heartbeat: &Heartbeat, path: &RxPath, cx: &mut LaneContext) {
        self.nak_timer.group_size = heartbeat.members;
        self.detect_gap(cx.now, heartbeat.sent, path.round_trip, cx.rng);
        if heartbeat.reply {
            self.status_timer.resume();
            self.status_timer.send_now();
        }
        self.on_progress(cx.now);
    }

    /// Unlike a heartbeat, an ack request detects no gap: it may overtake the packets it counts.
    pub fn on_ack_request(&mut self, request: &AckRequest, is_queue_empty: bool) {
        self.congestion.token_round = request.round_time.min(MAX_PAUSE);
        if is_queue_empty {
            self.congestion.on_queue_empty();
        }
    }

    /// The publisher has no packet below `gone` any more, and wants no NAK for `pause`. Returns
    /// whether the lane has lost packets by that.
    pub fn on_refused(
        &mut self,
        gone: u64,
        pause: Duration,
        path: &RxPath,
        cx: &mut LaneContext,
    ) -> bool {
        self.nak_timer.pause(cx.now, pause);
        // A link keeps packets in order, so a packet that has not come by now never will.
        if path.kind != TransportKind::Udp {
            self.gaps.detect_gap(cx.now, gone, || Time::NEVER);
        }
        let has_lost = self.give_up(gone, cx);
        self.overrun |= has_lost;
        has_lost
    }

    /// Stops waiting for the missing packets below a number, and returns whether there were any.
    pub fn give_up(&mut self, below: u64, cx: &mut LaneContext) -> bool {
        let before = self.gaps.received();
        while let Some(gap) = self.gaps.give_up_oldest(below) {
            cx.telemetry.counters.packets_given_up += gap.range.end - gap.range.start;
            cx.telemetry.delay(cx.now, Stage::Repair, cx.now - gap.detected_at);
        }
        self.gaps.received() > before
    }

    /// Reads an accepted packet in place if it is the next one. Stores the packet if it is not,
    /// or if the reader blocks.
    #[inline]
    pub fn read_or_store<'a, C: AsMut<LaneContext<'a>>>(
        &mut self,
        data: &Data<'_>,
        path: &RxPath,
        cx: &mut C,
        mut reader: impl FnMut(Frame<'_>, &mut C) -> ReadResult,
    ) {
        let is_consumed = data.number == self.next()
            && read_frames(
                data.frames,
                &mut self.offset,
                #[inline(always)]
                |frame| reader(frame, cx),
            ) == ReadResult::Consumed;
        let cx = cx.as_mut();
        if is_consumed {
            self.reorder.advance(cx.pool);
        } else {
            self.reorder.store(cx.now, data.number, data.frames.0, path.datagram, cx.pool);
        }
        self.on_progress(cx.now);
    }

    /// Reads stored packets up to the first one that is absent, or until the reader blocks. The
    /// reader is given each frame with the number of its packet.
    pub fn read_stored<'a, C: AsMut<LaneContext<'a>>>(
        &mut self,
        cx: &mut C,
        mut reader: impl FnMut(u64, Frame<'_>, &mut C) -> ReadResult,
    ) {
        let was_held = std::mem::take(&mut self.held);
        while let Some((frames, arrived)) = self.reorder.get(self.next()) {
            let number = self.reorder.next();
            let result = read_frames(
                Frames(frames),
                &mut self.offset,
                #[inline(always)]
                |frame| reader(number, frame, cx),
            );
            if result == ReadResult::Blocked {
                self.held = true;
                break;
            }
            let cx = cx.as_mut();
            if self.is_data_lane {
                let stage = if was_held { Stage::ApplicationQueue } else { Stage::Reordering };
                cx.telemetry.delay(cx.now, stage, cx.now - arrived);
            }
            self.reorder.advance(cx.pool);
        }
        self.on_progress(cx.as_mut().now);
    }

    /// Moves past the next packets if they have been given up, and returns whether it moved.
    #[inline]
    pub fn skip_given_up(&mut self, pool: &mut Pool) -> bool {
        let before = self.next();
        while self.has_backlog() && self.stored(self.next()).is_none() {
            self.reorder.advance(pool);
            self.reorder.skip_if_empty(self.gaps.received());
        }
        self.next() > before
    }

    /// How many new packets may be in flight.
    #[inline]
    fn in_flight(&self) -> u64 {
        self.window.in_flight(self.congestion.window(), self.gaps.missing())
    }

    #[inline]
    pub fn progress(&self) -> RxProgress {
        // With no memory free, every packet beyond a gap is dropped and has to be repaired singly.
        // More credit would keep the lane behind for good, at one packet a round trip.
        let can_take_more = self.window.free > 0 || self.gaps.missing() == 0;
        let in_flight = if can_take_more { self.in_flight() } else { 0 };
        let by_path = self.gaps.high_water_mark() + in_flight;
        let by_memory = self.next() + self.window.memory;
        RxProgress { received: self.gaps.received(), credit: by_path.min(by_memory) }
    }

    #[inline]
    fn on_progress(&mut self, now: Time) {
        let window = self.in_flight().min(self.window.memory);
        self.status_timer.on_progress(now, self.progress(), window);
    }

    /// The progress for a region's token to carry in place of a status.
    pub fn report_via_token(&mut self) -> RxProgress {
        let progress = self.progress();
        self.status_timer.grant(progress.credit);
        progress
    }

    #[inline]
    fn nak_deadline(&self) -> Time {
        self.gaps.deadline().max(self.nak_timer.paused_until())
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.nak_deadline().min(self.status_timer.deadline())
    }

    /// Sends the publisher a NAK for the gaps that are due, apart from those that `ask_peers`
    /// takes by returning true.
    pub fn send_nak(
        &mut self,
        header: &StatusHeader,
        cx: &mut FeedbackContext,
        mut ask_peers: impl FnMut(Range<u64>, NakAttempt, &mut TxContext) -> bool,
    ) {
        if cx.now < self.nak_deadline() {
            return;
        }
        // A repair that could not be stored would be requested again without end.
        let storable = self.window.free + u64::from(self.gaps.lacks(self.next()));
        if storable == 0 {
            return self.gaps.set_deadline(cx.now + MEMORY_POLL);
        }
        // Without memory the lane recovers one packet at a time, which would be far too slow if
        // each NAK waited for a backoff or for peers.
        let has_memory = self.window.free > 0;
        if !has_memory {
            self.gaps.expedite_oldest(cx.now);
        }
        let backoff = self.nak_timer.backoff(header.round_trip, cx.rng) * u32::from(has_memory);
        let retry_after = |tries| self.nak_timer.retry_after(header.round_trip, tries) + backoff;
        let limit = self.window.in_flight(self.congestion.window(), 0).min(storable);
        let mut ranges = ListWriter::new(cx.nak_buffer, MAX_NAK_BYTES);
        self.gaps.request_due(cx.now, limit, retry_after, |gap, attempt| {
            (has_memory && ask_peers(gap.clone(), attempt, cx.tx)) || ranges.push(&gap)
        });
        if !ranges.is_empty() {
            cx.tx.send(header.route, &Packet::Nak(header.nak(self.id, ranges.finish())));
            cx.tx.telemetry.counters.naks_sent += 1;
        }
    }

    /// Sends a status if one is due. `add_flags` may set the flags that only the caller knows.
    pub fn send_status(
        &mut self,
        header: &StatusHeader,
        cx: &mut FeedbackContext,
        add_flags: impl FnOnce(Status) -> Status,
    ) {
        if cx.now < self.status_timer.deadline() {
            return;
        }
        let (progress, held, overrun) = (self.progress(), self.held, self.overrun);
        let status = add_flags(Status { held, overrun, ..header.status(self.id, progress) });
        cx.tx.send(header.route, &Packet::Status(status));
        self.status_timer.on_sent(progress);
    }

    /// Sends the NAK and the status that are due on a control lane, which has no peers or group.
    pub fn send_feedback(&mut self, header: &StatusHeader, cx: &mut FeedbackContext) {
        self.send_nak(header, cx, |_, _, _| false);
        self.send_status(header, cx, |status| status);
    }

    /// Returns the stored packets to the pool.
    pub fn discard(self, pool: &mut Pool) {
        self.reorder.discard(pool);
    }
}
