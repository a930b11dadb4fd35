//! A region leader's part in the ring across regions: it adds its answer to an aggregate that
//! comes by, and passes that on.

use std::time::Duration;

use super::region_member::Gathering;
use crate::base::ids::{LaneId, NodeId};
use crate::base::time::Time;
use crate::session::subscriber::peer_routing::{Sources, find};
use crate::transport::{Route, TxContext};
use crate::wire::{Aggregate, List, ListWriter, Packet, Regional, Stop, Tally};

/// An aggregate waits for this region's answer for this long, and twice the usual answer.
const LEAST_WAIT: Duration = Duration::from_millis(1);

const MAX_WAITING: usize = 64;

#[derive(Debug)]
struct Waiting {
    publisher: NodeId,
    lane: LaneId,
    until: Time,
    /// Those after this one.
    stops: Vec<Stop>,
    tallies: Vec<Tally>,
}

#[derive(Debug, Default)]
pub(crate) struct Gathers {
    waiting: Vec<Waiting>,
    spare: Vec<(Vec<Stop>, Vec<Tally>)>,
}

impl Gathers {
    pub fn add(&mut self, now: Time, aggregate: &Aggregate<'_>, sources: &mut Sources) {
        let (publisher, mut stops) = (aggregate.publisher, aggregate.stops.iter());
        let Some(Stop { lane, .. }) = stops.next() else { return };
        let region = find(sources, publisher, lane).and_then(|(lane, _)| lane.region.as_ref());
        let Some(region) = region.filter(|_| self.waiting.len() < MAX_WAITING) else { return };
        let lap = if let Gathering::Keep(lap) = region.gathering { lap } else { Duration::ZERO };
        let (mut later, mut tallies) = self.spare.pop().unwrap_or_default();
        later.extend(stops);
        tallies.extend(aggregate.tallies.iter());
        let until = now + LEAST_WAIT + lap.saturating_mul(2);
        self.waiting.push(Waiting { publisher, lane, until, stops: later, tallies });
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
            let Waiting { publisher, lane, until, stops, tallies } = waiting;
            let Some((followed, reply)) = find(sources, *publisher, *lane) else { return true };
            let Some(region) = &mut followed.region else { return true };
            match region.gathering {
                Gathering::Kept(tally) => tallies.push(tally),
                _ if now < *until => return false,
                _ => {}
            }
            // An answer that comes later goes straight to the publisher. So does an aggregate that
            // no call announced, as nobody vouches for its stops.
            if matches!(std::mem::take(&mut region.gathering), Gathering::Send) {
                stops.clear();
            }
            let route = stops.first().map_or(reply.route, |next| Route::Unicast(next.address));
            let mut list = ListWriter::new(first, room.saturating_sub(stops.len() * Stop::ROOM));
            tallies.iter().all(|tally| list.push(tally));
            let stops = List::of(stops.iter().copied().take(room / Stop::ROOM), second);
            let aggregate = Aggregate { publisher: *publisher, stops, tallies: list.finish() };
            tx.send_checking_mtu(route, &Packet::Regional(Regional::Aggregate(aggregate)));
            true
        };
        for Waiting { mut stops, mut tallies, .. } in self.waiting.extract_if(.., is_done) {
            stops.clear();
            tallies.clear();
            self.spare.push((stops, tallies));
        }
        self.waiting.iter().map(|waiting| waiting.until).min().unwrap_or(Time::NEVER)
    }
}
