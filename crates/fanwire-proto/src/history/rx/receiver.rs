//! The receiving end of one replay: one subscription's history from one publisher.

use super::fetcher::PageFetcher;
use crate::base::ids::{BarrierId, LaneId, SubscriptionId};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::delivery::{DeliveryContext, Streams};
use crate::lane::rx::{
    FeedbackContext, LaneContext, LaneReceiver, ReceiveWindow, RxPath, StatusHeader,
};
use crate::transport::Via;
use crate::wire::{Data, Heartbeat};

#[derive(Debug)]
pub(super) struct ReplayReceiver {
    pub lane: LaneReceiver,
    pub fetcher: PageFetcher,
    pub offered_at: BarrierId,
    /// A copy of the session's path. A replay's repairs wait for a rate limit at the publisher,
    /// and must not lengthen the round trip of the live lanes.
    path: RxPath,
}

impl ReplayReceiver {
    pub fn new(
        id: LaneId,
        subscription: SubscriptionId,
        offered_at: BarrierId,
        path: &RxPath,
    ) -> Self {
        let fetcher = PageFetcher::new(id, subscription, path);
        Self { lane: LaneReceiver::control(id, path), fetcher, offered_at, path: *path }
    }

    /// Whether the lane may carry packets that are wanted.
    fn is_active(&self) -> bool {
        self.fetcher.has_begun() && !self.fetcher.is_done()
    }

    /// Whether a frame waits for room in the queue, or for memory.
    pub fn is_blocked(&self) -> bool {
        self.lane.held && !self.fetcher.is_done()
    }

    pub fn on_data(
        &mut self,
        data: &Data<'_>,
        via: Via,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) {
        cx.lane.telemetry.counters.data_packets_received += 1;
        if self.fetcher.is_done() || !self.lane.accept(data, via, &mut self.path, &mut cx.lane) {
            return;
        }
        // A page is requested only when the page before has been read, so any new packet is of it.
        self.fetcher.on_page_answered();
        let fetcher = &mut self.fetcher;
        self.lane.read_or_store(data, &self.path, cx, |frame, cx| fetcher.read(frame, streams, cx));
        self.read_stored(streams, cx);
    }

    pub fn on_heartbeat(&mut self, heartbeat: &Heartbeat, cx: &mut LaneContext) {
        self.lane.on_heartbeat(heartbeat, &self.path, cx);
    }

    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut DeliveryContext) {
        while !self.fetcher.is_done() {
            self.lane.read_stored(cx, |_, frame, cx| self.fetcher.read(frame, streams, cx));
            if !self.lane.skip_given_up(cx.lane.pool) {
                break;
            }
            self.fetcher.assembler.reset(cx.lane.pool);
        }
        self.fetcher.cancel_if_unwanted(streams, cx);
    }

    pub fn send(&mut self, header: &StatusHeader, window: ReceiveWindow, cx: &mut FeedbackContext) {
        if self.is_active() {
            self.lane.window = window;
            let round_trip = self.path.round_trip;
            self.lane.send_feedback(&StatusHeader { round_trip, ..*header }, cx);
        }
        self.fetcher.send(header, cx);
    }

    pub fn deadline(&self) -> Time {
        let lane = if self.is_active() { self.lane.deadline() } else { Time::NEVER };
        self.fetcher.deadline().min(lane)
    }

    pub fn discard(mut self, pool: &mut Pool) {
        self.fetcher.assembler.reset(pool);
        self.lane.discard(pool);
    }
}
