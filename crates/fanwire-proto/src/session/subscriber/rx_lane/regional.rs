//! Connects a received lane to its region, if the lane's view lists this node.

use super::RxLane;
use crate::lane::rx::{FeedbackContext, LaneContext, RxPath, StatusHeader};
use crate::peer_repair::{RegionLane, RegionMember};
use crate::session::subscriber::context::SessionContext;
use crate::transport::Via;
use crate::wire::AckRequest;

impl RxLane {
    /// Applies the view that has just been read. Cached packets stay until they are stable.
    #[cold]
    pub(super) fn adopt_view(&mut self, cx: &mut SessionContext) {
        match (self.in_order.view.finish(cx.local.id), &mut self.region) {
            (Some(view), Some(region)) => region.view = view,
            (Some(view), none) => *none = Some(RegionMember::new(view).into()),
            (None, region) => {
                region.take().into_iter().for_each(|region| region.discard(cx.lane().pool));
                self.receiver.status_timer.resume();
            }
        }
        self.receiver.asks_peers = self.region.is_some();
    }

    pub fn region_lane(&mut self, header: StatusHeader) -> Option<RegionLane<'_>> {
        let header = self.own_header(&header);
        let member = self.region.as_deref_mut()?;
        let needs_status = self.in_order.reached > header.barrier
            || self.multicast.is_suspect()
            || self.multicast.is_down();
        Some(RegionLane { receiver: &mut self.receiver, member, header, needs_status })
    }

    /// A node that tokens do not cover answers an ack request with a status of its own.
    pub fn on_ack_request(
        &mut self,
        request: &AckRequest,
        via: Via,
        path: &RxPath,
        header: StatusHeader,
        cx: &mut LaneContext,
    ) {
        self.check_multicast(via, path, header.publisher, cx);
        let is_covered = match self.region_lane(header) {
            Some(mut lane) => lane.on_ack_request(cx.now, request, cx.pool),
            None => {
                self.receiver.on_ack_request(request, false);
                self.receiver.status_timer.resume();
                false
            }
        };
        if request.reply && !is_covered {
            self.receiver.status_timer.send_now();
        }
    }

    /// NAKs each due gap to the region's peers, or else to the publisher.
    pub(super) fn send_nak(&mut self, header: &StatusHeader, cx: &mut FeedbackContext) {
        // If multicast does not reach this node, it may not reach the peers either.
        let region = self.region.as_deref().filter(|_| !self.receiver.is_multicast_failing);
        let (publisher, lane) = (header.publisher, self.receiver.id);
        self.receiver.send_nak(header, cx, |gap, attempt, tx| {
            region.is_some_and(|region| region.send_peer_naks(publisher, lane, gap, attempt, tx))
        });
    }
}
