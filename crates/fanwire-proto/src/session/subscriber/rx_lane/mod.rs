//! A data lane that this node follows, with its readers.
//!
//! The main reader goes through the packets in order, for every subscription. Others read ahead of
//! it for those that do not wait at a gap: one for arrival order, and a scout for each limit on
//! delay. Message numbers make it harmless for several to offer the same message.

mod regional;

use std::net::SocketAddr;
use std::time::Duration;

use super::Context;
use super::frame_reader::{FrameReader, SessionPosition};
use crate::base::config::Transport;
use crate::base::ids::BarrierId;
use crate::base::time::Time;
use crate::delivery::{DeliveryOrder, Streams};
use crate::lane::rx::multicast_health::MulticastHealth;
use crate::lane::rx::receive_window::REORDER_LIMIT;
use crate::lane::rx::status::StatusHeader;
use crate::lane::rx::{LaneReceiver, PathState, ReadResult};
use crate::peer_repair::RegionMember;
use crate::telemetry::Notice;
use crate::transport::TransportKind;
use crate::transport::{TxContext, Via};
use crate::wire::{Data, Frames, Heartbeat, Status};

#[derive(Debug)]
struct GapSkipReader {
    delay: Duration,
    next: u64,
    reader: FrameReader,
}

#[derive(Debug)]
pub(crate) struct RxLane {
    pub lane: LaneReceiver,
    /// `None` if the lane is only ever sent to this node itself.
    group: Option<SocketAddr>,
    multicast: MulticastHealth,
    main: FrameReader,
    eager: FrameReader,
    scouts: Vec<GapSkipReader>,
    /// While this node is in the lane's view.
    pub region: Option<Box<RegionMember>>,
}

impl RxLane {
    pub fn hears_group(&self) -> bool {
        self.group.is_some() && !self.multicast.multicast_down
    }

    /// The lane is not read until `barrier` is complete. With `direct`, the group is not yet heard.
    pub fn join(
        lane: LaneReceiver,
        (group, direct): (Option<SocketAddr>, bool),
        barrier: BarrierId,
        path: &PathState,
        cx: &mut Context,
    ) -> Self {
        cx.changes.join(group);
        let via = match path.kind {
            TransportKind::Tcp => Transport::Tcp,
            _ if group.is_some() && !direct => Transport::Multicast,
            _ => Transport::Unicast,
        };
        let (main, eager) = (
            FrameReader::new(DeliveryOrder::All, via, barrier),
            FrameReader::new(DeliveryOrder::Arrival, via, barrier),
        );
        Self {
            lane,
            group,
            multicast: MulticastHealth::new(direct),
            main,
            eager,
            scouts: Vec::new(),
            region: None,
        }
    }

    /// Judges the group by a packet that the publisher sent there, or sent here to test it.
    #[inline]
    fn listen(&mut self, via: Via, path: &PathState, streams: &Streams, cx: &mut Context) {
        let changed = match via {
            Via::Multicast => self.multicast.on_multicast(cx.now),
            _ => self.group.is_some() && self.multicast.on_probe(cx.now),
        };
        self.lane.is_multicast_failing =
            self.multicast.is_suspect() || (self.multicast.multicast_down && !path.falls_back);
        if changed {
            self.on_hearing_changed(path.falls_back, streams, cx);
        }
    }

    #[cold]
    fn on_hearing_changed(&mut self, falls_back: bool, streams: &Streams, cx: &mut Context) {
        let (publisher, Some(group)) = (streams.source, self.group) else { return };
        if self.multicast.multicast_down {
            cx.telemetry.counters.multicast_failures += 1;
            cx.telemetry.report(Notice::MulticastLost { publisher, group, falls_back });
        } else if self.multicast.has_failed() {
            cx.telemetry.report(Notice::MulticastBack { publisher, group });
        }
        let direct = self.multicast.multicast_down && falls_back;
        let scouts = self.scouts.iter_mut().map(|scout| &mut scout.reader);
        for reader in scouts.chain([&mut self.main, &mut self.eager]) {
            reader.via = if direct { Transport::Unicast } else { Transport::Multicast };
        }
        self.lane.status_timer.send_now();
    }

    pub fn on_heartbeat(
        &mut self,
        beat: &Heartbeat,
        via: Via,
        path: &PathState,
        streams: &Streams,
        cx: &mut Context,
    ) {
        self.listen(via, path, streams, cx);
        self.lane.on_heartbeat(cx.now, beat, path, cx.rng);
    }

