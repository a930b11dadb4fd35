//! This node's part in the region of one lane: what it caches, whom it asks, and whether tokens
//! may speak for it (wire format, "Regions").

use std::ops::Range;
use std::time::Duration;

use super::{Cache, RegionView};
use crate::base::ids::{LaneId, NodeId};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::lane::rx::LaneReceiver;
use crate::lane::rx::gaps::NakAttempt;
use crate::session::subscriber::Context;
use crate::transport::{Route, TxContext};
use crate::wire::{AckRequest, AggregateAck, Data, Packet, PeerNak, Regional, STRIPE};

/// The publisher is asked once the peers have had this many tries, and this long. Time counts too,
/// as a peer that waits for its scheduler still has the packet.
const PEER_TRIES: u32 = 3;
const PEER_PATIENCE: Duration = Duration::from_millis(20);

/// After this many tries the peers are unlikely to help, and are asked less often.
const FUTILE_TRIES: u32 = 16;

/// A pull visits at most this many members, however large the partition.
pub(crate) const MAX_VISITS: u16 = 9;

/// A member that has got nowhere for this long reports for itself, so that its figures do not
/// stand for others too.
const STUCK: Duration = Duration::from_millis(20);

/// No packet arrives this long after a token that speaks of it.
const RUMOUR: Duration = Duration::from_millis(20);

/// A publisher, and one of its lanes.
pub(crate) type PublisherLane = (NodeId, LaneId);

/// What only a status can tell the publisher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub skips: u64,
    pub dropped_as_slow: bool,
    pub overrun: bool,
}

/// What a leader does with its region's answer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum AnswerMode {
    #[default]
    Send,
    /// Keep it for the aggregate that will come by, which waits for this long.
    Keep(Duration),
    Kept(AggregateAck),
}

#[derive(Debug)]
pub(crate) struct RegionMember {
    pub view: RegionView,
    cache: Cache,
    /// The lane's packets are larger than this node may send, so its peers probably may not either.
    is_oversized: bool,
    stable: u64,
    pub last_arrival: Time,
    /// The publisher has asked, and has not had this node's answer as leader since.
    pub is_asked: bool,
    pub answer_mode: AnswerMode,
    /// What a token had seen beyond this node's horizon, that horizon, and when.
    rumour: Option<(u64, u64, Time)>,
    marks: Marks,
    /// It reports for itself until this much is stable, which shows that the marks have arrived.
    aside_until: u64,
    /// Where the lane stood, and since when it has been held there.
    standstill: ((u64, u64), Time),
}

impl RegionMember {
    pub fn new(view: RegionView) -> Self {
        Self {
            view,
            cache: Cache::default(),
            is_oversized: false,
            stable: 0,
            last_arrival: Time::ZERO,
            is_asked: false,
            answer_mode: AnswerMode::Send,
            rumour: None,
            marks: Marks::default(),
            aside_until: 0,
            standstill: ((0, 0), Time::NEVER),
        }
    }

    #[inline]
    pub fn on_data(&mut self, data: &Data<'_>, size: usize, cx: &mut Context) {
        let members = &self.view.members;
        (self.is_oversized, self.last_arrival) = (size > cx.own.datagram, cx.now);
        if !self.is_oversized
            && data.number >= self.stable
            && members.layout.keeps(members.rank, data.number)
        {
            let kept = self.cache.keep(data.number, data.frames.0, size, cx.pool);
            cx.telemetry.counters.packets_cached += u64::from(kept);
        }
    }

    pub fn cached(&self, number: u64) -> Option<&[u8]> {
        self.cache.get(number)
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache.bytes()
    }

    pub fn stable(&self) -> u64 {
        self.stable
    }

    pub fn on_stable(&mut self, stable: u64, pool: &mut Pool) {
        self.stable = self.stable.max(stable);
        self.cache.free_below(self.stable, pool);
    }

