//! Passes each token reliably to the next member that answers, and skips the members that do not
//! (wire format, "Token rings").

use std::net::SocketAddr;
use std::time::Duration;

use super::view::RegionMembers;
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::wire::{AggregateAck, RoundId, TokenAck, TokenAckKind};

/// A member is skipped after this many tries, but no sooner than a scheduler may make it wait.
const MAX_TRIES: u32 = 3;
const MIN_SKIP_TIMEOUT: Duration = Duration::from_millis(2);

/// The members of a unit that are offered a token before the whole unit is skipped.
const CANDIDATES_PER_UNIT: usize = 3;

/// A token that no member accepts for this long is dropped. The next token gets further, as it
/// skips at once the members that this one tried.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(100);

/// Beyond this many unacknowledged tokens, the oldest is dropped.
const MAX_IN_FLIGHT: usize = 32;

/// The timestamp of a probe, which no round has.
const PROBE_TIMESTAMP: u64 = 0;

/// The forwarder's way to the network.
pub(super) trait TokenSender {
    fn send_token(&mut self, to: SocketAddr, round: RoundId, acks: &[AggregateAck]);
    fn send_token_ack(&mut self, to: SocketAddr, ack: TokenAck);
    fn count_skipped_member(&mut self);
}

/// A token that this node holds.
#[derive(Debug)]
pub(super) struct HeldToken {
    pub round: RoundId,
    pub acks: Vec<AggregateAck>,
}

/// A token that no member has acknowledged yet.
#[derive(Debug)]
struct InFlight {
    token: HeldToken,
    /// The unit that the token is going to, and how many of its members have been offered it.
    unit: u16,
    candidates_tried: usize,
    /// The rank that the token is being sent to; `None` until the next candidate is chosen.
    target: Option<u16>,
    /// How often the token has been sent to `target`, and when first.
    tries: u32,
    first_sent: Time,
    queued_at: Time,
    due: Time,
}

#[derive(Debug)]
pub(super) struct TokenForwarder {
    in_flight: Vec<InFlight>,
    /// The ranks that did not answer. Tokens skip them at once, until they are heard again.
    suspects: Vec<u16>,
    /// From sending a token until its token ack.
    hop_rtt: RttEstimator,
    /// Lists of acks, kept so that steady traffic allocates nothing.
    spare: Vec<Vec<AggregateAck>>,
}

impl TokenForwarder {
    /// Until a hop has been timed, its round trip is taken to be that to the publisher.
    pub fn new(publisher_rtt: Duration) -> Self {
        let mut hop_rtt = RttEstimator::default();
        hop_rtt.sample(publisher_rtt);
        Self { in_flight: Vec::new(), suspects: Vec::new(), hop_rtt, spare: Vec::new() }
    }

    pub fn hop_rtt(&self) -> Duration {
        self.hop_rtt.get()
    }

    /// Makes a token, in a recycled list if there is one.
    pub fn new_token(
        &mut self,
        round: RoundId,
        acks: impl Iterator<Item = AggregateAck>,
    ) -> HeldToken {
        let mut list = self.spare.pop().unwrap_or_default();
        list.clear();
        list.extend(acks);
        HeldToken { round, acks: list }
    }

    pub fn recycle(&mut self, acks: Vec<AggregateAck>) {
        self.spare.push(acks);
    }

    pub fn is_suspect(&self, rank: u16) -> bool {
        self.suspects.contains(&rank)
    }

    /// Notes that a member is alive. Returns whether it was a suspect.
    pub fn mark_alive(&mut self, rank: u16) -> bool {
        self.suspects.extract_if(.., |suspect| *suspect == rank).count() > 0
    }

    fn mark_suspect(&mut self, rank: u16) {
        if !self.is_suspect(rank) {
            self.suspects.push(rank);
        }
    }

    /// Queues a token for the next unit of its ring.
    pub fn forward(&mut self, now: Time, token: HeldToken, members: &RegionMembers) {
        if self.in_flight.len() == MAX_IN_FLIGHT {
            self.spare.push(self.in_flight.remove(0).token.acks);
        }
        let (layout, level) = (&members.layout, token.round.level.into());
        self.in_flight.push(InFlight {
            token,
            unit: layout.next_unit(level, layout.unit_of(level, members.own_rank)),
            candidates_tried: 0,
            target: None,
            tries: 0,
            first_sent: Time::ZERO,
            queued_at: now,
            due: Time::ZERO,
        });
    }

