//! Connects a received lane to its region, if the lane's view lists this node.

use super::RxLane;
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::Streams;
use crate::lane::rx::PathState;
use crate::lane::rx::status::StatusHeader;
use crate::peer_repair::{RegionLane, RegionMember};
use crate::session::subscriber::Context;
use crate::transport::{TxContext, Via};
use crate::wire::AckRequest;

impl RxLane {
    /// Applies the view that has just been read. Cached packets stay until they are stable.
    #[cold]
    pub(super) fn adopt_view(&mut self, cx: &mut Context) {
        match (self.main.view.finish(cx.own.id), &mut self.region) {
            (Some(view), Some(region)) => region.view = view,
            (Some(view), none) => *none = Some(RegionMember::new(view).into()),
            (None, region) => {
                region.take().into_iter().for_each(|region| region.discard(cx.pool));
                self.lane.status_timer.resume();
            }
        }
        self.lane.asks_peers = self.region.is_some();
    }

    pub fn region_lane(&mut self, header: StatusHeader) -> Option<RegionLane<'_>> {
        let member = self.region.as_deref_mut()?;
        let needs_status = self.main.reached > header.barrier
            || self.multicast.is_suspect()
            || self.multicast.multicast_down;
        Some(RegionLane { receiver: &mut self.lane, member, header, needs_status })
    }

    /// A node that tokens do not cover answers an ack request with a status of its own.
    pub fn on_ack_request(
        &mut self,
        request: &AckRequest,
        via: Via,
        path: &PathState,
        header: StatusHeader,
        streams: &Streams,
        cx: &mut Context,
    ) {
        self.listen(via, path, streams, cx);
        let is_covered = match self.region_lane(header) {
            Some(mut lane) => lane.on_ack_request(cx.now, request, cx.pool),
            None => {
                self.lane.on_ack_request(request, false);
                self.lane.status_timer.resume();
                false
            }
        };
        if request.reply && !is_covered {
            self.lane.status_timer.send_now();
        }
    }

    /// NAKs each due gap to the region's peers, or else to the publisher.
    pub fn send_nak(
        &mut self,
        now: Time,
        header: &StatusHeader,
        scratch: (&mut Vec<u8>, &mut Rng),
        tx: &mut TxContext,
    ) {
        // If multicast does not reach this node, it may not reach the peers either.
        let region = self.region.as_deref().filter(|_| !self.lane.is_multicast_failing);
        let (publisher, lane) = (header.publisher, self.lane.id);
        self.lane.send_requests(now, header, scratch, tx, |gap, attempt, tx| {
            region.is_some_and(|region| region.send_peer_naks(publisher, lane, gap, attempt, tx))
        });
    }
}
