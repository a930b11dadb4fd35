//! Serves other members' requests from the cache, and passes on what this node lacks too (wire
//! format, "Repair among peers").

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use super::region_member::{MAX_VISITS, PublisherLane};
use super::{RegionMembers, TokenRings};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::keys::Keys;
use crate::base::limits::BASE_PACKET;
use crate::base::time::Time;
use crate::lane::rx::status::StatusHeader;
use crate::session::publisher::Limiter;
use crate::session::subscriber::peer_routing::{Sources, find};
use crate::session::subscriber::rx_lane::RxLane;
use crate::transport::{Route, TxContext};
use crate::wire::{DATA_HEADER, Data, Frames, Header, List, Nak, Packet, PeerNak, Regional};

/// Beyond this many, requests are dropped. Their askers then try other members.
const MAX_QUEUED: usize = 256;

/// The requests that are served in one turn, so that tokens do not wait behind repairs.
const QUANTUM: usize = 8;

#[derive(Clone, Copy, Debug)]
struct Queued {
    from: NodeId,
    nak: PeerNak,
    /// It came with a token, and goes no further.
    is_mention: bool,
}

/// Packets that the publisher has been asked for, for the whole region.
#[derive(Clone, Copy, Debug)]
struct Escalated {
    lane: PublisherLane,
    stripe: u64,
    bits: u16,
    until: Time,
}

#[derive(Debug)]
pub(crate) struct PeerNakServer {
    queue: VecDeque<Queued>,
    escalated: VecDeque<Escalated>,
    limiter: Limiter,
    /// The most frames that this node can send in one packet.
    room: usize,
    /// What sealing adds to each.
    overhead: usize,
    ranges: Vec<u8>,
}

impl PeerNakServer {
    pub fn new(config: &Config) -> Self {
        let (limiter, room) =
            (Limiter::new(Some(config.repair_limit)), config.datagram - DATA_HEADER);
        Self {
            queue: VecDeque::new(),
            escalated: VecDeque::new(),
            limiter,
            room,
            overhead: config.keys.as_ref().map_or(0, |_| Keys::DATA_OVERHEAD),
            ranges: Vec::new(),
        }
    }

    pub fn add(&mut self, from: NodeId, nak: PeerNak) {
        self.enqueue(Queued { from, nak, is_mention: false });
    }

    pub fn mention(&mut self, from: NodeId, nak: PeerNak) {
        self.enqueue(Queued { from, nak, is_mention: true });
    }

    /// A request that is repeated while it waits for the budget is served once.
    fn enqueue(&mut self, mut new: Queued) {
        let key = |nak: &PeerNak| (nak.publisher, nak.lane, nak.asker, nak.stripe, nak.exhausted);
        let same = self.queue.iter().filter(|queued| key(&queued.nak) == key(&new.nak));
        new.nak.wanted &= !same.fold(0, |bits, queued| bits | queued.nak.wanted);
        if new.nak.wanted != 0 && self.queue.len() < MAX_QUEUED {
            self.queue.push_back(new);
        }
    }

    /// Returns when to serve again.
    pub fn serve(
        &mut self,
        now: Time,
        sources: &mut Sources,
        rings: &BTreeMap<u64, TokenRings>,
        tx: &mut TxContext<'_>,
    ) -> Time {
        for _ in 0..QUANTUM {
            let Some(Queued { from, mut nak, is_mention }) = self.queue.pop_front() else { break };
            let Some((rx_lane, reply)) = find(sources, nak.publisher, nak.lane) else {
                continue;
            };
            let Some(members) = rx_lane.region.as_ref().map(|region| &*region.view.members) else {
                continue;
            };
            // Repairs go only to an address that the publisher has vouched for.
            let asker = members.rank_of(from).and(members.rank_of(nak.asker));
            let Some(asker) = asker.and_then(|rank| members.address(rank)) else { continue };
            if nak.asker != members.own_id() && !self.repair(now, rx_lane, &mut nak, asker, tx) {
                self.queue.push_front(Queued { from, nak, is_mention });
                self.limiter.want();
                return self.limiter.take_deadline(now);
            }
            if nak.wanted != 0 && !is_mention {
                let rings = rings.get(&members.digest);
                let is_suspect = |rank| rings.is_some_and(|rings| rings.suspects(rank));
                match pass_on(&mut nak, members, is_suspect) {
                    to if to == members.rank => {
                        self.escalate(now, nak, (rx_lane, &reply), members, tx)
                    }
                    to => send(members, to, nak, tx),
                }
            }
        }
        if self.queue.is_empty() { Time::NEVER } else { now }
    }

