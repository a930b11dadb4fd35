//! This node's part in the token rings of one set of members (wire format, "Token rings").
//!
//! A *round* is one trip of a token round one ring. At level 0 each member adds its own progress to
//! the token. Above, a token waits at each member for the result of that member's ring below, and
//! starts a round there if none is in progress; so any member can stand in for a ring's leader. An
//! ack request starts the rings of all levels at once, so that a token seldom has to wait.
//!
//! All lanes whose views have these members share the tokens, whoever their publishers are.

use std::sync::Arc;
use std::time::Duration;

use super::token_forwarder::{HeldToken, TokenForwarder, TokenSender};
use super::view::RegionMembers;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::wire::{AckRequest, AggregateAck, RoundId, Token, TokenAck, ViewId};

/// The rounds of one ring that may be in progress at once. A round of the upper rings can take
/// longer than the time between two ack requests, and credit would go stale if none overlapped.
pub(crate) const MAX_ROUNDS: u8 = 4;

/// A round is given up after this long, plus four times what a round usually takes.
const MIN_ROUND_TIMEOUT: Duration = Duration::from_millis(10);

/// When ack requests stop before every packet is stable, the publisher may have died. The leader
/// then runs a few final rounds, which tell every member how far the stream went.
const FINAL_ROUNDS: u8 = 4;
const FINAL_ROUND_INTERVAL: Duration = Duration::from_millis(100);

/// Tokens carry an ack for a lane for this long after one was last requested.
const LANE_EXPIRY: Duration = Duration::from_secs(1);
const MAX_ACTIVE_LANES: usize = 256;

/// What the rings need of the node that they run on.
pub(super) trait RingHost: TokenSender {
    /// Adds this node's progress to an ack, or marks the node absent.
    fn contribute(&mut self, own_rank: u16, ack: &mut AggregateAck);
    /// Takes an ack that has been round the whole region.
    fn answer(&mut self, ack: &AggregateAck);
    fn has_unstable_packets(&mut self, view: ViewId) -> bool;
}

#[derive(Clone, Copy, Debug)]
struct ActiveLane {
    view: ViewId,
    requested_at: Time,
    /// The highest `seen` of any request or token. New rounds carry it down to the partitions.
    seen: u64,
}

/// The lanes that new tokens carry an ack for, the most recently requested first.
#[derive(Debug, Default)]
struct ActiveLanes(Vec<ActiveLane>);

impl ActiveLanes {
    /// Moves a lane to the front, with `view` in place of any other view of it.
    fn touch(&mut self, now: Time, view: ViewId, seen: u64) {
        let seen = seen.max(self.remove(view));
        self.0.truncate(MAX_ACTIVE_LANES - 1);
        self.0.insert(0, ActiveLane { view, requested_at: now, seen });
    }

    /// Removes the lane of a view, and returns its `seen`.
    fn remove(&mut self, view: ViewId) -> u64 {
        let lane_of = |view: ViewId| (view.publisher, view.lane);
        let removed = self.0.extract_if(.., |lane| lane_of(lane.view) == lane_of(view));
        removed.map(|lane| lane.seen).max().unwrap_or(0)
    }

    /// Whether a view is active, and another lane has been requested since.
    fn is_behind_another(&self, view: ViewId) -> bool {
        self.0.iter().skip(1).any(|lane| lane.view == view)
    }

    fn update_seen(&mut self, acks: &[AggregateAck]) {
        for lane in &mut self.0 {
            let acks = acks.iter().filter(|ack| ack.view == lane.view);
            lane.seen = acks.fold(lane.seen, |seen, ack| seen.max(ack.seen));
        }
    }

    /// Forgets the lanes that have expired, and gives an ack of no member for each of the rest.
    fn empty_acks(&mut self, now: Time) -> impl Iterator<Item = AggregateAck> {
        self.0.retain(|lane| now - lane.requested_at < LANE_EXPIRY);
        self.0.iter().map(|lane| AggregateAck { seen: lane.seen, ..AggregateAck::empty(lane.view) })
    }

    fn views(&self) -> impl Iterator<Item = ViewId> {
        self.0.iter().map(|lane| lane.view)
    }
}

/// This node's state in its ring of one level.
#[derive(Debug, Default)]
struct RingLevel {
    /// Tokens that wait for this node's share, which above level 0 is the result of the ring below.
    waiting: Vec<HeldToken>,
    /// The origin and timestamp of the last token accepted. A lost token ack brings a token again.
    last_accepted: (u16, u64),
    /// This node is to start a round, as soon as fewer than [`MAX_ROUNDS`] are in progress.
    wants_round: bool,
    /// The rounds that this node has started and that have not ended.
    in_progress: u8,
    /// The timestamp of the latest of those rounds, and when they are all given up.
    latest_timestamp: u64,
    timeout: Option<Time>,
    round_time: RttEstimator,
    /// The acks of the last round that ended.
    result: Vec<AggregateAck>,
    /// No token of the level above has taken `result` yet.
    is_result_fresh: bool,
    /// A token of a higher level has come here since the last ack request. The next probably will
    /// too, so this node starts its round without waiting for that token.
    is_acting_leader: bool,
}

