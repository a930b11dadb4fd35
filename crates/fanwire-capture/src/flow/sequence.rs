//! Which sequence numbers of a stream have been seen. They may count bytes, packets or messages.

use std::collections::BTreeMap;
use std::ops::Range;

/// Beyond this many, the lowest hole is counted as missing for good, so that memory stays flat.
const MAX_HOLES: usize = 8192;
const LISTED_HOLES: usize = 10;

#[derive(Clone, Copy, Debug)]
struct Hole {
    end: u64,
    /// `None` below the first number seen, where nothing shows that the capture was running.
    gap: Option<Gap>,
}

/// A jump in the numbers. Late arrivals can split it into several holes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Gap {
    start: u64,
    opened: u64,
}

/// Runs of numbers, and how many numbers they hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Runs {
    pub runs: u64,
    pub numbers: u64,
}

impl Runs {
    fn add(&mut self, numbers: u64) {
        self.runs += u64::from(numbers > 0);
        self.numbers += numbers;
    }
}

/// How many of a packet's numbers were new. Its other numbers had been seen before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NewNumbers {
    /// The new numbers that are above every number so far.
    pub ahead: u64,
    /// The new numbers that are below a number that came earlier.
    pub late: u64,
}

impl NewNumbers {
    pub fn fresh(self) -> u64 {
        self.ahead + self.late
    }
}

/// Widens `span` to take in `numbers`.
pub(crate) fn extend(span: &mut Option<Range<u64>>, numbers: Range<u64>) {
    let span = span.get_or_insert(numbers.clone());
    *span = span.start.min(numbers.start)..span.end.max(numbers.end);
}

#[derive(Debug, Default)]
pub(crate) struct SequenceTracker {
    span: Option<Range<u64>>,
    holes: BTreeMap<u64, Hole>,
    opened: Runs,
    given_up: Runs,
    first_given_up: Vec<Range<u64>>,
}

impl SequenceTracker {
    /// From the lowest number known to one past the highest.
    pub fn span(&self) -> Option<Range<u64>> {
        self.span.clone()
    }

    /// Every gap that has opened, whether or not it was filled.
    pub fn gaps(&self) -> Runs {
        self.opened
    }

    pub fn has_holes(&self) -> bool {
        !self.holes.is_empty()
    }

    pub fn lacks(&self, number: u64) -> bool {
        self.holes.range(..=number).next_back().is_some_and(|(_, hole)| number < hole.end)
    }

    /// The holes that are still remembered, in order.
    pub fn holes(&self) -> impl Iterator<Item = Range<u64>> {
        self.holes.iter().map(|(start, hole)| *start..hole.end)
    }

    /// The first few holes, remembered or not.
    pub fn first_holes(&self) -> impl Iterator<Item = Range<u64>> {
        self.first_given_up.iter().cloned().chain(self.holes()).take(LISTED_HOLES)
    }

    /// How many of `numbers` have been seen.
    pub fn seen_in(&self, numbers: Range<u64>) -> u64 {
        let overlap =
            |start: u64, end: u64| end.min(numbers.end).saturating_sub(start.max(numbers.start));
        let below = self.holes.range(..numbers.end).rev();
        let touched = below.take_while(|(_, hole)| hole.end > numbers.start);
        let lacking: u64 = touched.map(|(start, hole)| overlap(*start, hole.end)).sum();
        self.span().map_or(0, |span| overlap(span.start, span.end)) - lacking
    }

    /// What has never been seen, from `floor` up.
    pub fn missing_from(&self, floor: u64) -> Runs {
        let mut missing = self.given_up;
        self.holes().for_each(|hole| missing.add(hole.end.saturating_sub(hole.start.max(floor))));
        missing
    }

    /// Records that every number below `next` has been sent.
    #[inline]
    pub fn reach(&mut self, time: u64, next: u64) {
        let span = self.span.get_or_insert(next..next);
        if next > span.end {
            let start = std::mem::replace(&mut span.end, next);
            self.opened.add(next - start);
            self.insert(start..next, Some(Gap { start, opened: time }));
        }
    }