    pub fn on_ack_request(&mut self, request: &AckRequest, pool: &mut Pool) {
        self.on_stable(request.stable, pool);
        if request.reply {
            self.is_asked = true;
            self.answer_mode = if request.aggregated {
                AnswerMode::Keep(request.round_time)
            } else {
                AnswerMode::Send
            };
        }
    }

    /// Returns how far the lane is known to go. A token may overtake the packets that it speaks
    /// of, so it is believed only by a later one, and if nothing has come in between.
    pub fn hear(&mut self, now: Time, seen: u64, high_water_mark: u64) -> u64 {
        self.rumour.take_if(|(_, then, _)| *then != high_water_mark);
        self.rumour =
            self.rumour.or((seen > high_water_mark).then_some((seen, high_water_mark, now)));
        self.rumour.filter(|(_, _, since)| now - *since >= RUMOUR).map_or(0, |(seen, ..)| seen)
    }

    /// Whether this node has something to say that a tally cannot.
    pub fn stands_aside(&mut self, now: Time, lane: &LaneReceiver, marks: Marks) -> bool {
        if std::mem::replace(&mut self.marks, marks) != marks {
            self.aside_until = lane.received() + 1;
        }
        let position = (lane.received(), lane.next());
        let is_waiting = lane.held || lane.received() < lane.high_water_mark();
        if !is_waiting || position != self.standstill.0 {
            self.standstill = (position, Time::NEVER);
        }
        if is_waiting {
            self.standstill.1 = self.standstill.1.min(now);
        }
        self.stable < self.aside_until || now - self.standstill.1 >= STUCK
    }

    /// Asks the members that cache a gap. Returns false if it is the publisher's turn to be asked.
    pub fn nak(
        &self,
        lane: PublisherLane,
        gap: Range<u64>,
        attempt: NakAttempt,
        tx: &mut TxContext,
    ) -> bool {
        let NakAttempt { tries, age } = attempt;
        let (members, is_late) = (&self.view.members, tries >= PEER_TRIES && age >= PEER_PATIENCE);
        let is_alone = |stripe| members.layout.keepers(stripe) == (members.rank..members.rank + 1);
        let is_peers_turn = tries.is_multiple_of(if tries < FUTILE_TRIES { 2 } else { 8 });
        if self.is_oversized || (is_late && !is_peers_turn) || stripes(&gap).any(is_alone) {
            return false;
        }
        for stripe in stripes(&gap) {
            let keepers = members.layout.keepers(stripe);
            let (count, is_keeper) = (keepers.len() as u16, keepers.contains(&members.rank));
            let (others, shift) = (count - u16::from(is_keeper), tries as u16);
            // A keeper begins with its ring neighbour. The others spread over the keepers.
            let rank = match is_keeper {
                true => members.rank - keepers.start + 1 + shift % others,
                false => members.rank.wrapping_add(shift),
            };
            let hops = (others.min(MAX_VISITS) - 1) as u8;
            let nak = PeerNak { tries: tries as u8, hops, ..self.want(lane, stripe, &gap) };
            if let Some(address) = members.address(keepers.start + rank % count) {
                tx.send(Route::Unicast(address), &Packet::Regional(Regional::PeerNak(nak)));
                tx.telemetry.counters.naks_sent += 1;
            }
        }
        true
    }

    /// A pull for the part of a gap that lies in one turn, which goes no further than one member.
    pub fn want(&self, (publisher, lane): PublisherLane, stripe: u64, gap: &Range<u64>) -> PeerNak {
        let asker = self.view.members.own_id();
        PeerNak {
            publisher,
            lane,
            asker,
            stripe,
            wanted: u16::MAX,
            tries: 0,
            hops: 0,
            exhausted: false,
        }
        .only(|number| gap.contains(&number))
    }

    pub fn discard(mut self, pool: &mut Pool) {
        self.cache.free_below(u64::MAX, pool);
    }
}

fn stripes(gap: &Range<u64>) -> Range<u64> {
    gap.start / STRIPE..gap.end.div_ceil(STRIPE)
}
