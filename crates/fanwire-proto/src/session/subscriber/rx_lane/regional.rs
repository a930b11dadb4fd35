//! What a followed lane does as part of a region.

use std::time::Duration;

use super::RxLane;
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::Streams;
use crate::lane::rx::PathState;
use crate::lane::rx::status::StatusHeader;
use crate::peer_repair::region_member::{Marks, RegionMember};
use crate::session::subscriber::Context;
use crate::transport::{TxContext, Via};
use crate::wire::{AckRequest, AggregateAck, PeerNak, STRIPE, ViewId};

/// A call that waits for credit, and comes this long after the last packet, stood in no queue.
const DRY: Duration = Duration::from_micros(250);

impl RxLane {
    /// Takes up the view that has just been read. What is cached stays until it is stable.
    #[cold]
    pub(crate) fn adopt_view(&mut self, cx: &mut Context) {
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

    pub fn on_ack_request(
        &mut self,
        request: &AckRequest,
        via: Via,
        (path, reply): (&PathState, &StatusHeader),
        streams: &Streams,
        cx: &mut Context,
    ) {
        let ran_dry =
            request.waiting && self.region.as_ref().is_some_and(|r| cx.now - r.last_arrival >= DRY);
        self.listen(via, path, streams, cx);
        self.lane.on_ack_request(request, ran_dry);
        self.region.iter_mut().for_each(|region| region.on_ack_request(request, cx.pool));
        let view = self.region.as_ref().map(|region| &region.view);
        let rank = view.filter(|view| view.number == request.view).map(|view| view.members.rank);
        if rank.is_none() || self.stands_aside(cx.now, reply) {
            self.lane.status_timer.resume();
        } else if rank.is_some_and(|rank| !request.absent.contains(rank)) {
            return self.lane.status_timer.suspend();
        }
        if request.reply {
            self.lane.status_timer.send_now();
        }
    }

    fn stands_aside(&mut self, now: Time, reply: &StatusHeader) -> bool {
        let marks = Marks {
            skips: reply.skips,
            dropped_as_slow: reply.dropped_as_slow,
            overrun: self.lane.is_overrun(),
        };
        let is_exceptional = self.main.reached > reply.barrier
            || self.multicast.is_suspect()
            || self.multicast.multicast_down;
        let region = self.region.as_mut();
        region.is_none_or(|region| region.stands_aside(now, &self.lane, marks)) || is_exceptional
    }

    pub fn contribute(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        ack: &mut AggregateAck,
        pool: &mut Pool,
        rng: &mut Rng,
    ) {
        let Some(region) = &mut self.region else { return };
        region.on_stable(ack.stable, pool);
        let known = region.hear(now, ack.seen, self.lane.high_water_mark());
        self.lane.detect_gap(now, known, reply.round_trip, rng);
        (ack.stable, ack.seen) = (region.stable(), ack.seen.max(self.lane.high_water_mark()));
        let (rank, binding) = (region.view.members.rank, region.view.binding);
        if self.stands_aside(now, reply) {
            self.lane.status_timer.resume();
            ack.absent.insert(rank..rank + 1);
        } else {
            let progress = self.lane.report_via_token();
            ack.count(rank, progress.received, binding.then_some(progress.credit));
        }
    }

    pub fn send_nak(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        with: (&mut Vec<u8>, &mut Rng),
        tx: &mut TxContext,
    ) {
        // What multicast does not bring here, it may not bring to the peers either.
        let region = self
            .region
            .as_deref()
            .filter(|_| !self.lane.is_multicast_failing)
            .map(|region| (region, (reply.publisher, self.lane.id)));
        self.lane.send_requests(now, reply, with, tx, |gap, attempt, tx| {
            region.is_some_and(|(region, lane)| region.nak(lane, gap, attempt, tx))
        });
    }

    /// The oldest gap, if asking for it has failed.
    pub fn long_missing(&self, name: ViewId) -> Option<PeerNak> {
        let gap = self.lane.oldest_retried_gap()?;
        Some(self.region.as_ref()?.want((name.publisher, name.lane), gap.start / STRIPE, &gap))
    }

    /// A packet that is cached, or that waits to be read.
    pub fn held_for_peers(&self, number: u64) -> Option<&[u8]> {
        let waiting = || (number >= self.lane.next()).then(|| self.lane.stored(number))?;
        self.region.as_ref()?.cached(number).or_else(waiting)
    }
}
