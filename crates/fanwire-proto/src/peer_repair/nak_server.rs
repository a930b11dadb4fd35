//! Answers other members' NAKs from this node's cache (wire format, "Repair among peers").
//!
//! A NAK for packets that this node lacks too is forwarded round the partition that caches them.
//! If no member has them, one member *escalates* the NAK to the publisher for the whole region.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use super::member::MAX_VISITS;
use super::region_lane::{RegionLane, RegionLanes};
use super::token_rings::TokenRings;
use super::view::RegionMembers;
use crate::base::config::Config;
use crate::base::ids::{LaneId, NodeId};
use crate::base::keys::Keys;
use crate::base::limits::BASE_PACKET;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::transport::{Route, TxContext};
use crate::wire::{DATA_HEADER, Data, Frames, Header, List, Nak, Packet, PeerNak, Regional};

/// Beyond this many queued or escalated NAKs, further ones are dropped. Their requesters then try
/// other members.
const MAX_QUEUED: usize = 256;

/// The most NAKs that one duty cycle serves, so that tokens do not wait behind repairs.
const NAKS_PER_CYCLE: usize = 8;

#[derive(Clone, Copy, Debug)]
struct QueuedNak {
    /// The member that sent the NAK here: its requester, or a member that forwarded it.
    sender: NodeId,
    nak: PeerNak,
    /// The NAK came with a token, and is neither forwarded nor escalated.
    is_piggybacked: bool,
}

/// Packets that this node has NAKed to the publisher, and does not NAK again before `until`.
#[derive(Clone, Copy, Debug)]
struct Escalation {
    stripe: (NodeId, LaneId, u64),
    wanted: u16,
    until: Time,
}

#[derive(Debug)]
pub(super) struct PeerNakServer {
    queue: VecDeque<QueuedNak>,
    escalations: VecDeque<Escalation>,
    /// Enforces `repair-limit`.
    limiter: Limiter,
    /// The most bytes of frames that this node can send in one packet.
    max_payload: usize,
    /// The bytes that encryption adds to each packet.
    overhead: usize,
    /// Scratch space for encoding the ranges of a NAK to the publisher.
    range_buffer: Vec<u8>,
}

impl PeerNakServer {
    pub fn new(config: &Config) -> Self {
        Self {
            queue: VecDeque::new(),
            escalations: VecDeque::new(),
            limiter: Limiter::new(Some(config.repair_limit)),
            max_payload: config.datagram - DATA_HEADER,
            overhead: config.keys.as_ref().map_or(0, |_| Keys::DATA_OVERHEAD),
            range_buffer: Vec::new(),
        }
    }

    pub fn on_nak(&mut self, sender: NodeId, nak: PeerNak) {
        self.enqueue(QueuedNak { sender, nak, is_piggybacked: false });
    }

    pub fn on_piggybacked_nak(&mut self, sender: NodeId, nak: PeerNak) {
        self.enqueue(QueuedNak { sender, nak, is_piggybacked: true });
    }

    /// A NAK that is repeated while it waits for the rate limit is served only once.
    fn enqueue(&mut self, mut new: QueuedNak) {
        let key =
            |nak: &PeerNak| (nak.publisher, nak.lane, nak.requester, nak.stripe, nak.exhausted);
        let same = self.queue.iter().filter(|queued| key(&queued.nak) == key(&new.nak));
        new.nak.wanted &= !same.fold(0, |wanted, queued| wanted | queued.nak.wanted);
        if new.nak.wanted != 0 && self.queue.len() < MAX_QUEUED {
            self.queue.push_back(new);
        }
    }

    /// Serves a few of the queued NAKs. Returns when to serve again.
    pub fn serve(
        &mut self,
        now: Time,
        lanes: &mut impl RegionLanes,
        rings: &BTreeMap<u64, TokenRings>,
        tx: &mut TxContext<'_>,
    ) -> Time {
        for _ in 0..NAKS_PER_CYCLE {
            let Some(queued) = self.queue.pop_front() else { break };
            let mut nak = queued.nak;
            let Some(lane) = lanes.find(nak.publisher, nak.lane) else { continue };
            let members = &*lane.member.view.members;
            // Repairs go only to an address that the publisher has vouched for in a view.
            let rank = members.rank_of(queued.sender).and(members.rank_of(nak.requester));
            let Some(requester) = rank.and_then(|rank| members.address(rank)) else { continue };
            let is_own = nak.requester == members.own_id();
            if !is_own && !self.repair(now, &lane, &mut nak, requester, tx) {
                self.queue.push_front(QueuedNak { nak, ..queued });
                self.limiter.want();
                return self.limiter.take_deadline(now);
            }
            if nak.wanted == 0 || queued.is_piggybacked {
                continue;
            }
            let rings = rings.get(&members.digest);
            let is_suspect = |rank| rings.is_some_and(|rings| rings.is_suspect(rank));
            match next_hop(&mut nak, members, is_suspect) {
                rank if rank == members.own_rank => self.escalate(now, &lane, nak, tx),
                rank => send_to_member(members, rank, nak, tx),
            }
        }
        if self.queue.is_empty() { Time::NEVER } else { now }
    }

