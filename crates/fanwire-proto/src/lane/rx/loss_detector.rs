//! Tracks the gaps in a lane's packet numbers, and when each is due for a NAK (wire format,
//! "Gap detection and NAKs").

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::base::time::Time;

/// The retries that one arrival earns. Three keep up with the loss of two packets in three.
const RETRIES_PER_ARRIVAL: u64 = 3;

/// The retries that a round of NAKs has even if nothing has arrived.
const MIN_RETRIES: u64 = 2;

/// Consecutive packets that are missing.
#[derive(Clone, Debug)]
pub(crate) struct Gap {
    pub range: Range<u64>,
    pub detected_at: Time,
    /// The NAKs that have been sent for the gap, and the time of the last.
    pub tries: u32,
    pub last_nak: Time,
    /// When the next NAK is to be sent.
    due: Time,
    /// A repair has come since the last NAK, and there was no room for it.
    was_discarded: bool,
}

/// How often a gap has been requested already, and how long it has been open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NakAttempt {
    pub tries: u32,
    pub age: Duration,
}

#[derive(Debug)]
pub(crate) struct LossDetector {
    high_water_mark: u64,
    /// In order of packet number.
    gaps: VecDeque<Gap>,
    /// The number of packets in all the gaps.
    missing: u64,
    /// How many packets may be requested a second time. Arrivals earn these retries, so that a
    /// path which delivers little is not flooded with repairs.
    retries: u64,
    /// Set if the last round of NAKs left gaps out: how many of its repairs are still to come.
    /// The next round starts as soon as they have arrived.
    repairs_outstanding: Option<u64>,
    /// The packet for which `expedite_oldest` was last called.
    expedited: Option<u64>,
    /// No gap is due before this time.
    due: Time,
}

impl LossDetector {
    pub fn new(first: u64) -> Self {
        Self {
            high_water_mark: first,
            gaps: VecDeque::new(),
            missing: 0,
            retries: 0,
            repairs_outstanding: None,
            expedited: None,
            due: Time::NEVER,
        }
    }

    /// Every packet below this has arrived, is in a gap or has been given up.
    pub fn high_water_mark(&self) -> u64 {
        self.high_water_mark
    }

    /// Every packet below this has arrived or has been given up.
    #[inline]
    pub fn received(&self) -> u64 {
        self.gaps.front().map_or(self.high_water_mark, |gap| gap.range.start)
    }

    #[inline]
    pub fn missing(&self) -> u64 {
        self.missing
    }

    /// Whether a packet is still expected.
    #[inline]
    pub fn lacks(&self, number: u64) -> bool {
        number >= self.high_water_mark || self.index_of(number).is_some()
    }

    #[inline]
    pub fn oldest(&self) -> Option<&Gap> {
        self.gaps.front()
    }

    pub fn containing(&self, number: u64) -> Option<&Gap> {
        self.index_of(number).map(|index| &self.gaps[index])
    }

    fn index_of(&self, number: u64) -> Option<usize> {
        let index = self.gaps.partition_point(|gap| gap.range.end <= number);
        self.gaps.get(index).filter(|gap| gap.range.start <= number).map(|_| index)
    }

    /// When the next round of NAKs is due.
    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn set_deadline(&mut self, due: Time) {
        self.due = due;
    }

    /// Puts the oldest gap in the coming round, however recently it was requested. It does so once
    /// for each packet, as a second NAK would bring a duplicate and so lengthen the round trip.
    pub fn expedite_oldest(&mut self, now: Time) {
        if let Some(gap) = self.gaps.front_mut()
            && (self.expedited.replace(gap.range.start) != Some(gap.range.start)
                || gap.was_discarded)
        {
            gap.due = gap.due.min(now);
        }
    }

    /// Notes that a missing packet has arrived and could not be stored.
    #[cold]
    pub fn on_discarded(&mut self, number: u64) {
        if let Some(index) = self.index_of(number) {
            let gap = &mut self.gaps[index];
            gap.was_discarded = gap.tries > 0;
        }
    }

    /// Notes that every packet below `sent` exists, and returns how many that shows to be missing.
    /// `due` gives the time of the new gap's first NAK.
    #[inline]
    pub fn detect_gap(&mut self, now: Time, sent: u64, due: impl FnOnce() -> Time) -> u64 {
        if sent <= self.high_water_mark {
            return 0;
        }
        let range = std::mem::replace(&mut self.high_water_mark, sent)..sent;
        let (count, due) = (sent - range.start, due());
        self.due = self.due.min(due);
        self.missing += count;
        let (last_nak, was_discarded) = (Time::ZERO, false);
        self.gaps.push_back(Gap {
            range,
            due,
            tries: 0,
            last_nak,
            detected_at: now,
            was_discarded,
        });
        count
    }