    /// As `reach`, for numbers that were not meant to be seen, and so leave no gap.
    pub fn skip_to(&mut self, next: u64) {
        extend(&mut self.span, next..next);
    }

    /// Records the arrival of `numbers`. `closed` is called with the age of each gap that they
    /// finish filling.
    #[inline]
    pub fn add(&mut self, time: u64, numbers: Range<u64>, closed: impl FnMut(u64)) -> NewNumbers {
        self.reach(time, numbers.start);
        let Some(span) = self.span.as_mut().filter(|_| !numbers.is_empty()) else {
            return NewNumbers::default();
        };
        let before = span.clone();
        *span = span.start.min(numbers.start)..span.end.max(numbers.end);
        let ahead = span.end - before.end;
        if numbers.start >= before.end {
            return NewNumbers { ahead, late: 0 };
        }
        if numbers.start < before.start {
            self.holes.insert(numbers.start, Hole { end: before.start, gap: None });
        }
        NewNumbers { ahead, late: self.fill(time, numbers, closed) }
    }

    /// Removes the holes in `numbers`, and returns how many numbers they held.
    pub fn fill(&mut self, time: u64, numbers: Range<u64>, mut closed: impl FnMut(u64)) -> u64 {
        let mut filled = 0;
        while let Some((&start, &Hole { end, gap })) = self.holes.range(..numbers.end).next_back()
            && end > numbers.start
            && !numbers.is_empty()
        {
            self.holes.remove(&start);
            filled += end.min(numbers.end) - start.max(numbers.start);
            self.insert(start..numbers.start, gap);
            self.insert(numbers.end..end, gap);
            if let Some(gap) = gap
                && self.holes.range(gap.start..).next().is_none_or(|(_, h)| h.gap != Some(gap))
            {
                closed(time.saturating_sub(gap.opened));
            }
        }
        filled
    }

    fn insert(&mut self, numbers: Range<u64>, gap: Option<Gap>) {
        if !numbers.is_empty() {
            self.holes.insert(numbers.start, Hole { end: numbers.end, gap });
        }
        if self.holes.len() > MAX_HOLES
            && let Some((start, Hole { end, gap: Some(_) })) = self.holes.pop_first()
        {
            self.given_up.add(end - start);
            if self.first_given_up.len() < LISTED_HOLES {
                self.first_given_up.push(start..end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    proptest! {
        #[test]
        fn it_lacks_what_a_plain_set_lacks(packets: Vec<(u8, u8)>) {
            let (mut sequence, mut seen) = (SequenceTracker::default(), BTreeSet::new());
            for (start, len) in packets {
                let numbers = u64::from(start)..u64::from(start) + 1 + u64::from(len % 12);
                let fresh = numbers.clone().filter(|number| seen.insert(*number)).count();
                prop_assert_eq!(sequence.add(0, numbers, |_| {}).fresh(), fresh as u64);
                let lacking = sequence.span().unwrap().filter(|number| !seen.contains(number));
                prop_assert_eq!(sequence.seen_in(50..150), seen.range(50..150).count() as u64);
                prop_assert!(sequence.holes().flatten().eq(lacking));
            }
        }
    }

    #[test]
    fn a_gap_closes_once_with_its_last_number() {
        let (mut sequence, mut ages) = (SequenceTracker::default(), Vec::new());
        for (time, numbers) in
            [(0, 0..1), (10, 5..6), (11, 8..9), (20, 2..3), (30, 3..8), (45, 1..2)]
        {
            sequence.add(time, numbers, |age| ages.push(age));
        }
        assert_eq!(ages, [19, 35]);
        assert_eq!(sequence.gaps(), Runs { runs: 2, numbers: 6 });
    }

    #[test]
    fn holes_beyond_the_bound_are_forgotten_but_still_counted() {
        let mut sequence = SequenceTracker::default();
        for packet in 0..=20_000 {
            sequence.add(0, packet * 3..packet * 3 + 1, |_| {});
        }
        assert!(sequence.first_holes().take(2).eq([1..3, 4..6]));
        assert_eq!(sequence.holes().count(), MAX_HOLES);
        assert_eq!(sequence.missing_from(0), Runs { runs: 20_000, numbers: 40_000 });
    }
}