    pub fn send_status(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        at: SessionPosition,
        tx: &mut TxContext,
    ) {
        let (at_barrier, multicast_suspect, multicast_down) =
            (self.is_at_barrier(at), self.multicast.is_suspect(), self.multicast.multicast_down);
        let flags = |status: Status| Status {
            held: status.held || at_barrier,
            multicast_suspect,
            multicast_down,
            ..status
        };
        self.lane.send_status(now, reply, flags, tx);
    }

    /// The last cut that the lane has reached. It goes no further until that is complete.
    pub fn reached(&self) -> BarrierId {
        self.main.reached
    }

    pub fn is_at_barrier(&self, at: SessionPosition) -> bool {
        self.main.reached > at.barrier
    }

    /// It has a frame that a queue, or memory, has no room for.
    pub fn is_blocked(&self, at: SessionPosition) -> bool {
        self.lane.held && !self.is_at_barrier(at)
    }

    /// Returns whether the packet was the one that the lane was waiting for.
    #[inline]
    pub fn on_data(
        &mut self,
        data: &Data<'_>,
        via: Via,
        path: &mut PathState,
        at: SessionPosition,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> bool {
        if via == Via::Multicast {
            self.listen(via, path, streams, cx);
        }
        if !self.lane.admit(data, via, path, cx) {
            return false;
        }
        if let Some(region) = &mut self.region {
            let cached = region.on_data(cx.now, data, path.datagram, cx.own.datagram, cx.pool);
            cx.telemetry.counters.packets_cached += u64::from(cached);
        }
        let is_next = data.number == self.lane.next();
        self.lane.read_or_store(
            data,
            path,
            cx,
            #[inline(always)]
            |frame, cx| self.main.read(frame, at, streams, cx),
        );
        if self.main.view.is_complete() {
            self.adopt_view(cx);
        }
        // Behind a full queue, reading ahead would only let new messages overtake old ones.
        if !is_next && !self.is_blocked(at) && cx.subscriptions.any_arrival() {
            data.frames.for_each(|frame| self.eager.read_messages(frame, streams, cx));
        }
        is_next
    }

    pub fn read_stored(&mut self, at: SessionPosition, streams: &mut Streams, cx: &mut Context) {
        loop {
            self.lane.read_stored(cx, |frame, cx| self.main.read(frame, at, streams, cx));
            if self.main.view.is_complete() {
                self.adopt_view(cx);
            }
            if !self.lane.step_over_given_up(cx.pool) {
                return;
            }
            self.main.reassembly.finish(cx.pool);
        }
    }

    /// Reads past the gaps that have been waited for long enough, for each subscription that has
    /// a limit. Returns when the next wait ends.
    pub fn scout(&mut self, at: SessionPosition, streams: &mut Streams, cx: &mut Context) -> Time {
        let delays = cx.subscriptions.scouted_delays();
        if !self.scouts.iter().map(|scout| scout.delay).eq(delays.iter().copied()) {
            let reader = |delay| {
                FrameReader::new(DeliveryOrder::Delay(delay), self.main.via, self.main.reached)
            };
            self.scouts = delays
                .iter()
                .map(|&delay| GapSkipReader { delay, next: 0, reader: reader(delay) })
                .collect();
        }
        let mut due = Time::NEVER;
        for scout in &mut self.scouts {
            scout.reader.reached = scout.reader.reached.max(self.main.reached);
            due = due.min(scout.run(&self.lane, at, streams, cx));
        }
        due
    }

    pub fn discard(mut self, cx: &mut Context) {
        self.main.reassembly.finish(cx.pool);
        self.lane.discard(cx.pool);
        self.region.into_iter().for_each(|region| region.discard(cx.pool));
        cx.changes.leave(self.group);
    }
}

impl GapSkipReader {
    fn run(
        &mut self,
        lane: &LaneReceiver,
        at: SessionPosition,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> Time {
        self.next = self.next.max(lane.next());
        while self.next < lane.high_water_mark().min(lane.next() + REORDER_LIMIT) {
            if let Some(frames) = lane.stored(self.next) {
                let mut read = Frames(frames).map(|frame| self.reader.read(frame, at, streams, cx));
                if read.any(|reading| reading == ReadResult::Wait) {
                    return Time::NEVER;
                }
            } else if let Some((end, opened)) = lane.gap_at(self.next) {
                if cx.now < opened + self.delay {
                    return opened + self.delay;
                }
                self.next = end - 1;
            }
            self.next += 1;
        }
        Time::NEVER
    }
}
