//! The pings that await their echoes, and the counts of those that came back or were lost.

use std::collections::VecDeque;
use std::time::Duration;

use super::payload;
use crate::{Faults, Recorder, RoundTrips};

/// Where a loss may go unannounced, a ping is lost once it has had no echo for this long.
const GIVE_UP_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
struct Ping {
    due: u64,
    sent: u64,
}

#[derive(Debug)]
pub(crate) struct PingWindow {
    size: usize,
    limit: usize,
    /// The sequence number of the round's first ping.
    first: u64,
    /// The sequence number of the ping at the front of `pings`.
    oldest: u64,
    pings: VecDeque<Ping>,
    newest_echo: u64,
    losses_are_announced: bool,
    faults: Faults,
    recorder: Recorder,
}

impl PingWindow {
    pub fn new(size: usize, limit: usize, first: u64) -> PingWindow {
        let mut recorder = Recorder::new();
        recorder.reset();
        PingWindow {
            size,
            limit,
            first,
            oldest: first,
            pings: VecDeque::with_capacity(limit),
            newest_echo: 0,
            losses_are_announced: true,
            faults: Faults::default(),
            recorder,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pings.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.pings.len() >= self.limit
    }

    /// How many pings have come back or been lost.
    pub fn completed(&self) -> u64 {
        self.oldest - self.first
    }

    pub fn next_seq(&self) -> u64 {
        self.oldest + self.pings.len() as u64
    }

    pub fn on_sent(&mut self, due: u64, sent: u64) {
        self.pings.push_back(Ping { due, sent });
    }

    /// Accounts for an echo. Echoes come in order, so any earlier ping that is still waiting was
    /// lost.
    pub fn echo(&mut self, data: &[u8], now: u64) {
        let is_ours = |&seq: &u64| seq < self.next_seq() && payload::is_intact(data, seq);
        match payload::number(data).filter(|_| data.len() == self.size).filter(is_ours) {
            // This is a late echo of the warm-up.
            Some(seq) if seq < self.first => return,
            Some(seq) if seq <= self.newest_echo => return self.faults.disordered += 1,
            Some(seq) => {
                self.newest_echo = seq;
                if seq < self.oldest {
                    return;
                }
                self.lose_up_to(seq - 1);
            }
            None => self.faults.damaged += 1,
        }
        if let Some(ping) = self.complete_oldest() {
            self.recorder.record(now - ping.due);
        }
    }

    pub fn lose_up_to(&mut self, last: u64) {
        while self.oldest <= last && self.complete_oldest().is_some() {
            self.faults.lost += 1;
        }
    }

    pub fn expect_silent_losses(&mut self) {
        self.losses_are_announced = false;
    }

    /// Counts overdue pings as lost. Call it only when no echo was waiting at `now`.
    pub fn give_up_on_overdue(&mut self, now: u64) {
        let is_overdue = |ping: &Ping| now - ping.sent >= GIVE_UP_NS;
        while !self.losses_are_announced && self.pings.front().is_some_and(is_overdue) {
            self.lose_up_to(self.oldest);
        }
    }

    fn complete_oldest(&mut self) -> Option<Ping> {
        self.pings.pop_front().inspect(|_| self.oldest += 1)
    }

    pub fn finish(self, elapsed: Duration) -> RoundTrips {
        RoundTrips::new(self.completed(), self.faults, elapsed, &self.recorder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pubsub::payload::Payload;

    const SIZE: usize = 100;

    /// Pings 11 to 14, due and sent at 100 to 400.
    fn four_in_flight() -> PingWindow {
        let mut window = PingWindow::new(SIZE, 4, 11);
        (1..=4).for_each(|nth| window.on_sent(nth * 100, nth * 100));
        assert!(window.is_full());
        window
    }

    fn after_echoes(mut window: PingWindow, numbers: &[u64]) -> RoundTrips {
        numbers.iter().for_each(|&seq| window.echo(Payload::new(SIZE).numbered(seq), 1000));
        window.finish(Duration::ZERO)
    }

    #[test]
    fn each_echo_is_timed_from_its_own_ping_and_a_skipped_one_is_lost() {
        let trips = after_echoes(four_in_flight(), &[10, 11, 13, 14]);
        assert_eq!(trips.distribution.counts(), [(600, 1), (700, 1), (900, 1)]);
        assert_eq!((trips.completed, trips.faults), (3, Faults { lost: 1, ..Faults::default() }));
    }

    #[test]
    fn a_repeat_is_disorder_and_a_number_never_sent_is_damage() {
        let trips = after_echoes(four_in_flight(), &[11, 11, 99, 13, 14]);
        assert_eq!(trips.faults, Faults { lost: 0, disordered: 1, damaged: 1 });
        assert_eq!(trips.completed, 4);
    }

    #[test]
    fn only_overdue_pings_are_given_up_and_only_where_loss_is_silent() {
        let mut window = four_in_flight();
        window.give_up_on_overdue(10 * GIVE_UP_NS);
        assert_eq!(window.completed(), 0);
        window.expect_silent_losses();
        window.give_up_on_overdue(GIVE_UP_NS + 200);
        let trips = after_echoes(window, &[12, 13, 14]);
        assert_eq!((trips.completed, trips.faults), (2, Faults { lost: 2, ..Faults::default() }));
    }
}
