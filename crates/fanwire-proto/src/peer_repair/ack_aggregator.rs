//! A region leader's part in the ring across regions: it adds its answer to an aggregate that
//! comes by, and passes that on.

use std::time::Duration;

use super::region_member::AnswerMode;
use crate::base::ids::{LaneId, NodeId};
use crate::base::time::Time;
use crate::session::subscriber::peer_routing::{Sources, find};
use crate::transport::{Route, TxContext};
use crate::wire::{Aggregate, AggregateAck, AggregationHop, List, ListWriter, Packet, Regional};

/// An aggregate waits for this region's answer for this long, and twice the usual answer.
const LEAST_WAIT: Duration = Duration::from_millis(1);

const MAX_WAITING: usize = 64;

#[derive(Debug)]
struct Waiting {
    publisher: NodeId,
    lane: LaneId,
    until: Time,
    /// Those after this one.
    hops: Vec<AggregationHop>,
    acks: Vec<AggregateAck>,
}

#[derive(Debug, Default)]
pub(crate) struct AckAggregator {
    waiting: Vec<Waiting>,
    spare: Vec<(Vec<AggregationHop>, Vec<AggregateAck>)>,
}

impl AckAggregator {
    pub fn add(&mut self, now: Time, aggregate: &Aggregate<'_>, sources: &mut Sources) {
        let (publisher, mut hops) = (aggregate.publisher, aggregate.hops.iter());
        let Some(AggregationHop { lane, .. }) = hops.next() else { return };
        let region = find(sources, publisher, lane).and_then(|(lane, _)| lane.region.as_ref());
        let Some(region) = region.filter(|_| self.waiting.len() < MAX_WAITING) else { return };
        let round =
            if let AnswerMode::Keep(round) = region.answer_mode { round } else { Duration::ZERO };
        let (mut later, mut acks) = self.spare.pop().unwrap_or_default();
        later.extend(hops);
        acks.extend(aggregate.acks.iter());
        let until = now + LEAST_WAIT + round.saturating_mul(2);
        self.waiting.push(Waiting { publisher, lane, until, hops: later, acks });
    }

    /// Passes on those that have their answer or have waited long enough. Returns when the next has.
    pub fn send(
        &mut self,
        now: Time,
        sources: &mut Sources,
        ([first, second], room): (&mut [Vec<u8>; 2], usize),
        tx: &mut TxContext<'_>,
    ) -> Time {
        let is_done = |waiting: &mut Waiting| {
            let Waiting { publisher, lane, until, hops, acks } = waiting;
            let Some((rx_lane, reply)) = find(sources, *publisher, *lane) else { return true };
            let Some(region) = &mut rx_lane.region else { return true };
            match region.answer_mode {
                AnswerMode::Kept(ack) => acks.push(ack),
                _ if now < *until => return false,
                _ => {}
            }
            // An answer that comes later goes straight to the publisher. So does an aggregate that
            // no call announced, as nobody vouches for its stops.
            if matches!(std::mem::take(&mut region.answer_mode), AnswerMode::Send) {
                hops.clear();
            }
            let route = hops.first().map_or(reply.route, |next| Route::Unicast(next.address));
            let mut list =
                ListWriter::new(first, room.saturating_sub(hops.len() * AggregationHop::ROOM));
            acks.iter().all(|ack| list.push(ack));
            let hops = List::of(hops.iter().copied().take(room / AggregationHop::ROOM), second);
            let aggregate = Aggregate { publisher: *publisher, hops, acks: list.finish() };
            tx.send_checking_mtu(route, &Packet::Regional(Regional::Aggregate(aggregate)));
            true
        };
        for Waiting { mut hops, mut acks, .. } in self.waiting.extract_if(.., is_done) {
            hops.clear();
            acks.clear();
            self.spare.push((hops, acks));
        }
        self.waiting.iter().map(|waiting| waiting.until).min().unwrap_or(Time::NEVER)
    }
}
