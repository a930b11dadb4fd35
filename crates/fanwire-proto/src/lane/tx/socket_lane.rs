//! A lane whose packets go through sockets, and so may be lost and repaired. Control, replay and
//! network lanes are built on it.

use std::net::SocketAddr;

use super::fanout::{CatchUp, Fanout};
use super::lane_core::{LaneCore, LaneSpec};
use super::pacer::MAX_BACKLOG;
use super::packer::Packing;
use super::receiver::ReceiverState;
use super::receivers::Receivers;
use super::repair_queue::{NakOutcome, RepairQueue};
use super::route::{DeliveryMode, ReceiverRoute};
use super::traffic::{LaneRole, SendOutcome};
use crate::base::ids::{BarrierId, NodeId, SessionId};
use crate::base::keys::Keys;
use crate::base::limits::MAX_RETAINED;
use crate::base::policy::Pace;
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::mtu_checks::{MtuChecks, MtuTarget};
use crate::telemetry::stage::Stage;
use crate::transport::{PathLimits, Route, TxContext};
use crate::wire::Nak;

/// The most bytes that are kept for receivers that do not set the pace.
const MAX_UNPROMISED_BYTES: usize = 16 << 20;

/// How many packets of `wire_size` bytes are kept within `bytes`.
fn retained_packets(bytes: usize, wire_size: usize) -> u64 {
    ((bytes / wire_size) as u64).min(MAX_RETAINED)
}

#[derive(Debug)]
pub(crate) struct SocketLane {
    pub core: LaneCore,
    fanout: Fanout,
    repairs: RepairQueue,
    /// The bytes that are kept for receivers that do not set the pace.
    max_unpromised_bytes: usize,
    /// The same, in packets of the present size.
    max_unpromised: u64,
}

impl SocketLane {
    pub(super) fn new(spec: LaneSpec<'_>, group: Option<SocketAddr>) -> Self {
        let config = spec.config;
        let overhead = if config.keys.is_some() { Keys::DATA_OVERHEAD } else { 0 };
        let max_unpromised_bytes = MAX_UNPROMISED_BYTES.min(config.memory / 8);
        let max_unpromised = retained_packets(max_unpromised_bytes, config.datagram + overhead);
        let pace = if spec.role == LaneRole::Data { spec.policy.flow.pace } else { Pace::Slowest };
        let receivers = Receivers::new(pace, max_unpromised.div_ceil(2));
        Self {
            core: LaneCore::new(spec, Packing::Uniform, overhead, receivers),
            fanout: Fanout { group, is_lagging: false },
            repairs: RepairQueue::default(),
            max_unpromised_bytes,
            max_unpromised,
        }
    }

    /// Adds the only receiver of a control or replay lane, with credit for `credit` packets.
    pub fn connect(&mut self, node: NodeId, session: SessionId, route: ReceiverRoute, credit: u64) {
        let route = ReceiverRoute { mode: DeliveryMode::Unicast, ..route };
        let receiver = ReceiverState::new(node, session, route, BarrierId::default(), 0..credit);
        self.core.receivers.add(receiver);
    }

    /// The lane's group, if that serves any receiver.
    pub fn group_in_use(&self) -> Option<SocketAddr> {
        self.fanout.group.filter(|_| self.core.receivers.on_multicast().next().is_some())
    }

    /// Whether a unicast receiver may be waiting for room in its socket or link.
    pub fn is_lagging(&self) -> bool {
        self.fanout.is_lagging
    }

    /// Whether a receiver to whom the pace promises everything waits for repairs, or for copies
    /// that have yet to leave.
    pub fn owes_retransmissions(&self) -> bool {
        if self.core.receivers.pace() != Pace::Slowest {
            return false;
        }
        let sent = self.core.buffer.sent();
        let lags = |receiver: &ReceiverState| {
            receiver.is_unicast && receiver.cursor.next < sent.min(receiver.end())
        };
        let mut binding = self.core.receivers.iter().filter(|receiver| receiver.is_binding());
        binding.any(|receiver| receiver.awaits_repairs() || (self.is_lagging() && lags(receiver)))
    }