    /// Brings forward the first NAK for the gaps within `packets`. Returns how many of those
    /// packets are missing and have not been requested yet.
    pub fn expedite_nak(&mut self, packets: Range<u64>, mut due: impl FnMut() -> Time) -> u64 {
        let mut index = self.gaps.partition_point(|gap| gap.range.end <= packets.start);
        let mut count = 0;
        while let Some(gap) = self.gaps.get_mut(index).filter(|gap| gap.range.start < packets.end) {
            index += 1;
            if gap.tries > 0 || packets.is_empty() {
                continue;
            }
            let rest = Gap { range: packets.end..gap.range.end, ..gap.clone() };
            (gap.range.end, gap.due) = (gap.range.end.min(packets.end), gap.due.min(due()));
            count += gap.range.end - gap.range.start.max(packets.start);
            self.due = self.due.min(gap.due);
            if !rest.range.is_empty() {
                self.gaps.insert(index, rest);
            }
        }
        count
    }

    /// Stops waiting for the part of the oldest gap that lies below `below`, and returns that part.
    pub fn give_up_oldest(&mut self, below: u64) -> Option<Gap> {
        let gap = self.gaps.front_mut().filter(|gap| gap.range.start < below)?;
        let given_up = Gap { range: gap.range.start..gap.range.end.min(below), ..*gap };
        gap.range.start = given_up.range.end;
        if gap.range.is_empty() {
            self.gaps.pop_front();
        }
        if self.gaps.is_empty() {
            self.due = Time::NEVER;
        }
        self.missing -= given_up.range.end - given_up.range.start;
        Some(given_up)
    }

    /// Notes the arrival of a packet at or below the high-water mark, and returns the gap that it
    /// was in. The rest of that gap is probably on its way, and is not requested again before
    /// `retry_at`.
    #[inline]
    pub fn on_arrival(&mut self, number: u64, retry_at: impl FnOnce() -> Time) -> Option<Gap> {
        self.retries += RETRIES_PER_ARRIVAL;
        if number == self.high_water_mark {
            self.high_water_mark += 1;
            return None;
        }
        let index = self.index_of(number)?;
        let gap = &mut self.gaps[index];
        let whole = gap.clone();
        let mut after = Gap { range: number + 1..whole.range.end, ..whole };
        gap.range.end = number;
        if after.tries > 0 {
            after.due = after.due.max(retry_at());
        }
        match (gap.range.is_empty(), after.range.is_empty()) {
            (true, true) => drop(self.gaps.remove(index)),
            (true, false) => *gap = after,
            (false, true) => {}
            (false, false) => self.gaps.insert(index + 1, after),
        }
        // No repair is on its way for a gap whose last was discarded, and the lane has come to it.
        if let Some(next) = self.gaps.front_mut()
            && next.was_discarded
            && number < next.range.start
        {
            (next.due, self.due) = (Time::ZERO, Time::ZERO);
        }
        self.repairs_outstanding = self.repairs_outstanding.map(|count| count.saturating_sub(1));
        if self.repairs_outstanding.take_if(|count| *count == 0).is_some() {
            self.due = Time::ZERO;
        }
        if self.gaps.is_empty() {
            self.due = Time::NEVER;
        }
        self.missing -= 1;
        Some(whole)
    }

