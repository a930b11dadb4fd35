//! A set of numbers, kept as sorted ranges.

use std::collections::VecDeque;
use std::ops::Range;

#[derive(Debug, Default)]
pub(crate) struct RangeSet {
    ranges: VecDeque<Range<u64>>,
    len: u64,
}

impl RangeSet {
    /// How many numbers the set holds.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// One past the highest number; 0 if there is none.
    pub fn end(&self) -> u64 {
        self.ranges.back().map_or(0, |range| range.end)
    }

    /// The first range that ends beyond a number.
    fn reaching(&self, number: u64) -> Option<&Range<u64>> {
        self.ranges.get(self.ranges.partition_point(|range| range.end <= number))
    }

    #[inline]
    pub fn covers(&self, numbers: Range<u64>) -> bool {
        let holds = |range: &Range<u64>| range.start <= numbers.start && numbers.end <= range.end;
        self.len > 0 && self.reaching(numbers.start).is_some_and(holds)
    }

    pub fn overlaps(&self, numbers: Range<u64>) -> bool {
        self.reaching(numbers.start).is_some_and(|range| range.start < numbers.end)
    }

    #[inline]
    pub fn first(&self) -> Option<Range<u64>> {
        self.ranges.front().cloned()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ranges.iter().cloned()
    }

    pub fn insert(&mut self, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let from = self.ranges.partition_point(|range| range.end < new.start);
        let to = self.ranges.partition_point(|range| range.start <= new.end);
        for touched in self.ranges.drain(from..to) {
            self.len -= touched.end - touched.start;
            new = new.start.min(touched.start)..new.end.max(touched.end);
        }
        self.len += new.end - new.start;
        self.ranges.insert(from, new);
    }

    pub fn remove_below(&mut self, floor: u64) {
        while let Some(range) = self.ranges.front_mut() {
            self.len -= floor.clamp(range.start, range.end) - range.start;
            if range.end > floor {
                range.start = range.start.max(floor);
                return;
            }
            self.ranges.pop_front();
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
        fn it_holds_what_a_plain_set_holds(steps: Vec<(bool, u8, u8)>) {
            let (mut set, mut plain) = (RangeSet::default(), BTreeSet::new());
            for (insert, start, len) in steps {
                let range = u64::from(start)..u64::from(start) + u64::from(len % 16);
                if insert {
                    plain.extend(range.clone());
                    set.insert(range);
                } else {
                    plain.retain(|&n| n >= range.start / 4);
                    set.remove_below(range.start / 4);
                }
                let held = plain.range(99..102).count();
                prop_assert_eq!((set.covers(99..102), set.overlaps(99..102)), (held == 3, held > 0));
                prop_assert_eq!(set.len(), plain.len() as u64);
                prop_assert!(set.ranges.iter().cloned().flatten().eq(plain.iter().copied()));
                prop_assert!(set.ranges.iter().zip(set.ranges.iter().skip(1)).all(|(a, b)| a.end < b.start));
            }
        }
    }
}