    #[inline]
    pub fn has_repairs(&self) -> bool {
        !self.repairs.is_empty()
    }

    /// Sends one batch of repairs.
    #[inline]
    pub fn send_repairs(
        &mut self,
        now: Time,
        limiter: &mut Limiter,
        tx: &mut TxContext<'_>,
    ) -> SendOutcome {
        if self.repairs.is_empty() {
            return SendOutcome::default();
        }
        self.repairs.send(now, &mut self.core, self.fanout.group, limiter, tx)
    }

    /// Sends one batch of new packets, and frees the packets that are no longer needed.
    #[inline]
    pub fn send_data(
        &mut self,
        now: Time,
        limiter: &mut Limiter,
        pool: &mut Pool,
        tx: &mut TxContext<'_>,
    ) -> SendOutcome {
        let (core, fanout) = (&mut self.core, &mut self.fanout);
        let (flow, first_new) = (core.begin_cycle(now, tx.telemetry), core.buffer.sent());
        let (mut outcome, mut copies) = (SendOutcome::default(), CatchUp::default());
        if fanout.is_lagging {
            copies = fanout.catch_up(now, false, core, limiter, tx);
        }
        if let Some(stage) = copies.blocked_by {
            core.pacer.delayed_by = stage;
        } else if !core.is_drained() {
            let allowed = Fanout::allowed_bytes(now, &core.receivers, flow, limiter);
            let batch = core.next_batch(now, flow.credit, allowed, tx.telemetry);
            if !batch.packets.is_empty() {
                limiter.spend(now, fanout.send_new(batch.packets.clone(), core, flow, tx));
            }
            outcome = core.finish_batch(now, &batch, Stage::SocketQueue, limiter);
            if outcome.any && fanout.is_lagging {
                copies = fanout.catch_up(now, true, core, limiter, tx);
            }
        }
        if core.finish_cycle(core.is_drained(), core.buffer.sent() >= flow.credit) {
            core.wait_for(now, flow.limiting_receiver, flow.limiting_receiver_lags);
        }
        let mut more = outcome.more || copies.more || core.check_for_stopped(now, tx.telemetry);
        if core.set_aside.is_active() {
            more |= self.keep_backlog(now, first_new, flow.credit, pool);
        }
        self.trim(self.max_unpromised, pool);
        SendOutcome { any: outcome.any || copies.any, more, is_link_full: copies.is_link_full }
    }

    /// The packets from `first_new` on have just been sent, on `credit`. Returns whether more may be
    /// sent than before.
    #[cold]
    fn keep_backlog(&mut self, now: Time, first_new: u64, credit: u64, pool: &mut Pool) -> bool {
        let LaneCore { buffer, receivers, set_aside, .. } = &mut self.core;
        buffer.shrink_sent(first_new, pool);
        let bytes_from = |number| buffer.bytes_from(number);
        set_aside.update(now, receivers, buffer.total_bytes(), bytes_from, MAX_BACKLOG);
        let has_room = receivers.flow().credit > credit;
        self.core.wait_if_backlog_is_full(now);
        has_room
    }

    /// Frees the packets that every receiver has. Of the packets that the pace does not promise,
    /// it keeps only the newest `max_unpromised`.
    fn trim(&mut self, max_unpromised: u64, pool: &mut Pool) {
        let (flow, sent) = (self.core.receivers.flow(), self.core.buffer.sent());
        let floor = flow.stable.max(flow.promised.min(sent.saturating_sub(max_unpromised)));
        self.core.buffer.release_below(floor.min(sent), pool);
    }

