//! One member's part in the token rings of a set of members, whichever publishers they follow.
//!
//! A token of one level waits at each member for the result of that member's ring below, and sets
//! that ring off if it is idle. So any member can stand in for a leader. A call sets off all the
//! rings at once, so that in the usual case nobody waits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::hop::{HeldToken, Hops};
use super::view::RegionMembers;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::wire::{AckRequest, AggregateAck, RoundId, Token, TokenAck, TokenAckKind, ViewId};

/// A lap is given up after this long, and four times what laps usually take.
const LEAST_LAP_PATIENCE: Duration = Duration::from_millis(10);

/// When calls stop before all is stable, the publisher may have died. A few more laps then tell
/// every member how far the stream went.
const LAST_LAPS: u8 = 4;
const LAST_LAP_INTERVAL: Duration = Duration::from_millis(100);

/// A lane has a tally in the tokens for this long after it was last asked about.
const ENROLMENT: Duration = Duration::from_secs(1);
const MAX_ENROLLED: usize = 256;

/// The laps of one ring that may be under way at once. A lap of the upper rings can take longer
/// than the time between two calls, and credit would go stale if they did not overlap.
pub(crate) const MAX_ROUNDS: u8 = 4;

/// The node that a circle runs on.
pub(crate) trait RingHost {
    /// Adds this node's own figures to a tally, or names it as absent.
    fn contribute(&mut self, rank: u16, ack: &mut AggregateAck);
    /// A tally has been round the whole region.
    fn answer(&mut self, ack: &AggregateAck);
    fn send_token(&mut self, to: SocketAddr, round: RoundId, acks: &[AggregateAck]);
    fn send_receipt(&mut self, to: SocketAddr, token_ack: TokenAck);
    /// Whether the publisher has yet to say that all of this view's packets are stable.
    fn is_unsettled(&mut self, view: ViewId) -> bool;
    fn count_skip(&mut self);
}

#[derive(Clone, Copy, Debug)]
struct Enrolled {
    view: ViewId,
    asked: Time,
    /// The most that any token has said to exist. It goes down with the next laps.
    seen: u64,
}

#[derive(Debug, Default)]
struct Level {
    /// The tokens that wait for the ring below.
    waiting: Vec<HeldToken>,
    /// The origin and stamp of the last token taken, since a lost receipt brings it again.
    last_taken: (u16, u64),
    /// A lap of this node's own is to begin, once there is room for one more.
    wanted: bool,
    /// Those that are under way, the stamp of the latest, and when they are given up.
    under_way: u8,
    latest: u64,
    expiry: Option<Time>,
    lap_time: RttEstimator,
    result: Vec<AggregateAck>,
    /// No token above has taken the result yet.
    fresh: bool,
    /// A token above has come here since the last call, so the next will probably too.
    stands_in: bool,
}

#[derive(Debug)]
pub(crate) struct TokenRings {
    members: Arc<RegionMembers>,
    levels: Vec<Level>,
    hops: Hops,
    /// The lanes that its tokens are about, the one that was last asked about first.
    enrolled: Vec<Enrolled>,
    /// As many tallies as a token holds.
    capacity: usize,
    last_stamp: u64,
    last_laps: (u8, Time),
    /// Something has happened since it was last run.
    dirty: bool,
    /// And since it was last tidied.
    pub in_use: bool,
}

impl TokenRings {
    pub fn new(members: Arc<RegionMembers>, round_trip: Duration, capacity: usize) -> Self {
        Self {
            levels: (0..members.layout.levels()).map(|_| Level::default()).collect(),
            members,
            hops: Hops::new(round_trip),
            enrolled: Vec::new(),
            capacity,
            last_stamp: 0,
            last_laps: (0, Time::NEVER),
            dirty: false,
            in_use: true,
        }
    }

    pub fn members(&self) -> &RegionMembers {
        &self.members
    }

    pub fn suspects(&self, rank: u16) -> bool {
        self.hops.suspects(rank)
    }

    fn enrol(&mut self, now: Time, view: ViewId, seen: u64) {
        let earlier = self.withdraw(view);
        self.enrolled.truncate(MAX_ENROLLED - 1);
        self.enrolled.insert(0, Enrolled { view, asked: now, seen: seen.max(earlier) });
    }

