//! A data lane of a session, with the readers that deliver its messages.
//!
//! The in-order reader goes through every packet, for every subscription. Other readers run ahead
//! of it for the subscriptions that do not wait at a gap: one in arrival order, and one for each
//! `max_delay`. Sequence numbers make it harmless for several readers to offer the same message.

mod gap_skip;
mod regional;

use std::net::SocketAddr;
use std::time::Duration;

use self::gap_skip::GapSkipReader;
use super::context::SessionContext;
use super::final_status::FinalStatus;
use super::frame_reader::{FramePlace, FrameReader};
use crate::base::config::Transport;
use crate::base::ids::{BarrierId, NodeId, SessionId};
use crate::base::time::Time;
use crate::delivery::{DeliveryContext, DeliveryOrder, LaneScope, Streams};
use crate::lane::rx::{
    FeedbackContext, LaneContext, LaneReceiver, MulticastHealth, RxPath, StatusHeader,
};
use crate::peer_repair::RegionMember;
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{TransportKind, Via};
use crate::wire::{Data, Heartbeat, Status};

#[derive(Debug)]
pub(super) struct RxLane {
    pub receiver: LaneReceiver,
    pub scope: LaneScope,
    /// `None` if the lane is only ever sent to this node's own address.
    group: Option<SocketAddr>,
    multicast: MulticastHealth,
    in_order: FrameReader,
    on_arrival: FrameReader,
    gap_skippers: Vec<GapSkipReader>,
    /// Set while the lane's view lists this node.
    pub region: Option<Box<RegionMember>>,
}

impl RxLane {
    /// The lane is not read until the barrier of `start` is complete. With `multicast_down`, it
    /// comes by unicast until its group is heard.
    pub fn join(
        (receiver, scope): (LaneReceiver, LaneScope),
        group: Option<SocketAddr>,
        multicast_down: bool,
        start: (SessionId, BarrierId),
        path: &RxPath,
        cx: &mut SessionContext,
    ) -> Self {
        cx.socket_ops.join(group);
        let transport = match path.kind {
            TransportKind::Tcp => Transport::Tcp,
            _ if group.is_some() && !multicast_down => Transport::Multicast,
            _ => Transport::Unicast,
        };
        Self {
            receiver,
            scope,
            group,
            multicast: MulticastHealth::new(multicast_down),
            in_order: FrameReader::new(DeliveryOrder::InOrder, transport, start),
            on_arrival: FrameReader::new(DeliveryOrder::Arrival, transport, start),
            gap_skippers: Vec::new(),
            region: None,
        }
    }

    pub fn hears_group(&self) -> bool {
        self.group.is_some() && !self.multicast.is_down()
    }

    /// The last barrier that the lane has been read up to.
    pub fn reached(&self) -> BarrierId {
        self.in_order.reached
    }

    /// The last packet that a subscription with this `max_delay` may have been given messages of.
    pub fn last_read(&self, max_delay: Option<Duration>) -> u64 {
        let own = self.gap_skippers.iter().filter(|skipper| Some(skipper.max_delay) == max_delay);
        own.map(|skipper| skipper.reader.last_read).fold(self.in_order.last_read, u64::max)
    }

    /// Whether a frame waits for room in a queue, or for memory.
    pub fn is_blocked(&self) -> bool {
        self.receiver.held && !self.in_order.is_at_barrier(&self.scope)
    }

    /// Judges multicast by a packet that came through the group, or by unicast as a probe.
    #[inline]
    fn check_multicast(
        &mut self,
        via: Via,
        path: &RxPath,
        publisher: NodeId,
        cx: &mut LaneContext,
    ) {
        let has_changed = match via {
            Via::Multicast => self.multicast.on_multicast(cx.now),
            _ => self.group.is_some() && self.multicast.on_probe(cx.now),
        };
        self.receiver.is_multicast_failing =
            self.multicast.is_suspect() || (self.multicast.is_down() && !path.falls_back);
        if has_changed {
            self.on_multicast_changed(path.falls_back, publisher, cx.telemetry);
        }
    }

    #[cold]
    fn on_multicast_changed(
        &mut self,
        falls_back: bool,
        publisher: NodeId,
        telemetry: &mut Telemetry,
    ) {
        let Some(group) = self.group else { return };
        if self.multicast.is_down() {
            telemetry.counters.multicast_failures += 1;
            telemetry.report(Notice::MulticastLost {
                publisher,
                group,
                falls_back,
                name: String::new(),
            });
        } else if self.multicast.has_failed() {
            telemetry.report(Notice::MulticastBack { publisher, group, name: String::new() });
        }
        let is_unicast = self.multicast.is_down() && falls_back;
        let gap_skippers = self.gap_skippers.iter_mut().map(|skipper| &mut skipper.reader);
        for reader in gap_skippers.chain([&mut self.in_order, &mut self.on_arrival]) {
            reader.transport = if is_unicast { Transport::Unicast } else { Transport::Multicast };
        }
        self.receiver.status_timer.send_now();
    }

