//! What this node keeps as a member of one lane's region (wire format, "Regions").

use std::ops::Range;
use std::time::Duration;

use super::cache::PacketCache;
use super::view::RegionView;
use crate::base::ids::{LaneId, NodeId};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::lane::rx::{LaneReceiver, NakAttempt, StatusHeader};
use crate::transport::{Route, TxContext};
use crate::wire::{AggregateAck, Data, Packet, PeerNak, Regional, STRIPE};

/// A gap is NAKed to the publisher once the peers have had this many tries, and this much time.
/// Time counts too, as a peer that is waiting for its scheduler still has the packet.
const PEER_TRIES: u32 = 3;
const PEER_TIMEOUT: Duration = Duration::from_millis(20);

/// After this many tries the peers are unlikely to help, and get one try in eight.
const FUTILE_TRIES: u32 = 16;

/// A peer NAK visits at most this many members, however large the partition.
pub(super) const MAX_VISITS: u16 = 9;

/// A member that has made no progress for this long sends its own status, so that the aggregate
/// ack does not make the other members look stalled too.
const STALL_THRESHOLD: Duration = Duration::from_millis(20);

/// Tokens renew credit once a round, so a window with fewer packets than this for each hop of the
/// round leaves the path nearly idle. A jumbo packet counts as several of `STANDARD_PACKET` bytes.
const MIN_PACKETS_PER_HOP: u64 = 2;
const STANDARD_PACKET: usize = 1500;

/// In a larger region, statuses from every member could overflow the publisher's link and socket.
const MAX_MEMBERS_FOR_STATUSES: u16 = 100;

/// The longest time by which a token is assumed to overtake the packets that it announces.
const MAX_TOKEN_LEAD: Duration = Duration::from_millis(20);

/// What the region's leader does with the ack that the top ring produces.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum AnswerMode {
    /// Send the ack to the publisher.
    #[default]
    Direct,
    /// Hold the ack for an aggregate that is to come by. A round usually takes this long.
    Hold(Duration),
    Held(AggregateAck),
}

/// The reports of loss that a status can carry and an aggregate ack cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct LossReport {
    skips: u64,
    dropped_as_slow: bool,
    overrun: bool,
}

/// A token's claim that the lane goes further than this node has seen.
#[derive(Clone, Copy, Debug)]
struct TailClaim {
    seen: u64,
    /// This node's own mark when the token came.
    high_water_mark: u64,
    since: Time,
}

#[derive(Debug)]
pub(crate) struct RegionMember {
    pub view: RegionView,
    cache: PacketCache,
    /// The lane's packets are larger than this node may send, and so probably than its peers may.
    is_oversized: bool,
    /// The bytes of frames in the latest packet. A narrow path keeps this below the lane's size.
    last_packet_len: usize,
    /// Every member has every packet below this number.
    stable: u64,
    pub(super) last_arrival: Time,
    /// The publisher has requested an ack, and this node has not answered as leader since.
    pub(super) owes_answer: bool,
    pub(super) answer_mode: AnswerMode,
    /// The publisher waits for credit, and this node's window is too small for tokens to renew.
    pub(super) is_window_limited: bool,
    tail_claim: Option<TailClaim>,
    loss_report: LossReport,
    /// This node sends its own status until `stable` reaches this number, which shows that the
    /// publisher has had the latest `loss_report`.
    own_status_until: u64,
    /// The lane's first missing packet and next unread packet, when last looked at.
    position: (u64, u64),
    /// Since when the lane has waited at `position` for a repair or for its reader.
    stalled_since: Time,
}

impl RegionMember {
    pub fn new(view: RegionView) -> Self {
        Self {
            view,
            cache: PacketCache::default(),
            is_oversized: false,
            last_packet_len: 0,
            stable: 0,
            last_arrival: Time::ZERO,
            owes_answer: false,
            answer_mode: AnswerMode::Direct,
            is_window_limited: false,
            tail_claim: None,
            loss_report: LossReport::default(),
            own_status_until: 0,
            position: (0, 0),
            stalled_since: Time::NEVER,
        }
    }

    /// Caches the packet if its stripe falls to this node's partition, and returns whether it did.
    /// `lane_datagram` and `own_datagram` are the largest packets of the lane and of this node.
    #[inline]
    pub fn on_data(
        &mut self,
        now: Time,
        data: &Data<'_>,
        lane_datagram: usize,
        own_datagram: usize,
        pool: &mut Pool,
    ) -> bool {
        self.is_oversized = lane_datagram > own_datagram;
        self.last_packet_len = data.frames.0.len();
        self.last_arrival = now;
        let members = &self.view.members;
        !self.is_oversized
            && data.number >= self.stable
            && members.layout.caches(members.own_rank, data.number)
            && self.cache.insert(data.number, data.frames.0, lane_datagram, pool)
    }

    pub(super) fn cached(&self, number: u64) -> Option<&[u8]> {
        self.cache.get(number)
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache.bytes()
    }

    pub(super) fn stable(&self) -> u64 {
        self.stable
    }

