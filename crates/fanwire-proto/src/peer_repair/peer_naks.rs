//! Serves other members' requests from the cache, and passes on what this node lacks too (wire
//! format, "Repair among peers").

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use super::region_member::{LaneName, MAX_VISITS};
use super::{Circle, Roll};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::limits::BASE_PACKET;
use crate::base::time::Time;
use crate::pipeline::encryption::Keys;
use crate::session::publisher::Limiter;
use crate::session::subscriber::peer_routing::{Sources, find};
use crate::session::subscriber::rx_lane::Followed;
use crate::session::subscriber::session::Reply;
use crate::transport::{Route, TxContext};
use crate::wire::{DATA_HEADER, Data, Frames, Header, List, Nak, Packet, Pull, Regional};

/// Beyond this many, requests are dropped. Their askers then try other members.
const MAX_QUEUED: usize = 256;

/// The requests that are served in one turn, so that tokens do not wait behind repairs.
const QUANTUM: usize = 8;

#[derive(Clone, Copy, Debug)]
struct Queued {
    from: NodeId,
    pull: Pull,
    /// It came with a token, and goes no further.
    is_mention: bool,
}

/// Packets that the publisher has been asked for, for the whole region.
#[derive(Clone, Copy, Debug)]
struct Escalated {
    lane: LaneName,
    turn: u64,
    bits: u16,
    until: Time,
}

#[derive(Debug)]
pub(crate) struct Pulls {
    queue: VecDeque<Queued>,
    escalated: VecDeque<Escalated>,
    limiter: Limiter,
    /// The most frames that this node can send in one packet.
    room: usize,
    /// What sealing adds to each.
    overhead: usize,
    ranges: Vec<u8>,
}

impl Pulls {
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

    pub fn add(&mut self, from: NodeId, pull: Pull) {
        self.enqueue(Queued { from, pull, is_mention: false });
    }

    pub fn mention(&mut self, from: NodeId, pull: Pull) {
        self.enqueue(Queued { from, pull, is_mention: true });
    }

    /// A request that is repeated while it waits for the budget is served once.
    fn enqueue(&mut self, mut new: Queued) {
        let key = |pull: &Pull| (pull.publisher, pull.lane, pull.asker, pull.turn, pull.exhausted);
        let same = self.queue.iter().filter(|queued| key(&queued.pull) == key(&new.pull));
        new.pull.wanted &= !same.fold(0, |bits, queued| bits | queued.pull.wanted);
        if new.pull.wanted != 0 && self.queue.len() < MAX_QUEUED {
            self.queue.push_back(new);
        }
    }

    /// Returns when to serve again.
    pub fn serve(
        &mut self,
        now: Time,
        sources: &mut Sources,
        circles: &BTreeMap<u64, Circle>,
        tx: &mut TxContext<'_>,
    ) -> Time {
        for _ in 0..QUANTUM {
            let Some(Queued { from, mut pull, is_mention }) = self.queue.pop_front() else { break };
            let Some((followed, reply)) = find(sources, pull.publisher, pull.lane) else {
                continue;
            };
            let Some(roll) = followed.region.as_ref().map(|region| &*region.view.roll) else {
                continue;
            };
            // Repairs go only to an address that the publisher has vouched for.
            let asker = roll.place_of(from).and(roll.place_of(pull.asker));
            let Some(asker) = asker.and_then(|place| roll.address(place)) else { continue };
            if pull.asker != roll.own_id() && !self.repair(now, followed, &mut pull, asker, tx) {
                self.queue.push_front(Queued { from, pull, is_mention });
                self.limiter.want();
                return self.limiter.take_deadline(now);
            }
            if pull.wanted != 0 && !is_mention {
                let circle = circles.get(&roll.digest);
                let is_suspect = |place| circle.is_some_and(|circle| circle.suspects(place));
                match pass_on(&mut pull, roll, is_suspect) {
                    to if to == roll.place => {
                        self.escalate(now, pull, (followed, &reply), roll, tx)
                    }
                    to => send(roll, to, pull, tx),
                }
            }
        }
        if self.queue.is_empty() { Time::NEVER } else { now }
    }

    /// Sends what this node has, and takes that off the pull. Returns false if the budget ran out.
    fn repair(
        &mut self,
        now: Time,
        followed: &Followed,
        pull: &mut Pull,
        asker: SocketAddr,
        tx: &mut TxContext<'_>,
    ) -> bool {
        let header = Header { source: pull.publisher, ..tx.header };
        let (mut within_budget, is_retry) = (true, pull.tries > 1);
        *pull = pull.only(|number| {
            let held = followed.held_for_peers(number).filter(|frames| frames.len() <= self.room);
            let Some(frames) = held else { return true };
            within_budget &= self.limiter.allowance(now) > 0;
            if within_budget {
                tx.scratch.clear();
                let data = Data { lane: pull.lane, number, frames: Frames(frames) };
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
        pull: Pull,
        (followed, reply): (&Followed, &Reply),
        roll: &Roll,
        tx: &mut TxContext<'_>,
    ) {
        let (Pull { turn, wanted, .. }, lane) = (pull, (pull.publisher, pull.lane));
        let lacked = pull.only(|number| followed.lane.lacks(number)).wanted;
        let asker = roll.place_of(pull.asker).filter(|&asker| asker != roll.place);
        if let Some(asker) = asker.filter(|_| lacked != wanted) {
            send(roll, asker, Pull { wanted: wanted & !lacked, ..pull }, tx);
        }
        self.escalated.retain(|earlier| earlier.until > now);
        let earlier = self.escalated.iter().filter(|e| (e.lane, e.turn) == (lane, turn));
        let bits = earlier.fold(lacked, |bits, earlier| bits & !earlier.bits);
        if bits == 0 || followed.lane.is_paused(now) || self.escalated.len() == MAX_QUEUED {
            return;
        }
        let until = now + reply.round_trip.retry_after(1);
        self.escalated.push_back(Escalated { lane, turn, bits, until });
        let ranges =
            List::of(Pull { wanted: bits, ..pull }.numbers().map(|n| n..n + 1), &mut self.ranges);
        let for_region = roll.layout.keepers(turn).contains(&roll.place);
        tx.send(reply.route, &Packet::Nak(Nak { for_region, ..reply.nak(pull.lane, ranges) }));
        tx.telemetry.counters.naks_sent += 1;
    }
}

/// Where a pull goes next: round the partition, and then to its leader. Each retry takes another
/// member for the leader, as the first may be gone.
fn pass_on(pull: &mut Pull, roll: &Roll, is_suspect: impl Fn(u16) -> bool) -> u16 {
    let keepers = roll.layout.keepers(pull.turn);
    if pull.exhausted || !keepers.contains(&roll.place) {
        pull.exhausted = true;
        return roll.place;
    }
    let others = (roll.place + 1..keepers.end).chain(keepers.start..roll.place);
    let asker = roll.place_of(pull.asker);
    for next in others.filter(|&next| Some(next) != asker) {
        let Some(hops) = pull.hops.min(MAX_VISITS as u8).checked_sub(1) else { break };
        pull.hops = hops;
        if !is_suspect(next) {
            return next;
        }
    }
    pull.exhausted = true;
    let leader = keepers.start + u16::from(pull.tries) % keepers.len() as u16;
    if is_suspect(leader) { roll.place } else { leader }
}

fn send(roll: &Roll, to: u16, pull: Pull, tx: &mut TxContext<'_>) {
    if let Some(address) = roll.address(to) {
        tx.send(Route::Unicast(address), &Packet::Regional(Regional::Pull(pull)));
    }
}