    pub fn on_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        via: Via,
        path: &RxPath,
        publisher: NodeId,
        cx: &mut LaneContext,
    ) {
        self.check_multicast(via, path, publisher, cx);
        // A probe can overtake what waits in the group's socket, and a `max_delay` would then give
        // up packets that have arrived. So it shows a gap only while the group is silent.
        let may_overtake = via != Via::Multicast
            && self.group.is_some()
            && !(self.multicast.is_down() && path.falls_back)
            && self.multicast.may_be_overtaken(cx.now);
        let sent = if may_overtake { 0 } else { heartbeat.sent };
        self.scope.on_heartbeat(cx.now, heartbeat);
        self.receiver.on_heartbeat(&Heartbeat { sent, ..*heartbeat }, path, cx);
    }

    /// Returns whether the packet was the next one in order.
    #[inline]
    pub fn on_data(
        &mut self,
        data: &Data<'_>,
        via: Via,
        path: &mut RxPath,
        streams: &mut Streams,
        cx: &mut SessionContext,
    ) -> bool {
        if via == Via::Multicast {
            self.check_multicast(via, path, streams.publisher, cx.lane());
        }
        if !self.receiver.accept(data, via, path, cx.lane()) {
            return false;
        }
        if let Some(region) = &mut self.region {
            let (own_datagram, cx) = (cx.local.datagram, cx.lane());
            let is_cached = region.on_data(cx.now, data, path.datagram, own_datagram, cx.pool);
            cx.telemetry.counters.packets_cached += u64::from(is_cached);
        }
        let (is_next, packet) = (data.number == self.receiver.next(), data.number);
        let overtaken = GapSkipReader::overtaking(&self.gap_skippers, packet);
        let place = FramePlace { scope: &self.scope, packet, overtaken };
        self.receiver.read_or_store(
            data,
            path,
            &mut cx.delivery,
            #[inline(always)]
            |frame, cx| self.in_order.read(frame, place, streams, cx),
        );
        if self.in_order.view.is_complete() {
            self.adopt_view(cx);
        }
        let cx = &mut cx.delivery;
        // Behind a full queue, reading ahead would only let new messages overtake old ones.
        if !is_next && !self.is_blocked() && cx.subscriptions.any_arrival() {
            data.frames
                .for_each(|frame| self.on_arrival.read_messages(frame, &self.scope, streams, cx));
        }
        is_next
    }

    /// Reads the stored packets in order, as far as gaps, barriers and the queues allow.
    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut SessionContext) {
        loop {
            self.receiver.read_stored(&mut cx.delivery, |packet, frame, cx| {
                let overtaken = GapSkipReader::overtaking(&self.gap_skippers, packet);
                let place = FramePlace { scope: &self.scope, packet, overtaken };
                self.in_order.read(frame, place, streams, cx)
            });
            if self.in_order.view.is_complete() {
                self.adopt_view(cx);
            }
            if !self.receiver.skip_given_up(cx.lane().pool) {
                return;
            }
            self.in_order.assembler.reset(cx.lane().pool);
        }
    }

    /// Reads past the gaps that have reached the `max_delay` of some subscriptions while others
    /// still wait. Returns when the next gap does.
    pub fn skip_expired_gaps(&mut self, streams: &mut Streams, cx: &mut DeliveryContext) -> Time {
        let delays = cx.subscriptions.gap_skip_delays();
        if !self.gap_skippers.iter().map(|skipper| &skipper.max_delay).eq(delays) {
            // A reader that stays must keep its place, by which late messages are recognised.
            let mut old = std::mem::take(&mut self.gap_skippers);
            for &delay in delays {
                let kept = old.extract_if(.., |skipper| skipper.max_delay == delay).next();
                self.gap_skippers
                    .push(kept.unwrap_or_else(|| GapSkipReader::new(delay, &self.in_order)));
            }
        }
        let mut due = Time::NEVER;
        for skipper in &mut self.gap_skippers {
            skipper.reader.reached = skipper.reader.reached.max(self.in_order.reached);
            due = due.min(skipper.read(&self.receiver, &self.scope, streams, cx));
        }
        due
    }

    /// The session's header, with the barrier that is complete in the lane's order group.
    fn own_header(&self, header: &StatusHeader) -> StatusHeader {
        StatusHeader { barrier: self.scope.completed, ..*header }
    }

    /// Sends the NAKs and the status that are due.
    pub fn send_feedback(
        &mut self,
        header: &StatusHeader,
        backlogged: bool,
        cx: &mut FeedbackContext,
    ) {
        let header = &self.own_header(header);
        // The status goes first here, so that the publisher does not take the many NAKs that
        // follow for those of a crybaby.
        if self.receiver.is_multicast_failing {
            self.send_status(header, backlogged, cx);
        }
        self.send_nak(header, cx);
        self.send_status(header, backlogged, cx);
    }

    fn send_status(&mut self, header: &StatusHeader, backlogged: bool, cx: &mut FeedbackContext) {
        self.receiver.send_status(header, cx, |status| Status {
            held: status.held || self.in_order.is_at_barrier(&self.scope),
            backlogged,
            multicast_suspect: self.multicast.is_suspect(),
            multicast_down: self.multicast.is_down(),
            ..status
        });
    }

    pub fn final_status(&self) -> FinalStatus {
        FinalStatus {
            lane: self.receiver.id,
            barrier: self.scope.completed,
            progress: self.receiver.progress(),
            overrun: false,
            multicast_down: self.multicast.is_down(),
        }
    }

    /// Leaves the lane's group, and returns its buffers to the pool.
    pub fn discard(mut self, cx: &mut SessionContext) {
        let pool = &mut *cx.lane().pool;
        self.in_order.assembler.reset(pool);
        self.receiver.discard(pool);
        if let Some(region) = self.region {
            region.discard(pool);
        }
        cx.socket_ops.leave(self.group);
    }
}