    pub(super) fn on_stable(&mut self, stable: u64, pool: &mut Pool) {
        self.stable = self.stable.max(stable);
        self.cache.free_below(self.stable, pool);
    }

    /// Takes a token's claim that all packets below `seen` exist. Returns the number below which
    /// packets that have not arrived count as lost. A token may overtake the packets, so the claim
    /// holds only when a later token finds that the high-water mark has not moved.
    pub(super) fn confirmed_tail(&mut self, now: Time, seen: u64, high_water_mark: u64) -> u64 {
        self.tail_claim.take_if(|claim| claim.high_water_mark != high_water_mark);
        if seen > high_water_mark {
            self.tail_claim.get_or_insert(TailClaim { seen, high_water_mark, since: now });
        }
        let confirmed = self.tail_claim.filter(|claim| now - claim.since >= MAX_TOKEN_LEAD);
        confirmed.map_or(0, |claim| claim.seen)
    }

    /// Whether a receive window of this many packets would hold the region far below what its
    /// path carries, unless this node renews its credit by status, once a round trip.
    pub(super) fn is_too_small_for_tokens(&self, window: u64) -> bool {
        let layout = &self.view.members.layout;
        let standard_packets =
            window * self.last_packet_len.div_ceil(STANDARD_PACKET).max(1) as u64;
        self.view.binding
            && layout.member_count() <= MAX_MEMBERS_FOR_STATUSES
            && standard_packets < MIN_PACKETS_PER_HOP * u64::from(layout.hops_to_top())
    }

    /// Whether the lane has a loss or a stall to report, which an aggregate ack cannot express.
    pub(super) fn has_trouble_to_report(
        &mut self,
        now: Time,
        lane: &LaneReceiver,
        header: &StatusHeader,
    ) -> bool {
        let StatusHeader { skips, dropped_as_slow, .. } = *header;
        let report = LossReport { skips, dropped_as_slow, overrun: lane.is_overrun() };
        if std::mem::replace(&mut self.loss_report, report) != report {
            self.own_status_until = lane.gaps().received() + 1;
        }
        let position = (lane.gaps().received(), lane.next());
        let has_moved = std::mem::replace(&mut self.position, position) != position;
        let is_waiting = lane.held || lane.gaps().received() < lane.gaps().high_water_mark();
        self.stalled_since = match (is_waiting, has_moved) {
            (false, _) => Time::NEVER,
            (true, true) => now,
            (true, false) => self.stalled_since.min(now),
        };
        self.stable < self.own_status_until || now - self.stalled_since >= STALL_THRESHOLD
    }

    /// NAKs a gap to the partitions that cache it. Returns false, and sends nothing, if this
    /// attempt should go to the publisher.
    pub fn send_peer_naks(
        &self,
        publisher: NodeId,
        lane: LaneId,
        gap: Range<u64>,
        NakAttempt { tries, age }: NakAttempt,
        tx: &mut TxContext,
    ) -> bool {
        let members = &self.view.members;
        let own_rank = members.own_rank;
        let stripes = gap.start / STRIPE..gap.end.div_ceil(STRIPE);
        let caches_alone =
            |stripe| members.layout.partition_for(stripe) == (own_rank..own_rank + 1);
        let is_publishers_turn = tries >= PEER_TRIES
            && age >= PEER_TIMEOUT
            && !tries.is_multiple_of(if tries < FUTILE_TRIES { 2 } else { 8 });
        if self.is_oversized || is_publishers_turn || stripes.clone().any(caches_alone) {
            return false;
        }
        for stripe in stripes {
            let partition = members.layout.partition_for(stripe);
            let (size, is_inside) = (partition.len() as u16, partition.contains(&own_rank));
            let others = size - u16::from(is_inside);
            // A member of the partition begins with its ring neighbour, and outsiders spread over
            // the partition. Each retry begins one member further on.
            let offset = match is_inside {
                true => own_rank - partition.start + 1 + tries as u16 % others,
                false => own_rank.wrapping_add(tries as u16),
            };
            let ttl = (others.min(MAX_VISITS) - 1) as u8;
            let nak =
                PeerNak { tries: tries as u8, ttl, ..self.nak(publisher, lane, stripe, &gap) };
            if let Some(address) = members.address(partition.start + offset % size) {
                tx.send(Route::Unicast(address), &Packet::Regional(Regional::PeerNak(nak)));
                tx.telemetry.counters.naks_sent += 1;
            }
        }
        true
    }

    /// A NAK for the part of a gap that lies in one stripe, which is not to be forwarded.
    pub(super) fn nak(
        &self,
        publisher: NodeId,
        lane: LaneId,
        stripe: u64,
        gap: &Range<u64>,
    ) -> PeerNak {
        let whole_stripe = PeerNak {
            publisher,
            lane,
            requester: self.view.members.own_id(),
            stripe,
            wanted: u16::MAX,
            tries: 0,
            ttl: 0,
            exhausted: false,
        };
        whole_stripe.filter(|number| gap.contains(&number))
    }

    pub fn discard(mut self, pool: &mut Pool) {
        self.cache.free_below(u64::MAX, pool);
    }
}
