//! The packets of a lane that are known to be missing.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::base::time::Time;

/// The retries that one arrival earns, which keeps up with the loss of two packets in three.
const RETRIES_PER_ARRIVAL: u64 = 3;

/// The retries that a round has even if nothing has arrived.
const PROBE: u64 = 2;

#[derive(Clone, Debug)]
struct Gap {
    range: Range<u64>,
    due: Time,
    tries: u32,
    asked_at: Time,
    opened: Time,
}

/// A missing packet has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Filled {
    pub tries: u32,
    pub asked_at: Time,
    pub opened: Time,
}

/// How often a gap has been asked for already, and how long it has been open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NakAttempt {
    pub tries: u32,
    pub age: Duration,
}

#[derive(Debug)]
pub(crate) struct LossDetector {
    /// Every packet below this has arrived or is in a gap.
    high_water_mark: u64,
    list: VecDeque<Gap>,
    /// The packets in all the gaps.
    missing: u64,
    /// The packets that may be asked for a second time. Arrivals earn these, so that a path which
    /// delivers little is not sent much.
    retries: u64,
    /// If the last round left gaps unasked: the repairs after which the next need not wait.
    awaited: Option<u64>,
    /// No gap is due before this.
    due: Time,
}

impl LossDetector {
    pub fn new(first: u64) -> Self {
        Self {
            high_water_mark: first,
            list: VecDeque::new(),
            missing: 0,
            retries: 0,
            awaited: None,
            due: Time::NEVER,
        }
    }

    pub fn high_water_mark(&self) -> u64 {
        self.high_water_mark
    }

    /// Every packet below this has arrived.
    #[inline]
    pub fn received(&self) -> u64 {
        self.list.front().map_or(self.high_water_mark, |gap| gap.range.start)
    }