    /// Sends what this node has, and takes that off the pull. Returns false if the budget ran out.
    fn repair(
        &mut self,
        now: Time,
        rx_lane: &RxLane,
        nak: &mut PeerNak,
        asker: SocketAddr,
        tx: &mut TxContext<'_>,
    ) -> bool {
        let header = Header { source: nak.publisher, ..tx.header };
        let (mut within_budget, is_retry) = (true, nak.tries > 1);
        *nak = nak.only(|number| {
            let held = rx_lane.held_for_peers(number).filter(|frames| frames.len() <= self.room);
            let Some(frames) = held else { return true };
            within_budget &= self.limiter.allowance(now) > 0;
            if within_budget {
                tx.scratch.clear();
                let data = Data { lane: nak.lane, number, frames: Frames(frames) };
                Packet::Data(data).encode(header, tx.scratch);
                let sent = tx.io.send(Route::Unicast(asker), &[tx.scratch]) as u64;
                self.limiter.spend(now, (tx.scratch.len() + self.overhead) as u64);
                tx.telemetry.counters.peer_repair_packets_sent += sent;
                if is_retry && tx.scratch.len() > BASE_PACKET {
                    tx.telemetry.mtu_checks.routine(asker);
                }
            }
            !within_budget
        });
        within_budget
    }

    /// Asks the publisher for what nobody in the partition had. It listens only to one that lacks
    /// a packet, so what this node had and did not keep goes back to the asker.
    fn escalate(
        &mut self,
        now: Time,
        nak: PeerNak,
        (rx_lane, reply): (&RxLane, &StatusHeader),
        members: &RegionMembers,
        tx: &mut TxContext<'_>,
    ) {
        let (PeerNak { stripe, wanted, .. }, lane) = (nak, (nak.publisher, nak.lane));
        let lacked = nak.only(|number| rx_lane.lane.lacks(number)).wanted;
        let asker = members.rank_of(nak.asker).filter(|&asker| asker != members.rank);
        if let Some(asker) = asker.filter(|_| lacked != wanted) {
            send(members, asker, PeerNak { wanted: wanted & !lacked, ..nak }, tx);
        }
        self.escalated.retain(|earlier| earlier.until > now);
        let earlier = self.escalated.iter().filter(|e| (e.lane, e.stripe) == (lane, stripe));
        let bits = earlier.fold(lacked, |bits, earlier| bits & !earlier.bits);
        if bits == 0 || rx_lane.lane.is_paused(now) || self.escalated.len() == MAX_QUEUED {
            return;
        }
        let until = now + reply.round_trip.retry_after(1);
        self.escalated.push_back(Escalated { lane, stripe, bits, until });
        let ranges =
            List::of(PeerNak { wanted: bits, ..nak }.numbers().map(|n| n..n + 1), &mut self.ranges);
        let for_region = members.layout.keepers(stripe).contains(&members.rank);
        tx.send(reply.route, &Packet::Nak(Nak { for_region, ..reply.nak(nak.lane, ranges) }));
        tx.telemetry.counters.naks_sent += 1;
    }
}

/// Where a pull goes next: round the partition, and then to its leader. Each retry takes another
/// member for the leader, as the first may be gone.
fn pass_on(nak: &mut PeerNak, members: &RegionMembers, is_suspect: impl Fn(u16) -> bool) -> u16 {
    let keepers = members.layout.keepers(nak.stripe);
    if nak.exhausted || !keepers.contains(&members.rank) {
        nak.exhausted = true;
        return members.rank;
    }
    let others = (members.rank + 1..keepers.end).chain(keepers.start..members.rank);
    let asker = members.rank_of(nak.asker);
    for next in others.filter(|&next| Some(next) != asker) {
        let Some(hops) = nak.hops.min(MAX_VISITS as u8).checked_sub(1) else { break };
        nak.hops = hops;
        if !is_suspect(next) {
            return next;
        }
    }
    nak.exhausted = true;
    let leader = keepers.start + u16::from(nak.tries) % keepers.len() as u16;
    if is_suspect(leader) { members.rank } else { leader }
}

fn send(members: &RegionMembers, to: u16, nak: PeerNak, tx: &mut TxContext<'_>) {
    if let Some(address) = members.address(to) {
        tx.send(Route::Unicast(address), &Packet::Regional(Regional::PeerNak(nak)));
    }
}
