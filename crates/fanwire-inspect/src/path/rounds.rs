//! The probe's ledger: what became of the packets of each round.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::wire::Reply;
use super::{LEGS, Leg, Via};

/// The least that a round waits for its packets, and for word of them.
const PATIENCE: Duration = Duration::from_millis(300);

/// The round trips that are kept for the percentiles.
const MAX_SAMPLES: usize = 16_384;

/// Whether each leg's packet arrived. `None` if it was not sent, or there is no telling.
pub(super) type Fates = [Option<bool>; 4];

#[derive(Debug)]
struct Round {
    sent: Instant,
    fates: Fates,
}

#[derive(Debug, Default)]
pub(super) struct Rounds {
    /// Those not yet settled, from round `first` on.
    open: VecDeque<Round>,
    first: u64,
    last_trip: Duration,
    /// The latest unicast round trips.
    pub trips: VecDeque<Duration>,
}

impl Rounds {
    /// `trip` is a first guess at the round trip.
    pub fn new(trip: Duration) -> Self {
        Self { last_trip: trip, ..Self::default() }
    }

    /// Opens a round, and gives its number.
    pub fn begin(&mut self, now: Instant) -> u64 {
        self.open.push_back(Round { sent: now, fates: [None; 4] });
        self.first + self.open.len() as u64 - 1
    }

    pub fn on_reply(&mut self, now: Instant, via: Via, reply: &Reply) {
        for (round, number) in self.open.iter_mut().zip(self.first..) {
            let age = reply.newest.get().checked_sub(number).filter(|age| *age < 64);
            for leg in &LEGS[..2] {
                let is_seen = age.map(|age| reply.seen[leg.via as usize].get() >> age & 1 == 1);
                // The newest round's second request may be just behind its first.
                let fate = is_seen.filter(|is_seen| *is_seen || age > Some(0));
                round.fates[leg.index()] = round.fates[leg.index()].max(fate);
            }
            let back = &mut round.fates[Leg { via, is_out: false }.index()];
            if number == reply.number.get() && back.replace(true).is_none() && via == Via::Unicast {
                self.last_trip = now - round.sent;
                self.trips.push_front(self.last_trip);
                self.trips.truncate(MAX_SAMPLES);
            }
        }
    }

    /// Closes the oldest round if it has waited long enough, and gives its number and its start.
    pub fn settle(&mut self, now: Instant) -> Option<(u64, Instant, Fates)> {
        let patience = PATIENCE + 3 * self.last_trip;
        // Word of a round comes with later ones, which a probe that was paused has yet to send.
        let has_successors = self.open.len() > 10;
        self.open.front().filter(|round| has_successors && now - round.sent >= patience)?;
        let Round { sent, mut fates } = self.open.pop_front()?;
        if fates[..2].contains(&Some(true)) {
            fates[2..].iter_mut().for_each(|back| *back = back.or(Some(false)));
        }
        self.first += 1;
        Some((self.first - 1, sent, fates))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(number: u64, unicast: u64, multicast: u64) -> Reply {
        let mut reply = Reply::default();
        (reply.number, reply.newest) = (number.into(), number.into());
        reply.seen = [unicast.into(), multicast.into()];
        reply
    }

    #[test]
    fn a_later_reply_tells_which_way_a_packet_was_lost() {
        let (mut rounds, now) = (Rounds::default(), Instant::now());
        (0..20).for_each(|_| _ = rounds.begin(now));
        // Round 0 arrived but neither reply did; round 1 never arrived; round 2 only by unicast.
        rounds.on_reply(now, Via::Unicast, &reply(2, 0b101, 0b100));
        assert!(rounds.settle(now).is_none());
        let mut next = || rounds.settle(now + PATIENCE).unwrap().2;
        assert_eq!(next(), [Some(true), Some(true), Some(false), Some(false)]);
        assert_eq!(next(), [Some(false), Some(false), None, None]);
        assert_eq!(next(), [Some(true), None, Some(true), Some(false)]);
        assert_eq!(next(), [None; 4]);
    }
}
