//! The receiving end of a lane: it puts packets in order and asks for those that are missing.

pub(crate) mod congestion;
pub(crate) mod gaps;
pub(crate) mod multicast_health;
pub(crate) mod nak_timer;
pub(crate) mod reassembly;
pub(crate) mod receive_window;
pub(crate) mod reorder;
pub(crate) mod status;

use std::ops::Range;
use std::time::Duration;

use self::congestion::CongestionControl;
use self::gaps::{LossDetector, NakAttempt};
use self::nak_timer::NakBackoff;
use self::receive_window::{REORDER_LIMIT, ReceiveWindow, RxProgress, StatusTimer};
use self::reorder::ReorderBuffer;
use crate::base::ids::LaneId;
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::lane::rx::status::StatusHeader;
use crate::session::subscriber::Context;
use crate::session::subscriber::skew::Skew;
use crate::telemetry::stage::Stage;
use crate::transport::TransportKind;
use crate::transport::{LineProgress, TxContext, Via};
use crate::wire::{AckRequest, Data, Frame, Frames, Heartbeat, ListWriter, Packet, Status};

/// Room for the ranges of a request in the smallest packet.
const NAK_ROOM: usize = 448;

/// How often a lane that has no memory for its repairs looks again.
const MEMORY_POLL: Duration = Duration::from_millis(20);

/// No refusal silences a lane for longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a lane's reader does with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadResult {
    Taken,
    /// Offer it again later.
    Wait,
}

/// The path from one publisher, which its lanes share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PathState {
    pub round_trip: RttEstimator,
    pub datagram: usize,
    /// The publisher waits for nobody.
    pub unpaced: bool,
    pub kind: TransportKind,
    /// A lane whose group is not heard comes by unicast.
    pub falls_back: bool,
}

#[derive(Debug)]
pub(crate) struct LaneReceiver {
    pub id: LaneId,
    pub room: ReceiveWindow,
    pub status_timer: StatusTimer,
    /// The reader left a frame waiting.
    pub held: bool,
    /// Its packets go to a group that seems not to reach this node, so gaps are not congestion.
    pub is_multicast_failing: bool,
    /// It is in the view of a region.
    pub asks_peers: bool,
    /// It has stepped over packets that the publisher no longer had for it.
    overrun: bool,
    gaps: LossDetector,
    skew: Skew,
    reorder: ReorderBuffer,
    /// The bytes of the next packet's frames that have been read.
    offset: usize,
    suppression: NakBackoff,
    /// The latest repair that was asked for more than once. Only a second copy of it says that the
    /// round trip is too short: the network makes duplicates too, and a batch is one lesson.
    asked_twice: Option<u64>,
    /// When the last request whose answer was timed was sent.
    timed_request: Time,
    congestion: CongestionControl,
    /// The publisher has asked for no requests until then.
    quiet_until: Time,
    /// It carries messages, so its delays count against the latency budget.
    shared: bool,
}

impl LaneReceiver {
    pub fn private(id: LaneId, path: &PathState) -> Self {
        Self { shared: false, ..Self::shared(id, 0, 0, path) }
    }

    pub fn shared(id: LaneId, first: u64, members: u16, path: &PathState) -> Self {
        Self {
            id,
            room: ReceiveWindow::PRIVATE,
            status_timer: StatusTimer::new(first),
            held: false,
            is_multicast_failing: false,
            asks_peers: false,
            overrun: false,
            gaps: LossDetector::new(first),
            skew: Skew::ONE_NETWORK,
            reorder: ReorderBuffer::new(first),
            offset: 0,
            suppression: NakBackoff::new(members),
            asked_twice: None,
            timed_request: Time::ZERO,
            congestion: CongestionControl::new(path.datagram),
            quiet_until: Time::ZERO,
            shared: true,
        }
    }

    /// The packet that is read next.
    pub fn next(&self) -> u64 {
        self.reorder.next()
    }

    /// There is no memory for a packet that is out of turn.
    fn is_starved(&self) -> bool {
        self.room.free == 0
    }

