//! The parts that every kind of lane has, and the steps of sending that do not depend on whether
//! the packets go to sockets or to a ring.

use std::time::Duration;

use super::flow_control::FlowControlState;
use super::heartbeat::HeartbeatTimer;
use super::pacer::{BackPressure, Backlog, Batch, Flush, Pacer};
use super::packer::{Packer, Packing};
use super::receiver::ReceiverFlags;
use super::receivers::Receivers;
use super::retransmit_buffer::RetransmitBuffer;
use super::set_aside::SetAside;
use super::traffic::{LaneRole, SendOutcome};
use crate::base::config::Config;
use crate::base::ids::{LaneId, NodeId, TopicId};
use crate::base::policy::{Pace, TopicPolicy};
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::telemetry::stage::Stage;
use crate::transport::{Route, TxContext};
use crate::wire::{Fragment, Frame, Header, Heartbeat, Packet, Status};

/// What a new lane is made from.
#[derive(Clone, Copy, Debug)]
pub(super) struct LaneSpec<'a> {
    pub id: LaneId,
    pub role: LaneRole,
    pub header: Header,
    pub config: &'a Config,
    pub policy: &'a TopicPolicy,
}

/// What the present plan says about a data lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaneTerms {
    /// The index of the order group whose topics the lane carries.
    pub order_group: usize,
    /// A subscriber must not hold the whole lane back: some subscription on it does not want all
    /// of its topics, or they differ in `max-stall`.
    pub is_shared: bool,
    pub has_large_messages: bool,
    /// The longest `max-stall` of its topics.
    pub max_stall: Duration,
    /// Some subscriber of the node could take more than it gets.
    pub others_wait: bool,
}

#[derive(Debug)]
pub(crate) struct LaneCore {
    pub id: LaneId,
    pub packer: Packer,
    pub buffer: RetransmitBuffer,
    pub receivers: Receivers,
    pub terms: LaneTerms,
    pub set_aside: SetAside,
    /// The publisher waits for a Status from the receivers, even if they have every packet.
    pub awaiting_ack: bool,
    pub(super) role: LaneRole,
    pub(super) pacer: Pacer,
    pub(super) heartbeat: HeartbeatTimer,
}

impl LaneCore {
    /// `overhead` is the bytes that encryption adds to each packet.
    pub(super) fn new(
        spec: LaneSpec<'_>,
        packing: Packing,
        overhead: usize,
        receivers: Receivers,
    ) -> Self {
        let LaneSpec { id, role, header, config, policy } = spec;
        let keeps_backlog = role == LaneRole::Data && policy.flow.pace == Pace::Slowest;
        let data_limit = config.data_limit.into_iter().chain(policy.flow.data_limit).min();
        let (first_packet, min_batch) = match role {
            LaneRole::Data => (config.initial_sequence.packets, config.min_batch),
            LaneRole::Control | LaneRole::History => (0, 0),
        };
        Self {
            id,
            packer: Packer::new(header, id, config.datagram, packing),
            buffer: RetransmitBuffer::new(first_packet, overhead),
            receivers,
            terms: LaneTerms {
                order_group: 0,
                is_shared: false,
                has_large_messages: false,
                max_stall: Duration::MAX,
                others_wait: false,
            },
            set_aside: SetAside::new(if keeps_backlog { config.total_backlog() } else { 0 }),
            awaiting_ack: false,
            role,
            pacer: Pacer::new(config, data_limit, config.datagram + overhead, min_batch),
            heartbeat: HeartbeatTimer::new(policy.max_stall, role),
        }
    }

