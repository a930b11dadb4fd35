//! Gets tokens to the next member that answers, and skips those that do not.

use std::time::Duration;

use super::token_ring::RingHost;
use super::view::RegionMembers;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::wire::{AggregateAck, RoundId, TokenAck, TokenAckKind};

/// A member is skipped after this many tries, but no sooner than a scheduler may make it wait.
const TRIES: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_millis(2);

/// The members of a unit that are offered a token, before the whole unit is skipped.
const STAND_INS: usize = 3;

/// A token that finds nobody for this long is dropped. Its successor skips those that it tried.
const LONGEST_SEARCH: Duration = Duration::from_millis(100);

/// Beyond this many tokens that await a receipt, the oldest is dropped.
const MAX_HOPS: usize = 32;

/// A token that this node holds.
#[derive(Debug)]
pub(crate) struct HeldToken {
    pub name: RoundId,
    pub acks: Vec<AggregateAck>,
}

#[derive(Debug)]
struct Hop {
    round: HeldToken,
    /// The unit that it is going to, and how many of its members have been tried.
    unit: u16,
    offered: usize,
    /// `None` until the next member is chosen.
    to: Option<u16>,
    tries: u32,
    /// When the token came here, and when it was first sent to that member.
    came: Time,
    began: Time,
    due: Time,
}

#[derive(Debug)]
pub(crate) struct Hops {
    hops: Vec<Hop>,
    /// Those who did not answer. They are passed over at once, until they are heard again.
    suspects: Vec<u16>,
    pub round_trip: RttEstimator,
    /// Lists of tallies, to be used again.
    pub spare: Vec<Vec<AggregateAck>>,
}

impl Hops {
    /// Until a hop has been timed, it is taken to be as long as the way to the publisher.
    pub fn new(to_publisher: Duration) -> Self {
        let mut round_trip = RttEstimator::default();
        round_trip.sample(to_publisher);
        Self { hops: Vec::new(), suspects: Vec::new(), round_trip, spare: Vec::new() }
    }

    pub fn suspects(&self, rank: u16) -> bool {
        self.suspects.contains(&rank)
    }

    /// Returns whether the member was a suspect.
    pub fn clear(&mut self, rank: u16) -> bool {
        self.suspects.extract_if(.., |suspect| *suspect == rank).count() > 0
    }

    fn suspect(&mut self, rank: u16) {
        if !self.suspects(rank) {
            self.suspects.push(rank);
        }
    }

    pub fn pass(&mut self, now: Time, round: HeldToken, members: &RegionMembers) {
        if self.hops.len() == MAX_HOPS {
            self.spare.push(self.hops.remove(0).round.acks);
        }
        let level = round.name.level.into();
        let unit = members.layout.next_unit(level, members.layout.unit_of(level, members.rank));
        let (began, due) = (Time::ZERO, Time::ZERO);
        self.hops.push(Hop { round, unit, offered: 0, to: None, tries: 0, came: now, began, due });
    }

    pub fn on_receipt(&mut self, now: Time, from: u16, token_ack: &TokenAck) {
        let is_answered = |hop: &Hop| hop.round.name == token_ack.round && hop.to == Some(from);
        let answered = self.hops.iter().position(is_answered);
        if token_ack.kind == TokenAckKind::UnknownView {
            self.suspect(from);
            if let Some(index) = answered {
                (self.hops[index].to, self.hops[index].due) = (None, Time::ZERO);
            }
            return;
        }
        // A knock has no stamp, so this is a token that was given up too soon.
        if self.clear(from) && token_ack.round.stamp != 0 {
            self.round_trip.on_spurious_peer_retry();
        }
        if let Some(hop) = answered.map(|index| self.hops.remove(index)) {
            self.round_trip.sample(now - hop.began);
            self.spare.push(hop.round.acks);
        }
    }

    /// Sends what is due, until a lap of this node's own has nobody left to visit. That is returned.
    pub fn send(
        &mut self,
        now: Time,
        members: &RegionMembers,
        member: &mut impl RingHost,
    ) -> Option<HeldToken> {
        while let Some(index) = self.hops.iter().position(|hop| hop.due <= now) {
            let mut hop = self.hops.remove(index);
            let is_overdue = hop.tries >= TRIES && now - hop.began >= LEAST_PATIENCE;
            if let Some(silent) = hop.to.take_if(|_| is_overdue) {
                self.suspect(silent);
                member.count_skip();
            }
            if hop.to.is_none() && now - hop.came < LONGEST_SEARCH {
                (hop.to, hop.tries, hop.began) = (self.choose(&mut hop, members, member), 0, now);
            }
            match hop.to.map(|to| (to, members.address(to))) {
                Some((to, _)) if to == members.rank => return Some(hop.round),
                Some((_, Some(address))) => {
                    member.send_token(address, hop.round.name, &hop.round.acks);
                    hop.due = now + self.round_trip.retry_after(1) * (1 << hop.tries.min(8));
                    hop.tries += 1;
                    self.hops.insert(index, hop);
                }
                _ => self.spare.push(hop.round.acks),
            }
        }
        None
    }

    /// The next member to offer a token to. `None` if even its origin has been tried.
    fn choose(
        &self,
        hop: &mut Hop,
        members: &RegionMembers,
        member: &mut impl RingHost,
    ) -> Option<u16> {
        let (layout, name, level) = (&members.layout, hop.round.name, hop.round.name.level.into());
        while hop.unit != layout.unit_of(level, name.origin) {
            let ranks = layout.ranks(level, hop.unit);
            for rank in ranks.clone().take(STAND_INS).skip(hop.offered) {
                hop.offered += 1;
                if !self.suspects(rank) {
                    return Some(rank);
                }
                let knock =
                    TokenAck { round: RoundId { stamp: 0, ..name }, kind: TokenAckKind::Probe };
                members.address(rank).into_iter().for_each(|to| member.send_receipt(to, knock));
            }
            hop.round.acks.iter_mut().for_each(|ack| ack.absent.insert(ranks.clone()));
            (hop.unit, hop.offered) = (layout.next_unit(level, hop.unit), 0);
        }
        hop.offered += 1;
        (hop.offered == 1).then_some(name.origin)
    }

    pub fn deadline(&self) -> Time {
        self.hops.iter().map(|hop| hop.due).min().unwrap_or(Time::NEVER)
    }
}