    #[inline]
    pub fn missing(&self) -> u64 {
        self.missing
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// The oldest gap, if it has been asked for more than once.
    pub fn stubborn(&self) -> Option<Range<u64>> {
        self.list.front().filter(|gap| gap.tries > 1).map(|gap| gap.range.clone())
    }

    pub fn postpone(&mut self, until: Time) {
        self.due = until;
    }

    /// Gives the coming round to the oldest gap, whenever that was last asked for.
    pub fn put_first_ahead(&mut self, now: Time) {
        self.list.front_mut().into_iter().for_each(|gap| gap.due = gap.due.min(now));
    }

    /// Notes that every packet below `sent` exists, and returns how many that shows to be missing.
    #[inline]
    pub fn detect_gap(&mut self, now: Time, sent: u64, due: impl FnOnce() -> Time) -> u64 {
        if sent <= self.high_water_mark {
            return 0;
        }
        let range = std::mem::replace(&mut self.high_water_mark, sent)..sent;
        let (count, due) = (sent - range.start, due());
        self.due = self.due.min(due);
        self.missing += count;
        self.list.push_back(Gap { range, due, tries: 0, asked_at: Time::ZERO, opened: now });
        count
    }

    /// Brings forward the first request for what is missing of some packets. Returns how many
    /// of them are missing and have not been asked for.
    pub fn expedite_nak(&mut self, packets: Range<u64>, mut due: impl FnMut() -> Time) -> u64 {
        let mut index = self.list.partition_point(|gap| gap.range.end <= packets.start);
        let mut count = 0;
        while let Some(gap) = self.list.get_mut(index).filter(|gap| gap.range.start < packets.end) {
            index += 1;
            if gap.tries > 0 || packets.is_empty() {
                continue;
            }
            let rest = Gap { range: packets.end..gap.range.end, ..gap.clone() };
            (gap.range.end, gap.due) = (gap.range.end.min(packets.end), gap.due.min(due()));
            count += gap.range.end - gap.range.start.max(packets.start);
            self.due = self.due.min(gap.due);
            if !rest.range.is_empty() {
                self.list.insert(index, rest);
            }
        }
        count
    }

    /// The end of the gap that a packet is in, and when that opened.
    pub fn containing(&self, number: u64) -> Option<(u64, Time)> {
        self.index_of(number).map(|index| (self.list[index].range.end, self.list[index].opened))
    }

    /// Stops waiting for the oldest gap, or for its part below `below`. Returns the packets given
    /// up, and when their gap opened.
    pub fn give_up_first(&mut self, below: u64) -> Option<(u64, Time)> {
        let gap = self.list.front_mut().filter(|gap| gap.range.start < below)?;
        let end = gap.range.end.min(below);
        let given_up = (end - std::mem::replace(&mut gap.range.start, end), gap.opened);
        if gap.range.is_empty() {
            self.list.pop_front();
        }
        if self.list.is_empty() {
            self.due = Time::NEVER;
        }
        self.missing -= given_up.0;
        Some(given_up)
    }

    #[inline]
    pub fn lacks(&self, number: u64) -> bool {
        number >= self.high_water_mark || self.index_of(number).is_some()
    }

    fn index_of(&self, number: u64) -> Option<usize> {
        let index = self.list.partition_point(|gap| gap.range.end <= number);
        self.list.get(index).filter(|gap| gap.range.start <= number).map(|_| index)
    }

    /// Notes the arrival of a packet that is at most at the horizon. While repairs flow, the
    /// rest of their gap is not asked for again before `patience` has passed.
    #[inline]
    pub fn arrive(&mut self, number: u64, patience: impl FnOnce() -> Time) -> Option<Filled> {
        self.retries += RETRIES_PER_ARRIVAL;
        if number == self.high_water_mark {
            self.high_water_mark += 1;
            return None;
        }
        let index = self.index_of(number)?;
        let gap = &mut self.list[index];
        let filled = Filled { tries: gap.tries, asked_at: gap.asked_at, opened: gap.opened };
        let mut after = Gap { range: number + 1..gap.range.end, ..gap.clone() };
        gap.range.end = number;
        if after.tries > 0 {
            after.due = after.due.max(patience());
        }
        match (gap.range.is_empty(), after.range.is_empty()) {
            (true, true) => drop(self.list.remove(index)),
            (true, false) => *gap = after,
            (false, true) => {}
            (false, false) => self.list.insert(index + 1, after),
        }
        self.awaited = self.awaited.map(|awaited| awaited.saturating_sub(1));
        if self.awaited.take_if(|awaited| *awaited == 0).is_some() {
            self.due = Time::ZERO;
        }
        if self.list.is_empty() {
            self.due = Time::NEVER;
        }
        self.missing -= 1;
        Some(filled)
    }

    /// Offers each due gap to `ask` until it refuses one, for at most `allowance` packets, so
    /// that the repairs fit the socket. `wait` gives the time until the next try.
    pub fn ask(
        &mut self,
        now: Time,
        mut allowance: u64,
        mut wait: impl FnMut(u32) -> Duration,
        mut ask: impl FnMut(Range<u64>, NakAttempt) -> bool,
    ) {
        self.due = Time::NEVER;
        self.retries = self.retries.max(PROBE).min(allowance);
        self.awaited = None;
        let (mut index, mut next_round, whole) = (0, None, allowance);
        while let Some(gap) = self.list.get_mut(index) {
            index += 1;
            let Range { start, end } = gap.range;
            let most = if gap.tries > 0 { allowance.min(self.retries) } else { allowance };
            let part = start..end.min(start + most);
            let attempt = NakAttempt { tries: gap.tries, age: now - gap.opened };
            if gap.due > now {
                self.due = self.due.min(gap.due);
            } else if !part.is_empty() && ask(part.clone(), attempt) {
                allowance -= part.end - start;
                self.retries -= if gap.tries > 0 { part.end - start } else { 0 };
                let rest = Gap { range: part.end..end, ..gap.clone() };
                let tries = gap.tries.saturating_add(1);
                *gap = Gap { range: part, due: now + wait(tries), tries, asked_at: now, ..*gap };
                next_round.get_or_insert(gap.due);
                self.due = self.due.min(gap.due);
                if !rest.range.is_empty() {
                    self.list.insert(index, rest);
                }
            } else {
                // What is left over goes with the oldest request's next try, or when the repairs
                // of this round have come.
                let next_round = *next_round.get_or_insert_with(|| now + wait(1));
                self.due = self.due.min(next_round);
                self.awaited = Some(whole - allowance);
                if gap.tries > 0 {
                    gap.due = next_round;
                }
                if allowance == 0 {
                    return;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn asked(gaps: &mut LossDetector, now: Time, allowance: u64) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let wait = |_| Duration::from_millis(1);
        gaps.ask(now, allowance, wait, |range, _| {
            ranges.push(range);
            true
        });
        ranges
    }

    #[test]
    fn a_long_gap_is_asked_for_in_parts_that_fit_the_socket() {
        let mut gaps = LossDetector::new(0);
        gaps.detect_gap(Time::ZERO, 25, || Time::ZERO);
        assert_eq!(asked(&mut gaps, Time::ZERO, 10).first(), Some(&(0..10)));
        assert_eq!(gaps.deadline(), Time::ZERO + Duration::from_millis(1));
        (0..10).for_each(|number| assert!(gaps.arrive(number, || Time::ZERO).is_some()));
        assert_eq!(gaps.deadline(), Time::ZERO, "the next part need not wait for a timer");
        assert_eq!(asked(&mut gaps, Time::ZERO, 10).first(), Some(&(10..20)));
    }

    #[test]
    fn a_path_that_delivers_nothing_is_only_probed() {
        let mut gaps = LossDetector::new(0);
        gaps.detect_gap(Time::ZERO, 50, || Time::ZERO);
        let count = |gaps: &mut LossDetector, millis| {
            let ranges = asked(gaps, Time::ZERO + Duration::from_millis(millis), 64);
            ranges.into_iter().flatten().count()
        };
        assert_eq!([0, 1, 2].map(|millis| count(&mut gaps, millis)), [50, 2, 2]);
        (0..4).for_each(|number| assert!(gaps.arrive(number, || Time::ZERO).is_some()));
        assert_eq!(count(&mut gaps, 3), 12);
    }

    proptest! {
        #[test]
        fn exactly_the_missing_packets_are_asked_for(arrivals: Vec<u8>) {
            let mut gaps = LossDetector::new(0);
            let mut seen = BTreeSet::new();
            for number in arrivals.into_iter().map(u64::from) {
                prop_assert_eq!(gaps.lacks(number), seen.insert(number));
                gaps.detect_gap(Time::ZERO, number, || Time::ZERO);
                gaps.arrive(number, || Time::ZERO);
            }
            let missing: Vec<_> = (0..gaps.high_water_mark()).filter(|n| !seen.contains(n)).collect();
            prop_assert_eq!(gaps.received(), *missing.first().unwrap_or(&gaps.high_water_mark()));
            prop_assert_eq!(gaps.missing(), missing.len() as u64);
            let ranges = asked(&mut gaps, Time::ZERO, 1000);
            prop_assert_eq!(ranges.into_iter().flatten().collect::<Vec<_>>(), missing);
        }
    }
}