    /// Adds a message to the open run, if it continues the run and fits.
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        self.packer.write_in_prepared_room(topic, seq, data)
            || self.packer.write_in_run(topic, seq, data)
    }

    /// Adds a message that does not extend the open run.
    pub fn append(&mut self, topic: TopicId, seq: u64, data: &[u8], pool: &mut Pool) {
        let total = data.len();
        match self.packer.start_run(topic, seq, total, &mut self.buffer, pool) {
            Some(packet) => packet.extend_from_slice(data),
            None => self.append_part(Fragment { topic, seq, total, offset: 0, bytes: data }, pool),
        }
    }

    /// Adds the next part of a message, in fragments.
    pub fn append_part(&mut self, part: Fragment<'_>, pool: &mut Pool) {
        self.packer.push_fragments(part, &mut self.buffer, pool);
    }

    /// Adds a message of zeros, to be overwritten. Returns false if it would need fragments.
    pub(super) fn reserve(
        &mut self,
        topic: TopicId,
        seq: u64,
        len: usize,
        pool: &mut Pool,
    ) -> bool {
        let zero = |packet: &mut Vec<u8>| packet.resize(packet.len() + len, 0);
        self.packer.extend_run(topic, seq, len).map(zero).is_some()
            || self.packer.start_run(topic, seq, len, &mut self.buffer, pool).map(zero).is_some()
    }

    /// Adds a frame that is to leave at once, and returns the number of its packet.
    pub fn push_frame(&mut self, frame: Frame<'_>, pool: &mut Pool) -> u64 {
        self.packer.push_frame(frame, &mut self.buffer, pool);
        self.flush_now();
        self.buffer.end()
    }

    /// Lets what is waiting leave, however small its batch.
    pub fn flush_now(&mut self) {
        self.pacer.flush(Flush::Now);
    }

    pub fn backlog(&self) -> Backlog {
        match self.pacer.backlog(&self.buffer) {
            backlog if !self.set_aside.is_active() => backlog,
            _ if self.set_aside.is_full() => Backlog::Full,
            Backlog::Full if !self.receivers.is_parked() => Backlog::Full,
            // The backlog is measured in duty cycles, so these must go on.
            _ => Backlog::Batch,
        }
    }

    /// One past the last packet that has any content, the open packet included.
    pub fn content_end(&self) -> u64 {
        self.buffer.end() + u64::from(!self.packer.is_empty())
    }

    /// Whether every packet has been sent once.
    pub fn is_drained(&self) -> bool {
        self.buffer.sent() == self.content_end()
    }

    /// Whether every receiver has acknowledged every packet.
    pub fn is_acknowledged(&self) -> bool {
        !self.receivers.iter().any(|receiver| receiver.lacks(self.content_end()))
    }

    pub fn is_out_of_credit(&mut self) -> bool {
        self.buffer.sent() >= self.receivers.flow().credit
    }

    /// Whether the last duty cycle left something waiting for a receiver's credit.
    pub fn is_back_pressured(&self) -> bool {
        self.pacer.back_pressure.is_some()
    }

    /// Whether a feed's next message would leave in the next send, given the bytes that the rate
    /// limit allows. If not, the node will be run when it would.
    pub(super) fn admits_feed(&mut self, allowed_bytes: u64, limiter: &mut Limiter) -> bool {
        if self.buffer.end() >= self.receivers.flow().credit {
            self.pacer.on_feed_without_credit(false);
            return false;
        }
        if allowed_bytes <= self.pacer.unsent_bytes(&self.packer, &self.buffer) {
            limiter.want();
            return false;
        }
        self.pacer.admits_feed(&self.buffer)
    }

    /// The first step of sending in each duty cycle.
    #[inline]
    pub(super) fn begin_cycle(&mut self, now: Time, telemetry: &mut Telemetry) -> FlowControlState {
        if let Some(back_pressure) = self.pacer.back_pressure.take()
            && self.role == LaneRole::Data
        {
            back_pressure.record(now, telemetry);
        }
        self.pacer.batch_due = Time::NEVER;
        self.receivers.flow()
    }

    /// The packets to send now. The caller sends what it can of them, and calls `finish_batch`.
    #[inline]
    pub(super) fn next_batch(
        &mut self,
        now: Time,
        credit: u64,
        allowed_bytes: u64,
        telemetry: &mut Telemetry,
    ) -> Batch {
        let batch =
            self.pacer.next_batch(now, credit, allowed_bytes, &mut self.packer, &mut self.buffer);
        if !batch.packets.is_empty() && self.role == LaneRole::Data {
            telemetry.delay(now, self.pacer.delayed_by, now - self.buffer.waiting_since());
        }
        batch
    }

    #[inline]
    pub(super) fn finish_batch(
        &mut self,
        now: Time,
        batch: &Batch,
        when_full: Stage,
        limiter: &mut Limiter,
    ) -> SendOutcome {
        // A batch that found no room must not put off the heartbeat that asks for some.
        if !batch.packets.is_empty() && self.buffer.sent() > batch.packets.start {
            self.heartbeat.on_sent(now);
            if self.terms.is_shared || self.set_aside.is_active() {
                self.heartbeat.announce();
            }
        }
        self.pacer.finish_batch(batch, self.buffer.sent(), self.is_drained(), when_full, limiter)
    }

    /// The last step of sending. Returns whether a packet or a feed is waiting for credit.
    #[inline]
    pub(super) fn finish_cycle(&mut self, is_drained: bool, is_out_of_credit: bool) -> bool {
        if is_drained {
            self.buffer.clear_clock();
        }
        self.pacer.finish_cycle(is_drained, is_out_of_credit)
    }

    /// Starts to time a wait for `receiver`, whom heartbeats keep asking for more credit.
    pub(super) fn wait_for(&mut self, now: Time, receiver: Option<NodeId>, is_sole_cause: bool) {
        self.pacer.back_pressure =
            receiver.map(|receiver| BackPressure { receiver, since: now, is_sole_cause });
        self.heartbeat.start_waiting(now);
    }

    /// Sets aside the receivers that have stopped, if they hold the lane back. Returns whether it
    /// did, which may let more be sent.
    #[inline]
    pub(super) fn check_for_stopped(&mut self, now: Time, telemetry: &mut Telemetry) -> bool {
        let (is_held_back, sent) = (self.is_back_pressured(), self.buffer.sent());
        let any = self.set_aside.check(now, is_held_back, &mut self.receivers, sent);
        telemetry.counters.subscribers_set_aside += u64::from(any);
        any
    }

    /// A full backlog is a wait for the receiver that is furthest behind.
    pub(super) fn wait_if_backlog_is_full(&mut self, now: Time) {
        if self.set_aside.is_full() {
            let set_aside = self.receivers.iter().filter(|receiver| receiver.is_set_aside);
            let last = set_aside.min_by_key(|receiver| receiver.received()).map(|r| r.node);
            self.wait_for(now, last, true);
        }
    }

    /// Whether the publisher needs a Status in order to go on.
    pub(super) fn is_waiting(&self) -> bool {
        self.awaiting_ack || self.is_back_pressured()
    }

    #[inline]
    pub(super) fn is_heartbeat_due(&mut self, now: Time) -> bool {
        if self.awaiting_ack {
            self.heartbeat.keep_running(now);
        }
        now >= self.heartbeat.due()
    }

    /// Returns whether the heartbeat that is due asks for a Status. `None` means that none is
    /// needed, since all is acknowledged, and stops the timer.
    pub(super) fn fire_heartbeat(&mut self, now: Time) -> Option<bool> {
        let is_waiting = self.is_waiting();
        if !is_waiting && self.receivers.flow().stable >= self.buffer.sent() {
            self.heartbeat.stop();
            return None;
        }
        Some(self.heartbeat.fire(now, is_waiting, self.is_back_pressured()))
    }

    pub(super) fn send_heartbeat(
        &self,
        route: Route,
        sent: u64,
        reply: bool,
        tx: &mut TxContext<'_>,
    ) {
        let members = self.receivers.on_multicast().count().try_into().unwrap_or(u16::MAX);
        let (lane, shared) = (self.id, self.terms.is_shared);
        let others_wait = self.terms.others_wait && self.is_back_pressured();
        let heartbeat = Heartbeat { lane, sent, members, reply, shared, others_wait };
        tx.send(route, &Packet::Heartbeat(heartbeat));
        tx.telemetry.counters.heartbeats_sent += 1;
    }

    pub fn expedite_heartbeat(&mut self, now: Time) {
        self.heartbeat.restart(now);
    }

    pub fn deadline(&self) -> Time {
        self.heartbeat.due().min(self.pacer.batch_due).min(self.set_aside.deadline())
    }

    /// `None` if the Status was ignored.
    pub fn on_status(&mut self, node: NodeId, status: &Status) -> Option<ReceiverFlags> {
        self.receivers.on_status(node, status, self.buffer.sent())
    }

    /// Follows a node to a new address. A heartbeat shows it what went to the old one.
    pub fn reroute(&mut self, now: Time, node: NodeId, route: Route) {
        let receivers = self.receivers.iter_mut().filter(|receiver| receiver.node == node);
        receivers.for_each(|receiver| receiver.route = route);
        self.expedite_heartbeat(now);
    }

    /// Returns every packet to the pool, before the lane is dropped.
    pub fn release_all(&mut self, pool: &mut Pool) {
        self.packer.close_packet(&mut self.buffer);
        self.buffer.release_below(u64::MAX, pool);
    }
}
