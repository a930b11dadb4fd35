//! Decides when a peer has moved to another address (wire format, "Migration").
//!
//! A packet from a new address proves nothing, as anyone can forge it or send a copy of a real one.
//! So a peer has moved only if the new address answers a challenge and the old one then does not.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::mac::keyed_hash;
use crate::base::time::{Backoff, Time};
use crate::transport::{Route, TxContext};
use crate::wire::{Packet, PathProbe};

const FIRST_RETRY: Duration = Duration::from_millis(4);

/// The challenges that the new address may leave unanswered, and then those that the old one must.
const NEW_ADDRESS_TRIES: u8 = 8;
const OLD_ADDRESS_TRIES: u8 = 4;

/// A peer may be known by one address for discovery and another for a session.
const MAX_CHECKS: usize = 2 * MAX_PEERS;

/// Packets that wait for the next duty cycle. Beyond this they are dropped, and timers repeat them.
const MAX_QUEUED: usize = 256;

/// A peer is no longer at `from`, and has been shown to be at `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Move {
    pub node: NodeId,
    pub from: SocketAddr,
    pub to: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PathCheckStep {
    ProbingNew,
    ProbingOld,
    /// The peer stays. Until the timer ends, its other addresses are ignored, since a peer with two
    /// addresses would be probed without pause.
    CoolingDown,
}

#[derive(Debug)]
struct PathCheck {
    began: Time,
    candidate: SocketAddr,
    step: PathCheckStep,
    tries_left: u8,
    timer: Backoff,
}

impl PathCheck {
    fn cool_down(&mut self, until: Time) {
        (self.step, self.tries_left, self.timer) =
            (PathCheckStep::CoolingDown, 0, Backoff::STOPPED);
        self.timer.bring_forward(until);
    }

    /// The token differs in each check, so that no earlier response can be used again.
    fn probe(&self, secret: u64, node: NodeId, address: SocketAddr) -> PathProbe {
        let token = keyed_hash(secret, ("path", self.began.as_nanos(), node, address));
        PathProbe { node, address, token }
    }
}

#[derive(Debug)]
pub(crate) struct PathValidator {
    secret: u64,
    /// The longest time between two challenges.
    retry_ceiling: Duration,
    /// The pause after a check that found no move.
    cool_down: Duration,
    /// Keyed by the peer and the address that is in use.
    checks: BTreeMap<(NodeId, SocketAddr), PathCheck>,
    /// The suspected moves that were none, as the peer answered at both addresses.
    aliases: BTreeSet<Move>,
    challenges: Vec<PathProbe>,
    responses: Vec<(SocketAddr, PathProbe)>,
    due: Time,
}

impl PathValidator {
    pub fn new(secret: u64, beacon_interval: Duration) -> Self {
        let (checks, aliases, challenges, responses) = Default::default();
        let (retry_ceiling, cool_down) = (beacon_interval / 4, beacon_interval / 2);
        Self {
            secret,
            retry_ceiling,
            cool_down,
            checks,
            aliases,
            challenges,
            responses,
            due: Time::NEVER,
        }
    }

    pub fn is_alias(&self, suspected: &Move) -> bool {
        self.aliases.contains(suspected)
    }

    pub fn reclaim(&mut self, is_known: impl Fn(NodeId) -> bool) {
        self.aliases.retain(|alias| is_known(alias.node));
    }

    /// A packet that names a peer has come from `to`, while `from` is in use for that peer.
    pub fn suspect(&mut self, now: Time, Move { node, from, to }: Move) {
        let is_full = self.checks.len() >= MAX_CHECKS;
        match self.checks.get_mut(&(node, from)) {
            // Each candidate is challenged as it comes, so forged ones cannot crowd out the real
            // one.
            Some(check) if check.step == PathCheckStep::ProbingNew && check.candidate != to => {
                check.candidate = to;
                if self.challenges.len() < MAX_QUEUED {
                    self.challenges.push(check.probe(self.secret, node, to));
                }
            }
            None if !is_full => {
                let check = PathCheck {
                    began: now,
                    candidate: to,
                    step: PathCheckStep::ProbingNew,
                    tries_left: NEW_ADDRESS_TRIES,
                    timer: Backoff::starting_now(FIRST_RETRY),
                };
                self.checks.insert((node, from), check);
            }
            _ => return,
        }
        self.due = Time::ZERO;
    }

    pub fn on_challenge(&mut self, from: SocketAddr, probe: PathProbe) {
        if self.responses.len() < MAX_QUEUED {
            self.responses.push((from, probe));
            self.due = Time::ZERO;
        }
    }

    pub fn on_response(&mut self, now: Time, probe: PathProbe) {
        let of_node = self.checks.iter_mut().filter(|((node, _), _)| *node == probe.node);
        for (&(node, old), check) in of_node {
            if probe != check.probe(self.secret, node, probe.address) {
                continue;
            }
            if probe.address == old {
                if self.aliases.len() < MAX_CHECKS {
                    self.aliases.insert(Move { node, from: old, to: check.candidate });
                }
                check.cool_down(now + self.cool_down);
            } else if check.step == PathCheckStep::ProbingNew {
                // The old path gets at least as long as the new one has taken.
                check.timer = Backoff::starting_now(FIRST_RETRY.max((now - check.began) / 2));
                (check.candidate, check.step) = (probe.address, PathCheckStep::ProbingOld);
                check.tries_left = OLD_ADDRESS_TRIES;
                self.due = Time::ZERO;
            }
        }
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Sends what is due, and returns the moves that are now proven.
    #[cold]
    pub fn run(&mut self, now: Time, tx: &mut TxContext<'_>) -> Vec<Move> {
        for (to, probe) in self.responses.drain(..) {
            tx.send(Route::Unicast(to), &Packet::PathResponse(probe));
        }
        let mut moves = Vec::new();
        self.due = Time::NEVER;
        self.checks.retain(|&(node, old), check| {
            if check.timer.fire(now, self.retry_ceiling) {
                match (check.step, check.tries_left) {
                    (PathCheckStep::CoolingDown, _) => return false,
                    (PathCheckStep::ProbingNew, 0) => check.cool_down(now + self.cool_down),
                    (PathCheckStep::ProbingOld, 0) => {
                        moves.push(Move { node, from: old, to: check.candidate });
                        return false;
                    }
                    (step, _) => {
                        let address =
                            if step == PathCheckStep::ProbingNew { check.candidate } else { old };
                        self.challenges.push(check.probe(self.secret, node, address));
                        check.tries_left -= 1;
                    }
                }
            }
            self.due = self.due.min(check.timer.due());
            true
        });
        if !moves.is_empty() {
            self.aliases.retain(|alias| moves.iter().all(|moved| moved.node != alias.node));
        }
        for probe in self.challenges.drain(..) {
            tx.send_unasked(Route::Unicast(probe.address), &Packet::PathChallenge(probe));
        }
        moves
    }
}