    pub fn on_token_ack(&mut self, now: Time, from: u16, ack: &TokenAck) {
        let is_answered = |hop: &InFlight| hop.token.round == ack.round && hop.target == Some(from);
        let answered = self.in_flight.iter().position(is_answered);
        if ack.kind == TokenAckKind::UnknownView {
            self.mark_suspect(from);
            if let Some(hop) = answered.map(|index| &mut self.in_flight[index]) {
                (hop.target, hop.due) = (None, Time::ZERO);
            }
            return;
        }
        // A suspect that acknowledges a real token was skipped too soon.
        if self.mark_alive(from) && ack.round.timestamp != PROBE_TIMESTAMP {
            self.hop_rtt.on_spurious_peer_retry();
        }
        if let Some(hop) = answered.map(|index| self.in_flight.remove(index)) {
            self.hop_rtt.sample(now - hop.first_sent);
            self.recycle(hop.token.acks);
        }
    }

    /// Sends the tokens that are due. Stops at a token that this node originated and that has no
    /// other member left to visit, and returns that token.
    pub fn send(
        &mut self,
        now: Time,
        members: &RegionMembers,
        sender: &mut impl TokenSender,
    ) -> Option<HeldToken> {
        while let Some(index) = self.in_flight.iter().position(|hop| hop.due <= now) {
            let mut hop = self.in_flight.remove(index);
            let is_overdue = hop.tries >= MAX_TRIES && now - hop.first_sent >= MIN_SKIP_TIMEOUT;
            if let Some(silent) = hop.target.take_if(|_| is_overdue) {
                self.mark_suspect(silent);
                sender.count_skipped_member();
            }
            if hop.target.is_none() && now - hop.queued_at < SEARCH_TIMEOUT {
                hop.target = self.next_candidate(&mut hop, members, sender);
                (hop.tries, hop.first_sent) = (0, now);
            }
            if hop.target == Some(members.own_rank) {
                return Some(hop.token);
            }
            let Some(address) = hop.target.and_then(|rank| members.address(rank)) else {
                self.recycle(hop.token.acks);
                continue;
            };
            sender.send_token(address, hop.token.round, &hop.token.acks);
            hop.due = now + self.hop_rtt.retry_after(1) * (1 << hop.tries.min(8));
            hop.tries += 1;
            self.in_flight.insert(index, hop);
        }
        None
    }

    /// The next rank to offer a token to, or `None` if even its origin has been tried. Suspects on
    /// the way are probed, and units without a candidate are marked absent.
    fn next_candidate(
        &self,
        hop: &mut InFlight,
        members: &RegionMembers,
        sender: &mut impl TokenSender,
    ) -> Option<u16> {
        let (layout, round) = (&members.layout, hop.token.round);
        let level = round.level.into();
        let probe = TokenAck {
            round: RoundId { timestamp: PROBE_TIMESTAMP, ..round },
            kind: TokenAckKind::Probe,
        };
        while hop.unit != layout.unit_of(level, round.origin) {
            let ranks = layout.ranks(level, hop.unit);
            for rank in ranks.clone().take(CANDIDATES_PER_UNIT).skip(hop.candidates_tried) {
                hop.candidates_tried += 1;
                if !self.is_suspect(rank) {
                    return Some(rank);
                }
                if let Some(address) = members.address(rank) {
                    sender.send_token_ack(address, probe);
                }
            }
            hop.token.acks.iter_mut().for_each(|ack| ack.absent.insert(ranks.clone()));
            (hop.unit, hop.candidates_tried) = (layout.next_unit(level, hop.unit), 0);
        }
        hop.candidates_tried += 1;
        (hop.candidates_tried == 1).then_some(round.origin)
    }

    pub fn deadline(&self) -> Time {
        self.in_flight.iter().map(|hop| hop.due).min().unwrap_or(Time::NEVER)
    }
}
