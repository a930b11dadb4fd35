//! A data lane in shared memory, for receivers on this host (wire format, "Rings").
//!
//! Messages are written straight into the ring. They wait in ordinary packets only when the ring is
//! full, or when a rate limit or a minimum batch decides when they leave. Records and packets take
//! their numbers from one sequence. The ring loses nothing, so the lane keeps no packet for repair.
//! A large message goes into one of the ring's buffers if there is one, and else in fragments.

use std::ops::Range;

use super::flow_control::FlowControlState;
use super::lane_core::{LaneCore, LaneSpec};
use super::pacer::Backlog;
use super::packer::Packing;
use super::receiver::ReceiverState;
use super::receivers::Receivers;
use super::record_writer::{RecordWriter, footprint};
use super::shm_writer::{PendingReader, ShmWriter};
use super::traffic::{SendOutcome, Volume};
use crate::base::ids::{NodeId, TopicId};
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::stage::Stage;
use crate::transport::ring::{RING_CREDIT, RingNeeds, RingSize, RingWriter};
use crate::transport::{Route, TxContext};
use crate::wire::{DATA_HEADER, Fragment, copy_message};

/// A feed waits until the ring could take a message of this length.
const FEED_ROOM: usize = 1 << 10;

/// Why a topic's ring was not leased.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseRefusal {
    /// The topic's messages go elsewhere too, or are retained.
    NotRingOnly,
    /// The message must wait for the ring's readers. If that is news, the node must be run, to ask
    /// them and to time the wait.
    Full { is_news: bool },
    /// The message must take the ordinary path, behind what is waiting there.
    NotNow,
}

#[derive(Debug)]
pub(crate) struct RingLane {
    pub(super) core: LaneCore,
    pub(super) writer: ShmWriter,
    own_id: NodeId,
    /// No rate limit or minimum batch applies, so messages need not wait in packets.
    is_unpaced: bool,
    /// The readers are to be asked for a Status now, however busy the lane is.
    status_requested: bool,
}

impl RingLane {
    pub(super) fn new(spec: LaneSpec<'_>) -> Self {
        let config = spec.config;
        let receivers = Receivers::new(spec.policy.flow.pace, u64::MAX);
        Self {
            core: LaneCore::new(spec, Packing::WholeMessages, 0, receivers),
            writer: ShmWriter::new(RingSize::new(config)),
            own_id: spec.header.source,
            is_unpaced: config.data_limit.or(spec.policy.flow.data_limit).is_none()
                && config.min_batch == 0,
            status_requested: false,
        }
    }

    pub fn written(&self) -> Volume {
        self.writer.written()
    }

    pub(super) fn add_reader(&mut self, receiver: &ReceiverState) {
        if let ReceiverState { node, session, route: Route::Link(link), .. } = *receiver {
            let first_record = receiver.received();
            self.writer.add_reader(PendingReader { node, link, session, first_record });
        }
    }

    /// Gives the new receivers their readers.
    pub fn share(&mut self, tx: &mut TxContext<'_>) {
        self.writer.share(self.core.id, self.core.buffer.sent(), tx);
    }

    pub fn request_status(&mut self) {
        self.status_requested = true;
    }

    #[inline]
    pub(super) fn is_drained(&self) -> bool {
        self.core.is_drained() && !self.writer.has_open_record()
    }

