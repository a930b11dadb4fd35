//! A set of numbers, kept as sorted ranges.

use std::collections::VecDeque;
use std::ops::Range;

#[derive(Debug, Default)]
pub(crate) struct RangeSet {
    ranges: VecDeque<Range<u64>>,
    len: u64,
}

impl RangeSet {
    /// How many numbers it holds.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// One past the highest number; 0 if there is none.
    pub fn end(&self) -> u64 {
        self.ranges.back().map_or(0, |range| range.end)
    }

    #[inline]
    pub fn contains(&self, number: u64) -> bool {
        self.len > 0 && {
            let index = self.ranges.partition_point(|range| range.end <= number);
            self.ranges.get(index).is_some_and(|range| range.start <= number)
        }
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
                prop_assert_eq!((set.len(), set.contains(99)), (plain.len() as u64, plain.contains(&99)));
                prop_assert!(set.ranges.iter().cloned().flatten().eq(plain.iter().copied()));
                prop_assert!(set.ranges.iter().zip(set.ranges.iter().skip(1)).all(|(a, b)| a.end < b.start));
            }
        }
    }
}