    /// Returns how much of the lane had been seen.
    fn withdraw(&mut self, view: ViewId) -> u64 {
        let lane = |view: ViewId| (view.publisher, view.lane);
        let found = self.enrolled.extract_if(.., |enrolled| lane(enrolled.view) == lane(view));
        found.map(|enrolled| enrolled.seen).max().unwrap_or(0)
    }

    pub fn on_ack_request(&mut self, now: Time, view: ViewId, request: &AckRequest) {
        self.in_use = true;
        if !request.reply && request.stable >= request.sent {
            self.withdraw(view);
            return;
        }
        // A lap that another publisher has just set off answers this one too.
        let can_share =
            !request.waiting && self.enrolled.iter().skip(1).any(|lane| lane.view == view);
        self.withdraw(view);
        self.enrol(now, view, request.sent);
        if !request.reply {
            return;
        }
        let (rank, layout) = (self.members.rank, &self.members.layout);
        for (index, level) in self.levels.iter_mut().enumerate() {
            let leads = match index + 1 == layout.levels() {
                true => request.leader == rank,
                false => layout.ring_around(index, rank).start == rank || request.leader == rank,
            };
            let is_shared = can_share && level.under_way > 0;
            if (leads | std::mem::take(&mut level.stands_in)) && !is_shared {
                // What an idle ring last found is older than this call.
                level.fresh &= level.under_way > 0;
                (level.wanted, self.dirty) = (true, true);
            }
        }
        let due = if request.leader == rank { now + LAST_LAP_INTERVAL } else { Time::NEVER };
        self.last_laps = (LAST_LAPS, due);
    }

    /// Returns whether the token belongs here.
    pub fn on_token(&mut self, now: Time, from: u16, token: &Token<'_>) -> bool {
        let (name, index) = (token.round, usize::from(token.round.level));
        let (rank, layout) = (self.members.rank, self.members.layout);
        let is_in_ring = |member| layout.ring_around(index, rank).contains(member);
        if index >= layout.levels() || !is_in_ring(&name.origin) || !is_in_ring(&from) {
            return false;
        }
        self.hops.clear(from);
        let last = std::mem::replace(&mut self.levels[index].last_taken, (name.origin, name.stamp));
        if last.0 == name.origin && last.1 >= name.stamp {
            self.levels[index].last_taken = last;
            return true;
        }
        (self.dirty, self.in_use) = (true, true);
        let mut acks = self.hops.spare.pop().unwrap_or_default();
        acks.clear();
        acks.extend(token.acks.iter());
        // It may have been meant for a dead member whose address this node has taken over.
        for passed in layout.units_between(index, from, rank) {
            acks.iter_mut().for_each(|ack| ack.absent.insert(passed.clone()));
        }
        if name.origin == rank {
            self.end_lap(now, HeldToken { name, acks });
            return true;
        }
        if index > 0 {
            acks.iter().rev().for_each(|ack| self.enrol(now, ack.view, ack.seen));
            self.levels[..index].iter_mut().for_each(|below| below.stands_in = true);
        }
        let waiting = &mut self.levels[index].waiting;
        if waiting.len() >= MAX_ROUNDS.into() {
            self.hops.spare.push(waiting.remove(0).acks);
        }
        waiting.push(HeldToken { name, acks });
        true
    }

    /// Returns the answer to a knock.
    pub fn on_receipt(&mut self, now: Time, from: u16, token_ack: &TokenAck) -> Option<TokenAck> {
        if token_ack.kind == TokenAckKind::Probe {
            return Some(TokenAck { kind: TokenAckKind::Accepted, ..*token_ack });
        }
        self.hops.on_receipt(now, from, token_ack);
        None
    }