impl RingLevel {
    /// Returns false for a token that was accepted before.
    fn accept(&mut self, round: RoundId) -> bool {
        let (origin, timestamp) = self.last_accepted;
        let is_new = round.origin != origin || round.timestamp > timestamp;
        if is_new {
            self.last_accepted = (round.origin, round.timestamp);
        }
        is_new
    }

    /// Gives up the rounds that have timed out. Their result is empty, so the token above marks
    /// all of this ring's members absent.
    fn check_timeout(&mut self, now: Time) {
        if self.timeout.take_if(|timeout| *timeout <= now).is_some() {
            self.result.clear();
            (self.in_progress, self.is_result_fresh) = (0, true);
        }
    }

    /// Stores the acks of a token that has come back, and returns the list that they replace. A
    /// round that was given up counts too: its acks are lower bounds like any others.
    fn end_round(&mut self, now: Time, token: HeldToken) -> Vec<AggregateAck> {
        let timestamp = token.round.timestamp;
        self.round_time.sample(now - Time::from_nanos(timestamp.saturating_mul(1000)));
        let is_latest = timestamp >= self.latest_timestamp;
        self.in_progress = if is_latest { 0 } else { self.in_progress.saturating_sub(1) };
        self.timeout = self.timeout.filter(|_| self.in_progress > 0);
        self.is_result_fresh = true;
        std::mem::replace(&mut self.result, token.acks)
    }
}

#[derive(Debug)]
pub(super) struct TokenRings {
    members: Arc<RegionMembers>,
    levels: Vec<RingLevel>,
    forwarder: TokenForwarder,
    lanes: ActiveLanes,
    /// The most acks that fit in a token.
    max_acks: usize,
    last_timestamp: u64,
    final_rounds_left: u8,
    final_round_due: Time,
    /// There is work for the next `run`.
    dirty: bool,
    was_used: bool,
}

impl TokenRings {
    pub fn new(members: Arc<RegionMembers>, publisher_rtt: Duration, max_acks: usize) -> Self {
        Self {
            levels: (0..members.layout.levels()).map(|_| RingLevel::default()).collect(),
            members,
            forwarder: TokenForwarder::new(publisher_rtt),
            lanes: ActiveLanes::default(),
            max_acks,
            last_timestamp: 0,
            final_rounds_left: 0,
            final_round_due: Time::NEVER,
            dirty: false,
            was_used: true,
        }
    }

    pub fn members(&self) -> &RegionMembers {
        &self.members
    }

    pub fn is_suspect(&self, rank: u16) -> bool {
        self.forwarder.is_suspect(rank)
    }

    /// Whether an ack request or a token has come since this was last asked.
    pub fn take_was_used(&mut self) -> bool {
        std::mem::take(&mut self.was_used)
    }

    pub fn on_ack_request(&mut self, now: Time, view: ViewId, request: &AckRequest) {
        self.was_used = true;
        // A round that another publisher has just started answers this request too.
        let can_share = !request.waiting && self.lanes.is_behind_another(view);
        self.lanes.remove(view);
        if request.reply || request.stable < request.sent {
            self.lanes.touch(now, view, request.sent);
        }
        if !request.reply {
            return;
        }
        let (own_rank, layout) = (self.members.own_rank, &self.members.layout);
        let leads_region = request.leader == own_rank;
        for (index, level) in self.levels.iter_mut().enumerate() {
            let is_top = index + 1 == layout.levels();
            let leads_ring = !is_top && layout.ring_around(index, own_rank).start == own_rank;
            let is_acting_leader = std::mem::take(&mut level.is_acting_leader);
            let is_shared = can_share && level.in_progress > 0;
            if (leads_region || leads_ring || is_acting_leader) && !is_shared {
                // The result of an idle ring is older than this request.
                level.is_result_fresh &= level.in_progress > 0;
                level.wants_round = true;
                self.dirty = true;
            }
        }
        self.final_rounds_left = FINAL_ROUNDS;
        self.final_round_due = if leads_region { now + FINAL_ROUND_INTERVAL } else { Time::NEVER };
    }