    /// Sends the wanted packets that this node has, and clears them from the NAK. Returns false if
    /// the rate limit held any back.
    fn repair(
        &mut self,
        now: Time,
        lane: &RegionLane,
        nak: &mut PeerNak,
        requester: SocketAddr,
        tx: &mut TxContext<'_>,
    ) -> bool {
        let header = Header { source: nak.publisher, ..tx.header };
        let (mut within_limit, is_retry) = (true, nak.tries > 1);
        *nak = nak.filter(|number| {
            let frames = lane.packet(number).filter(|frames| frames.len() <= self.max_payload);
            let Some(frames) = frames else { return true };
            within_limit &= self.limiter.available_bytes(now) > 0;
            if !within_limit {
                return true;
            }
            tx.scratch.clear();
            let data = Data { lane: nak.lane, number, frames: Frames(frames) };
            Packet::Data(data).encode(header, tx.scratch);
            let sent = tx.io.send(Route::Unicast(requester), &[tx.scratch]) as u64;
            self.limiter.spend(now, (tx.scratch.len() + self.overhead) as u64);
            tx.telemetry.counters.peer_repair_packets_sent += sent;
            // The earlier repairs may have been too large for the path.
            if is_retry && tx.scratch.len() > BASE_PACKET {
                tx.telemetry.mtu_checks.routine(requester);
            }
            false
        });
        within_limit
    }

    /// NAKs to the publisher the packets that no member of the partition had. The publisher heeds
    /// only a member that lacks a packet itself, so the NAK for packets that this node received
    /// but did not keep goes back to the requester.
    fn escalate(&mut self, now: Time, lane: &RegionLane, nak: PeerNak, tx: &mut TxContext<'_>) {
        let (members, header) = (&*lane.member.view.members, &lane.header);
        let lacked = nak.filter(|number| lane.receiver.gaps().lacks(number)).wanted;
        if lacked != nak.wanted
            && let Some(requester) = members.rank_of(nak.requester)
            && requester != members.own_rank
        {
            send_to_member(members, requester, PeerNak { wanted: nak.wanted & !lacked, ..nak }, tx);
        }

        self.escalations.retain(|earlier| earlier.until > now);
        let stripe = (nak.publisher, nak.lane, nak.stripe);
        let earlier = self.escalations.iter().filter(|earlier| earlier.stripe == stripe);
        let wanted = earlier.fold(lacked, |wanted, earlier| wanted & !earlier.wanted);
        if wanted == 0 || lane.receiver.is_paused(now) || self.escalations.len() == MAX_QUEUED {
            return;
        }
        let until = now + header.round_trip.retry_after(1);
        self.escalations.push_back(Escalation { stripe, wanted, until });
        let ranges = PeerNak { wanted, ..nak }.numbers().map(|number| number..number + 1);
        let ranges = List::of(ranges, &mut self.range_buffer);
        let for_region = members.layout.partition_for(nak.stripe).contains(&members.own_rank);
        tx.send(header.route, &Packet::Nak(Nak { for_region, ..header.nak(nak.lane, ranges) }));
        tx.telemetry.counters.naks_sent += 1;
    }
}

/// The rank that a NAK goes to next: round the partition, and then to the member that escalates it.
/// Each retry picks another member to escalate, as the first may be gone.
fn next_hop(nak: &mut PeerNak, members: &RegionMembers, is_suspect: impl Fn(u16) -> bool) -> u16 {
    let (partition, own_rank) = (members.layout.partition_for(nak.stripe), members.own_rank);
    if nak.exhausted || !partition.contains(&own_rank) {
        nak.exhausted = true;
        return own_rank;
    }
    let others = (own_rank + 1..partition.end).chain(partition.start..own_rank);
    let requester = members.rank_of(nak.requester);
    for next in others.filter(|&next| Some(next) != requester) {
        let Some(ttl) = nak.ttl.min(MAX_VISITS as u8).checked_sub(1) else { break };
        nak.ttl = ttl;
        if !is_suspect(next) {
            return next;
        }
    }
    nak.exhausted = true;
    let escalator = partition.start + u16::from(nak.tries) % partition.len() as u16;
    if is_suspect(escalator) { own_rank } else { escalator }
}

fn send_to_member(members: &RegionMembers, rank: u16, nak: PeerNak, tx: &mut TxContext<'_>) {
    if let Some(address) = members.address(rank) {
        tx.send(Route::Unicast(address), &Packet::Regional(Regional::PeerNak(nak)));
    }
}
