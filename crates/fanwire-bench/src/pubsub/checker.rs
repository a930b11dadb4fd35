//! The checks on each message that a server receives.

use std::time::Duration;

use fanwire_sys::monotonic_ns;

use super::audiences::Share;
use super::control::RoundPlan;
use super::payload;
use super::raw_setup::CastMode;
use super::rotation::TopicPositions;
use crate::limits::MAX_TOPICS;
use crate::stats::UsageMeter;
use crate::{DeliveryStats, Distribution, Faults, OneWay, Recorder, SendProgress};

/// Checks and counts the messages of one round.
#[derive(Debug)]
pub(crate) struct RoundChecker {
    size: usize,
    rate: Option<u64>,
    timed: bool,
    began: u64,
    next_seq: u64,
    /// Takes the place of `next_seq` in a stream over several topics.
    positions: Option<TopicPositions>,
    /// The number in the stream of the last message on any of those topics.
    last_number: u64,
    /// With several audiences, which of the messages are for this server.
    pub share: Option<Share>,
    messages: u64,
    faults: Faults,
    latency: Recorder,
    first_seq: u64,
    raw: Option<CastMode>,
    meter: UsageMeter,
}

impl RoundChecker {
    /// Starts a round whose `Begin` message had the sequence number `seq`.
    pub fn begin(plan: &RoundPlan, seq: u64, own_boot_id: Option<&str>) -> RoundChecker {
        let same_clock = own_boot_id.is_some() && own_boot_id == plan.boot_id.as_deref();
        let mut latency = Recorder::new();
        latency.reset();
        RoundChecker {
            size: plan.size,
            rate: plan.rate,
            timed: plan.rate.is_some() && same_clock,
            next_seq: seq + 1,
            positions: TopicPositions::after(plan.sent_before, plan.topics.min(MAX_TOPICS)),
            last_number: 0,
            share: None,
            messages: 0,
            faults: Faults::default(),
            latency,
            first_seq: seq + 1,
            raw: plan.raw.as_ref().map(|route| route.setup.cast()),
            meter: UsageMeter::start(),
            began: monotonic_ns(),
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Accounts for the sequence numbers `first..=last`. Returns false if they have been seen
    /// before.
    #[inline]
    pub fn advance(&mut self, first: u64, last: u64) -> bool {
        advance(&mut self.next_seq, first, last, &mut self.faults)
    }

    /// As [`advance`](Self::advance), for the numbers of one topic.
    pub fn advance_on(&mut self, topic: &str, first: u64, last: u64) {
        let place = self.positions.as_mut().and_then(|positions| positions.find(topic, first));
        advance(place.map_or(&mut self.next_seq, |(next, _)| next), first, last, &mut self.faults);
    }

    #[inline]
    pub fn message_on(&mut self, topic: &str, seq: u64, data: &[u8]) {
        let Some(positions) = &mut self.positions else { return self.message(seq, data) };
        match positions.find(topic, seq) {
            Some((next, number)) => {
                if advance(next, seq, seq, &mut self.faults) {
                    self.faults.disordered += u64::from(number < self.last_number);
                    self.last_number = number;
                    self.count(number, data);
                }
            }
            None => self.faults.damaged += 1,
        }
    }

    #[inline]
    pub fn message(&mut self, seq: u64, data: &[u8]) {
        if self.advance(seq, seq) {
            self.count(seq, data);
        }
    }

    #[inline]
    fn count(&mut self, seq: u64, data: &[u8]) {
        self.messages += 1;
        if data.len() != self.size || !payload::is_intact(data, seq) {
            self.faults.damaged += 1;
        } else if self.timed {
            self.time(data);
        }
    }

    /// Checks a raw datagram. Its only sequence number is in its payload, and no event announces
    /// its loss.
    pub fn datagram(&mut self, data: &[u8]) {
        match payload::number(data) {
            // This is a late datagram of the warm-up.
            Some(seq) if seq < self.first_seq => {}
            Some(seq) if seq <= self.next_seq => self.message(seq, data),
            Some(seq) if payload::is_intact(data, seq) => {
                self.next_seq = seq;
                self.message(seq, data);
            }
            _ => self.message(self.next_seq, data),
        }
    }

    /// How many of the round's messages have been delivered or skipped.
    pub fn passed(&self) -> u64 {
        self.next_seq.wrapping_sub(self.first_seq)
    }

    fn time(&mut self, data: &[u8]) {
        match payload::due(data).and_then(|due| monotonic_ns().checked_sub(due)) {
            Some(latency) => self.latency.record(latency),
            // The message arrived before it was due, so the clocks differ: time namespaces share a
            // boot id but not a clock.
            None => self.timed = false,
        }
    }

    pub fn finish(&self, sent: u64) -> DeliveryStats {
        self.finish_at(sent, monotonic_ns())
    }

    pub fn finish_at(&self, sent: u64, ended: u64) -> DeliveryStats {
        let elapsed = Duration::from_nanos(ended - self.began);
        let resident = self.meter.read().resident;
        let distribution =
            if self.timed { self.latency.distribution() } else { Distribution::default() };
        let one_way = match self.rate {
            None => OneWay::FlatOut,
            Some(_) if !self.timed => OneWay::DifferentClocks,
            Some(_) => distribution.summary().map_or(OneWay::NothingArrived, OneWay::Measured),
        };
        let owed = self.share.as_ref().map_or(sent, |share| share.messages(sent));
        let miscount = Faults {
            lost: owed.saturating_sub(self.messages),
            disordered: self.messages.saturating_sub(owed),
            damaged: 0,
        };
        DeliveryStats {
            size: self.size,
            rate: self.rate,
            sent,
            messages: self.messages,
            faults: self.faults + miscount,
            elapsed,
            one_way,
            distribution,
            progress: SendProgress::default(),
            resident,
            raw: self.raw,
        }
    }
}

#[inline]
fn advance(next: &mut u64, first: u64, last: u64, faults: &mut Faults) -> bool {
    if first != *next {
        faults.disordered += 1;
        if last < *next {
            return false;
        }
    }
    *next = last.wrapping_add(1);
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pubsub::control::Round;
    use crate::pubsub::payload::Payload;

    const SIZE: usize = 100;

    fn begin(rate: Option<u64>, own_boot_id: &str) -> RoundChecker {
        RoundChecker::begin(&plan(rate), 0, Some(own_boot_id))
    }

    fn plan(rate: Option<u64>) -> RoundPlan {
        let boot_id = Some("here".into());
        RoundPlan {
            round: Round::Measured,
            size: SIZE,
            topics: 1,
            audiences: 1,
            receivers: Vec::new(),
            rate,
            boot_id,
            raw: None,
            sent_before: 0,
        }
    }

    fn deliver(checker: &mut RoundChecker, numbers: impl IntoIterator<Item = u64>, due: u64) {
        let mut payload = Payload::new(SIZE);
        payload.set_due(due);
        numbers.into_iter().for_each(|seq| checker.message(seq, payload.numbered(seq)));
    }

    fn faults_of(numbers: &[u64], sent: u64) -> Faults {
        let mut checker = begin(None, "here");
        deliver(&mut checker, numbers.iter().copied(), 0);
        checker.finish(sent).faults
    }

    #[test]
    fn repeats_gaps_and_a_missing_tail_are_faults() {
        let faults = |lost, disordered| Faults { lost, disordered, damaged: 0 };
        assert_eq!(faults_of(&[1, 2, 3], 3), faults(0, 0));
        assert_eq!(faults_of(&[1, 2, 2, 3], 3), faults(0, 1));
        assert_eq!(faults_of(&[1, 3], 3), faults(1, 1));
        assert_eq!(faults_of(&[1, 3, 2], 3), faults(1, 2));
        assert_eq!(faults_of(&[1, 2], 3), faults(1, 0));
    }

    #[test]
    fn several_topics_keep_one_order_and_each_has_its_own_messages() {
        let faults = |messages: &[(&str, u64, u64)]| {
            let mut checker = RoundChecker::begin(
                &RoundPlan { topics: 3, sent_before: 4, ..plan(None) },
                0,
                None,
            );
            for &(topic, seq, number) in messages {
                checker.message_on(topic, seq, Payload::new(SIZE).numbered(number));
            }
            let Faults { lost, disordered, damaged } = checker.finish(2).faults;
            [lost, disordered, damaged]
        };
        assert_eq!(faults(&[("s.1", 2, 5), ("s.0", 3, 7)]), [0, 0, 0]);
        assert_eq!(faults(&[("s.0", 3, 7), ("s.1", 2, 5)]), [0, 1, 0]);
        assert_eq!(faults(&[("s.1", 2, 5), ("s.1", 2, 5)]), [1, 1, 0]);
        assert_eq!(faults(&[("s.1", 2, 6), ("s.2", 2, 5)]), [0, 0, 2]);
    }

    #[test]
    fn an_announced_loss_is_not_disorder() {
        let mut checker = begin(None, "here");
        checker.advance(1, 4);
        deliver(&mut checker, [5], 0);
        assert_eq!(checker.finish(5).faults, Faults { lost: 4, ..Faults::default() });
    }

    #[test]
    fn a_raw_gap_is_loss_alone_and_a_damaged_number_opens_none() {
        let mut checker = RoundChecker::begin(&plan(None), 10, None);
        let mut payload = Payload::new(SIZE);
        [9, 11, 14, 14].into_iter().for_each(|seq| checker.datagram(payload.numbered(seq)));
        let mut damaged = payload.numbered(15).to_vec();
        damaged[5] ^= 1;
        checker.datagram(&damaged);
        checker.datagram(payload.numbered(16));
        assert_eq!(checker.finish(6).faults, Faults { lost: 2, disordered: 1, damaged: 1 });
    }

    #[test]
    fn wrong_content_and_wrong_length_are_damage() {
        let mut checker = begin(None, "here");
        checker.message(1, Payload::new(SIZE).numbered(9));
        checker.message(2, Payload::new(SIZE - 1).numbered(2));
        assert_eq!(checker.finish(2).faults, Faults { damaged: 2, ..Faults::default() });
    }

    #[test]
    fn latency_runs_from_the_due_time() {
        let mut checker = begin(Some(1), "here");
        deliver(&mut checker, [1], monotonic_ns() - 1_000_000_000);
        assert!(checker.finish(1).one_way.latency().unwrap().p50_ns >= 1_000_000_000);
    }

    #[test]
    fn latency_is_withheld_unless_the_clock_is_shared() {
        for (own_boot_id, due) in [("elsewhere", 0), ("here", u64::MAX)] {
            let mut checker = begin(Some(1), own_boot_id);
            deliver(&mut checker, [1], due);
            assert_eq!(checker.finish(1).one_way, OneWay::DifferentClocks);
        }
    }

    #[test]
    fn the_worst_of_two_receivers_hides_neither() {
        let (mut whole, mut short) = (begin(Some(1), "here"), begin(Some(1), "elsewhere"));
        deliver(&mut whole, 1..=3, 0);
        deliver(&mut short, 1..=2, 0);
        let worst = whole.finish(3).worst(short.finish(3));
        assert_eq!((worst.messages, worst.faults.lost), (2, 1));
        assert_eq!(worst.one_way, OneWay::DifferentClocks);
    }
}