    /// Returns false if this node, the sender and the token's origin are not in one ring.
    pub fn on_token(&mut self, now: Time, from: u16, token: &Token<'_>) -> bool {
        let (round, index) = (token.round, usize::from(token.round.level));
        let (own_rank, layout) = (self.members.own_rank, self.members.layout);
        let is_in_ring = |rank| layout.ring_around(index, own_rank).contains(&rank);
        if index >= layout.levels() || !is_in_ring(round.origin) || !is_in_ring(from) {
            return false;
        }
        self.forwarder.mark_alive(from);
        if !self.levels[index].accept(round) {
            return true;
        }
        (self.dirty, self.was_used) = (true, true);
        let mut token = self.forwarder.new_token(round, token.acks.iter());
        // The sender may not know that it skipped these units: it may have meant the token for a
        // dead member whose address this node has taken over.
        for skipped in layout.units_between(index, from, own_rank) {
            token.acks.iter_mut().for_each(|ack| ack.absent.insert(skipped.clone()));
        }
        if round.origin == own_rank {
            self.end_round(now, token);
            return true;
        }
        if index > 0 {
            token.acks.iter().rev().for_each(|ack| self.lanes.touch(now, ack.view, ack.seen));
            self.levels[..index].iter_mut().for_each(|below| below.is_acting_leader = true);
        }
        let waiting = &mut self.levels[index].waiting;
        if waiting.len() >= MAX_ROUNDS.into() {
            self.forwarder.recycle(waiting.remove(0).acks);
        }
        waiting.push(token);
        true
    }

    pub fn on_token_ack(&mut self, now: Time, from: u16, ack: &TokenAck) {
        self.forwarder.on_token_ack(now, from, ack);
    }

    /// Starts, advances and ends rounds until no level can go further.
    pub fn run(&mut self, now: Time, host: &mut impl RingHost) {
        self.dirty = false;
        if now >= self.final_round_due {
            self.request_final_round(now, host);
        }
        let mut has_work = true;
        while std::mem::take(&mut has_work) {
            for index in 0..self.levels.len() {
                has_work |= self.run_level(now, index, host);
            }
            if let Some(token) = self.forwarder.send(now, &self.members, host) {
                self.end_round(now, token);
                has_work = true;
            }
        }
    }

    fn request_final_round(&mut self, now: Time, host: &mut impl RingHost) {
        self.final_rounds_left = self.final_rounds_left.saturating_sub(1);
        self.final_round_due =
            if self.final_rounds_left > 0 { now + FINAL_ROUND_INTERVAL } else { Time::NEVER };
        if self.lanes.views().any(|view| host.has_unstable_packets(view)) {
            for level in &mut self.levels {
                (level.wants_round, level.is_result_fresh) = (true, false);
            }
        }
    }

    /// Returns whether the level below has been asked for a round.
    fn run_level(&mut self, now: Time, index: usize, host: &mut impl RingHost) -> bool {
        let (is_top, level) = (index + 1 == self.levels.len(), &mut self.levels[index]);
        level.check_timeout(now);
        if is_top && std::mem::take(&mut level.is_result_fresh) {
            level.result.iter().for_each(|ack| host.answer(ack));
        }
        if level.in_progress < MAX_ROUNDS && std::mem::take(&mut level.wants_round) {
            self.start_round(now, index);
        }
        if self.levels[index].waiting.is_empty() {
            return false;
        }
        if let Some(below) = self.levels[..index].last_mut()
            && !std::mem::take(&mut below.is_result_fresh)
        {
            return below.in_progress == 0 && !std::mem::replace(&mut below.wants_round, true);
        }
        self.forward_waiting(now, index, host);
        false
    }

    /// Adds this node's share to each token that waits at a level, and passes the tokens on.
    fn forward_waiting(&mut self, now: Time, index: usize, host: &mut impl RingHost) {
        let RegionMembers { own_rank, ref layout, .. } = *self.members;
        let (lower, upper) = self.levels.split_at_mut(index);
        for mut token in upper[0].waiting.drain(..) {
            for ack in &mut token.acks {
                let Some(below) = lower.last() else {
                    host.contribute(own_rank, ack);
                    continue;
                };
                match below.result.iter().find(|result| result.view == ack.view) {
                    Some(result) => ack.merge(result),
                    None => ack.absent.insert(layout.ring_around(index - 1, own_rank)),
                }
            }
            self.forwarder.forward(now, token, &self.members);
        }
    }

    fn start_round(&mut self, now: Time, index: usize) {
        self.last_timestamp = (now.as_nanos() / 1000).max(self.last_timestamp + 1);
        let round = RoundId {
            digest: self.members.digest,
            level: index as u8,
            origin: self.members.own_rank,
            timestamp: self.last_timestamp,
        };
        let token = self.forwarder.new_token(round, self.lanes.empty_acks(now).take(self.max_acks));
        let level = &mut self.levels[index];
        let usual = level.round_time.get().max(self.forwarder.hop_rtt() * 4 * (index as u32 + 1));
        level.timeout = Some(now + MIN_ROUND_TIMEOUT + usual * 4);
        level.in_progress += 1;
        level.latest_timestamp = round.timestamp;
        level.waiting.push(token);
    }

    fn end_round(&mut self, now: Time, token: HeldToken) {
        self.lanes.update_seen(&token.acks);
        let replaced = self.levels[usize::from(token.round.level)].end_round(now, token);
        self.forwarder.recycle(replaced);
    }

    pub fn deadline(&self) -> Time {
        if self.dirty {
            return Time::ZERO;
        }
        let timeouts = self.levels.iter().filter_map(|level| level.timeout);
        timeouts.fold(self.forwarder.deadline().min(self.final_round_due), Time::min)
    }
}
