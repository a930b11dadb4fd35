//! The probe's record of what became of the packets of each round.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::wire::Reply;
use super::{LEGS, Leg, Via};

/// The time between two rounds.
pub(super) const ROUND_INTERVAL: Duration = Duration::from_millis(20);

/// The least time that a round waits for its packets, and for the listener's reports of them.
const ROUND_TIMEOUT: Duration = Duration::from_millis(300);

/// The round trips that are kept for the percentiles.
const MAX_SAMPLES: usize = 16_384;

/// Whether each leg's packet arrived. `None` if it was not sent, or there is no telling.
pub(super) type Outcomes = [Option<bool>; 4];

#[derive(Debug)]
struct Round {
    sent: Instant,
    outcomes: Outcomes,
}

#[derive(Debug, Default)]
pub(super) struct Rounds {
    /// The rounds that are still open, from round `first` on.
    open: VecDeque<Round>,
    first: u64,
    last_round_trip: Duration,
    /// The latest unicast round trips.
    pub round_trips: VecDeque<Duration>,
}

impl Rounds {
    /// `round_trip` is a first guess at the round trip.
    pub fn new(round_trip: Duration) -> Self {
        Self { last_round_trip: round_trip, ..Self::default() }
    }

    /// Opens a round, and returns its number.
    pub fn begin(&mut self, now: Instant) -> u64 {
        self.open.push_back(Round { sent: now, outcomes: [None; 4] });
        self.first + self.open.len() as u64 - 1
    }

    pub fn on_reply(&mut self, now: Instant, via: Via, reply: &Reply) {
        for (round, number) in self.open.iter_mut().zip(self.first..) {
            let age = reply.newest.checked_sub(number).filter(|age| *age < 64);
            for leg in &LEGS[..2] {
                let is_seen = age.map(|age| reply.seen[leg.via as usize] >> age & 1 == 1);
                // The newest round's second request may be just behind its first.
                let outcome = is_seen.filter(|is_seen| *is_seen || age > Some(0));
                round.outcomes[leg.index()] = round.outcomes[leg.index()].max(outcome);
            }
            let back = &mut round.outcomes[Leg { via, is_out: false }.index()];
            if number == reply.number && back.replace(true).is_none() && via == Via::Unicast {
                self.last_round_trip = now - round.sent;
                self.round_trips.push_front(self.last_round_trip);
                self.round_trips.truncate(MAX_SAMPLES);
            }
        }
    }

    /// Closes the oldest round if it has waited long enough, and returns its number, its start and
    /// its outcomes.
    pub fn close_oldest(&mut self, now: Instant) -> Option<(u64, Instant, Outcomes)> {
        let timeout = ROUND_TIMEOUT + 3 * self.last_round_trip;
        // The report on a round comes in the replies to later rounds, which a probe that was paused
        // has yet to send.
        let has_successors = self.open.len() > 10;
        self.open.front().filter(|round| has_successors && now - round.sent >= timeout)?;
        let Round { sent, mut outcomes } = self.open.pop_front()?;
        if outcomes[..2].contains(&Some(true)) {
            outcomes[2..].iter_mut().for_each(|back| *back = back.or(Some(false)));
        }
        self.first += 1;
        Some((self.first - 1, sent, outcomes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(number: u64, unicast: u64, multicast: u64) -> Reply {
        Reply { number, newest: number, seen: [unicast, multicast], ..Reply::default() }
    }

    #[test]
    fn a_later_reply_tells_which_way_a_packet_was_lost() {
        let (mut rounds, now) = (Rounds::default(), Instant::now());
        (0..20).for_each(|_| _ = rounds.begin(now));
        // Round 0 arrived but neither reply did; round 1 never arrived; round 2 only by unicast.
        rounds.on_reply(now, Via::Unicast, &reply(2, 0b101, 0b100));
        assert!(rounds.close_oldest(now).is_none());
        let mut next = || rounds.close_oldest(now + ROUND_TIMEOUT).unwrap().2;
        assert_eq!(next(), [Some(true), Some(true), Some(false), Some(false)]);
        assert_eq!(next(), [Some(false), Some(false), None, None]);
        assert_eq!(next(), [Some(true), None, Some(true), Some(false)]);
        assert_eq!(next(), [None; 4]);
    }
}