    /// A lap that was given up still counts when it comes back: its figures are as true.
    fn end_lap(&mut self, now: Time, round: HeldToken) {
        for lane in &mut self.enrolled {
            let acks = round.acks.iter().filter(|ack| ack.view == lane.view);
            lane.seen = acks.fold(lane.seen, |seen, ack| seen.max(ack.seen));
        }
        let level = &mut self.levels[usize::from(round.name.level)];
        level.lap_time.sample(now - Time::from_nanos(round.name.stamp.saturating_mul(1000)));
        let is_latest = round.name.stamp >= level.latest;
        level.under_way = if is_latest { 0 } else { level.under_way.saturating_sub(1) };
        (level.expiry, level.fresh) = (level.expiry.filter(|_| level.under_way > 0), true);
        self.hops.spare.push(std::mem::replace(&mut level.result, round.acks));
    }

    pub fn run(&mut self, now: Time, member: &mut impl RingHost) {
        self.dirty = false;
        if now >= self.last_laps.1 {
            let left = self.last_laps.0.saturating_sub(1);
            self.last_laps = (left, if left > 0 { now + LAST_LAP_INTERVAL } else { Time::NEVER });
            if self.enrolled.iter().any(|lane| member.is_unsettled(lane.view)) {
                self.levels
                    .iter_mut()
                    .for_each(|level| (level.wanted, level.fresh) = (true, false));
            }
        }
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for index in 0..self.levels.len() {
                moved |= self.step(now, index, member);
            }
            if let Some(round) = self.hops.send(now, &self.members, member) {
                self.end_lap(now, round);
                moved = true;
            }
        }
    }

    /// Returns whether the level below now has something to do.
    fn step(&mut self, now: Time, index: usize, member: &mut impl RingHost) -> bool {
        let (is_top, level) = (index + 1 == self.levels.len(), &mut self.levels[index]);
        // With no tallies, the token above names everyone here as absent.
        if level.expiry.take_if(|expiry| *expiry <= now).is_some() {
            level.result.clear();
            (level.under_way, level.fresh) = (0, true);
        }
        if is_top && std::mem::take(&mut level.fresh) {
            level.result.iter().for_each(|ack| member.answer(ack));
        }
        if level.under_way < MAX_ROUNDS && std::mem::take(&mut level.wanted) {
            self.begin_lap(now, index);
        }
        let (below, above) = self.levels.split_at_mut(index);
        let (mut below, waiting) = (below.last_mut(), &mut above[0].waiting);
        if waiting.is_empty() {
            return false;
        }
        if let Some(below) = &mut below
            && !std::mem::take(&mut below.fresh)
        {
            return below.under_way == 0 && !std::mem::replace(&mut below.wanted, true);
        }
        for mut round in waiting.drain(..) {
            for ack in &mut round.acks {
                let Some(below) = &below else {
                    member.contribute(self.members.rank, ack);
                    continue;
                };
                match below.result.iter().find(|result| result.view == ack.view) {
                    Some(result) => ack.merge(result),
                    None => ack
                        .absent
                        .insert(self.members.layout.ring_around(index - 1, self.members.rank)),
                }
            }
            self.hops.pass(now, round, &self.members);
        }
        false
    }

    fn begin_lap(&mut self, now: Time, index: usize) {
        self.enrolled.retain(|enrolled| now - enrolled.asked < ENROLMENT);
        let mut acks = self.hops.spare.pop().unwrap_or_default();
        let blank =
            |lane: &Enrolled| AggregateAck { seen: lane.seen, ..AggregateAck::blank(lane.view) };
        acks.clear();
        acks.extend(self.enrolled.iter().take(self.capacity).map(blank));
        self.last_stamp = (now.as_nanos() / 1000).max(self.last_stamp + 1);
        let (digest, origin, stamp) = (self.members.digest, self.members.rank, self.last_stamp);
        let level = &mut self.levels[index];
        let usual = level.lap_time.get().max(self.hops.round_trip.get() * 4 * (index as u32 + 1));
        level.expiry = Some(now + LEAST_LAP_PATIENCE + usual * 4);
        (level.under_way, level.latest) = (level.under_way + 1, stamp);
        level
            .waiting
            .push(HeldToken { name: RoundId { digest, level: index as u8, origin, stamp }, acks });
    }

    pub fn deadline(&self) -> Time {
        let expiries = self.levels.iter().filter_map(|level| level.expiry);
        let due = expiries.fold(self.hops.deadline().min(self.last_laps.1), Time::min);
        if self.dirty { Time::ZERO } else { due }
    }
}