    /// Runs a round of NAKs: passes each due gap to `request`, which returns whether it took the
    /// gap. At most `limit` packets are requested, so that their repairs fit the socket's buffer.
    /// `retry_after` gives the wait that follows a number of tries.
    pub fn request_due(
        &mut self,
        now: Time,
        limit: u64,
        mut retry_after: impl FnMut(u32) -> Duration,
        mut request: impl FnMut(Range<u64>, NakAttempt) -> bool,
    ) {
        self.due = Time::NEVER;
        self.retries = self.retries.max(MIN_RETRIES).min(limit);
        self.repairs_outstanding = None;
        let (mut index, mut next_round, mut left) = (0, None, limit);
        while let Some(gap) = self.gaps.get_mut(index) {
            index += 1;
            let (Range { start, end }, is_retry) = (gap.range.clone(), gap.tries > 0);
            let part = start..end.min(start + if is_retry { left.min(self.retries) } else { left });
            let attempt = NakAttempt { tries: gap.tries, age: now - gap.detected_at };
            if gap.due > now {
                self.due = self.due.min(gap.due);
            } else if !part.is_empty() && request(part.clone(), attempt) {
                left -= part.end - start;
                self.retries -= if is_retry { part.end - start } else { 0 };
                let rest = Gap { range: part.end..end, ..gap.clone() };
                let tries = gap.tries.saturating_add(1);
                let due = now + retry_after(tries);
                *gap = Gap { range: part, due, tries, last_nak: now, was_discarded: false, ..*gap };
                next_round.get_or_insert(due);
                self.due = self.due.min(due);
                if !rest.range.is_empty() {
                    self.gaps.insert(index, rest);
                }
            } else {
                // A gap that does not fit this round goes with the oldest request's next try, or
                // as soon as the repairs of this round have arrived.
                let next_round = *next_round.get_or_insert_with(|| now + retry_after(1));
                self.due = self.due.min(next_round);
                self.repairs_outstanding = Some(limit - left);
                if is_retry {
                    gap.due = next_round;
                }
                if left == 0 {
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

    fn requested(gaps: &mut LossDetector, now: Time, limit: u64) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let wait = |_| Duration::from_millis(1);
        gaps.request_due(now, limit, wait, |range, _| {
            ranges.push(range);
            true
        });
        ranges
    }

    #[test]
    fn a_long_gap_is_requested_in_parts_that_fit_the_socket() {
        let mut gaps = LossDetector::new(0);
        gaps.detect_gap(Time::ZERO, 25, || Time::ZERO);
        assert_eq!(requested(&mut gaps, Time::ZERO, 10).first(), Some(&(0..10)));
        assert_eq!(gaps.deadline(), Time::ZERO + Duration::from_millis(1));
        (0..10).for_each(|number| assert!(gaps.on_arrival(number, || Time::ZERO).is_some()));
        assert_eq!(gaps.deadline(), Time::ZERO, "the next part need not wait for a timer");
        assert_eq!(requested(&mut gaps, Time::ZERO, 10).first(), Some(&(10..20)));
    }

    #[test]
    fn a_path_that_delivers_nothing_is_only_probed() {
        let mut gaps = LossDetector::new(0);
        gaps.detect_gap(Time::ZERO, 50, || Time::ZERO);
        let count = |gaps: &mut LossDetector, millis| {
            let ranges = requested(gaps, Time::ZERO + Duration::from_millis(millis), 64);
            ranges.into_iter().flatten().count()
        };
        assert_eq!([0, 1, 2].map(|millis| count(&mut gaps, millis)), [50, 2, 2]);
        (0..4).for_each(|number| assert!(gaps.on_arrival(number, || Time::ZERO).is_some()));
        assert_eq!(count(&mut gaps, 3), 12);
    }

    #[test]
    fn a_discarded_repair_is_requested_again_as_soon_as_the_lane_needs_it() {
        let mut gaps = LossDetector::new(0);
        gaps.detect_gap(Time::ZERO, 2, || Time::ZERO);
        requested(&mut gaps, Time::ZERO, 10);
        gaps.on_discarded(1);
        gaps.on_arrival(0, || Time::NEVER);
        assert_eq!(requested(&mut gaps, Time::ZERO, 10).first(), Some(&(1..2)));
    }

    #[test]
    fn a_packet_is_expedited_only_once() {
        let mut gaps = LossDetector::new(0);
        gaps.detect_gap(Time::ZERO, 1, || Time::NEVER);
        let counts = [(); 2].map(|()| {
            gaps.expedite_oldest(Time::ZERO);
            requested(&mut gaps, Time::ZERO, 1).len()
        });
        assert_eq!(counts, [1, 0]);
    }

    proptest! {
        #[test]
        fn exactly_the_missing_packets_are_requested(arrivals: Vec<u8>) {
            let mut gaps = LossDetector::new(0);
            let mut seen = BTreeSet::new();
            for number in arrivals.into_iter().map(u64::from) {
                prop_assert_eq!(gaps.lacks(number), seen.insert(number));
                gaps.detect_gap(Time::ZERO, number, || Time::ZERO);
                gaps.on_arrival(number, || Time::ZERO);
            }
            let missing: Vec<_> = (0..gaps.high_water_mark()).filter(|n| !seen.contains(n)).collect();
            prop_assert_eq!(gaps.received(), *missing.first().unwrap_or(&gaps.high_water_mark()));
            prop_assert_eq!(gaps.missing(), missing.len() as u64);
            let ranges = requested(&mut gaps, Time::ZERO, 1000);
            prop_assert_eq!(ranges.into_iter().flatten().collect::<Vec<_>>(), missing);
        }
    }
}