    /// Frees up to half of the sent packets for new messages, but none that the pace promises.
    /// Returns whether it freed any memory.
    ///
    /// Packets that hold no more than `spared` bytes together are shrunk instead. Dropping them
    /// would free almost nothing more, and they may hold the Bind that the new message needs.
    pub fn evict_oldest(&mut self, spared: usize, pool: &mut Pool) -> bool {
        let oldest = self.core.buffer.oldest();
        if self.core.receivers.flow().promised > oldest && self.core.buffer.sent_fit_in(spared) {
            return self.core.buffer.shrink_sent(oldest, pool);
        }
        self.trim((self.core.buffer.sent() - oldest) / 2, pool);
        self.core.buffer.oldest() > oldest
    }

    /// Sends a heartbeat if one is due, on a lane that has no group.
    pub fn send_heartbeat(&mut self, now: Time, tx: &mut TxContext<'_>) {
        if self.core.is_heartbeat_due(now)
            && let Some(reply) = self.core.fire_heartbeat(now)
        {
            self.send_unicast_heartbeats(reply, tx);
        }
    }

    pub(super) fn send_unicast_heartbeats(&self, reply: bool, tx: &mut TxContext<'_>) {
        let core = &self.core;
        for receiver in core.receivers.with_copies() {
            core.send_heartbeat(receiver.route, receiver.cursor.next, reply, tx);
        }
        // With multicast down and no fallback, a receiver asks for what each heartbeat announces.
        for receiver in core.receivers.on_multicast().filter(|r| r.multicast.is_down) {
            core.send_heartbeat(receiver.route, core.buffer.sent(), reply, tx);
        }
    }

    /// Queues the repairs, and has the receiver's paths probed if they seem to drop large packets.
    /// `None` if the NAK is about no present receiver.
    pub fn on_nak(
        &mut self,
        now: Time,
        node: NodeId,
        nak: &Nak<'_>,
        mtu_checks: &mut MtuChecks,
    ) -> Option<NakOutcome> {
        let index = self.core.receivers.find(node, nak.barrier)?;
        let receiver = &mut self.core.receivers.as_mut_keeping_flow()[index];
        receiver.silent_since = None;
        if let Some(address) = receiver.udp_address()
            && receiver.black_hole.on_nak(nak, receiver.naks.requested_end(), &self.core.buffer)
        {
            mtu_checks.after_loss(MtuTarget { address, member: None });
            if let Some(address) = self.fanout.group.filter(|_| receiver.hears_group()) {
                mtu_checks.after_loss(MtuTarget { address, member: Some(node) });
            }
        }
        Some(self.repairs.push(now, index, nak, &mut self.core))
    }

    /// Moves a node to a new link, which starts from the last packet that the node acknowledged.
    pub fn relink(&mut self, node: NodeId, route: Route) {
        let receivers = self.core.receivers.iter_mut().filter(|receiver| receiver.node == node);
        receivers.for_each(|receiver| receiver.relink(route));
        self.fanout.is_lagging = true;
    }

    /// Sizes new packets for the narrowest path that they will take.
    pub fn resize_packets(&mut self, paths: &dyn PathLimits) {
        let (group, core) = (self.group_in_use(), &mut self.core);
        let unicast = core.receivers.iter().filter(|receiver| receiver.is_unicast);
        let addresses = unicast.filter_map(ReceiverState::udp_address).chain(group);
        let narrowest = addresses.filter_map(|address| paths.limit(address)).min();
        let (overhead, before) = (core.buffer.overhead(), core.packer.packet_size());
        core.packer.limit_size(narrowest.map(|limit| limit - overhead));
        let wire_size = core.packer.packet_size() + overhead;
        core.pacer.packet_bytes = wire_size as u64;
        self.max_unpromised = retained_packets(self.max_unpromised_bytes, wire_size);
        if core.packer.packet_size() >= before {
            return;
        }
        // The time that measuring took is not held against the receivers behind the narrow path.
        for receiver in core.receivers.as_mut_keeping_flow() {
            let addresses = [receiver.udp_address(), group.filter(|_| receiver.hears_group())];
            if addresses.into_iter().flatten().any(|address| paths.limit(address) == narrowest) {
                receiver.reset_stall_timer();
            }
        }
    }
}