    /// There are packets to read, or to step over.
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.next() < self.gaps.received()
    }

    /// Every packet below this has arrived, is in a gap or has been given up.
    pub fn high_water_mark(&self) -> u64 {
        self.gaps.high_water_mark()
    }

    /// Every packet below this has arrived or has been given up.
    pub fn received(&self) -> u64 {
        self.gaps.received()
    }

    pub fn lacks(&self, number: u64) -> bool {
        self.gaps.lacks(number)
    }

    pub fn oldest_retried_gap(&self) -> Option<Range<u64>> {
        self.gaps.stubborn()
    }

    pub fn is_overrun(&self) -> bool {
        self.overrun
    }

    /// The frames of a packet that is not below `next`.
    pub fn stored(&self, number: u64) -> Option<&[u8]> {
        self.reorder.get(number).map(|(frames, _)| frames)
    }

    /// The end of the gap that a packet is in, and when that opened.
    pub fn gap_at(&self, number: u64) -> Option<(u64, Time)> {
        self.gaps.containing(number)
    }

    #[inline]
    pub fn first_gap(&self) -> Option<(u64, Time)> {
        self.gap_at(self.gaps.received())
    }

    /// Notes a packet's arrival, and returns whether it is one to keep.
    #[inline]
    pub fn admit(
        &mut self,
        data: &Data<'_>,
        via: Via,
        path: &mut PathState,
        cx: &mut Context,
    ) -> bool {
        let number = data.number;
        if !self.gaps.lacks(number) {
            cx.telemetry.counters.duplicate_packets_received += 1;
            if via == Via::Unicast && self.asked_twice.take_if(|last| *last == number).is_some() {
                match self.asks_peers {
                    true => path.round_trip.on_spurious_peer_retry(),
                    false => path.round_trip.on_spurious_retry(),
                }
            }
            return false;
        }
        self.detect_gap(cx.now, number, path.round_trip, cx.rng);
        let reach = (number + 1).cmp(&self.status_timer.granted());
        self.congestion.on_arrival(cx.now, reach, path.round_trip.min(), self.room.socket);
        // The next packet is always kept, so that a lane moves on however short memory is.
        let keep = number == self.next()
            || (number < self.next() + REORDER_LIMIT
                && cx.pool.has_room(path.datagram)
                && self.reorder.has_slot(number, cx.pool));
        if keep
            && let Some(filled) =
                self.gaps.arrive(number, || cx.now + path.round_trip.retry_after(1))
        {
            match (self.skew.was_awaited(number), filled.tries) {
                (false, _) => self.suppression.repaired(via),
                // The other network brought it.
                (true, 0) => {}
                (true, _) => self.congestion.on_loss(u64::from(!self.is_multicast_failing)),
            }
            if self.shared {
                let stage = if filled.tries > 0 { Stage::Repair } else { Stage::Reordering };
                cx.telemetry.delay(cx.now, stage, cx.now - filled.opened);
            }
            // The later repairs of one request waited for the budget, not for the path.
            if via == Via::Unicast && filled.asked_at > self.timed_request.max(self.quiet_until) {
                let taken = cx.now - filled.asked_at;
                if filled.tries == 1 || path.round_trip.contradicts(taken) {
                    path.round_trip.sample(taken);
                    self.timed_request = filled.asked_at;
                }
            }
            if filled.tries > 1 {
                self.asked_twice = Some(number);
            }
            // With no memory only the next packet is asked for, so it must not await its timer.
            if self.is_starved() && number == self.next() && self.gaps.missing() > 0 {
                self.gaps.postpone(cx.now);
            }
        }
        keep
    }

    #[inline]
    pub fn detect_gap(&mut self, now: Time, sent: u64, round_trip: RttEstimator, rng: &mut Rng) {
        let sent = sent.min(self.next() + REORDER_LIMIT);
        if let Some(wait) = self.skew.wait_for(sent) {
            self.gaps
                .detect_gap(now, sent, || now + wait + self.suppression.delay(round_trip, rng));
            return;
        }
        let missing =
            self.gaps.detect_gap(now, sent, || now + self.suppression.delay(round_trip, rng));
        if !self.is_multicast_failing {
            self.congestion.on_loss(missing);
        }
    }

    /// One of two networks has brought the lane this far.
    pub fn on_line_progress(
        &mut self,
        now: Time,
        progress: LineProgress,
        trip: RttEstimator,
        rng: &mut Rng,
    ) {
        let passed = self.skew.on_line_progress(now, progress, self.gaps.high_water_mark());
        let lost = self.gaps.expedite_nak(passed, || now + self.suppression.delay(trip, rng));
        if !self.is_multicast_failing {
            self.congestion.on_loss(lost);
        }
    }

    /// Stops waiting for the missing packets below a number, and returns whether there were any.
    pub fn give_up(&mut self, below: u64, cx: &mut Context) -> bool {
        let before = self.gaps.received();
        while let Some((count, opened)) = self.gaps.give_up_first(below) {
            cx.telemetry.counters.packets_given_up += count;
            cx.telemetry.delay(cx.now, Stage::Repair, cx.now - opened);
        }
        self.gaps.received() > before
    }

    /// The publisher has nothing below `gone` for this node. Returns whether it lacked any of that.
    pub fn on_gone(&mut self, gone: u64, path: &PathState, cx: &mut Context) -> bool {
        // Nothing overtakes on a link, so all that has not come by now never will.
        if path.kind != TransportKind::Udp {
            self.gaps.detect_gap(cx.now, gone, || Time::NEVER);
        }
        let lacked = self.give_up(gone, cx);
        self.overrun |= lacked;
        lacked
    }

    pub fn pause_requests(&mut self, now: Time, pause: Duration) {
        self.quiet_until = now + pause.min(LONGEST_PAUSE);
    }

    pub fn is_paused(&self, now: Time) -> bool {
        now < self.quiet_until
    }

    /// A call may overtake the packets that it speaks of, so only heartbeats reveal gaps.
    pub fn on_ack_request(&mut self, request: &AckRequest, ran_dry: bool) {
        self.congestion.token_round = request.round_time.min(LONGEST_PAUSE);
        if ran_dry {
            self.congestion.ran_dry();
        }
    }

    pub fn report_via_token(&mut self) -> RxProgress {
        let progress = self.progress();
        self.status_timer.grant(progress.credit);
        progress
    }

    pub fn on_heartbeat(&mut self, now: Time, beat: &Heartbeat, path: &PathState, rng: &mut Rng) {
        self.suppression.set_members(beat.members);
        self.detect_gap(now, beat.sent, path.round_trip, rng);
        if beat.reply {
            self.status_timer.resume();
            self.status_timer.send_now();
        }
        self.observe(now);
    }

    /// Reads an admitted packet where it lies if it is next, and otherwise stores it.
    #[inline]
    pub fn read_or_store(
        &mut self,
        data: &Data<'_>,
        path: &PathState,
        cx: &mut Context,
        reader: impl FnMut(Frame<'_>, &mut Context) -> ReadResult,
    ) {
        let is_next = data.number == self.next();
        if is_next && read_frames(data.frames, &mut self.offset, cx, reader) == ReadResult::Taken {
            self.reorder.advance(cx.pool);
        } else {
            self.reorder.store(cx.now, data.number, data.frames.0, path.datagram, cx.pool);
        }
        self.observe(cx.now);
    }

    /// Reads stored packets up to the first gap, or until the reader waits.
    pub fn read_stored(
        &mut self,
        cx: &mut Context,
        mut reader: impl FnMut(Frame<'_>, &mut Context) -> ReadResult,
    ) {
        let was_held = std::mem::take(&mut self.held);
        while let Some((frames, arrived)) = self.reorder.get(self.next()) {
            if read_frames(Frames(frames), &mut self.offset, cx, &mut reader) == ReadResult::Wait {
                self.held = true;
                break;
            }
            if self.shared {
                let stage = if was_held { Stage::ApplicationQueue } else { Stage::Reordering };
                cx.telemetry.delay(cx.now, stage, cx.now - arrived);
            }
            self.reorder.advance(cx.pool);
        }
        self.observe(cx.now);
    }

    /// Moves past the next packets if they have been given up, and returns whether they had.
    #[inline]
    pub fn step_over_given_up(&mut self, pool: &mut Pool) -> bool {
        let before = self.next();
        while self.next() < self.gaps.received() && self.stored(self.next()).is_none() {
            self.reorder.advance(pool);
            self.reorder.skip_if_empty(self.gaps.received());
        }
        self.next() > before
    }

    /// The packets that may be under way at once.
    #[inline]
    fn window(&self) -> u64 {
        let most = self.room.socket;
        if self.room.heeded { self.congestion.window().min(most) } else { most }
    }

    /// The part of that which is left for new packets, as repairs take the same path.
    #[inline]
    fn window_for_new(&self) -> u64 {
        if !self.room.heeded {
            return self.room.socket;
        }
        let window = self.congestion.window();
        window.saturating_sub(self.gaps.missing()).max(window / 2).min(self.room.socket)
    }

    #[inline]
    fn progress(&self) -> RxProgress {
        let credit = (self.gaps.high_water_mark() + self.window_for_new())
            .min(self.next() + self.room.memory);
        RxProgress { received: self.gaps.received(), credit }
    }

    #[inline]
    fn observe(&mut self, now: Time) {
        self.status_timer.observe(
            now,
            self.progress(),
            self.window_for_new().min(self.room.memory),
        );
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.gaps.deadline().max(self.quiet_until).min(self.status_timer.deadline())
    }

    pub fn send_nak(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        scratch: (&mut Vec<u8>, &mut Rng),
        tx: &mut TxContext,
    ) {
        self.send_requests(now, reply, scratch, tx, |_, _, _| false);
    }

    /// Asks the publisher for the due gaps that `ask_elsewhere` does not take.
    pub fn send_requests(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        scratch: (&mut Vec<u8>, &mut Rng),
        tx: &mut TxContext,
        mut ask_elsewhere: impl FnMut(Range<u64>, NakAttempt, &mut TxContext) -> bool,
    ) {
        if now < self.gaps.deadline().max(self.quiet_until) {
            return;
        }
        // A repair that could not be kept would be asked for again without end.
        let keepable = self.room.free + u64::from(self.gaps.lacks(self.next()));
        if keepable == 0 {
            return self.gaps.postpone(now + MEMORY_POLL);
        }
        // Then it goes packet by packet, so it waits neither for peers nor for others' requests.
        let is_starved = self.is_starved();
        if is_starved {
            self.gaps.put_first_ahead(now);
        }
        let (buffer, rng) = scratch;
        let mut ranges = ListWriter::new(buffer, NAK_ROOM);
        let crowd = self.suppression.delay(reply.round_trip, rng) * u32::from(!is_starved);
        let wait = |tries| reply.round_trip.retry_after(tries) + crowd;
        self.gaps.ask(now, self.window().min(keepable), wait, |gap, attempt| {
            (!is_starved && ask_elsewhere(gap.clone(), attempt, tx)) || ranges.push(&gap)
        });
        if ranges.is_empty() {
            return;
        }
        tx.send(reply.route, &Packet::Nak(reply.nak(self.id, ranges.finish())));
        tx.telemetry.counters.naks_sent += 1;
    }

    pub fn send_status(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        flags: impl FnOnce(Status) -> Status,
        tx: &mut TxContext,
    ) {
        if now < self.status_timer.deadline() {
            return;
        }
        let progress = self.progress();
        let (held, overrun) = (self.held, self.overrun);
        let status = flags(Status { held, overrun, ..reply.status(self.id, progress) });
        tx.send(reply.route, &Packet::Status(status));
        self.status_timer.sent(progress);
    }

    pub fn discard(self, pool: &mut Pool) {
        self.reorder.discard(pool);
    }
}

/// Gives `reader` a packet's frames from `offset` on.
#[inline]
pub(crate) fn read_frames<'a>(
    whole: Frames<'a>,
    offset: &mut usize,
    cx: &mut Context,
    mut reader: impl FnMut(Frame<'a>, &mut Context) -> ReadResult,
) -> ReadResult {
    let mut frames = Frames(&whole.0[*offset..]);
    while let Some(reading) = frames.read_next(
        #[inline(always)]
        |frame| reader(frame, cx),
    ) {
        if reading == ReadResult::Wait {
            return ReadResult::Wait;
        }
        *offset = whole.0.len() - frames.0.len();
    }
    *offset = 0;
    ReadResult::Taken
}