    /// Whether a duty cycle would do nothing. A full ring needs one, to start timing the wait.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.is_drained()
            && (!self.writer.is_full() || self.core.is_back_pressured())
            && !self.core.set_aside.is_active()
    }

    /// Whether a reader could read all that it is owed after the publisher has gone. It must then
    /// take the rest into its own memory, so a reader with a backlog, or with more than a window
    /// of large messages, is waited for. So is this node's own reader, which stops with it.
    pub(super) fn can_finish_alone(&self, receiver: &ReceiverState) -> bool {
        self.is_drained()
            && receiver.node != self.own_id
            && !receiver.is_set_aside
            && self.writer.buffered_from(receiver.received()) <= self.writer.window()
            && self.writer.oldest().is_some_and(|first| receiver.received() >= first)
    }

    /// Takes in the positions that the readers show in shared memory.
    fn read_positions(&mut self) {
        let (sent, receivers) = (self.core.buffer.sent(), &mut self.core.receivers);
        if let Some(ring) = self.writer.ring() {
            ring.positions(&mut |session, position| {
                let is_news =
                    |it: &ReceiverState| it.session == session && it.received() < position;
                if position <= sent && receivers.iter().any(is_news) {
                    let behind = receivers.iter_mut().filter(|it| is_news(it));
                    behind
                        .for_each(|it| it.on_lower_bounds(position, position + RING_CREDIT, sent));
                }
            });
        }
    }

    fn needs(&mut self) -> RingNeeds {
        self.read_positions();
        let FlowControlState { stable, promised, paced, .. } = self.core.receivers.flow();
        RingNeeds { stable, promised, paced }
    }

    /// Whether the buffers have filled the window, and the readers have not moved on since.
    #[inline]
    fn are_buffers_still_full(&mut self) -> bool {
        if self.writer.are_buffers_full() {
            let paced = self.needs().paced;
            self.writer.review_buffers(paced);
        }
        self.writer.are_buffers_full()
    }

    /// The ring that would take a message of this length in a buffer.
    pub fn ring_for_buffer(&mut self, len: usize) -> Option<(&mut dyn RingWriter, RingNeeds)> {
        let is_wanted = footprint(len).is_none() && self.writes_in_place();
        let needs = is_wanted.then(|| self.needs())?;
        Some((self.writer.ring_mut()?, needs))
    }

    /// Whether the next message may go straight into the ring, with no packet waiting ahead of it.
    #[inline]
    fn writes_in_place(&self) -> bool {
        self.is_unpaced && self.core.is_drained()
    }

    /// A caller reaches this through so many branches that the compiler would take it for cold, and
    /// inline nothing into it.
    #[inline(never)]
    pub(super) fn extend_run(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        let room =
            self.writer.records.as_mut().and_then(|it| it.extend_run(topic, seq, data.len()));
        room.map(|room| copy_message(room, data)).is_some()
            || self.core.extend_run(topic, seq, data)
    }

    /// Gives up the ring's writer, with room for a message of this length, if messages can go
    /// straight into the ring with no duty cycle between them.
    #[inline]
    pub fn lease<R: RingWriter>(&mut self, len: usize) -> Result<RecordWriter<R>, LeaseRefusal> {
        if !self.writes_in_place() || self.core.set_aside.is_active() {
            return Err(LeaseRefusal::NotNow);
        }
        let is_news = !self.writer.is_full();
        if self.are_buffers_still_full() || !self.make_room_in_place(len) {
            let is_full = self.writer.is_full();
            return Err(if is_full {
                LeaseRefusal::Full { is_news }
            } else {
                LeaseRefusal::NotNow
            });
        }
        RecordWriter::take_as(&mut self.writer.records).ok_or(LeaseRefusal::NotNow)
    }

    /// Takes back the writer, which has committed `records` since it was leased.
    #[inline]
    pub fn end_lease(&mut self, writer: RecordWriter, records: u64) {
        self.writer.records = Some(writer);
        self.core.buffer.skip_numbers(records);
    }

    /// Commits the open record, which takes a packet number and counts as sent.
    #[inline]
    pub(super) fn commit(&mut self) {
        if self.writer.records.as_mut().is_some_and(RecordWriter::commit) {
            self.core.buffer.skip_numbers(1);
        }
    }

    /// Makes room for a whole message in the ring, and returns whether that was possible.
    fn make_room_in_place(&mut self, len: usize) -> bool {
        let Some(bytes) = footprint(len).filter(|_| self.writes_in_place()) else {
            return false;
        };
        if !self.writer.is_full()
            && self.writer.records.as_ref().is_some_and(|it| it.can_add(bytes))
        {
            return true;
        }
        self.commit();
        let needs = self.needs();
        self.writer.make_room(bytes, needs)
    }

    fn start_run(&mut self, topic: TopicId, seq: u64, len: usize) -> Option<&mut [u8]> {
        let has_room = self.make_room_in_place(len);
        self.writer.records.as_mut().filter(|_| has_room)?.start_run(topic, seq, len)
    }

    /// Whether a publisher that can wait should. It does not queue packets behind a full ring, as
    /// that would cost a copy and gain nothing.
    pub(super) fn is_full_for(&mut self, len: usize) -> bool {
        if self.are_buffers_still_full() {
            return true;
        }
        if self.core.set_aside.is_full() || !self.writes_in_place() || self.make_room_in_place(len)
        {
            return self.core.backlog() == Backlog::Full;
        }
        self.writer.is_full() && footprint(len).is_some()
    }

    /// Whether the ring has refused something, and its readers have made no room since.
    #[inline]
    fn is_still_full(&mut self) -> bool {
        if self.writer.is_full() {
            let needs = self.needs();
            self.writer.retry_make_room(needs);
        }
        self.are_buffers_still_full() || self.writer.is_full()
    }

    pub(super) fn reserve(
        &mut self,
        topic: TopicId,
        seq: u64,
        len: usize,
        pool: &mut Pool,
    ) -> bool {
        let zero = |room: &mut [u8]| room.fill(0);
        let records = self.writer.records.as_mut();
        if records.and_then(|it| it.extend_run(topic, seq, len)).map(zero).is_some() {
            return true;
        }
        if let Some(room) = self.start_run(topic, seq, len) {
            zero(room);
            return true;
        }
        self.commit();
        self.core.reserve(topic, seq, len, pool)
    }

    pub(super) fn append(&mut self, topic: TopicId, seq: u64, data: &[u8], pool: &mut Pool) {
        if let Some(room) = self.start_run(topic, seq, data.len()) {
            return room.copy_from_slice(data);
        }
        self.commit();
        let mut rest = Fragment { topic, seq, total: data.len(), offset: 0, bytes: data };
        if footprint(data.len()).is_none() && self.writes_in_place() {
            let needs = self.needs();
            if self.writer.write_buffer(topic, seq, data, needs) {
                self.core.buffer.skip_numbers(1);
                self.writer.review_buffers(needs.paced);
                // A reader that had caught up when the buffer was written will send no Status.
                self.are_buffers_still_full();
                return;
            }
            self.write_fragments(&mut rest);
        }
        match rest.offset {
            0 => self.core.append(topic, seq, data, pool),
            _ => self.core.append_part(rest, pool),
        }
    }

    /// Writes as much of a long message as the ring takes, and leaves the remainder in `rest`.
    fn write_fragments(&mut self, rest: &mut Fragment<'_>) {
        let needs = self.needs();
        while !rest.bytes.is_empty()
            && let len @ 1.. = self.writer.write_fragment(*rest, needs)
        {
            self.core.buffer.skip_numbers(1);
            (rest.offset, rest.bytes) = (rest.offset + len, &rest.bytes[len..]);
        }
    }

    pub(super) fn admits_feed(&mut self, now: Time, limiter: &mut Limiter) -> bool {
        if self.is_full_for(FEED_ROOM) || self.is_still_full() {
            self.core.pacer.on_feed_without_credit(!self.is_drained());
            return false;
        }
        self.core.admits_feed(limiter.available_bytes(now), limiter)
    }

    /// Copies one batch of waiting packets into the ring.
    #[inline]
    pub(super) fn send_data(
        &mut self,
        now: Time,
        limiter: &mut Limiter,
        pool: &mut Pool,
        tx: &mut TxContext<'_>,
    ) -> SendOutcome {
        let flow = self.core.begin_cycle(now, tx.telemetry);
        let mut outcome = SendOutcome::default();
        if !self.core.is_drained() && !self.writer.has_open_record() {
            let batch =
                self.core.next_batch(now, flow.credit, limiter.available_bytes(now), tx.telemetry);
            if !batch.packets.is_empty() {
                limiter.spend(now, self.write_packets(batch.packets.clone(), pool));
            }
            outcome = self.core.finish_batch(now, &batch, Stage::Pace, limiter);
        }
        let is_full = self.is_still_full();
        let is_out_of_credit = is_full || self.core.buffer.sent() >= flow.credit;
        if self.core.finish_cycle(self.is_drained(), is_out_of_credit) || is_full {
            let lags =
                if is_full { self.one_reader_lags(flow) } else { flow.limiting_receiver_lags };
            self.core.wait_for(now, flow.limiting_receiver, lags);
        }
        outcome.more |= self.core.check_for_stopped(now, tx.telemetry);
        if self.core.set_aside.is_active() {
            self.keep_backlog(now);
        }
        outcome
    }

    #[cold]
    fn keep_backlog(&mut self, now: Time) {
        self.read_positions();
        let (LaneCore { buffer, receivers, set_aside, .. }, writer) =
            (&mut self.core, &self.writer);
        let unsent = buffer.bytes_from(buffer.sent());
        let total = writer.written().bytes + unsent as u64;
        let bytes_from = |record| writer.bytes_from(record) + unsent;
        set_aside.update(now, receivers, total, bytes_from, writer.window() / 2);
        self.core.wait_if_backlog_is_full(now);
    }

    /// Moves as many of the packets into the ring as it takes, and returns their bytes.
    fn write_packets(&mut self, packets: Range<u64>, pool: &mut Pool) -> u64 {
        let (needs, buffer) = (self.needs(), &mut self.core.buffer);
        let mut write =
            |number| self.writer.write_frames(&buffer[number].bytes[DATA_HEADER..], needs);
        let end = packets.clone().find(|&number| !write(number)).unwrap_or(packets.end);
        let written = buffer.volume(packets.start..end);
        buffer.mark_sent(written.packets);
        buffer.release_below(end, pool);
        written.bytes
    }

    /// Whether every other reader has read over half of what the limiting receiver has not.
    fn one_reader_lags(&self, flow: FlowControlState) -> bool {
        let sent = self.core.buffer.sent();
        let halfway = flow.paced.min(sent).midpoint(sent);
        let mut others =
            self.core.receivers.iter().filter(|r| Some(r.node) != flow.limiting_receiver);
        others.all(|other| !other.is_binding() || other.received() > halfway)
    }

    #[inline]
    pub(super) fn send_heartbeats(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let (core, is_requested) = (&mut self.core, std::mem::take(&mut self.status_requested));
        let sent = core.buffer.sent();
        // Records are committed between duty cycles, so nothing else starts the timer.
        if core.receivers.flow().stable < sent {
            core.heartbeat.keep_running(now);
        }
        if (core.is_heartbeat_due(now) || is_requested)
            && let Some(reply) = core.fire_heartbeat(now)
        {
            for receiver in core.receivers.with_copies() {
                core.send_heartbeat(receiver.route, sent, reply || is_requested, tx);
            }
        }
    }
}
